import re
from pathlib import Path

import pytest

from gepa_terminus import HarnessError, RecordedRuns, TerminusAdapter
from gepa_terminus.task import PROMPT
from tests.support.reruns import rerun
from tests.support.scripted import tasks

RECORDED = Path(__file__).parents[1] / "recorded"
ON_HARBOR, ON_TB = RECORDED / "harbor/ours", RECORDED / "tb/packaged"
CANDIDATE = {PROMPT: (ON_HARBOR / "instruction_prompt.txt").read_text()}

pytestmark = pytest.mark.usefixtures("workspace")


def replay(path=ON_HARBOR, **options):
    return TerminusAdapter(harness=RecordedRuns(path, **options))


def test_recorded_trials_are_scored_and_reflected_on():
    adapter = replay(ON_TB, prompt="Mine.")
    evaluation = adapter.evaluate(tasks("solved", "wrong"), {PROMPT: "Mine."})
    assert evaluation.scores == [1, 0.25]
    records = adapter.make_reflective_dataset({PROMPT: "Mine."}, evaluation, [PROMPT])[PROMPT]
    assert any("the flag file is missing" in record["Feedback"] for record in records)


def test_each_prompt_gets_its_own_trials():
    for run, prompt, trial in (("1", "a", "slow"), ("2", "b", "slow"), ("3", "a", "wrong")):
        rerun(next(ON_HARBOR.glob(f"{trial}__*")), Path(f"runs/{run}/trial"))
        Path(f"runs/{run}/instruction_prompt.txt").write_text(prompt)
    adapter = replay("runs")
    outputs = [adapter.evaluate(tasks("slow"), {PROMPT: prompt}).outputs[0] for prompt in "ba"]
    assert [Path(output["path"]).parent.name for output in outputs] == ["2", "1"]
    with pytest.raises(HarnessError, match="no trial of wrong on"):
        adapter.evaluate(tasks("wrong"), {PROMPT: "b"})


@pytest.mark.parametrize(
    ("batch", "candidate", "words"),
    [
        (tasks("wrong"), {PROMPT: "Unseen."}, "no trial under the instruction_prompt 'Unseen.'. It has"),
        (tasks("wrong"), CANDIDATE | {"skill:git": "x"}, "and the skill:git 'x'"),
        (tasks("wrung"), CANDIDATE, "no task 'wrung' (did you mean 'wrong'?)"),
        (tasks("wrong", model_name="openai/other"), CANDIDATE, "only on openai/gpt-4o-mini"),
    ],
)
def test_what_was_not_recorded_is_never_made_up(batch, candidate, words):
    with pytest.raises(HarnessError, match=re.escape(words)):
        replay().evaluate(batch, candidate)


def test_a_trial_is_played_once_unless_repeats_are_asked_for():
    once, again = replay(), replay(repeat=True)
    assert (
        len({adapter.evaluate(tasks("wrong"), CANDIDATE).scores[0] for adapter in (once, again, again)}) == 1
    )
    with pytest.raises(HarnessError, match="no more trials"):
        once.evaluate(tasks("wrong"), CANDIDATE)


def test_a_run_that_names_no_prompt_needs_one():
    with pytest.raises(ValueError, match="Give it as prompt="):
        RecordedRuns(ON_TB)
