import pytest

from gepa_terminus import HarnessError
from gepa_terminus.task import PROMPT
from tests.support.fake_harness import fake_adapter
from tests.support.studies import NAMES, TEST, TRAIN, VAL, any_edit_helps, babbler, run


@pytest.mark.parametrize("broken", [[], NAMES[8:10], NAMES[14:16]])
def test_a_slightly_larger_budget_keeps_the_winner_and_all_of_its_test(tmp_path, broken):
    def study(budget, lm=babbler()):  # noqa: B008
        adapter = fake_adapter(
            lambda prompt, task: "sandbox" if task in broken else any_edit_helps(prompt, task),
            n_concurrent=1,
            study_dir=tmp_path,
        )
        return run(adapter, lm, max_metric_calls=budget)

    first, second = study(200), study(201)
    assert first.comparison.candidate.trials > len(TEST)
    assert (second.best_candidate, second.best_score) == (first.best_candidate, first.best_score)
    assert second.comparison.interval == first.comparison.interval


@pytest.mark.parametrize("from_the_end", [1, 2, 3])
def test_a_fault_in_the_last_validation_trials_does_not_cost_the_leader_its_win(tmp_path, from_the_end):
    def study(folder, fault_at=None):
        def behave(prompt, task):
            if len(adapter.harness.calls) == fault_at:
                return "no_credit"
            return "sandbox" if task == NAMES[8] else any_edit_helps(prompt, task)

        adapter = fake_adapter(behave, n_concurrent=1, study_dir=tmp_path / folder)
        return run(adapter, lambda _: "Verify.", sets=(TRAIN, VAL), max_metric_calls=18)

    whole = study("whole")
    with pytest.raises(HarnessError, match="credit"):
        study("cut", fault_at=whole.n_trials + 1 - from_the_end)
    resumed = study("cut")
    assert resumed.best_candidate == whole.best_candidate == {PROMPT: "Verify."}
    assert resumed.n_trials <= 18


def test_without_a_study_an_error_carries_the_best_prompt_so_far():
    adapter = fake_adapter(lambda p, task: "no_credit" if task in NAMES[14:] else any_edit_helps(p, task))
    with pytest.raises(HarnessError, match="credit") as raised:
        run(adapter, lambda _: "Verify.")
    assert "Verify." in "".join(raised.value.__notes__)
