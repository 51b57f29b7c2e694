"""How the pool and the study answer the drill's faults of the machine, without an engine."""

import shutil
import threading
from types import SimpleNamespace

import pytest

from gepa_terminus import Cause, HarnessError
from gepa_terminus.harnesses import Run, ledger, machine
from gepa_terminus.harnesses.machine import MachineWatch
from gepa_terminus.harnesses.replies import billed_usage
from gepa_terminus.rollouts.health import Health
from tests.support.fake_harness import fake_adapter, made_up, task_names
from tests.support.scripted import MODEL, tasks

NO_NETWORK = "Error response from daemon: all predefined address pools have been fully subnetted"


@pytest.fixture
def run(tmp_path):
    return Run({}, MODEL, ("a",), 1, tmp_path / "runs/one", tmp_path / "prompt")


def test_only_a_pass_is_believed_from_before_an_engine_restart(run, monkeypatch):
    monkeypatch.setattr(machine, "require_engine", lambda *_: None)
    monkeypatch.setattr(machine, "engine_start", lambda: "first")
    causes = ["wrong_answer", "agent_crash", "timeout", "passed"]
    with MachineWatch(run) as watch:
        before = [trial.cause for cause in causes for trial in watch.vet(made_up("a", cause))]
        monkeypatch.setattr(machine, "engine_start", lambda: "second")
        after = [trial.cause for cause in causes for trial in watch.vet(made_up("a", cause))]
    assert before == causes
    assert after == [Cause.UNFINISHED] * 3 + [Cause.PASSED]


def test_a_full_disk_fails_no_agent_and_ends_the_run(run, monkeypatch):
    with MachineWatch(run, on_engine=False) as watch:
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        trials = watch.vet(made_up("a", "wrong_answer"))
        assert next(trials).outcome == "ungraded"
        with pytest.raises(HarnessError, match=r"is full\. Make room"):
            next(trials)
    with pytest.raises(HarnessError, match="is full"), MachineWatch(run, on_engine=False):
        pass


def test_more_slots_than_networks_cost_no_retry():
    names, networks = task_names(6), threading.Semaphore(2)

    def behave(prompt, task):
        if not networks.acquire(blocking=False):
            return made_up(task, "sandbox", evidence=NO_NETWORK)
        adapter.pool.runtime.wait(lambda: adapter.pool._health.slots <= 2)
        networks.release()
        return "passed"

    adapter = fake_adapter(behave, n_concurrent=6, max_retries=0)
    results = adapter.batch_evaluate([({"instruction_prompt": ""}, tasks(name)) for name in names])
    assert [result.scores for result in results] == [[1]] * 6
    assert len(adapter.harness.calls) == 6 + 4


def test_concurrency_backs_off_when_trials_ride_out_rate_limits():
    health, slots = Health(4), []
    for refused in [1, 5, 5, 5, 5, 0, 0, 0]:
        health.note(made_up("a", "passed", rate_limits=refused))
        slots.append(health.slots)
    assert slots == [4, 3, 2, 1, 1, 2, 3, 4]


@pytest.mark.parametrize(("content", "cost"), [("", 0), (None, 0), ("ls", None)])
def test_an_empty_reply_that_reports_no_tokens_leaves_the_cost_known(content, cost):
    from litellm import ModelResponse

    reply = ModelResponse(choices=[{"message": {"content": content}}], usage={})
    assert billed_usage(reply, MODEL).cost == cost


def test_a_studys_orphans_are_removed_and_nobody_elses(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    entries = {}
    for name in ("ours", "theirs", "alive"):
        scratch = tmp_path / f"gepa-terminus-{name}"
        scratch.mkdir()
        entries[name] = ledger.Entry(label="owner", prefix=name * 4, scratch=scratch, run=tmp_path / name)
    ledger.note(entries["alive"])
    lines = (entries[name].model_dump_json() for name in ("ours", "theirs"))
    (tmp_path / "gepa-terminus/dead.jsonl").write_text("\n".join(lines))

    ledger.remove_orphans([tmp_path / "ours", tmp_path / "alive"])

    assert [name for name, entry in entries.items() if entry.scratch.exists()] == ["theirs", "alive"]
