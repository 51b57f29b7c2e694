"""Plugs the pipeline into `gepa.optimize`, through the extension points that it offers.

gepa's loop takes one step at a time and would leave most slots idle. So the pipeline works ahead, and each of
gepa's iterations takes up the next proposal that it has judged. gepa keeps the candidate pool, the Pareto
front, the callbacks, the stoppers and the experiment logs.
"""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import Any, Self

import gepa
from gepa import EvaluationBatch, GEPAResult
from gepa.proposer.reflective_mutation.reflection_lm import ReflectionProposal
from gepa.strategies.proposal_sampling import ProposalTask

from gepa_terminus.adapter import output_of
from gepa_terminus.errors import HarnessError
from gepa_terminus.reflection.records import records_for, trajectory_of
from gepa_terminus.search.lineage import SEED
from gepa_terminus.search.pipeline import Pipeline
from gepa_terminus.task import Candidate, TerminalBenchTask

logger = logging.getLogger(__name__)

GEPA_OPTIONS = ("callbacks", "stop_callbacks", "logger", "tracking_key_prefix", "use_wandb", "use_mlflow")


def require_passable(options: Mapping[str, Any]) -> None:
    for name in options:
        if name not in GEPA_OPTIONS and not name.startswith(("wandb_", "mlflow_")):
            raise TypeError(
                f"optimize() has no argument {name!r}. It passes on only {', '.join(GEPA_OPTIONS)}, "
                "wandb_* and mlflow_*. For gepa's other options, call gepa.optimize(adapter=...) yourself."
            )


@dataclasses.dataclass(frozen=True)
class _Result(GEPAResult):
    winner_idx: int | None = None
    """None where a stopper ended gepa's loop before it had heard of the winner."""

    @property
    def best_idx(self) -> int:
        return super().best_idx if self.winner_idx is None else self.winner_idx


class Bridge:
    """gepa's adapter, sampler, reflector, acceptance criterion, validation policy and logger, in one."""

    propose_new_texts = None

    def __init__(self, pipeline: Pipeline, *, replay_only: bool) -> None:
        self._pipeline, self._evidence, self._lineage = pipeline, pipeline.evidence, pipeline.lineage
        self._replay_only = replay_only
        self._pool_order = [SEED]
        """The number of each candidate in gepa's pool."""
        self._handed_over = 0
        self._current = SEED

    def run(self, options: Mapping[str, Any]) -> GEPAResult:
        """Search until the pipeline or one of the user's stoppers ends it."""
        evidence, standings = self._evidence, self._pipeline.standings
        if not self._replay_only:
            self._pipeline.run_until(lambda: standings.is_validated(SEED))
            if standings.unvalidated(SEED):
                raise self._pipeline.budget.too_small()
        if not evidence.val_scores(SEED):
            raise HarnessError("No validation task could be graded. The warnings above say why for each.")
        stoppers = options.get("stop_callbacks") or []
        me: Any = self
        return gepa.optimize(
            seed_candidate=self._lineage.proposals[SEED].candidate,
            trainset=evidence.tasks[: evidence.val.start],
            valset=evidence.tasks[evidence.val.start :],
            adapter=me,
            sampling_strategy=me,
            reflection_strategy=me,
            acceptance_criterion=me,
            val_evaluation_policy=me,
            module_selector=me._components,
            skip_perfect_score=False,
            **{
                "logger": me,
                **options,
                "stop_callbacks": [*(stoppers if isinstance(stoppers, Sequence) else [stoppers]), me._ended],
            },
        )

    def completed(self, result: GEPAResult, winner: int) -> GEPAResult:
        """The result with the validation trials that ended after gepa took each candidate in.

        gepa's means are of whatever was evaluated, so two passes of two would beat 24 of 30.
        """
        evidence, unvalidated = self._evidence, self._pipeline.standings.unvalidated
        fields: dict[str, Any] = vars(result) | {
            "val_subscores": [evidence.val_scores(number) for number in self._pool_order],
            "val_aggregate_scores": [
                evidence.val_mean(number, unvalidated(number)) for number in self._pool_order
            ],
            "total_metric_calls": self._pipeline.budget.trials,
        }
        return _Result(
            **fields, winner_idx=self._pool_order.index(winner) if winner in self._pool_order else None
        )

    def log(self, message: str) -> None:
        logger.debug("%s", message)

    def _ended(self, gepa_state: Any) -> bool:
        def waiting() -> bool:
            return self._handed_over < len(self._lineage.decided)

        return not (waiting() if self._replay_only else self._pipeline.run_until(waiting))

    def sample_tasks(self, state: Any, *_: Any) -> list[ProposalTask]:
        self._current = self._lineage.decided[self._handed_over]
        self._handed_over += 1
        # gepa adds an accepted candidate's validation trials to its count, and is told here of all others.
        uncounted = self._pipeline.budget.trials - state.total_num_evals
        state.increment_evals(max(uncounted - len(self.get_eval_batch()), 0))
        parent = self._lineage.proposals[self._current].parent or SEED
        tried = [self._evidence.tried(number) for number in (parent, self._current)]
        paired = [task for task in self._evidence.train if all(task in each for each in tried)]
        paired = paired or self._lineage.proposals[self._current].shown
        candidate = self._lineage.proposals[parent].candidate
        return [
            ProposalTask(
                self._pool_order.index(parent), candidate, paired, [self._evidence.tasks[t] for t in paired]
            )
        ]

    def evaluate(
        self, batch: Sequence[TerminalBenchTask], candidate: Candidate, capture_traces: bool = False
    ) -> Any:
        proposal = self._lineage.proposals[self._current]
        number = self._current if candidate == proposal.candidate else proposal.parent or SEED
        outputs, scores, trials = [], [], []
        for task in map(self._evidence.tasks.index, batch):
            runner = number if number == self._current else self._evidence.last_to_try(number, task)
            graded = self._evidence.graded(runner, task)
            outputs.append(output_of(graded[-1]) if graded else {"outcome": "ungraded"})
            scores.append(self._evidence.mean_score(runner, task) if graded else 0.0)
            trials += graded[-1:]
        traced = number != self._current and capture_traces
        trajectories = [trajectory_of(trial, candidate) for trial in trials] if traced else None
        return EvaluationBatch(outputs, scores, trajectories, num_metric_calls=0)

    def batch_evaluate(self, items: Sequence[Any], *, capture_traces: bool = True) -> list[Any]:
        return [self.evaluate(batch, candidate, capture_traces) for candidate, batch in items]

    def _components(self, *_: Any) -> list[str]:
        return [self._lineage.proposals[self._current].component]

    def make_reflective_dataset(self, candidate: Candidate, batch: Any, components: list[str]) -> Any:
        return {component: records_for(component, candidate, batch.trajectories) for component in components}

    def reflect(self, *_: Any) -> tuple[ReflectionProposal, Self]:
        proposal = self._lineage.proposals[self._current]
        texts = {proposal.component: proposal.candidate[proposal.component]}
        return ReflectionProposal(texts, raw_lm_outputs={proposal.component: proposal.reply}), self

    def should_accept(self, *_: Any) -> bool:
        raced_again = self._current in self._lineage.decided[self._handed_over :]
        accepted = self._lineage.proposals[self._current].status == "accepted" and not raced_again
        if accepted:
            self._pool_order.append(self._current)
        return accepted

    def reject_reason(self, *_: Any) -> str:
        return f"Dropped: {self._lineage.proposals[self._current].reason}"

    def get_eval_batch(self, *_: Any, **__: Any) -> list[int]:
        return list(self._evidence.val_scores(self._current))

    get_seed_eval_batch = get_eval_batch

    def get_best_program(self, state: Any) -> int:
        leader = self._pipeline.leader
        return self._pool_order.index(leader) if leader in self._pool_order else len(self._pool_order) - 1

    def get_valset_score(self, program_idx: int, state: Any) -> float:
        number = self._pool_order[program_idx]
        return self._evidence.val_mean(number)
