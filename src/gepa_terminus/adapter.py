"""The gepa adapter."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from gepa import EvaluationBatch

from gepa_terminus._folder import STANDING, AgentFolder
from gepa_terminus._plain_gepa import NeutralScores, StallGuard, is_called_by_gepa
from gepa_terminus._pricing import Price
from gepa_terminus._util.arguments import require_at_least, require_attempts, require_known
from gepa_terminus.harnesses import Harness
from gepa_terminus.harnesses._prompt import require_fit
from gepa_terminus.harnesses._scripts import require_syntax
from gepa_terminus.harnesses.tb._runner import TerminalBench
from gepa_terminus.progress._display import displayed
from gepa_terminus.progress._progress import Progress
from gepa_terminus.reflection._records import RECORD_CHARS, Record, Trajectory, records_for, trajectory_of
from gepa_terminus.scheduler._job import Job
from gepa_terminus.scheduler._pool import Pool
from gepa_terminus.scoring import Scoring, scorer
from gepa_terminus.study._study import Study
from gepa_terminus.task import PROMPT, Candidate, TerminalBenchTask
from gepa_terminus.trial import Totals, Trial
from gepa_terminus.usage import Usage

type Output = dict[str, Any]
type Batch = Sequence[TerminalBenchTask]
type Evaluation = EvaluationBatch[Trajectory, Output]

MOST_TASKS = 10_000
"""In one call. Each is checked before any runs."""


class TerminusAdapter:
    """A pool of trials on one harness. Give it to `optimize`, `compare`, `evaluate` or `gepa.optimize`.

    It is a context manager, and one that is never closed leaves nothing running.

    Args:
        n_concurrent: The most trials that run at once, over all candidates, models and threads.
        instruction_prompt_path: The file that each candidate's prompt is written to. It is overwritten.
        harness: `TerminalBench(...)`, the default, `Harbor(...)`, `RecordedRuns(...)` or your own.
        scoring: `"partial"`, `"resolved"`, `"checks"` or a function of a `Trial`.
        n_attempts: Trials for each task. Its score is the mean of those that were graded.
        runs_dir: Where the harness's run folders go.
        study_dir: Where to keep finished trials for reuse. Without it every evaluation runs fresh ones.
        max_retries: How often an ungraded trial is run again.
        prices: Prices by model name, for models that litellm does not know or that cost you something else.
            They replace litellm's base rates. Its premiums for long contexts and priority still apply.
        record_chars: The size to which a reflective record is cut.
        agent_unchanged: Says that the agent is the one that ran the study's trials, where the study cannot
            check that and has asked, or where the same model has a new address. It is remembered. If the
            study has trials of several agents, give this one's former `agent source` in place of `True`.
        progress: Show each trial on standard error while plain `gepa.optimize` runs.
    """

    propose_new_texts = None  # gepa proposes nothing unless this attribute exists.

    def __init__(
        self,
        n_concurrent: int = 6,
        instruction_prompt_path: str | PathLike[str] = "prompt-templates/instruction_prompt.txt",
        *,
        harness: Harness | None = None,
        scoring: Scoring = "partial",
        n_attempts: int = 1,
        runs_dir: str | PathLike[str] = "runs",
        study_dir: str | PathLike[str] | None = None,
        max_retries: int = 2,
        prices: Mapping[str, Price | Mapping[str, float]] | None = None,
        record_chars: int = RECORD_CHARS,
        agent_unchanged: bool | str = False,
        progress: bool = True,
    ) -> None:
        require_at_least(1, n_concurrent=n_concurrent)
        require_attempts(n_attempts)
        require_at_least(0, max_retries=max_retries)
        require_at_least(1000, record_chars=record_chars)
        self.n_concurrent = n_concurrent
        self.instruction_prompt_path = instruction_prompt_path
        self.harness = TerminalBench() if harness is None else harness
        self.score = scorer(scoring)
        self.n_attempts = n_attempts
        self.record_chars = record_chars
        own_prices = {model: Price.model_validate(price) for model, price in (prices or {}).items()}
        folder = None if study_dir is None else _absolute(study_dir)
        self.study = Study(folder, self.harness, own_prices, agent_unchanged) if folder else None
        self.pool = Pool(
            self.harness,
            n_concurrent=n_concurrent,
            runs_dir=_absolute(runs_dir),
            prompt_path=_absolute(instruction_prompt_path),
            max_retries=max_retries,
            prices=own_prices,
            study=self.study,
        )
        self._written = [_absolute(it) for it in (study_dir, runs_dir, instruction_prompt_path) if it]
        self._stalls = StallGuard()
        self._neutral = NeutralScores({})
        self._last_scores: dict[TerminalBenchTask, float | None] = {}
        self._has_reflected = False
        self._progress = Progress("Evaluating for gepa") if progress else None

    @property
    def usage(self) -> Usage:
        """Tokens and dollars of all the trials that this adapter ran, retried ones included."""
        return self.totals.usage

    @property
    def totals(self) -> Totals:
        """How many trials this adapter has run, how many were ungraded, and what is known of their cost."""
        return self.pool.totals

    def check(self, candidate: Candidate, tasks: Batch) -> None:
        """Raise, before anything is spent, if the candidate could not run on these tasks."""
        self._check(candidate, tasks, must_fit=True)

    def _check(self, candidate: Candidate, tasks: Batch, *, must_fit: bool) -> None:
        task_ids = list(dict.fromkeys(task.task_id for task in tasks))
        if len(task_ids) > MOST_TASKS:
            raise ValueError(
                f"{len(task_ids):,} tasks are too many: the most in one search, comparison or evaluation is "
                f"{MOST_TASKS:,}. Choose fewer tasks. A few hundred are enough to show a gain."
            )
        for component, text in candidate.items():
            if not isinstance(text, str):
                raise TypeError(f"The component {component!r} is a {type(text).__name__}. It must be text.")
        if isinstance(candidate, AgentFolder):
            self._require_outside(candidate.path)
        if must_fit:
            require_syntax(candidate)
            for model_name in sorted({task.model_name for task in tasks}):
                advice = "".join(candidate.get(name, "") for name in (PROMPT, *STANDING))
                require_fit(advice, model_name, getattr(self.harness, "agent_kwargs", {}))
        if self.study:
            self.study.open()
        self.harness.check(candidate, task_ids)
        require_known(task_ids, self.harness.tasks(), f"of {type(self.harness).__name__}")
        if self.study:
            self.study.identity.refresh(task_ids)

    def _require_outside(self, folder: Path) -> None:
        for path in self._written:
            if path.is_relative_to(folder):
                raise ValueError(
                    f"{path} would be written inside the agent's folder {folder}, which must not change. "
                    "Keep the agent's files in a folder of their own."
                )

    def evaluate(self, batch: Batch, candidate: Candidate, capture_traces: bool = False) -> Evaluation:
        """Run the candidate on each task. Trajectories come back whether or not they are asked for.

        A task that the batch repeats is paid for once. Each output has the keys `task_id`, `outcome`,
        `reason`, `path`, `attempts`, `retries` and `usage`. Each trajectory has `messages`,
        `instruction_prompt`, `failed_reason`, `success`, `task_id`, `instruction`, `outcome` and `turns`.
        """
        [evaluation] = self._evaluate([(candidate, batch)], None)
        self._last_scores = {
            task: None if output["outcome"] == "ungraded" else score
            for task, output, score in zip(batch, evaluation.outputs, evaluation.scores, strict=True)
        }
        return evaluation

    def batch_evaluate(
        self, items: Sequence[tuple[Candidate, Batch]], *, capture_traces: bool = True
    ) -> list[Evaluation]:
        """Evaluate several candidates at once, on one pool of slots."""
        return self._evaluate(items, self._neutral if is_called_by_gepa() else None)

    def _evaluate(
        self, items: Sequence[tuple[Candidate, Batch]], neutral: NeutralScores | None
    ) -> list[Evaluation]:
        for candidate, batch in items:
            self._stalls.note_evaluation(candidate)
            if batch:
                # A proposal that is too long must lose its trials. An error would end gepa's whole run.
                self._check(candidate, batch, must_fit=not self._has_reflected)
        # A task that a batch repeats, as gepa's padding does, is paid for once.
        batches = [
            {task: [Job(dict(candidate), task) for _ in range(self.n_attempts)] for task in batch}
            for candidate, batch in items
        ]
        with displayed(self._progress if is_called_by_gepa() else None, transient=True) as events:
            self.pool.run(_runs_for(batches), None, events)
        return [self._report(*item, jobs_of, neutral) for item, jobs_of in zip(items, batches, strict=True)]

    def _report(
        self,
        candidate: Candidate,
        batch: Batch,
        jobs_of: dict[TerminalBenchTask, list[Job]],
        neutral: NeutralScores | None,
    ) -> Evaluation:
        outputs, scores, trajectories = [], [], []
        for task in batch:
            trials = [job.tries[-1] for job in jobs_of[task]]
            graded = [trial for trial in trials if trial.outcome != "ungraded"] or trials
            shown = min(graded, key=self.score)  # A failure teaches more than a success.
            outputs.append(output_of(shown) | _spending(jobs_of[task]))
            tries = [trial for job in jobs_of[task] for trial in job.tries]
            score = fmean(map(self.score, graded))
            scores.append(neutral.of(task, score, tries) if neutral else score)
            trajectories.append(trajectory_of(shown, candidate))
        return EvaluationBatch(outputs=outputs, scores=scores, trajectories=trajectories)

    def make_reflective_dataset(
        self, candidate: Candidate, eval_batch: Evaluation, components_to_update: Sequence[str]
    ) -> dict[str, list[Record]]:
        """Records of the graded trials, for each component."""
        if eval_batch.trajectories is None:
            raise ValueError("The batch has no trajectories. Pass one that evaluate() returned.")
        self._has_reflected = True
        dataset = {
            component: records_for(component, candidate, eval_batch.trajectories, self.record_chars)
            for component in components_to_update
        }
        if any(dataset.values()):
            self._stalls.note_reflection(candidate)
        return dataset

    def get_adapter_state(self) -> dict[str, Any]:
        """gepa calls this between iterations. A stalled run is stopped here."""
        self._stalls.end_iteration()
        self._neutral.end_iteration()
        return {"excluded": [task.model_dump() for task in self._neutral.excluded]}

    def set_adapter_state(self, state: Mapping[str, Any]) -> None:
        """gepa calls this once it has validated the seed, with the state of the run that it resumes."""
        excluded = state.get("excluded")
        tasks = None if excluded is None else map(TerminalBenchTask.model_validate, excluded)
        self._neutral = NeutralScores(self._last_scores, tasks)

    def close(self) -> None:
        """Release the study and the harness. The adapter may be used again afterwards."""
        self.harness.close()
        if self.study:
            self.study.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _absolute(path: str | PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def _runs_for(batches: list[dict[TerminalBenchTask, list[Job]]]) -> list[list[Job]]:
    """One candidate gets a run for each model and attempt. Several fill the slots better trial by trial."""
    runs: dict[object, list[Job]] = {}
    for jobs_of in batches:
        for task, jobs in jobs_of.items():
            for attempt, job in enumerate(jobs):
                runs.setdefault((task.model_name, attempt) if len(batches) == 1 else job, []).append(job)
    return list(runs.values())


def output_of(trial: Trial) -> Output:
    return {
        "task_id": trial.task_id,
        "outcome": trial.outcome,
        "reason": trial.reason,
        "path": str(trial.path or ""),
    }


def _spending(jobs: list[Job]) -> Output:
    return {
        "attempts": [job.tries[-1].outcome for job in jobs],
        "retries": sum(len(job.tries) - 1 for job in jobs),
        "usage": sum((trial.usage for job in jobs for trial in job.tries), Usage()).model_dump(),
    }
