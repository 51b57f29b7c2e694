"""Records tests/recorded/harbor/ from real Harbor runs against a scripted model.

scripts/with-engine .venv/bin/python -m scripts.record_harbor
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gepa_terminus import Harbor, TerminusAdapter, write_task
from gepa_terminus.demo._base_image import ensure_base_image
from gepa_terminus.demo._endpoint import Reply, Request, error, serve
from tests.support.harbor_tasks import rewarded_task, two_step_task
from tests.support.kits import task_of, text_of, turn_of
from tests.support.scripted import MODEL, PLANTED_KEY, act, flag_task, give_up, solve, tasks

ROOT = Path(__file__).resolve().parents[1]
TARGET = ROOT / "tests/recorded/harbor"
LONG_NAME = "a-task-whose-name-is-too-long-for-a-trial-name"
UNREAD = ("lock.json", "*.pane", "artifacts", "job.log", "exception.txt", "console.log", "*summarization*")

# The base image has no ctrf plugin, so this task writes the report's essentials itself.
CTRF_WRITER = """
import json

tests = []

def pytest_runtest_logreport(report):
    if report.when == "call":
        tests.append({"name": report.nodeid, "status": report.outcome, "trace": report.longreprtext})
        with open("/logs/verifier/ctrf.json", "w") as file:
            json.dump({"results": {"tests": tests}}, file)
"""


def overflow_once(request: Request) -> str | Reply:
    if "too-full" in request.messages[-1]["content"] and turn_of(request) == 1 and not overflowed:
        overflowed.append(request)
        return error(400, "This model's maximum context length is 128000 tokens.", "context_length_exceeded")
    return solve(request) if overflowed else act(request, "echo too-full\n")


overflowed: list[Request] = []
RESPONDERS = {
    "wrong": give_up,
    "ctrf": give_up,
    "late": lambda request: act(request, "touch flag\n", seconds=2),
    "slow": lambda request: act(request, "sleep 1\n", seconds=2),
    "throttled": lambda _: error(429, "Rate limit reached.", "rate_limit_exceeded"),
    "no-credit": lambda _: error(402, "This request requires more credits."),
    "low-balance": lambda _: error(400, "Your credit balance is too low to access the API."),
    "bad-gateway": lambda _: error(502, "Bad gateway."),
    "continued": overflow_once,
}


def respond(request: Request) -> str | Reply:
    name = task_of(request) if "Set the flag for" in text_of(request) else "continued"
    return RESPONDERS.get(name, solve)(request)


def write_tasks(dataset: Path) -> None:
    for name in (LONG_NAME, "wrong", "no-credit", "low-balance", "bad-gateway", "continued"):
        write_task(flag_task(name), dataset, "harbor")
    for name, seconds in {"late": 8, "slow": 8, "throttled": 25}.items():
        write_task(flag_task(name, agent_seconds=seconds), dataset, "harbor")
    write_task(flag_task("unbuildable", setup="exit 7"), dataset, "harbor")
    write_task(flag_task("untestable", setup='rm "$(command -v pytest)"'), dataset, "harbor")
    (write_task(flag_task("ctrf"), dataset, "harbor") / "tests/conftest.py").write_text(CTRF_WRITER)
    rewarded_task(dataset, "fraction", '{"reward": 0.4, "style": 1}')
    two_step_task(dataset, "two-steps")


def harbor_run(job: str, dataset: str, *options: str) -> None:
    common = [
        "--path",
        dataset,
        "--model",
        MODEL,
        "--jobs-dir",
        "jobs",
        "--job-name",
        job,
        "--yes",
        "--quiet",
    ]
    subprocess.run([Path(sys.executable).with_name("harbor"), "run", *common, *options], check=True)


def record() -> None:
    write_tasks(Path("dataset"))
    terminus = ["--ak", "record_terminal_session=false", "--ak", 'trajectory_config={"linear_history": true}']
    harbor_run("terminus", "dataset", "--agent", "terminus-2", *terminus)

    instruction = "Write a rate limit for the API.\n$ echo out of ideas; exit 3"
    write_task(flag_task("gave-up", instruction=instruction), "installed", "harbor")
    harbor_run("installed", "installed", "--agent", "tests.support.harbor_parts:Obedient")

    rewarded_task(Path("keys"), "several-keys", '{"accuracy": 1, "style": 0.5}')
    harbor_run("keys", "keys", "--agent", "nop")

    harness = Harbor("dataset", agent_kwargs={"patience": 0})
    adapter = TerminusAdapter(n_concurrent=2, harness=harness, runs_dir="ours", max_retries=0)
    adapter.evaluate(tasks(LONG_NAME, "wrong", "slow", "bad-gateway"), {"instruction_prompt": "Be careful."})
    next(Path("ours").iterdir()).rename("jobs/ours")


def publish(work: Path) -> None:
    """Copy the files that readers use, without this machine's paths."""
    shutil.rmtree(TARGET, ignore_errors=True)
    shutil.copytree(work / "jobs", TARGET, ignore=shutil.ignore_patterns(*UNREAD))
    places = {
        work: "/recording",
        Path(sys.prefix): "/venv",
        ROOT: "/project",
        Path(sys.base_prefix): "/python",
    }
    for path in filter(Path.is_file, TARGET.rglob("*")):
        text = path.read_text()
        for place, name in places.items():
            text = text.replace(str(place), name)
        assert PLANTED_KEY not in text, path
        path.write_text(text)


if __name__ == "__main__":
    ensure_base_image()
    with tempfile.TemporaryDirectory() as work, serve(respond) as url:
        os.environ.update(OPENAI_API_BASE=url, OPENAI_API_KEY=PLANTED_KEY, PYTHONPATH=str(ROOT))
        os.environ.update(HARBOR_TELEMETRY="0", LITELLM_LOCAL_MODEL_COST_MAP="True")
        os.chdir(work)
        record()
        publish(Path(work))
