"""The strategy "gepa": gepa's own engine, on our trials, budget, guards and checkpoint."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import gepa
from gepa import EvaluationBatch
from gepa.core.state import GEPAState, ValsetEvaluation
from gepa.proposer.reflective_mutation.reflection_lm import ReflectionProposal
from gepa.strategies.proposal_sampling import IndependentSampling
from gepa.strategies.proposal_selection import AllImprovements

from gepa_terminus._folder import changed
from gepa_terminus.adapter import output_of
from gepa_terminus.reflection._records import records_for, trajectory_of
from gepa_terminus.scheduler._budget import with_retries
from gepa_terminus.scoring import is_built_in
from gepa_terminus.search._decisions import loss_by_mean, minibatch_decision
from gepa_terminus.search._gepa_reporter import REPORTING_OPTIONS, DebugLog, add_to_state, stoppers_in
from gepa_terminus.search._minibatches import MINIBATCH
from gepa_terminus.search._search import BUDGET_SPENT, NOTHING_TO_LEARN, STOPPED, Search, Strategy
from gepa_terminus.study._checkpoint import SEED, Proposal
from gepa_terminus.task import Candidate, TerminalBenchTask

_ENGINE_OPTIONS = (
    *("candidate_selection_strategy", "module_selector", "acceptance_criterion", "selection_strategy"),
    *("sampling_strategy", "reflection_minibatch_size", "use_merge", "max_merge_invocations"),
    "merge_val_overlap_floor",
)
_IDLE_EPOCHS = 5
"""Stored trials are free, so gepa could go round the training set for ever without finding a failure."""


class _Dataset(dict[str, Any]):
    """A reflective dataset that remembers its tasks."""

    tasks: list[int]


class GepaSearch:
    """The adapter, reflection model, sampler, selector and stopper that gepa's engine is given.

    gepa chooses parents from its Pareto front, samples minibatches, accepts and merges. Its state is not
    stored: a resumed search puts the lineage's candidates back into a new one.
    """

    propose_new_texts = None

    def __init__(self, search: Search, options: Mapping[str, Any]) -> None:
        self._search, self._options = search, options
        self._results, self._lineage = search.results, search.lineage
        self._places = {task: place for place, task in enumerate(search.results.tasks)}
        self._minibatch = options.get("reflection_minibatch_size") or MINIBATCH
        self._state: Any = None
        self._work_done: object = None
        self._idle_iterations = 0

    def run(self, seed: int) -> None:
        results, candidate = self._results, self._lineage.proposals[SEED].candidate
        ours = dict.fromkeys(
            ("adapter", "reflection_strategy", "sampling_strategy", "selection_strategy"), self
        )
        defaults = {"logger": DebugLog(), "use_merge": len(candidate) > 1 and is_built_in(results.score)}
        # gepa merges only candidates with the same components, and an alternative may have more.
        alike = all(proposal.candidate.keys() == candidate.keys() for proposal in self._lineage.proposals)
        options: dict[str, Any] = (
            defaults
            | dict(self._options)
            | ours
            | {"stop_callbacks": self._should_stop}
            | ({} if alike else {"use_merge": False})
        )
        train, val = results.tasks[: results.val.start], results.tasks[results.val.start :]
        seed += len(self._lineage.proposals) - 1  # A resumed search must not sample the same again.
        gepa.optimize(candidate, train, val, skip_perfect_score=False, seed=seed, **options)
        self._search.explain_winner(loss_by_mean)

    def _should_stop(self, state: GEPAState) -> bool:
        """gepa calls this before each iteration, and after the last."""
        search = self._search
        search.record()  # gepa swallows the error of a broken reflection model, which this raises again.
        if not self._state:
            self._state = state
            self._restore(state)
        for number in self._lineage.with_status("racing"):
            self._decide(number, self._lineage.proposals[number].candidate in state.program_candidates)
        for scores in state.prog_candidate_val_subscores:
            if not any(scores.values()):  # gepa weights ancestors by their means, and cannot merge on 0.
                scores[0] = 1e-12
        search.set_leader(self._best())
        state.increment_evals(search.budget.trials - state.total_num_evals)
        work_done = search.budget.trials, len(self._lineage.decided)
        self._idle_iterations = self._idle_iterations + 1 if work_done == self._work_done else 0
        self._work_done = work_done
        if any(stopper(state) for stopper in stoppers_in(self._options)):
            search.stop(STOPPED)
        if self._idle_iterations > _IDLE_EPOCHS * len(self._results.train):
            search.stop(NOTHING_TO_LEARN)
        if not self._affordable_proposals():
            search.stop(BUDGET_SPENT)
        return bool(search.stop_reason)

    def _restore(self, state: GEPAState) -> None:
        """Take up the study's candidates. One that was interrupted is judged by gepa's default rule."""
        for number in self._lineage.with_status("racing"):
            proposal = self._lineage.proposals[number]
            self._run_trials([(number, proposal.shown), (proposal.parent or SEED, proposal.shown)])
            old, new = (sum(self._scores(n, proposal.shown)) for n in (proposal.parent or SEED, number))
            self._decide(number, new > old or not proposal.shown)
        for number in self._lineage.accepted()[1:]:
            self._run_trials([(number, self._results.val)])
            scores = dict(enumerate(self._scores(number, self._results.val)))
            add_to_state(state, self._search, number, ValsetEvaluation(dict.fromkeys(scores), scores))
        state.i = len(self._lineage.decided) - 1

    def _decide(self, number: int, accepted: bool) -> None:
        self._search.decide(number, minibatch_decision(self._results, number, accepted))

    def _best(self) -> int:
        """As in gepa, the highest validation mean. Only a candidate that has run all of validation counts."""
        validated = filter(self._search.coverage.is_validated, self._lineage.accepted())
        return max(validated, key=self._results.val_mean, default=SEED)

    def _affordable_proposals(self) -> int:
        """How many can have their minibatches, with one validation to spare."""
        return int(
            max(min(self._search.spare, 1e9), 0) // (2 * self._minibatch * self._search.coverage.n_attempts)
        )

    def sample_tasks(self, *arguments: Any) -> list[Any]:
        """As many proposals at once as it takes for their minibatches to fill the slots."""
        by_slots = self._search.pool.n_concurrent // (self._minibatch * self._search.coverage.n_attempts)
        sampler = self._options.get("sampling_strategy") or IndependentSampling(max(by_slots, 1))
        return sampler.sample_tasks(*arguments)[: self._affordable_proposals()]

    def select(self, proposals: list[Any], *arguments: Any) -> list[Any]:
        """gepa's choice, best first, as far as the budget can validate it."""
        chosen: list[Any] = (self._options.get("selection_strategy") or AllImprovements()).select(
            proposals, *arguments
        )
        chosen.sort(key=lambda it: sum(it.subsample_scores_before) - sum(it.subsample_scores_after))
        affordable = min(self._search.left, 1e9) // with_retries(self._search.coverage.validation_size)
        return chosen[: max(int(affordable), 1)]

    def evaluate(
        self, batch: Sequence[TerminalBenchTask], candidate: Candidate, capture_traces: bool = False
    ) -> Any:
        """gepa calls this for the seed's validation, and for a merge."""
        if self._lineage.number_of(candidate) is None:
            first, second, _ = self._state.full_program_trace[-1]["merged_entities"]
            parent, other = (
                self._lineage.number_of(self._state.program_candidates[i]) for i in (first, second)
            )
            self._search.reflections.enter(
                Proposal(candidate=dict(candidate), parent=parent, merged_with=other)
            )
        [evaluation] = self.batch_evaluate([(candidate, batch)])
        if self._search.coverage.unvalidated(SEED):
            raise self._search.budget.too_small()
        return evaluation

    def batch_evaluate(self, items: Sequence[tuple[Candidate, Sequence[TerminalBenchTask]]]) -> list[Any]:
        wanted = [
            (self._number_of(candidate), [self._places[task] for task in batch]) for candidate, batch in items
        ]
        self._run_trials(wanted)
        return [self._evaluation(number, tasks) for number, tasks in wanted]

    def _number_of(self, candidate: Candidate) -> int:
        return self._lineage.number_of(candidate) or SEED

    def _run_trials(self, wanted: Iterable[tuple[int, Sequence[int]]]) -> None:
        """Run those that the search does not have yet."""
        search = self._search
        for number, tasks in wanted:
            for task in search.coverage.missing(number, dict.fromkeys(tasks)):
                search.start_trial(number, task, validation=task in self._results.val)
        self._wait()

    def _wait(self) -> None:
        self._search.record()
        while self._search.wait():
            self._search.record()
            self._search.set_leader(self._search.leader)

    def _evaluation(self, number: int, tasks: list[int]) -> EvaluationBatch:
        trials = [self._results.graded(number, task)[-1:] for task in tasks]
        outputs = [output_of(each[0]) if each else {"outcome": "ungraded"} for each in trials]
        # With nothing to learn from, there are no trajectories, and gepa skips the minibatch.
        teaches = any(
            self._results.needs_work(t) for task in tasks for t in self._results.graded(number, task)
        )
        return EvaluationBatch(
            outputs, self._scores(number, tasks), tasks if teaches else None, num_metric_calls=0
        )

    def _scores(self, number: int, tasks: Iterable[int]) -> list[float]:
        """An ungraded task must favour no candidate, and one that the budget refused counts as the worst."""
        results, proposal = self._results, self._lineage.proposals[number]
        rival = (proposal.parent or SEED) if proposal.status == "racing" else number

        def score(task: int) -> float:
            other = SEED if task in results.val else rival
            if not results.graded(other, task):
                return results.worst_score
            if results.graded(number, task):
                return results.mean_score(number, task)
            refused = self._search.coverage.is_open(number, task)
            return results.worst_score if refused else results.mean_score(other, task)

        return list(map(score, tasks))

    def make_reflective_dataset(self, candidate: Candidate, batch: Any, components: list[str]) -> _Dataset:
        tasks = list(dict.fromkeys(batch.trajectories))
        trials = self._telling_trials(self._number_of(candidate), tasks).values()
        trajectories = [trajectory_of(trial, candidate) for trial in trials]
        dataset = _Dataset({name: records_for(name, candidate, trajectories) for name in components})
        dataset.tasks = tasks
        return dataset

    def _telling_trials(self, number: int, tasks: list[int]) -> dict[int, Any]:
        """The candidate's worst trial of each task, with the failures first."""
        results = self._results
        worst = {
            t: min(results.graded(number, t), key=results.score) for t in tasks if results.graded(number, t)
        }
        return dict(sorted(worst.items(), key=lambda item: not results.needs_work(item[1])))

    def reflect_many(
        self, jobs: list[tuple[Candidate, _Dataset, list[str]]]
    ) -> list[tuple[ReflectionProposal, Self]]:
        """Reflect on all at once, through the guards. A rejected reply gives gepa nothing to evaluate."""
        search, asked = self._search, []
        for candidate, dataset, components in jobs:
            parent = self._number_of(candidate)
            trials = self._telling_trials(parent, dataset.tasks)
            asked.append((candidate, parent, list(trials)))
            if search.budget.left_after_reflection <= 0:  # Until one has shown its cost, it runs alone.
                self._wait()
            if search.spare > 0 and not search.stop_reason:
                search.reflections.start(parent, trials, components[search.budget.trials % len(components)])
        self._wait()
        new = [self._lineage.proposals[number] for number in self._lineage.with_status("racing")]
        return [(_claim(new, *each), self) for each in asked]

    def reflect(self, *job: Any) -> tuple[ReflectionProposal, Self]:
        return self.reflect_many([job])[0]


def _claim(
    proposals: list[Proposal], candidate: Candidate, parent: int, shown: list[int]
) -> ReflectionProposal:
    """Take out of the list the proposal that came of one reflection."""
    for proposal in proposals:
        if proposal.parent == parent and proposal.shown[: len(shown)] == shown:
            proposals.remove(proposal)
            texts = {name: proposal.candidate[name] for name in changed(candidate, proposal.candidate)}
            return ReflectionProposal(texts, raw_lm_outputs=dict.fromkeys(texts, proposal.reply))
    return ReflectionProposal({})


GEPA = Strategy(
    lambda search, seed, options: GepaSearch(search, options).run(seed),
    (*REPORTING_OPTIONS, *_ENGINE_OPTIONS),
    training_trials=2 * MINIBATCH,
    trials_per_proposal=13,
    can_add_files=False,
)
