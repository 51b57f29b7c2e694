"""Input that is too large to run is refused by name, before any trial."""

import math
from pathlib import Path

import pytest

from gepa_terminus import Harbor, TerminalBench, optimize, read_skills
from gepa_terminus._util.files import read_prompt
from gepa_terminus.cli import _inputs as inputs
from tests.support.fake_harness import fake_adapter, task_names
from tests.support.kits import KITS
from tests.support.scripted import flag_task, tasks

pytestmark = pytest.mark.usefixtures("workspace")

SEED = {"instruction_prompt": "Work carefully."}
TOO_LONG = {"instruction_prompt": "Check your work. " * 40_000}


def overflowing(prompt, task_id):
    return "context_overflow" if len(prompt) > 1000 else "wrong_answer"


@pytest.mark.parametrize("read", [read_prompt, inputs.read_task_list, lambda _: read_skills("notes")])
def test_a_huge_file_is_refused_unread(read):
    Path("notes").mkdir()
    with Path("notes/SKILL.md").open("wb") as file:
        file.truncate(3 * 10**9)
    with pytest.raises(ValueError, match=r"SKILL\.md is too large: it has 3,000\.0 MB"):
        read(Path("notes/SKILL.md"))


def test_a_prompt_beyond_the_context_window_costs_no_trial():
    adapter = fake_adapter(overflowing)
    with pytest.raises(ValueError, match=r"context window of openai/gpt-4o-mini, which is 128,000 tokens"):
        adapter.check(TOO_LONG, tasks("job-00"))
    with pytest.raises(ValueError, match="context window"):
        adapter.evaluate(tasks("job-00"), TOO_LONG)
    assert not adapter.harness.calls


def test_a_long_prompt_that_fits_or_has_no_known_window_runs():
    adapter = fake_adapter(overflowing)
    adapter.evaluate(tasks("job-00"), {"instruction_prompt": "Check your work. " * 30_000})
    adapter.evaluate(tasks("job-00", model_name="openai/unlisted"), TOO_LONG)
    adapter.harness.agent_kwargs = {"model_info": {"max_input_tokens": 200_000}}
    adapter.evaluate(tasks("job-00"), TOO_LONG)
    assert len(adapter.harness.calls) == 3


def test_a_proposal_beyond_the_context_window_loses_and_ends_no_run():
    adapter = fake_adapter(overflowing, scoring="resolved")
    adapter.make_reflective_dataset(SEED, adapter.evaluate(tasks("job-00"), SEED), list(SEED))
    assert adapter.evaluate(tasks("job-00"), TOO_LONG).scores == [0]


def test_too_many_attempts_are_refused():
    with pytest.raises(ValueError, match="n_attempts is 10,000,000, and the most is 1,000"):
        fake_adapter(overflowing, n_attempts=10_000_000)


@pytest.mark.parametrize(
    "limit", [{"max_cost": math.nan}, {"max_cost": 1e308}, {"max_metric_calls": 10**400}]
)
def test_a_limit_that_cannot_be_counted_to_is_refused(limit):
    adapter = fake_adapter(overflowing)
    with pytest.raises(ValueError, match="Give the most"):
        optimize(SEED, tasks("job-00"), tasks("job-01"), adapter=adapter, reflection_lm=str, **limit)


def test_30_000_tasks_are_refused_before_any_is_checked():
    names = task_names(30_000)
    adapter = fake_adapter(overflowing, names)
    adapter.harness.check = lambda *_: pytest.fail("The tasks were checked.")
    with pytest.raises(ValueError, match="30,000 tasks are too many"):
        optimize(SEED, tasks(*names[:9]), tasks(*names[9:]), adapter=adapter, reflection_lm=str, max_cost=5)


def test_only_the_chosen_tasks_of_a_dataset_are_inspected(monkeypatch):
    monkeypatch.setattr("gepa_terminus.harnesses.tb._runner.require_engine", lambda: None)
    for kit in KITS.values():
        for name in "abc":
            kit.write_task(flag_task(name), Path("dataset"))
    tb, harbor = TerminalBench("dataset"), Harbor("dataset", environment="tests.support.harbor_parts:Faraway")
    for harness in (tb, harbor):
        harness.check(SEED, ["b"])
        harness.check(SEED, ["c"])
    assert tb._complaints.keys() == harbor._agent_info().longest_seconds.keys() == {"b", "c"}
