"""The shared options into a harness, its tasks, a budget and an adapter."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import gepa_terminus as gt
from gepa_terminus._util.arguments import require_attempts, require_limits
from gepa_terminus._util.hashing import hash_of
from gepa_terminus._util.text import one_line
from gepa_terminus.cli import _inputs as inputs
from gepa_terminus.cli import _options as options
from gepa_terminus.cli._options import RunOptions, TaskOptions
from gepa_terminus.cli._session import Session, shown
from gepa_terminus.task import TerminalBenchTask

type HarnessName = Literal["tb", "harbor"]

_TASK_FILES: dict[HarnessName, str] = {"tb": "task.yaml", "harbor": "task.toml"}
_REPEATED = [
    "dataset",
    "harness",
    "agent",
    "agent_kwarg",
    "api_base",
    "agent_reads",
    "environment",
    "n_concurrent",
    "price",
]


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
class Arguments(TaskOptions, RunOptions):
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
    def runner(self) -> gt.Harness:
        agent: dict[str, Any] = {"agent_kwargs": self.agent_kwargs} | (
            {"agent": self.agent} if self.agent else {}
        )
        if self.harness_name == "harbor":
            return gt.Harbor(self.dataset, environment=self.environment, **agent)
        if self.environment != "docker":
            raise ValueError(
                f"tb runs only on Docker. --environment {self.environment} needs Harbor's tasks."
            )
        return gt.TerminalBench(self.dataset, **agent)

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
    def _limits(self) -> tuple[int | None, float | None, str]:
        """The most trials and dollars, and what the plan must say of a limit that the user did not set."""
        price = inputs.parse_prices(self.price or []).get(self.model) or gt.Price.listed(self.model)
        if self.max_trials is None and self.max_cost is None:
            trials = options.DEFAULT_MAX_TRIALS if price else options.DEFAULT_MAX_UNPRICED_TRIALS
            cost = options.DEFAULT_MAX_COST if price else None
            limit = f"${cost} or {trials} trials, whichever comes first" if price else f"{trials} trials"
            return (
                trials,
                cost,
                f"No budget was given, so the limit is {limit}. Set --max-cost or --max-trials.",
            )
        if self.max_trials is None and price and not any(price.model_dump().values()):
            trials = options.DEFAULT_MAX_TRIALS
            return (
                trials,
                self.max_cost,
                f"Trials are free, so they are limited to {trials}. Set --max-trials.",
            )
        return self.max_trials, self.max_cost, ""

    def limits_and_progress(self, out: Session) -> dict[str, Any]:
        trials, cost, _ = self._limits
        return {"max_metric_calls": trials, "max_cost": cost, "progress": not out.quiet}

    def begin(
        self, out: Session, plan: gt.Plan, study: Path, remarks: list[str], as_json: dict[str, Any]
    ) -> bool:
        """Say what is about to run. False if that is all, as in a dry run."""
        preface = list(filter(None, [self._describe(), *remarks, f"Study: {shown(study)}", self._limits[2]]))
        if self.dry_run:
            for warning in plan.warnings:
                out.warn(warning)
            out.say("\n".join([*map(one_line, preface), plan.summary]))
            out.emit(as_json | {"study": study.absolute()})
            return False
        for sentence in preface:
            out.note(sentence)
        out.will_resume(study)
        return True

    def study_for(self, command: str, *identity: Any) -> Path:
        """By default named after what must stay the same for a study to carry on, so not after the budget."""
        if self.study:
            return self.study.expanduser()
        local = Path(self.dataset).expanduser()
        dataset = local.resolve().name if local.is_dir() else self.dataset
        agent = [self.agent, self.agent_kwargs, self.environment]
        digest = hash_of([dataset, self.harness_name, self.task_ids, self.model, agent, *identity])
        model = re.sub(r"[^a-z0-9.]+", "-", self.model.rpartition("/")[2].lower())[:40].strip("-.")
        return Path("studies", f"{command}-{model}-{digest[:8]}")

    def adapter(
        self, study: Path, *, reads: list[Path | None], writes: list[Path | None], **options: Any
    ) -> gt.TerminusAdapter:
        """`reads` and `writes` are the command's own files, of which none may be both."""
        if not self.model.strip():
            raise ValueError("--model is empty. Give a litellm name, such as openai/gpt-5-mini.")
        handed_over = self.agent_reads or study / "instruction_prompt.txt"
        inputs.require_spared([*reads, self.task_file], [handed_over, *writes])
        return gt.TerminusAdapter(
            self.n_concurrent,
            handed_over,
            harness=self.runner,
            n_attempts=self.attempts,
            runs_dir=study / "runs",
            study_dir=None if self.dry_run and not (study / "study.sqlite3").exists() else study,
            prices=inputs.parse_prices(self.price or []),
            agent_unchanged=self.agent_unchanged,
            **options,
        )

    @property
    def agent_flags(self) -> list[str]:
        """The options with which another command runs the same agent in the same way."""
        defaults, words = vars(type(self)()), []
        for name in _REPEATED:
            value = getattr(self, name)
            for each in (value if isinstance(value, list) else [value]) * (value != defaults[name]):
                words += [f"--{name.replace('_', '-')}", str(each)]
        return words

    def check_prices(self, out: Session, *other_models: str) -> None:
        """A price under a slightly different name would leave the model at its listed price, unnoticed."""
        for name in inputs.parse_prices(self.price or []).keys() - {self.model, *other_models}:
            out.warn(f"--price is for {name}, which this command does not use. Spell it as in --model.")

    def _describe(self) -> str:
        agent = self.agent or getattr(self.runner, "agent", "the agent")
        agent = "terminus-1" if agent == "gepa_terminus:TerminusWrapper" else agent
        harness = "Harbor" if self.harness_name == "harbor" else "tb"
        return f"{harness} runs {agent} with {self.model} on {self.dataset}, {self.n_concurrent} at once."
