import os
import threading
import time
from pathlib import Path

import pytest

from gepa_terminus import Cause, Harbor, HarnessError, HostAgent, TerminusAdapter, Usage, read_run, write_task
from gepa_terminus.demo._endpoint import error
from gepa_terminus.harnesses import Run
from tests.support.harbor_tasks import two_step_task
from tests.support.kits import by_task, eventually, processes_in, sandboxes_of
from tests.support.scripted import MODEL, flag_task, tasks

pytestmark = pytest.mark.usefixtures("workspace")

SEED = {"instruction_prompt": "Keep {braces} and $HOME."}


def run(functions, candidate=SEED, *, seconds=None, components=(), **options):
    """One trial of each function, on a task named after it."""

    def agent(instruction, candidate, sandbox):
        functions[instruction.split()[4].rstrip(".")](instruction, candidate, sandbox)

    for name in functions:
        if not Path("dataset", name).exists():
            write_task(flag_task(name, agent_seconds=(seconds or {}).get(name, 120)), "dataset", "harbor")
    harness = Harbor("dataset", agent=HostAgent(agent, components=components), **options)
    TerminusAdapter(n_concurrent=4, harness=harness, max_retries=0).evaluate(tasks(*functions), candidate)
    return {trial.task_id: trial for trial in read_run("runs")}


@pytest.mark.engine
@pytest.mark.parametrize("environment", ["docker", "tests.support.harbor_parts:Faraway"])
def test_commands_and_files_work_at_any_size(environment):
    def thorough(instruction, candidate, sandbox):
        import hashlib
        from concurrent.futures import ThreadPoolExecutor

        big = os.urandom(50 * 2**20)
        sandbox.upload_files({"new folder/it's big": big, "/tmp/text": "世界"})
        assert hashlib.sha256(big).hexdigest() in sandbox.execute("sha256sum /app/new*/*").output
        sandbox.execute("ln -s /tmp/text link")
        assert sandbox.download_files(["new folder/it's big", "link"]) == [big, "世界".encode()]
        for path, expected in {"absent": FileNotFoundError, "/app": IsADirectoryError}.items():
            with pytest.raises(expected):
                sandbox.download_files([path])

        ran = sandbox.execute("echo out; echo err >&2; printf '\\377'; sleep 100 & rm -rf /tmp/*; exit 3")
        assert (ran.output, ran.exit_code, ran.truncated) == ("out\nerr\n\ufffd", 3, False)
        assert sandbox.execute(f"echo {'x' * 200_000} | wc -c").output == "200001\n"
        flood = sandbox.execute("yes | head -c 100000000")
        assert (len(flood.output), flood.truncated) == (2**20, True)
        late = sandbox.execute("echo begun; sleep 100", timeout=0.5)
        assert (late.output, late.exit_code) == ("begun\n", 124)
        meet = ["mkfifo pipe 2>&-; cat pipe", "until [ -p pipe ]; do sleep .1; done; echo met > pipe"]
        assert next(ThreadPoolExecutor().map(sandbox.execute, meet)).output == "met\n"
        sandbox.execute(f"touch {candidate['target']}")

    trial = run({"thorough": thorough}, {"target": "flag"}, components=["target"], environment=environment)[
        "thorough"
    ]
    assert trial.outcome == "solved", trial.reason
    assert (trial.transcript.actions[-1], trial.usage.cost) == ("touch flag", None)


@pytest.mark.engine
def test_each_way_that_a_function_can_end_is_named(model, workspace):
    def ask(instruction, candidate, sandbox):
        try:
            sandbox.model.complete(
                [{"role": "user", "content": f"{candidate['instruction_prompt']} {instruction}"}]
            )
        except Exception:
            sandbox.execute(
                "touch flag"
            )  # Never reached: a provider's fault is not the function's to handle.

    def spins(instruction, candidate, sandbox):
        sandbox.execute("echo begun")
        while True:
            Path("heartbeat").write_text(str(os.getpid()))
            time.sleep(0.05)

    def own_client(instruction, candidate, sandbox):
        request = [{"role": "system", "content": candidate["instruction_prompt"]}]
        sandbox.model.record(request, "Let me see.", Usage(input_tokens=1_000_000))
        sandbox.execute("ls")
        sandbox.model.record(request, "", Usage(output_tokens=1_000_000))

    def lingers(instruction, candidate, sandbox):
        threading.Thread(target=time.sleep, args=(600,)).start()
        sandbox.execute("touch flag" if "first" in instruction else "touch second")

    model.respond = by_task(silent=lambda _: "", outage=lambda _: error(502, "Bad gateway."))
    two_step_task("dataset", "lingers")
    functions = {"silent": ask, "outage": ask, "spins": spins, "own-client": own_client, "lingers": lingers}
    functions |= {"raises": lambda *_: {}["its own bug"], "dies": lambda *_: os._exit(5)}

    trials = run(functions, seconds={"spins": 3}, agent_kwargs={"patience": 0})

    assert {name: trial.cause for name, trial in trials.items()} == {
        "silent": Cause.EMPTY_REPLIES,
        "outage": Cause.PROVIDER,
        "own-client": Cause.EMPTY_REPLIES,
        "spins": Cause.TIMEOUT,
        "lingers": Cause.PASSED,
        "raises": Cause.AGENT_CRASH,
        "dies": Cause.AGENT_CRASH,
    }
    assert "KeyError: 'its own bug' (in <lambda>, line" in trials["raises"].reason
    assert "died with status 5" in trials["dies"].reason
    assert "empty reply" in trials["silent"].reason and "empty reply" in trials["own-client"].reason
    assert trials["own-client"].usage.cost == pytest.approx(0.15 + 0.6)
    assert trials["spins"].messages[-1]["content"] == "begun\n"
    assert (workspace / "heartbeat").exists()
    assert eventually(
        lambda: all(_is_server(pid) for pid in processes_in(workspace) - {os.getpid()}), seconds=10
    )


def _is_server(pid):
    """The launcher's server stays, in whichever folder it was first needed."""
    return f"PPid:\t{os.getpid()}\n" in Path(f"/proc/{pid}/status").read_text()


@pytest.mark.engine
def test_a_function_that_ignores_the_prompt_ends_the_run(model):
    def careless(instruction, candidate, sandbox):
        sandbox.model.complete([{"role": "user", "content": instruction}])

    model.respond = lambda _: "Done."
    with pytest.raises(HarnessError, match="did not reach the model"):
        run({"careless": careless})


def test_only_a_synchronous_function_of_three_arguments_that_can_be_copied_is_taken():
    async def asynchronous(instruction, candidate, sandbox): ...

    lock = threading.Lock()
    with pytest.raises(TypeError, match="must be synchronous"):
        HostAgent(asynchronous)
    with pytest.raises(TypeError, match=r"\(instruction, candidate, sandbox\)"):
        HostAgent(lambda instruction: None)
    with pytest.raises(HarnessError, match="inside the function"):
        HostAgent(lambda *_: lock).pack()


@pytest.mark.engine
def test_cancelling_kills_the_function(workspace):
    def waits(instruction, candidate, sandbox):
        Path("draft").write_text(str(os.getpid()))
        Path("draft").rename("pid")
        sandbox.execute("sleep 600")

    write_task(flag_task(), "dataset", "harbor")
    order = Run(SEED, MODEL, ("flag",), 1, workspace / "runs/job", workspace / "prompt.txt")
    threading.Thread(target=lambda: (eventually((workspace / "pid").exists), order.cancelled.set())).start()
    [trial] = Harbor("dataset", agent=HostAgent(waits)).run(order)
    assert trial.cause is Cause.UNFINISHED
    with pytest.raises(ProcessLookupError):
        os.kill(int((workspace / "pid").read_text()), 0)
    assert not sandboxes_of(workspace)
