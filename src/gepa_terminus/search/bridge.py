"""Plugs the pipeline into `gepa.optimize`, through the extension points that it offers.

gepa's loop takes one step at a time and would leave most slots idle. So the pipeline works ahead, and each of
gepa's iterations takes up the next proposal that it has judged. gepa keeps the candidate pool, the Pareto
front, the callbacks, the stoppers and the experiment logs.
"""

import copy
import dataclasses
import inspect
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

_STOPPED = "a stop callback asked for it"
_GEPA_OPTIONS = [
    name
    for name in inspect.signature(gepa.optimize).parameters
    if name in ("callbacks", "stop_callbacks", "logger", "tracking_key_prefix")
    or any(tracker in name for tracker in ("wandb", "mlflow"))
]


def require_passable(options: Mapping[str, Any]) -> None:
    for name in options:
        if name not in _GEPA_OPTIONS:
            raise TypeError(
                f"optimize() has no argument {name!r}. It passes on only {', '.join(_GEPA_OPTIONS)}. "
                "For gepa's other options, call gepa.optimize(adapter=...) yourself."
            )
    if not all(map(callable, _stoppers_in(options))):
        raise TypeError("stop_callbacks must be a function of gepa's state, or a list of them.")


def _stoppers_in(options: Mapping[str, Any]) -> Sequence[Any]:
    stoppers = options.get("stop_callbacks") or []
    return stoppers if isinstance(stoppers, Sequence) else [stoppers]


@dataclasses.dataclass(frozen=True)
class _Result(GEPAResult):
    winner_idx: int = 0

    @property
    def best_idx(self) -> int:
        return self.winner_idx


class Bridge:
    """gepa's adapter, sampler, reflector, acceptance criterion, validation policy and logger, in one."""

    propose_new_texts = None

    def __init__(self, pipeline: Pipeline, options: Mapping[str, Any], winner: int | None) -> None:
        """Given a `winner`, the search is over and is only retold."""
        self._pipeline, self._evidence, self._lineage = pipeline, pipeline.evidence, pipeline.lineage
        self._options, self._winner = options, winner
        self._pool_order = [SEED]
        """The number of each candidate in gepa's pool."""
        self._handed_over = 0
        self._current = SEED

    def run(self) -> tuple[GEPAResult, int]:
        """Search to the end. Gives gepa's result and the winner."""
        evidence = self._evidence
        me: Any = self
        result = gepa.optimize(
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
            **{**self._options, "logger": self._options.get("logger", me), "stop_callbacks": self._ended},
        )
        assert self._winner is not None
        return self._completed(result, self._winner), self._winner

    def _completed(self, result: GEPAResult, winner: int) -> GEPAResult:
        """The result with the validation trials that ended after gepa took each candidate in."""
        evidence, unvalidated = self._evidence, self._pipeline.standings.unvalidated
        fields: dict[str, Any] = vars(result) | {
            "val_subscores": [evidence.val_scores(number) for number in self._pool_order],
            "val_aggregate_scores": [
                evidence.val_mean(number, unvalidated(number)) for number in self._pool_order
            ],
            "total_metric_calls": self._pipeline.budget.trials,
        }
        return _Result(**fields, winner_idx=self._pool_order.index(winner))

    def log(self, message: str) -> None:
        logger.debug("%s", message)

    def get_seed_eval_batch(self, *_: Any) -> list[int]:
        """gepa's first request. It has started its trackers by now, so one that fails has cost no trial."""
        pipeline = self._pipeline
        if self._winner is None:
            pipeline.run_until(lambda: pipeline.standings.is_validated(SEED))
            if pipeline.standings.unvalidated(SEED):
                raise pipeline.budget.too_small()
        if not self._evidence.val_scores(SEED):
            raise HarnessError("No validation task could be graded. The warnings above say why for each.")
        return self.get_eval_batch()

    def _ended(self, state: Any) -> bool:
        """gepa's only stopper. The user's end the proposals, so that gepa still hears how the races end."""
        pipeline = self._pipeline
        if self._winner is None:
            if not pipeline.stop_reason and self._asked_to_stop(state):
                pipeline.stop_reason = _STOPPED
            if not pipeline.run_until(self._has_judged):
                self._winner = pipeline.standings.leader(affordable=0)
        return not self._has_judged()

    def _has_judged(self) -> bool:
        return self._handed_over < len(self._lineage.decided)

    def _asked_to_stop(self, state: Any) -> bool:
        if not (stoppers := _stoppers_in(self._options)):
            return False
        # gepa's means are of whatever was evaluated, so two passes of two would pass for a perfect score.
        shown = copy.copy(state)
        shown.prog_candidate_val_subscores = list(map(self._evidence.comparable_scores, self._pool_order))
        return any(stopper(shown) for stopper in stoppers)

    def sample_tasks(self, state: Any, *_: Any) -> list[ProposalTask]:
        self._current = self._lineage.decided[self._handed_over]
        self._handed_over += 1
        # gepa adds an accepted candidate's validation trials to its count, and is told here of all others.
        uncounted = self._pipeline.budget.trials - state.total_num_evals
        state.increment_evals(max(uncounted - len(self.get_eval_batch()), 0))
        parent = self._lineage.proposals[self._current].parent or SEED
        places = self._shared_training_tasks(parent) or self._lineage.proposals[self._current].shown
        candidate, tasks = self._lineage.proposals[parent].candidate, self._evidence.tasks
        return [ProposalTask(self._pool_order.index(parent), candidate, places, [tasks[t] for t in places])]

    def _shared_training_tasks(self, parent: int) -> list[int]:
        """Those that the proposal has run, and its parent or an earlier ancestor too."""
        evidence = self._evidence
        own = [task for task in evidence.train if evidence.graded(self._current, task)]
        return [task for task in own if evidence.graded(evidence.last_to_try(parent, task), task)]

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

    def get_best_program(self, state: Any) -> int:
        leader = self._pipeline.leader if self._winner is None else self._winner
        return self._pool_order.index(leader) if leader in self._pool_order else len(self._pool_order) - 1

    def get_valset_score(self, program_idx: int, state: Any) -> float:
        return self._evidence.val_mean(self._pool_order[program_idx])
