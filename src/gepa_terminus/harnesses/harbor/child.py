"""What runs in the launcher's child processes. Importing this is the slow part of starting Harbor."""

import asyncio
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import litellm
import openai.resources  # noqa: F401
from harbor import DatasetConfig
from harbor.tasks.client import TaskClient
from openai.types.chat import ChatCompletion

from gepa_terminus.harnesses.clock import describe, untried_model
from gepa_terminus.harnesses.harbor import inspection, local_docker, patches  # noqa: F401
from gepa_terminus.harnesses.harbor.driver import Driver, publish_logs
from gepa_terminus.harnesses.harbor.plan import TIDY_MARK, Plan
from gepa_terminus.harnesses.machine.leftovers import PROJECT_LABEL, sweep
from gepa_terminus.harnesses.meter import take_over
from gepa_terminus.harnesses.pins import has_answered, read_pins
from gepa_terminus.harnesses.variables import filled
from gepa_terminus.redaction import scrub_folder

os.environ["HARBOR_TELEMETRY"] = "0"
litellm.suppress_debug_info = True
# Left until first use, tokenizers and schemas would cost each trial a second of its agent's time.
for model in ("gpt-4", "gpt-4o"):
    with suppress(Exception):
        litellm.token_counter(model=model, text="warm")
litellm.ModelResponse(choices=[{"message": {"content": ""}}], usage={}).model_dump()
ChatCompletion.model_rebuild()


def run_trial(plan_file: str) -> None:
    plan = Plan.model_validate_json(Path(plan_file).read_bytes())
    tempfile.tempdir = str(plan.scratch)  # Even a killed trial then leaves no temporary file.
    if not has_answered(read_pins(plan.scratch), plan.model_name):
        untried_model.set()
    take_over(plan.scratch)
    patches.apply()
    Driver(plan).run()


def clean_up(plan_file: str) -> None:
    """Remove what this trial, and no other, still has on the engine, and any key that reached its files."""
    plan = Plan.model_validate_json(Path(plan_file).read_bytes())
    try:
        if plan.on_local_docker and not (plan.scratch / TIDY_MARK).exists():
            sweep(PROJECT_LABEL, plan.project_prefix)
        with suppress(OSError):  # The reader finds the logs in either place.
            publish_logs(plan.folder)
        plan.folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(plan.scratch / "console.log", plan.folder)
    finally:
        scrub_folder(plan.folder)
        shutil.rmtree(plan.scratch, ignore_errors=True)


def inspect_setup(answer_file: str, config: str, *task_folders: str) -> None:
    def inspect() -> dict[str, Any]:
        options = json.loads(config)
        filled(options["agent"]["kwargs"])  # An unset variable would fail every trial.
        return inspection.inspect_setup(options, [Path(folder) for folder in task_folders]).model_dump(
            mode="json"
        )

    _answer(answer_file, inspect)


def download(answer_file: str, dataset: str, registry: str, folder: str) -> None:
    _answer(answer_file, lambda: asyncio.run(_download(dataset, registry, Path(folder))))


def _answer(answer_file: str, work: Callable[[], dict[str, Any]]) -> None:
    try:
        answer = work()
    except (Exception, SystemExit) as error:  # Harbor's preflight checks exit.
        answer = {"error": str(error) if isinstance(error, SystemExit | ValueError) else describe(error)}
    Path(answer_file).write_text(json.dumps(answer))


async def _download(dataset: str, registry: str, folder: Path) -> dict[str, Any]:
    name, _, version = dataset.partition("@")
    source = {"ref" if "/" in name else "version": version or None}
    if registry:
        source["registry_url" if "://" in registry else "registry_path"] = registry
    tasks = [task.get_task_id() for task in await DatasetConfig(name=name, **source).get_task_configs()]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "dataset")
        draft.mkdir()
        for result in (await TaskClient().download_tasks(tasks, output_dir=draft, export=True)).results:
            if not result.path.is_relative_to(draft):  # A registry may list local folders.
                shutil.copytree(result.path, draft / result.path.name)
        if not folder.exists():  # Another process may have been quicker.
            draft.rename(folder)
    return {"folder": str(folder)}
