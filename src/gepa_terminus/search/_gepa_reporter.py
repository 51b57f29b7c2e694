"""A search as gepa tells it: to callbacks, stoppers, loggers and trackers, and as a `GEPAResult`."""

import dataclasses
import inspect
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import gepa
from gepa import GEPAResult
from gepa.core.callbacks import notify_callbacks
from gepa.core.data_loader import ensure_loader
from gepa.core.state import GEPAState, ValsetEvaluation
from gepa.logging.experiment_tracker import ExperimentTracker
from gepa.logging.utils import log_detailed_metrics_after_discovering_new_program
from gepa.strategies.eval_policy import FullEvaluationPolicy
from gepa.visualization import candidate_tree_html

from gepa_terminus._events import Decided, Event, SeedValidated
from gepa_terminus._folder import changed
from gepa_terminus.adapter import output_of
from gepa_terminus.reflection._records import records_for, trajectory_of
from gepa_terminus.search._search import STOPPED, Search
from gepa_terminus.study._checkpoint import SEED

logger = logging.getLogger(__name__)

_TRACKER_OPTIONS = [n for n in inspect.signature(gepa.optimize).parameters if "wandb" in n or "mlflow" in n]
REPORTING_OPTIONS = ("callbacks", "stop_callbacks", "logger", "tracking_key_prefix", *_TRACKER_OPTIONS)


class DebugLog:
    """A logger for gepa, in place of its own, which prints."""

    def log(self, message: str) -> None:
        logger.debug("%s", message)


def stoppers_in(options: Mapping[str, Any]) -> Sequence[Any]:
    stoppers = options.get("stop_callbacks") or []
    return stoppers if isinstance(stoppers, Sequence) else [stoppers]


def validation_of(search: Search, number: int) -> ValsetEvaluation:
    results = search.results
    scores = results.val_scores(number)
    return ValsetEvaluation(
        {at: output_of(results.graded(number, results.val[at])[-1]) for at in scores}, scores
    )


def _new_state(search: Search) -> GEPAState:
    state = GEPAState(search.lineage.proposals[SEED].candidate, validation_of(search, SEED), True)
    state.num_full_ds_evals, state.total_num_evals = 1, len(search.results.val_scores(SEED))
    return state


def add_to_state(state: GEPAState, search: Search, number: int, validation: ValsetEvaluation) -> int:
    """Put an accepted proposal into gepa's pool of candidates, and give its index there."""
    proposals = search.lineage.proposals
    parents = [state.program_candidates.index(proposals[p].candidate) for p in proposals[number].parents]
    state.num_full_ds_evals += 1
    proposal = proposals[number]
    return state.update_state_with_new_program(
        parents, proposal.candidate, validation, None, proposal.trials_spent
    )


@dataclasses.dataclass(frozen=True)
class _Result(GEPAResult):
    winner_idx: int = 0

    @property
    def best_idx(self) -> int:
        return self.winner_idx


def gepa_result(search: Search, seed: int) -> GEPAResult:
    """The accepted candidates, with all their validation trials. Its best is the search's leader."""
    state, accepted = _new_state(search), search.lineage.accepted()
    for number in accepted[1:]:
        add_to_state(state, search, number, validation_of(search, number))
    fields: dict[str, Any] = vars(GEPAResult.from_state(state, seed=seed)) | {
        "val_aggregate_scores": [
            search.results.val_mean(n, search.coverage.unvalidated(n)) for n in accepted
        ],
        "total_metric_calls": search.budget.trials,
    }
    return _Result(**fields, winner_idx=accepted.index(search.leader))


@contextmanager
def reporting(search: Search, options: Mapping[str, Any]) -> Iterator[None]:
    """Report the search within the block. A tracker that cannot start raises before any trial."""
    given = {name: options[name] for name in _TRACKER_OPTIONS if name in options}
    with ExperimentTracker(**given, key_prefix=options.get("tracking_key_prefix", "")) as tracker:
        reporter = _Reporter(search, options, tracker)
        if options:
            search.events.subscribe(reporter)
        try:
            yield
        except Exception as error:
            reporter.notify("error", exception=error, will_continue=False)
            raise
        if options and search.results.val_scores(SEED):
            reporter.finish()


class _Reporter(FullEvaluationPolicy):
    """A subscriber that tells each judged proposal as one of gepa's iterations, a resumed study's too."""

    def __init__(self, search: Search, options: Mapping[str, Any], tracker: ExperimentTracker) -> None:
        self._search, self._results = search, search.results
        self._options, self._tracker = options, tracker
        self._logger = options.get("logger", DebugLog())
        self._state: Any = None
        self._numbers = [SEED]
        """Of the candidates in gepa's pool."""
        self._told = 0
        sizes = {"trainset_size": len(self._results.train), "valset_size": len(self._results.val)}
        seed = search.lineage.proposals[SEED].candidate
        self.notify("optimization_start", seed_candidate=seed, config={}, **sizes)
        tracker.log_config(sizes)

    def notify(self, name: str, **event: Any) -> None:
        notify_callbacks(self._options.get("callbacks"), f"on_{name}", {"iteration": self._told} | event)

    def __call__(self, event: Event) -> None:
        if isinstance(event, SeedValidated) or (self._state and isinstance(event, Decided)):
            self._catch_up()

    def _catch_up(self) -> None:
        if not self._state:
            self._state = _new_state(self._search)
            self._tell_validation(0, [])
            self._ask_stoppers()
        for number in self._search.lineage.decided[self._told :]:
            self._state.i, self._told = self._told, self._told + 1
            self._tell_iteration(number)
            self._ask_stoppers()

    def _ask_stoppers(self) -> None:
        # gepa's means are of whatever was evaluated, so two passes of two would pass for a perfect score.
        self._state.prog_candidate_val_subscores = list(map(self._results.comparable_scores, self._numbers))
        if not self._search.stop_reason and any(stop(self._state) for stop in stoppers_in(self._options)):
            self._search.stop(STOPPED)

    def _tell_iteration(self, number: int) -> None:
        state, results, lineage = self._state, self._results, self._search.lineage
        proposal = lineage.proposals[number]
        parent = proposal.parent or SEED
        index, candidate = self._numbers.index(parent), lineage.proposals[parent].candidate
        tasks = [t for t in results.train if results.graded(number, t)]
        tasks = [t for t in tasks if results.graded(results.last_to_try(parent, t), t)]
        state.full_program_trace.append({"i": state.i})
        loader: Any = ensure_loader(results.tasks[: results.val.start])
        self.notify("iteration_start", state=state, trainset_loader=loader)
        self.notify(
            "candidate_selected", candidate_idx=index, candidate=candidate, score=results.val_mean(parent)
        )
        self.notify("minibatch_sampled", minibatch_ids=tasks, trainset_size=len(loader))
        before = self._tell_evaluation(parent, tasks, index, [])
        texts = {name: proposal.candidate.get(name, "") for name in changed(candidate, proposal.candidate)}
        if proposal.shown:
            if self._options.get("callbacks"):
                latest = (
                    results.graded(results.last_to_try(parent, task), task)[-1:] for task in proposal.shown
                )
                shown = [trajectory_of(trial, candidate) for each in latest for trial in each]
                data = {name: records_for(name, texts | candidate, shown) for name in texts}
                self.notify(
                    "reflective_dataset_built", candidate_idx=index, components=[*texts], dataset=data
                )
                self.notify(
                    "proposal_start", parent_candidate=candidate, components=[*texts], reflective_dataset=data
                )
            replies = dict.fromkeys(texts, proposal.reply)
            self.notify("proposal_end", new_instructions=texts, prompts={}, raw_lm_outputs=replies)
            for name, text in texts.items():
                self._logger.log(f"Iteration {self._told}: Proposed new text for {name}: {text}")
        after = self._tell_evaluation(number, tasks, None, [index])
        trials = max(proposal.trials_spent, state.total_num_evals)
        delta, state.total_num_evals = trials - state.total_num_evals, trials
        self.notify(
            "budget_updated", metric_calls_used=trials, metric_calls_delta=delta, metric_calls_remaining=None
        )
        self._tracker.log_metrics({"subsample/before": before, "subsample/after": after}, step=self._told)
        # One that raced twice was dropped the first time.
        if accepted := proposal.status == "accepted" and number not in lineage.decided[self._told :]:
            self._tell_acceptance(number, index, after)
        else:
            self._logger.log(f"Iteration {self._told}: Dropped: {proposal.reason}")
            self.notify("candidate_rejected", old_score=before, new_score=after, reason=proposal.reason)
        self.notify("iteration_end", state=state, proposal_accepted=accepted)

    def _tell_evaluation(self, number: int, tasks: list[int], index: int | None, parents: list[int]) -> float:
        """Tell of the trials of a candidate, or of its nearest ancestors, and give their total score."""
        results = self._results
        cells = [(results.last_to_try(number, task), task) for task in tasks]
        scores = [results.mean_score(*cell) for cell in cells]
        whose = {"candidate_idx": index, "parent_ids": parents, "is_seed_candidate": index == 0}
        inputs, outputs = (
            [results.tasks[t] for t in tasks],
            [output_of(results.graded(*c)[-1]) for c in cells],
        )
        self.notify("evaluation_start", **whose, batch_size=len(tasks), capture_traces=False, inputs=inputs)
        untraced = {"has_trajectories": False, "trajectories": None, "objective_scores": None}
        self.notify("evaluation_end", **whose, **untraced, scores=scores, outputs=outputs)
        return sum(scores)

    def _tell_acceptance(self, number: int, parent_index: int, score: float) -> None:
        state, validation = self._state, validation_of(self._search, number)
        old_front = set().union(*state.get_pareto_front_mapping().values())
        index = add_to_state(state, self._search, number, validation)
        self._numbers.append(number)
        front = set().union(*state.get_pareto_front_mapping().values())
        self.notify(
            "pareto_front_updated", new_front=sorted(front), displaced_candidates=sorted(old_front - front)
        )
        self._tell_validation(index, [parent_index])
        best, size = self.get_best_program(state), len(self._results.val)
        log_detailed_metrics_after_discovering_new_program(
            self._logger, state, index, validation, {}, self._tracker, best, size, self
        )
        if self._tracker.is_active():
            self._tracker.log_html(candidate_tree_html(state))
        self.notify("candidate_accepted", new_candidate_idx=index, new_score=score, parent_ids=[parent_index])

    def _tell_validation(self, index: int, parents: list[int]) -> None:
        validation = validation_of(self._search, self._numbers[index])
        self.notify(
            "valset_evaluated",
            candidate_idx=index,
            candidate=self._state.program_candidates[index],
            scores_by_val_id=validation.scores_by_val_id,
            outputs_by_val_id=validation.outputs_by_val_id,
            average_score=self.get_valset_score(index, self._state),
            num_examples_evaluated=len(validation.scores_by_val_id),
            total_valset_size=len(self._results.val),
            parent_ids=parents,
            is_best_program=index == self.get_best_program(self._state),
        )

    def finish(self) -> None:
        self._catch_up()
        state, best = self._state, self._numbers.index(self._search.leader)
        counts = {"total_iterations": state.i, "total_metric_calls": self._search.budget.trials}
        self.notify("optimization_end", best_candidate_idx=best, final_state=state, **counts)
        texts = {f"best/{name}": text for name, text in state.program_candidates[best].items()}
        score = self.get_valset_score(best, state)
        self._tracker.log_summary({"best_candidate_idx": best, "best_valset_score": score} | counts | texts)

    def get_best_program(self, state: GEPAState) -> int:
        return max(range(len(self._numbers)), key=lambda at: self._results.model.skill(self._numbers[at]))

    def get_valset_score(self, program_idx: int, state: GEPAState) -> float:
        return self._results.val_mean(self._numbers[program_idx])
