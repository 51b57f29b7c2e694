"""What every harness makes of a machine that fails a trial. Only the model is scripted."""

import errno
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import docker
import pytest

from gepa_terminus import BASE_IMAGE, Cause, HarnessError, read_run
from gepa_terminus.harnesses._origin import PROMPT_FILE
from gepa_terminus.harnesses.docker import _faults as faults
from gepa_terminus.harnesses.docker import _faults as monitor
from gepa_terminus.harnesses.docker._leftovers import PROJECT_LABEL
from tests.support.kits import KITS, eventually, sandbox_of, sandboxes_of, task_of, turn_of
from tests.support.scripted import act, flag_task, give_up, solve, tasks

pytestmark = [pytest.mark.engine, pytest.mark.usefixtures("workspace")]

SEED = {"instruction_prompt": "Work carefully."}
on_each_harness = pytest.mark.parametrize("kit", KITS.values(), ids=KITS)


@on_each_harness
def test_a_container_killed_from_outside_is_not_the_agents_doing(kit, model, workspace):
    containers, struck = docker.from_env().containers, {}

    def respond(request):
        task, sandbox = task_of(request), sandbox_of(request)
        if task == "suicidal":
            return act(request, "kill -9 -1\n", done=True)
        if task not in struck:
            struck[task] = sandbox
            main = containers.get(sandbox)
            project = containers.list(filters={"label": f"{PROJECT_LABEL}={main.labels[PROJECT_LABEL]}"})
            next(it for it in project if (it == main) == (task == "main")).remove(force=True)
        return give_up(request) if struck[task] == sandbox else solve(request)

    model.respond = respond
    names = ["main", "helper", "suicidal"]
    adapter = kit.adapter(flag_task(name, agent_seconds=30) for name in names)
    kit.add_service("dataset/helper", "helper")
    kit.add_service("dataset/suicidal", "helper")

    main, helper, _ = adapter.evaluate(tasks(*names), SEED).outputs

    assert [(output["outcome"], output["retries"]) for output in (main, helper)] == [("solved", 1)] * 2
    assert adapter.usage.cost > 0
    excused = [trial for trial in read_run("runs") if trial.cause is Cause.MACHINE]
    assert sorted((t.task_id, t.evidence) for t in excused) == [(n, faults.KILLED) for n in sorted(struck)]
    assert not sandboxes_of(workspace)


@on_each_harness
def test_a_full_engine_fails_no_agent_and_ends_the_run(kit, model):
    """The drill fills a real one. Here the image's `stat` only says so."""
    setup = "printf '#!/bin/sh\\necho 9999 3 4096' > /usr/local/bin/stat; chmod +x /usr/local/bin/stat"
    model.respond = give_up
    with pytest.raises(HarnessError, match=r"disk is full.*Make room.*engine's storage"):
        kit.adapter([flag_task(setup=setup)]).evaluate(tasks("flag"), SEED)
    assert [trial.cause for trial in read_run("runs")] == [Cause.DISK_FULL]


@pytest.mark.parametrize(
    ("kit", "file_name"),
    [(kit, name) for kit in KITS for name in ("prompt.txt", PROMPT_FILE)] + [("tb", "overrides.yaml")],
)
def test_a_disk_that_fills_as_a_run_starts_is_named_with_the_cure(kit, file_name, model, monkeypatch):
    adapter, open_ = KITS[kit].adapter([flag_task()], instruction_prompt_path="prompt.txt"), Path.open

    def open_on_full_disk(path, mode="r", *args, **options):
        if path.name == file_name and "w" in mode:
            raise OSError(errno.ENOSPC, "No space left on device")
        return open_(path, mode, *args, **options)

    monkeypatch.setattr(Path, "open", open_on_full_disk)
    with pytest.raises(HarnessError, match=r"disk is full.*Make room"):
        adapter.evaluate(tasks("flag"), SEED)
    assert not model.requests


@pytest.fixture
def sandbox(workspace):
    """A container with a memory limit, in a project of the same name."""
    name = f"witnessed-{workspace.name}-{id(workspace)}".lower()
    options = {"name": name, "labels": {PROJECT_LABEL: name}, "mem_limit": "16m", "memswap_limit": "16m"}
    container = docker.from_env().containers.run(BASE_IMAGE, "sleep infinity", detach=True, **options)
    yield container
    container.remove(force=True)


def noted():
    return Path(faults.FILE_NAME).read_text() if Path(faults.FILE_NAME).exists() else ""


@pytest.mark.parametrize("limited", [True, False])
def test_a_process_killed_for_memory_is_the_agents_doing_only_under_a_limit(sandbox, monkeypatch, limited):
    """A test cannot exhaust the machine, so the limit is real both times, and hidden the second."""
    asked, ask = [], monitor.docker

    def docker_(*words):
        answer = "0" if words[0] == "inspect" and not limited else ask(*words)
        asked.append(words[0])
        return answer

    monkeypatch.setattr(monitor, "docker", docker_)
    watching = monitor.SandboxMonitor(sandbox.name, sandbox.name, Path())
    assert eventually(lambda: sandbox.exec_run("tail /dev/zero") and "inspect" in asked, seconds=30)
    watching.close()
    assert noted() == ("" if limited else faults.OUT_OF_MEMORY)


@pytest.mark.parametrize("free_bytes", [0, 2**30])
def test_a_sandbox_that_starts_no_process_is_excused_only_by_a_full_engine(sandbox, monkeypatch, free_bytes):
    storage, measure = docker.from_env().info()["DockerRootDir"], shutil.disk_usage
    disk = SimpleNamespace(total=2**31, free=free_bytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda place: disk if place == storage else measure(place))
    sandbox.exec_run(["sh", "-c", 'rm "$(command -v stat)"'])
    monitor.SandboxMonitor(sandbox.name, sandbox.name, Path()).close()
    assert noted() == ("" if free_bytes else faults.ENGINE_DISK_FULL)


@pytest.mark.parametrize("engine_answers", [True, False])
def test_a_broken_connection_counts_only_if_the_engine_was_away(sandbox, monkeypatch, engine_answers):
    streams, start = [], subprocess.Popen
    monkeypatch.setattr(
        monitor.SandboxMonitor, "_subscribe", lambda _: streams.append(quiet_stream()) or streams[-1]
    )

    def quiet_stream():
        return start(["sleep", "600"], stdout=subprocess.PIPE, text=True)

    watching = monitor.SandboxMonitor(sandbox.name, sandbox.name, Path())
    if not engine_answers:
        monkeypatch.setattr(monitor, "engine_start", lambda: "")
    streams[0].kill()
    assert eventually(lambda: len(streams) == 2 or noted())
    watching.close()
    assert noted() == ("" if engine_answers else faults.RESTARTED)


@pytest.mark.parametrize("name", KITS)
def test_a_timeout_on_a_starved_machine_is_ungraded(name, model):
    if not Path("/proc/pressure/cpu").exists():
        pytest.skip("This system does not count the time that processes wait for a processor.")
    engine, rivals = docker.from_env(), []
    busy = "while :; do :; done"

    def respond(request):
        if not turn_of(request):  # A rival with far more shares gets the one processor of both.
            engine.containers.get(sandbox_of(request)).update(cpuset_cpus="0", cpu_shares=100)
            rivals.append(engine.containers.run(BASE_IMAGE, ["sh", "-c", busy], cpuset_cpus="0", detach=True))
        return act(request, f"timeout 8 sh -c '{busy}'\n", seconds=10)

    model.respond = respond
    adapter = KITS[name].adapter([flag_task(agent_seconds=7)], n_concurrent=4, max_retries=0)
    try:
        [output] = adapter.evaluate(tasks("flag"), SEED).outputs
    finally:
        for rival in rivals:
            rival.remove(force=True)
    assert read_run(output["path"])[0].cause is Cause.STARVED
    assert adapter.pool.idle_slots == 2
