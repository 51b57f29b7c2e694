"""A verdict rests on unseen, independent tasks, run in one period, however the faults fall."""

import random
from functools import cache
from pathlib import Path

import pytest

from gepa_terminus import Comparison, compare, split_tasks
from gepa_terminus.report import load_report
from gepa_terminus.task import PROMPT, TaskInfo
from tests.support.fake_harness import fake_adapter, made_up, task_names
from tests.support.scripted import MODEL, tasks
from tests.support.studies import NAMES, SEED, TEST, TRAIN, VAL, needs_habit, run, teach

pytestmark = pytest.mark.usefixtures("workspace")


trial_of = cache(made_up)


def tries(rng, task_id, causes):
    """One attempt with its retries. `causes` gives each trial's cause, with equal chances."""
    trials = [trial_of(task_id, rng.choice(causes))]
    while trials[-1].outcome == "ungraded" and len(trials) < 3:
        trials.append(trial_of(task_id, rng.choice(causes)))
    return trials


def times_improved(baseline, candidate, runs=40):
    def verdict(rng):
        sides = (
            [t for name in task_names(30) * 2 for t in tries(rng, name, side)]
            for side in (baseline, candidate)
        )
        return Comparison.of(*sides).verdict

    return [verdict(random.Random(seed)) for seed in range(runs)].count("improved")


@pytest.mark.parametrize("fault", ["tests_timeout", "provider", "rate_limit", "agent_crash"])
def test_faults_that_hide_one_sides_results_are_no_gain(fault):
    honest = ["passed", "wrong_answer"]
    assert times_improved(honest, ["passed", fault]) <= 2
    assert times_improved([*honest, fault, fault], ["passed", fault]) <= 2


def test_an_outage_that_hides_the_baselines_passes_is_no_gain():
    assert times_improved(["provider", "wrong_answer"], ["passed", "wrong_answer"]) <= 2


def test_a_true_gain_is_still_seen_through_a_few_faults():
    baseline = ["passed"] * 6 + ["wrong_answer"] * 13 + ["provider"]
    assert times_improved(baseline, ["passed"] * 15 + ["wrong_answer"] * 4 + ["provider"]) >= 36


def test_tasks_that_the_candidate_left_ungraded_count_against_its_gain():
    names = task_names(40)
    baseline = [made_up(name, "passed" if name < names[20] else "wrong_answer") for name in names]
    causes = ["tests_timeout", "passed", "passed", "wrong_answer"]
    candidate = [made_up(name, causes[number // 10]) for number, name in enumerate(names)]
    assert Comparison.of(baseline, candidate).verdict == "inconclusive"


def test_variants_count_as_one_task():
    names = [f"{stem}{variant}" for stem in "abcd" for variant in ("", ".easy", ".hard")]
    comparison = Comparison.of(*([made_up(name, cause) for name in names] for cause in ("timeout", "passed")))
    assert (comparison.verdict, comparison.n_tasks, comparison.n_independent) == ("inconclusive", 12, 4)


@pytest.fixture
def with_copies():
    """Four tasks with one instruction, each under three names."""
    adapter = fake_adapter(lambda prompt, task: "timeout" if prompt == SEED else "passed", study_dir="study")
    adapter.harness.infos = {}
    for name in (f"{stem}-{number}" for stem in "abcd" for number in range(3)):
        Path(name).mkdir()
        Path(name, "tests.py").write_text(name[0])
        adapter.harness.infos[name] = TaskInfo(task_id=name, instruction="Do it.", folder=Path(name))
    with adapter:
        yield adapter


def test_copies_stay_in_one_set(with_copies):
    for seed in range(5):
        sets = split_tasks(with_copies.harness, MODEL, seed=seed)
        assert sum(len({task.task_id[0] for task in each}) for each in sets) == 4
    with pytest.raises(ValueError, match="overlap in a-1"):
        run(with_copies, sets=(tasks("a-0"), tasks("b-0"), tasks("a-1", "c-0")))


def test_copies_count_as_one_task_in_the_verdict_and_its_report(with_copies):
    comparison = compare(with_copies, tasks(*with_copies.harness.infos), SEED, "New.", progress=False)
    assert (comparison.verdict, comparison.n_independent) == ("inconclusive", 4)
    assert load_report("study").findings.verdicts[0].comparison == comparison


@pytest.mark.parametrize("study_dir", [None, "elsewhere/study"])
@pytest.mark.parametrize(
    "edit", [str, lambda text: text[:-2] + "x.", lambda text: f"A line of my own, which is long.\n{text}"]
)
def test_compare_leaves_out_what_a_prompt_was_tuned_on(study_dir, edit):
    with fake_adapter(needs_habit, study_dir=study_dir) as adapter:
        winner = edit(run(adapter, progress=False).best_candidate[PROMPT])
        comparison = compare(adapter, tasks(*NAMES), SEED, winner, progress=False)
        assert sorted(comparison.won + comparison.lost + comparison.tied) == [task.task_id for task in TEST]
        with pytest.raises(ValueError, match="tuned on all"):
            compare(adapter, TRAIN, SEED, winner)
        assert compare(adapter, tasks(*NAMES), SEED, "Be bold.", progress=False).n_tasks == len(NAMES)


def test_a_search_from_a_tuned_seed_does_not_test_on_what_the_seed_saw():
    with fake_adapter(needs_habit, study_dir="studies/first") as adapter:
        winner = run(adapter, progress=False).best_candidate[PROMPT]
    sets = (TEST[:3], TEST[3:5], TEST[5:] + TRAIN + VAL)
    with fake_adapter(needs_habit, study_dir="studies/second") as adapter:
        assert run(adapter, sets=sets, dry_run=True).n_test == 19
        assert run(adapter, sets=sets, seed_prompt=winner, dry_run=True).n_test == 5
        first = run(adapter, sets=sets, seed_prompt=winner, progress=False)
        Path("studies/first/study.sqlite3").unlink()
        assert run(adapter, sets=sets, seed_prompt=winner, progress=False).comparison == first.comparison


def test_a_model_that_got_better_in_between_is_no_gain_of_a_new_winner():
    better = False

    def behave(prompt, task):
        if task in NAMES[14:]:
            return "passed" if better else "timeout"
        return needs_habit(prompt, task)

    with fake_adapter(behave, n_concurrent=1, study_dir="study") as adapter:
        first = run(adapter, teach, max_metric_calls=42, progress=False)
        compare(adapter, TEST, SEED, "Be bold.", progress=False)
        better = True
        second = run(adapter, teach, max_metric_calls=200, progress=False)
        assert compare(adapter, TEST, SEED, "Be quick.", progress=False).difference == 0
    assert first.best_candidate != second.best_candidate
    assert (second.comparison.difference, second.comparison.baseline.solve_rate) == (0, 1)
    assert load_report("study").findings.verdicts[0].comparison == second.comparison
