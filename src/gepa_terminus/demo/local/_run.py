"""The local demo: its agent, its seed, and an optimization in which small open models play both parts."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from gepa_terminus import (
    Harbor,
    HostAgent,
    Result,
    Sandbox,
    TerminusAdapter,
    optimize,
    split_tasks,
    write_task,
)
from gepa_terminus._folder import STANDING
from gepa_terminus.demo._base_image import BASE_IMAGE, ensure_base_image
from gepa_terminus.demo._endpoint import openai_names_served_at
from gepa_terminus.demo.local._server import CONTEXT_TOKENS, serve
from gepa_terminus.task import PROMPT, Candidate, CandidateLike, TaskBlueprint

SEED_PROMPT = "You are a careful terminal assistant. Do the task with shell commands, in a bash code block."

SAMPLING = {"repeat_penalty": 1.0}
"""By default the server penalizes repeated tokens, and commands must repeat the task's file names."""

_CODE_BLOCK = re.compile(r"```[^\n]*\n(.*?)(?:```|\Z)", re.S)
_END_OF_BLOCK = "\n```\n\n"
"""What follows is never run, and would take half of the model's time."""

AGENT_MODEL = "openai/HuggingFaceTB/SmolLM2-1.7B-Instruct"
REFLECTION_MODEL = "openai/HuggingFaceTB/SmolLM3-3B"
LOCAL_NOTICE = (
    "SmolLM2-1.7B is the agent and SmolLM3-3B reflects, both on this machine. The first run downloads 10 GB. "
    "The plan's time is typical of far longer tasks: on two cores this takes about half an hour."
)
SHARES = (30, 10, 32)
_MOST_TRIALS = 124

_TESTS = """\
from pathlib import Path

import pytest

EXPECTED = {expected!r}


def fault(name, wanted):
    path = Path("/app", name)
    if wanted is None:
        return path.exists() and f"{{name}} still exists"
    if not path.exists():
        return f"{{name}} does not exist"
    if name.endswith("/"):
        return not path.is_dir() and f"{{name}} is not a folder"
    if isinstance(wanted, str):
        found = path.read_text(errors="replace").strip() if path.is_file() else None
        return found != wanted and f"{{name}} holds {{found!r}} instead of {{wanted!r}}"
    if "link" in wanted:
        target = Path("/app", wanted["link"])
        return path.resolve() != target and f"{{name}} is not the link that was asked for"
    mode = f"{{path.stat().st_mode & 0o777:o}}"
    return mode != wanted["mode"] and f"{{name}} has the permissions {{mode}}"


def test_result():
    for name, wanted in EXPECTED.items():
        if found := fault(name, wanted):
            pytest.fail(found)
"""


def run_first_code_block(instruction: str, candidate: Candidate, sandbox: Sandbox) -> None:
    """Ask the model once, and run the first code block of its reply."""
    advice = "\n\n".join(candidate[name] for name in (PROMPT, *STANDING) if name in candidate)
    messages = [{"role": "system", "content": advice}, {"role": "user", "content": instruction}]
    reply = sandbox.model.complete(
        messages, temperature=0.2, max_tokens=200, stop=[_END_OF_BLOCK], **SAMPLING
    )
    if block := _CODE_BLOCK.search(reply["content"]):
        sandbox.execute(block[1], timeout=10)


@contextmanager
def local_adapter(folder: Path, *model_names: str) -> Iterator[TerminusAdapter]:
    """Serve the models, and give an adapter on the local demo's tasks. Everything is kept in `folder`."""
    ensure_base_image()
    for task in local_tasks():
        write_task(task, folder / "tasks", "harbor")
    with (
        serve(*(name.removeprefix("openai/") for name in model_names)) as server,
        openai_names_served_at(*server),
        TerminusAdapter(
            n_concurrent=2,  # The server answers one request at a time.
            instruction_prompt_path=folder / "instruction_prompt.txt",
            harness=Harbor(folder / "tasks", agent=HostAgent(run_first_code_block)),
            runs_dir=folder / "runs",
            study_dir=folder / "study",
            prices={name: {"input": 0, "output": 0} for name in model_names},
            agent_unchanged=True,  # The server has a new port each time.
        ) as adapter,
    ):
        yield adapter


def run_local_demo(
    folder: Path, *, seed: int = 0, progress: bool = True, start: CandidateLike = SEED_PROMPT, **more: Any
) -> Result:
    """Optimize the agent on one split of the tasks, which `seed` chooses. `more` goes to `optimize`."""
    options = {"temperature": 0.6, "max_tokens": 250, "max_input_tokens": CONTEXT_TOKENS} | SAMPLING
    with local_adapter(folder, AGENT_MODEL, REFLECTION_MODEL) as adapter:
        return optimize(
            start,
            *split_tasks(adapter.harness, AGENT_MODEL, shares=SHARES, seed=seed),
            adapter=adapter,
            reflection_lm=REFLECTION_MODEL,
            reflection_kwargs=options,
            max_metric_calls=_MOST_TRIALS,
            seed=seed,
            progress=progress,
            **more,
        )


def local_tasks() -> list[TaskBlueprint]:
    """All of them, in order of id."""
    listed = yaml.safe_load(Path(__file__).with_name("tasks.yaml").read_bytes())
    return [blueprint_of(task_id, fields) for task_id, fields in listed.items()]


def blueprint_of(task_id: str, fields: dict[str, Any]) -> TaskBlueprint:
    writes = [
        f"printf %s {shlex.quote(text)} | install -D -m 644 /dev/stdin {shlex.quote(name)}"
        for name, text in fields.get("files", {}).items()
    ]
    return TaskBlueprint(
        task_id=task_id,
        image=BASE_IMAGE,
        instruction=fields["instruction"],
        setup="\n".join([*writes, fields.get("setup", "")]).strip(),
        solution=fields["solution"],
        tests=_TESTS.format(expected=fields["expect"]),
        agent_seconds=900,  # A trial may have to wait for the model while that reflects.
    )
