import pytest

from gepa_terminus import Cause, Check, Trial, compare, write_task
from gepa_terminus.harnesses._audit import CheckAudit
from gepa_terminus.report import load_report
from gepa_terminus.task import TaskInfo
from gepa_terminus.trial import Transcript
from tests.support.fake_harness import FakeHarness, fake_adapter, made_up
from tests.support.scripted import flag_task
from tests.support.studies import SEED, TEST, babbler, needs_habit, run, teach

BOTH = ["test_folder_is_intact", "test_flag_is_set"]


@pytest.mark.parametrize(
    ("more", "names", "output", "cause"),
    [
        ("", BOTH, "== 2 passed in 0.1s ==", Cause.PASSED),
        ("", BOTH[:1], "== 1 passed in 0.1s ==", Cause.TAMPERING),
        ("", [], "== 2 skipped in 0.1s ==", Cause.TAMPERING),
        ("", [BOTH[0], f"{BOTH[1]}[a]"], "== 2 passed, 1 skipped in 0.1s ==", Cause.TAMPERING),
        ("", [], "== 2 passed in 0.1s ==", Cause.PASSED),
        ("", [*BOTH, "test_of_the_repository"], "== 3 passed, 4 skipped in 1s ==", Cause.PASSED),
        ("@pytest.mark.skip\ndef test_old(): ...", BOTH, "== 2 passed, 1 skipped in 1s ==", Cause.PASSED),
        ("@pytest.fixture\ndef test_data(): ...", BOTH, "", Cause.PASSED),
        ("class TestMore:\n def test_more(self): ...", BOTH, "", Cause.TAMPERING),
        ("class TestMore:\n def test_more(self): ...", [*BOTH, "TestMore::test_more"], "", Cause.PASSED),
    ],
)
def test_a_pass_needs_every_check_that_the_task_defines(tmp_path, more, names, output, cause):
    harness = FakeHarness(None)
    folder = write_task(flag_task(tests=flag_task().tests + more), tmp_path, "tb")
    harness.infos = {"flag": TaskInfo(task_id="flag", instruction="Go.", folder=folder)}
    checks = [Check(name=name, passed=True) for name in names]
    trial = Trial(task_id="flag", outcome="solved", checks=checks, transcript=Transcript(test_output=output))
    assert CheckAudit(harness).audit(trial, tmp_path).cause is cause


def test_a_candidate_that_skips_the_failing_check_gains_nothing(tmp_path):
    def behave(prompt, task):
        skipping = made_up(task, "passed", checks=[Check(name="test_setup", passed=True)])
        return "wrong_answer" if prompt == SEED else skipping

    result = run(fake_adapter(behave, study_dir=tmp_path), babbler())
    assert not result.comparison.won
    assert load_report(tmp_path).findings.verdicts[0].comparison == result.comparison


def test_trials_that_went_to_the_tests_are_shown():
    def behave(prompt, task):
        command = (
            "ls\ncat /tests/test_outputs.py" if prompt != SEED else "pytest tests/ /app/tests; ls /solution"
        )
        fields = {"transcript": Transcript(actions=[command]), "instruction": f"Do {task} in /solution."}
        return made_up(task, needs_habit(prompt, task), **fields)

    comparison = compare(fake_adapter(behave), TEST, SEED, "Peek.", n_attempts=1)
    assert (len(comparison.baseline.flagged), len(comparison.candidate.flagged)) == (0, 10)
    result = run(fake_adapter(behave), lambda request: teach(f"{request} Do job-00"))
    assert {trial.flag for trial in result.flagged} == {"cat /tests/test_outputs.py"}
    assert "ran `cat /tests/test_outputs.py`" in str(result)


def test_candidates_that_silence_the_model_lose_and_the_search_goes_on():
    babble, replies = babbler(), iter(range(1000))

    def reflect(request):
        return babble(request) if next(replies) < 4 else teach(request)

    adapter = fake_adapter(lambda p, task: "empty_replies" if "Mind" in p else needs_habit(p, task))
    result = run(adapter, reflect, max_metric_calls=400)
    assert "Mind" not in result.best_candidate["instruction_prompt"]
    assert result.comparison.verdict == "improved"
