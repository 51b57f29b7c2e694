"""How the pool and the study answer the drill's faults of the machine, without an engine."""

import fcntl
import os
import shutil
import sys
import threading
from types import SimpleNamespace

import pytest

from gepa_terminus import HarnessError, TerminalBench
from gepa_terminus.harnesses import Run
from gepa_terminus.harnesses._agent_run import billed_usage
from gepa_terminus.harnesses._launcher import Call, Command, Launcher
from gepa_terminus.harnesses._runner import MachineGuard
from gepa_terminus.harnesses.docker import _faults as faults
from gepa_terminus.harnesses.docker import _leftovers as ledger
from gepa_terminus.scheduler._throttle import Throttle
from tests.support.fake_harness import fake_adapter, made_up, task_names
from tests.support.kits import eventually
from tests.support.scripted import MODEL, PLANTED_KEY, tasks

NO_NETWORK = "Error response from daemon: all predefined address pools have been fully subnetted"


@pytest.fixture
def run(tmp_path):
    return Run({}, MODEL, ("a",), 1, tmp_path / "runs/one", tmp_path / "prompt")


@pytest.mark.parametrize(
    ("fault", "excuse"),
    [(faults.KILLED, "machine"), (faults.OUT_OF_MEMORY, "agent_crash"), ("", "disk_full")],
)
def test_a_mishap_excuses_only_what_the_agent_would_be_blamed_for(tmp_path, fault, excuse):
    causes = ["wrong_answer", "tests_unreadable", "timeout", "passed", "bad_key", "rate_limit"]
    trials = [made_up("a", cause, path=tmp_path) for cause in causes]
    assert list(map(faults.excused, trials)) == trials
    faults.note(tmp_path, fault)
    faults.note(tmp_path, faults.RESTARTED)
    assert [faults.excused(trial).cause for trial in trials] == [excuse] * 3 + causes[3:]


def test_a_full_disk_fails_no_agent_and_ends_the_run(run, tmp_path, monkeypatch):
    failure = made_up("a", "wrong_answer", path=tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=0, free=0))
    with MachineGuard(run, on_engine=False) as watch:
        assert list(watch.release(failure)) == [failure], "this filesystem only keeps no count"
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=2**30, free=0))
        [trial] = watch.release(failure)
    assert trial == faults.excused(failure), "a later reader would believe the failure"
    with pytest.raises(HarnessError, match=r"is full\. Make room"):
        trial.raise_if_fatal()
    with pytest.raises(HarnessError, match=r"is full\. Make room"), MachineGuard(run, on_engine=False):
        pass


@pytest.mark.parametrize("cause", ["machine", "unfinished"])
def test_one_blow_to_many_trials_does_not_end_the_run_and_a_lasting_fault_does(cause):
    names, seed = task_names(30), {"instruction_prompt": ""}
    first_tries = dict.fromkeys(names, cause)
    adapter = fake_adapter(lambda _, task: first_tries.pop(task, "passed"), n_concurrent=30)
    adapter.harness.run = struck_together(adapter.harness.run)
    assert adapter.evaluate(tasks(*names), seed).scores == [1] * 30

    adapter.harness.behave = lambda *_: cause
    with pytest.raises(HarnessError, match="12 trials in a row"):
        adapter.evaluate(tasks(*names), seed)


def struck_together(run_trials):
    """No retry ends before the whole first run has been handed over."""
    turn = threading.Lock()

    def run(run):
        with turn:
            yield from run_trials(run)

    return run


def test_more_slots_than_networks_cost_no_retry():
    names, networks = task_names(6), threading.Semaphore(2)

    def behave(prompt, task):
        if not networks.acquire(blocking=False):
            return made_up(task, "sandbox", evidence=NO_NETWORK)
        assert eventually(lambda: adapter.pool._throttle.slots <= 2)
        networks.release()
        return "passed"

    adapter = fake_adapter(behave, n_concurrent=6, max_retries=0)
    adapter.harness.found_no_room = TerminalBench().found_no_room
    results = adapter.batch_evaluate([({"instruction_prompt": ""}, tasks(name)) for name in names])
    assert [result.scores for result in results] == [[1]] * 6
    assert len(adapter.harness.calls) == 6 + 4


def test_concurrency_backs_off_when_trials_ride_out_rate_limits():
    health, slots = Throttle(4), []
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
    monkeypatch.setenv("OPENAI_API_KEY", PLANTED_KEY)
    entries = {}
    for name in ("ours", "theirs", "alive"):
        scratch = tmp_path / f"gepa-terminus-{name}"
        scratch.mkdir()
        (tmp_path / name).mkdir()
        (tmp_path / name / "agent.log").write_text(PLANTED_KEY)
        entries[name] = ledger.Entry(label="owner", prefix=name * 4, scratch=scratch, run=tmp_path / name)
    ledger.note(entries["alive"])
    lines = (entries[name].model_dump_json() for name in ("ours", "theirs"))
    (tmp_path / "gepa-terminus/dead.jsonl").write_text("\n".join(lines))

    ledger.remove_orphans([tmp_path / "ours", tmp_path / "alive"])

    assert [name for name, entry in entries.items() if entry.scratch.exists()] == ["theirs", "alive"]
    assert [PLANTED_KEY in (tmp_path / name / "agent.log").read_text() for name in entries] == [0, 1, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid")
def test_only_a_live_supervisor_keeps_others_from_cleaning_up(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    entry = ledger.Entry(label="owner", prefix="ours" * 3, scratch=tmp_path / "gepa-terminus-ours")
    entry.scratch.mkdir()
    os.mkfifo(tmp_path / "pipe")
    stray = "import os; os.system('setsid -w cat pipe')"
    call, log = Call(function="builtins:exec", args=[stray]), entry.scratch / "console.log"
    child = Launcher(preload="json").start(Command(call=call, cwd=tmp_path, log=log))
    with (tmp_path / "pipe").open("w"):  # The stray lives for as long as this is open.
        ledger.remove_stranded([entry], patience=0)
        assert entry.scratch.exists()
        child.stop()

        # Another thread's fork holds what an asker has open, and so its lock, until that fork execs.
        forked, flock = [], fcntl.flock
        monkeypatch.setattr(fcntl, "flock", lambda f, how: (flock(f, how), forked.append(os.dup(f.fileno()))))
        ledger.remove_stranded([entry], patience=5)
        for descriptor in forked:
            os.close(descriptor)
        assert not entry.scratch.exists()
