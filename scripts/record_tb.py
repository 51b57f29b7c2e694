"""Record the `tb` runs in tests/recorded/tb/: real trials in real containers, with a scripted model.

    scripts/with-engine .venv/bin/python -m scripts.record_tb

Only what the readers use is kept. Paths, hosts and the harness's own prompt text are cut out.
"""

import json
import os
import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

from gepa_terminus import TerminalBench, read_run, write_task
from gepa_terminus.demo._base_image import ensure_base_image
from gepa_terminus.demo._endpoint import Reply, completion, error, serve
from gepa_terminus.harnesses import Run
from tests.support.kits import by_task
from tests.support.scripted import MODEL, PLANTED_KEY, act, flag_task, give_up, solve

TESTS = Path(__file__).resolve().parents[1] / "tests"

SLOW_TESTS = {"tests": "import time\ndef test_slowly():\n    time.sleep(60)", "test_seconds": 3}
ODD_TESTS = """
import pytest

@pytest.fixture
def database():
    raise OSError("no database - start it")

class TestReport:
    @pytest.mark.parametrize("name", ["a - b"])
    def test_name(self, name):
        raise ValueError("the report " + "goes on and " * 14 + "ends")

def test_a():
    pytest.fail("x - y")

def test_b(database): ...

def test_skipped():
    pytest.skip("not today")

def test_fine(): ...
"""


def refuse(*details: Any) -> Any:
    reply: Reply = error(*details)
    return lambda _: reply


def dawdle(request: Any) -> str:
    return act(request, "sleep 4\n", done=True)


# Each task's model, and what sets its blueprint apart.
CASES: dict[str, tuple[Any, dict[str, Any]]] = {
    "solved": (solve, {}),
    "late": (lambda request: act(request, "touch flag; sleep 12\n", seconds=30), {"agent_seconds": 8}),
    "wrong": (give_up, {}),
    "odd-checks": (give_up, {"tests": ODD_TESTS}),
    "timeout": (dawdle, {"agent_seconds": 3}),
    "turns": (lambda request: act(request, "ls\n"), {}),
    "invalid": (lambda _: "I would rather talk.", {}),
    "context": (refuse(400, "This model's maximum context length is 9.", "context_length_exceeded"), {}),
    "output": (lambda _: completion('{"state', "length"), {}),
    "refusal": (lambda _: completion(None, "content_filter"), {}),
    "outage": (refuse(500, "Down for repairs."), {}),
    "limited": (refuse(429, "Slow down.", "rate_limit_exceeded"), {}),
    "bad-key": (refuse(401, f"Incorrect API key provided: {PLANTED_KEY}", "invalid_api_key"), {}),
    "no-credit": (
        refuse(429, "You exceeded your current quota.", "insufficient_quota"),
        {"agent_seconds": 9},
    ),
    "no-model": (refuse(404, "No such model.", "model_not_found"), {}),
    "unbuildable": (solve, {"setup": "exit 7"}),
    "untestable": (solve, {"setup": "rm /usr/bin/pytest"}),
    "slow-tests": (solve, SLOW_TESTS),
    "all-slow": (dawdle, SLOW_TESTS | {"agent_seconds": 3}),
    "crash": (lambda request: act(request, "crash"), {}),
}

CRASHING = """
    def _execute_commands(self, commands, session):
        if commands and commands[0].keystrokes == "crash":
            raise RuntimeError("a bug in the agent")
        return super()._execute_commands(commands, session)
"""

PACKAGED_ONLY = {"late", "odd-checks", "turns", "refusal", "unbuildable", "untestable", "slow-tests"}
RUNS = {
    "packaged": ("terminus-1", {"max_episodes": 3, "patience": 0}, CASES.keys() - {"crash", "all-slow"}),
    "stock": ("own_agent:TerminusWrapper", {}, CASES.keys() - PACKAGED_ONLY),
    "second": ("terminus-2", {}, {"wrong"}),
}

CUTS = {
    r'\{\n  "\$defs".*?\n\}': "[schema]",
    r"Format your response as.*?(?=Task Description:)": "[format]\n",
    r"Are you sure you want.*?again\.": "[confirm]",
    rf"{re.escape(tempfile.gettempdir())}/gepa-terminus-\w+": "/scratch",
    r"\S+/library/": "",
    r"\n{3,}": "\n\n",
}
KEPT_FIELDS = {
    "run_metadata.json": {"model_name"},
    "debug.json": {"model", "input", "original_response", "exception"},
}
KEPT_FILES = {*KEPT_FIELDS, "results.json", "run.log", "agent-record.json", "post-test.txt"}
KEPT_FILES |= {"response.json", "response.txt"}
NOISE = ("  ", "|", "+", "Sending keys", "Blocking", "Making call", "Running docker", "Traceback")


def cut(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: cut(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(cut, value))
    for pattern, stand_in in CUTS.items() if isinstance(value, str) else ():
        value = re.sub(pattern, stand_in, value, flags=re.S)
    return value


def trimmed(path: Path) -> str:
    text = path.read_text()
    if path.name == "run.log":
        return cut("".join(line for line in text.splitlines(keepends=True) if not line.startswith(NOISE)))
    if path.suffix != ".json" or path.name == "response.json":
        return cut(text)
    content = json.loads(text)
    return json.dumps(
        cut({key: content[key] for key in content if key in KEPT_FIELDS.get(path.name, content)})
    )


def record(name: str) -> None:
    agent, options, task_ids = RUNS[name]
    run = Run(
        candidate={"instruction_prompt": "Work carefully."},
        model_name=MODEL,
        task_ids=tuple(sorted(task_ids)),
        slots=4,
        folder=Path(name).resolve(),
        prompt_path=Path("prompt-templates/instruction_prompt.txt").resolve(),
    )
    live = {t.task_id: t.cause for t in TerminalBench("tasks", agent=agent, agent_kwargs=options).run(run)}
    target = TESTS / "recorded/tb" / name
    shutil.rmtree(target, ignore_errors=True)
    for path in run.folder.rglob("*"):
        if path.name in KEPT_FILES or path.match("turns/*/*/*/prompt.txt"):
            copy = target / path.relative_to(run.folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(trimmed(path))
    if (kept := {trial.task_id: trial.cause for trial in read_run(target)}) != live:
        raise SystemExit(f"Trimming changed these verdicts of {name}: {kept.items() ^ live.items()}")
    print(name, {task_id: cause.value for task_id, cause in kept.items()})


def main() -> None:
    ensure_base_image()
    model = by_task(**{task_id: respond for task_id, (respond, _) in CASES.items()})
    with tempfile.TemporaryDirectory(prefix="gepa-terminus-") as scratch, chdir(scratch), serve(model) as url:
        os.environ.update(
            OPENAI_API_BASE=url, OPENAI_API_KEY=PLANTED_KEY, LITELLM_LOCAL_MODEL_COST_MAP="True"
        )
        for task_id, (_, fields) in CASES.items():
            write_task(flag_task(task_id, **fields), "tasks")
        Path("own_agent.py").write_text((TESTS / "support/own_agent.py").read_text() + CRASHING)
        for name in RUNS:
            record(name)


if __name__ == "__main__":
    main()
