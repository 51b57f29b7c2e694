"""An optimization on the starter tasks, in real containers."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import gepa_terminus
from gepa_terminus import Result, TerminusAdapter, optimize, split_tasks
from gepa_terminus.demo import _stand_in as stand_in
from gepa_terminus.demo._base_image import ensure_base_image
from gepa_terminus.demo._endpoint import openai_names_served_at, serve
from gepa_terminus.demo._starter import starter_tasks
from gepa_terminus.demo.local._run import LOCAL_NOTICE, run_local_demo
from gepa_terminus.demo.local._server import require_extra
from gepa_terminus.harnesses import Harness
from gepa_terminus.harnesses._authoring import HarnessName, write_task
from gepa_terminus.task import SEED_PROMPT

STAND_IN = "openai/stand-in"
STAND_IN_NOTICE = (
    "The model is a scripted stand-in. The harness, containers and tests are real, but its gain says nothing "
    "of a real model's."
)
_SHARES = (0.34, 0.25, 0.41)
"""Eight tasks to learn from, six to validate on and ten held out."""
_MOST_TRIALS = 90


def starter_harness(folder: Path, harness: HarnessName = "tb") -> Harness:
    """Write the starter tasks into `folder`, and return the harness that runs them."""
    ensure_base_image()
    for task in starter_tasks():
        write_task(task, folder, harness)
    if harness == "harbor":
        return gepa_terminus.Harbor(folder)
    return gepa_terminus.TerminalBench(folder, agent="terminus-1")


@contextmanager
def stand_in_model() -> Iterator[str]:
    """Serve the scripted stand-in for every `openai/...` name, and give one such name."""
    with serve(stand_in.respond) as url, openai_names_served_at(url, "unused"):
        yield STAND_IN


def notice_for(model: str | None, harness: HarnessName | None = None) -> str:
    """What a user must know before a demo with this model. Raises if that demo cannot run."""
    if model != "local":
        return "" if model else STAND_IN_NOTICE
    if harness == "tb":
        raise ValueError("The local model's agent is a host agent, which Harbor runs. Leave out --harness.")
    require_extra()
    return LOCAL_NOTICE


def run_demo(
    folder: Path,
    *,
    model: str | None = None,
    harness: HarnessName | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Result:
    """Optimize a bare prompt on built-in tasks, to see the library at work. Everything is kept in `folder`.

    `model` is a litellm name, `"local"` for small models on this machine, or None for a scripted stand-in.
    """
    notice_for(model, harness)
    if model == "local":
        return run_local_demo(folder, seed=seed, progress=progress)
    with stand_in_model() if model is None else nullcontext(model) as model_name:
        adapter = TerminusAdapter(
            instruction_prompt_path=folder / "instruction_prompt.txt",
            harness=starter_harness(folder / "tasks", harness or "tb"),
            runs_dir=folder / "runs",
            study_dir=folder / "study",
            prices={STAND_IN: {"input": 0, "output": 0}},
            agent_unchanged=model is None,  # The stand-in has a new port each time.
        )
        with adapter:
            return optimize(
                SEED_PROMPT,
                *split_tasks(adapter.harness, model_name, shares=_SHARES, seed=seed),
                adapter=adapter,
                reflection_lm=model_name,
                max_metric_calls=_MOST_TRIALS,
                seed=seed,
                progress=progress,
            )
