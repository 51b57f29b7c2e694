"""The shared options into a harness, its tasks and an adapter."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import gepa_terminus
from gepa_terminus.cli import inputs
from gepa_terminus.cli.budgets import Limits, limits_for
from gepa_terminus.cli.options import RunOptions, TaskOptions
from gepa_terminus.cli.session import Session
from gepa_terminus.errors import require_attempts
from gepa_terminus.harnesses import Harness
from gepa_terminus.harnesses.authoring import HarnessName
from gepa_terminus.pricing import price_of
from gepa_terminus.rollouts.keys import fingerprint
from gepa_terminus.rollouts.store import FILE_NAME
from gepa_terminus.search.budget import require_limits
from gepa_terminus.task import TerminalBenchTask

_TASK_FILES: dict[HarnessName, str] = {"tb": "task.yaml", "harbor": "task.toml"}


def harness_for(dataset: str) -> HarnessName:
    folder = Path(dataset).expanduser()
    if folder.is_dir():
        if any((folder / name).exists() for name in _TASK_FILES.values()):
            raise ValueError(f"{dataset} is one task. Give the folder above it, and --task {folder.name}.")
        found = [harness for harness, name in _TASK_FILES.items() if any(folder.glob(f"*/{name}"))]
        if len(found) == 1:
            return found[0]
        raise ValueError(
            f"{dataset} holds tasks for both tb and Harbor. Choose with --harness."
            if found
            else f"{dataset} holds no tasks. Each task is a folder with a task.yaml or a task.toml."
        )
    if re.fullmatch(r"\w[\w.-]*==\S+", dataset):
        return "tb"
    if re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*(@\S+)?|@\S+)", dataset):
        return "harbor"
    raise ValueError(
        f"The dataset {dataset!r} is neither a folder nor a registry name, such as "
        "terminal-bench-core==0.1.1 for tb or terminal-bench@2.0 for Harbor."
    )


@dataclass
class Setup(TaskOptions, RunOptions):
    model: str = ""
    attempts: int = 1

    def __post_init__(self) -> None:
        require_attempts(self.attempts)
        require_limits(self.max_trials, self.max_cost)

    @classmethod
    def of(cls, chosen: TaskOptions, running: RunOptions, model: str, attempts: int) -> Self:
        return cls(**vars(chosen), **vars(running), model=model, attempts=attempts)

    @cached_property
    def harness_name(self) -> HarnessName:
        return self.harness or harness_for(self.dataset)

    @cached_property
    def agent_kwargs(self) -> dict[str, Any]:
        return inputs.parse_kwargs(self.agent_kwarg or [], self.api_base)

    @cached_property
    def runner(self) -> Harness:
        options: dict[str, Any] = {"agent": self.agent} if self.agent else {}
        options["agent_kwargs"] = self.agent_kwargs
        if self.harness_name == "harbor":
            return gepa_terminus.Harbor(self.dataset, environment=self.environment, **options)
        if self.environment != "docker":
            raise ValueError(
                f"tb runs only on Docker. --environment {self.environment} needs Harbor's tasks."
            )
        return gepa_terminus.TerminalBench(self.dataset, **options)

    @cached_property
    def task_ids(self) -> list[str]:
        return self.choose(self.runner.tasks(), self.dataset)

    def choose(self, known: Collection[str], source: str) -> list[str]:
        patterns = [*(self.task or []), *(inputs.read_task_list(self.task_file) if self.task_file else [])]
        chosen = inputs.matching(patterns, known, source) if patterns else set(known)
        if not (left := chosen - inputs.matching(self.exclude or [], known, source)):
            raise ValueError("--exclude leaves no task. Exclude fewer.")
        return sorted(left)

    @property
    def tasks(self) -> list[TerminalBenchTask]:
        return [TerminalBenchTask(task_id=task_id, model_name=self.model) for task_id in self.task_ids]

    @cached_property
    def limits(self) -> Limits:
        return limits_for(self, price_of(self.model, inputs.parse_prices(self.price or [])))

    def study_for(self, command: str, *identity: Any) -> Path:
        """By default named after what must stay the same for a study to carry on, so not after the budget."""
        if self.study:
            return self.study.expanduser()
        local = Path(self.dataset).expanduser()
        dataset = local.resolve().name if local.is_dir() else self.dataset
        agent = [self.agent, self.agent_kwargs, self.environment]
        digest = fingerprint([dataset, self.harness_name, self.task_ids, self.model, agent, *identity])
        model = re.sub(r"[^a-z0-9.]+", "-", self.model.rpartition("/")[2].lower())[:40].strip("-.")
        return Path("studies", f"{command}-{model}-{digest[:8]}")

    def adapter(
        self, study: Path, *, reads: list[Path | None], writes: list[Path | None], **options: Any
    ) -> gepa_terminus.TerminusAdapter:
        """`reads` and `writes` are the command's own files, of which none may be both."""
        if not self.model.strip():
            raise ValueError("--model is empty. Give a litellm name, such as openai/gpt-5-mini.")
        handed_over = self.agent_reads or study / "instruction_prompt.txt"
        inputs.require_spared([*reads, self.task_file], [handed_over, *writes])
        return gepa_terminus.TerminusAdapter(
            self.n_concurrent,
            handed_over,
            harness=self.runner,
            n_attempts=self.attempts,
            runs_dir=study / "runs",
            study_dir=None if self.dry_run and not (study / FILE_NAME).exists() else study,
            prices=inputs.parse_prices(self.price or []),
            agent_unchanged=self.agent_unchanged,
            **options,
        )

    def check_prices(self, out: Session, *other_models: str) -> None:
        """A price under a slightly different name would leave the model at its listed price, unnoticed."""
        for name in inputs.parse_prices(self.price or []).keys() - {self.model, *other_models}:
            out.warn(f"--price is for {name}, which this command does not use. Spell it as in --model.")

    def describe(self) -> str:
        agent = self.agent or getattr(self.runner, "agent", "the agent")
        agent = "terminus-1" if agent == "gepa_terminus:TerminusWrapper" else agent
        harness = "Harbor" if self.harness_name == "harbor" else "tb"
        return f"{harness} runs {agent} with {self.model} on {self.dataset}, {self.n_concurrent} at once."
