"""An optimization in which small open models are the agent and the reflection model."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gepa_terminus import Harbor, HostAgent, Result, TerminusAdapter, optimize, split_tasks, write_task
from gepa_terminus.demo.base_image import ensure_base_image
from gepa_terminus.demo.local.agent import SAMPLING, SEED_PROMPT, run_first_code_block
from gepa_terminus.demo.local.server import CONTEXT_TOKENS, serve
from gepa_terminus.demo.local.tasks import local_tasks
from gepa_terminus.demo.routing import openai_names_served_at

AGENT_MODEL = "openai/HuggingFaceTB/SmolLM2-1.7B-Instruct"
REFLECTION_MODEL = "openai/HuggingFaceTB/SmolLM3-3B"
LOCAL_NOTICE = (
    "SmolLM2-1.7B is the agent and SmolLM3-3B reflects, both on this machine. The first run downloads 10 GB. "
    "The plan's time is typical of far longer tasks: on two cores this takes about half an hour."
)
SHARES = (30, 10, 32)
_MOST_TRIALS = 124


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


def run_local_demo(folder: Path, *, seed: int = 0, progress: bool = True) -> Result:
    """Optimize the agent's prompt on one split of the tasks, which `seed` chooses."""
    options = {"temperature": 0.6, "max_tokens": 250, "max_input_tokens": CONTEXT_TOKENS} | SAMPLING
    with local_adapter(folder, AGENT_MODEL, REFLECTION_MODEL) as adapter:
        return optimize(
            SEED_PROMPT,
            *split_tasks(adapter.harness, AGENT_MODEL, shares=SHARES, seed=seed),
            adapter=adapter,
            reflection_lm=REFLECTION_MODEL,
            reflection_kwargs=options,
            max_metric_calls=_MOST_TRIALS,
            seed=seed,
            progress=progress,
        )
