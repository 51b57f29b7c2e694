"""One call of `optimize`: its checks and plan, then the search, then the held-out test."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from gepa_terminus._comparison import likely_detectable
from gepa_terminus._events import Events, SearchEnded
from gepa_terminus._util.arguments import require_at_least
from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.errors import BudgetError, raise_if_out_of_room
from gepa_terminus.evaluation._held_out import HeldOutTest
from gepa_terminus.evaluation._plan import Plan, seconds_per_trial
from gepa_terminus.evaluation._splits import families_of, require_disjoint
from gepa_terminus.evaluation._tuned import leave_out, remember, tuned_on
from gepa_terminus.reflection._guards import LeakScreen
from gepa_terminus.reflection._lm import ReflectionLM, Reflector, options_for
from gepa_terminus.reflection._proposer import Proposer
from gepa_terminus.reflection._scope import Scope
from gepa_terminus.scheduler._budget import Budget, with_retries
from gepa_terminus.scoring import built_in
from gepa_terminus.search._gepa_reporter import REPORTING_OPTIONS, gepa_result, reporting
from gepa_terminus.search._gepa_strategy import GEPA
from gepa_terminus.search._minibatches import reflect_on_prior_runs
from gepa_terminus.search._prior_runs import Paths, take_up
from gepa_terminus.search._race_strategy import RACE
from gepa_terminus.search._result import Result
from gepa_terminus.search._results import Coverage, Results
from gepa_terminus.search._search import BUDGET_SPENT, NOTHING_TO_LEARN, Search
from gepa_terminus.search._starts import require_spared, require_working
from gepa_terminus.study._checkpoint import SEED, Checkpoint, Checkpointer, Manifest, Proposal
from gepa_terminus.study._rekeying import of_harness
from gepa_terminus.study._store import Purpose
from gepa_terminus.task import Candidate, CandidateLike, TerminalBenchTask, as_candidate

STRATEGIES = {"race": RACE, "gepa": GEPA}


class Optimization:
    """One optimization: the search, then the held-out test. The constructor only validates."""

    def __init__(
        self,
        seed_candidate: CandidateLike,
        sets: Mapping[str, Iterable[TerminalBenchTask]],
        *,
        adapter: TerminusAdapter,
        strategy: str,
        reflection_lm: ReflectionLM,
        reflection_kwargs: Mapping[str, Any],
        limits: tuple[int | None, float | None],
        max_prompt_chars: int | None,
        keep: Iterable[str] = (),
        edit: Iterable[str] | None = None,
        alternatives: Iterable[CandidateLike] = (),
        prior_runs: Paths = (),
        ended: Manifest | None = None,
    ) -> None:
        """`ended` is that of the study's search, to take it up as it ended and with its own settings."""
        tasks = {name: sorted(set(it), key=lambda t: (t.task_id, t.model_name)) for name, it in sets.items()}
        train, val, test = tasks.values()
        if limits == (None, None):
            raise ValueError("Give max_metric_calls, max_cost or both: a search does not stop by itself.")
        if not (train and val):
            raise ValueError("trainset and valset each need at least one task.")
        seed, harness = as_candidate(seed_candidate), adapter.harness
        families = families_of({task.task_id for task in train + val + test}, harness.tasks())
        require_disjoint(tasks, families)
        require_at_least(1, max_prompt_chars=max_prompt_chars or 1)
        self._adapter, self._strategy = adapter, STRATEGIES[strategy]
        self._models = {task.model_name for task in train + val + test}
        options = options_for(
            reflection_lm, reflection_kwargs, self._models, getattr(harness, "agent_kwargs", {})
        )
        self._reflector = Reflector(reflection_lm, adapter.pool.prices, options)
        self._budget = Budget(*limits, harness, self._models, adapter.pool.prices)
        adapter.check(seed, train + val + test)

        def check(candidate: Candidate) -> None:
            harness.check(candidate, [])

        ideas = [alternatives] if isinstance(alternatives, str | Path | Mapping) else list(alternatives)
        laid_over = list(map(as_candidate, ideas))
        scope = Scope(seed, keep, edit, ideas=laid_over, can_add=self._strategy.can_add_files, check=check)
        self._alternatives = scope.alternatives
        for alternative in self._alternatives:
            adapter.check(alternative, train)
        if adapter.study:
            require_spared([seed_candidate, *ideas], adapter.study.folder)
        prior = take_up(prior_runs, adapter, seed, train + val)

        tuned = self._tuned_on([seed_candidate, *ideas], {task.task_id for task in test})
        test = tasks["testset"] = [task for task in test if task.task_id not in tuned]
        settings = {**harness.settings(), "scoring": adapter.score.__name__, "n_attempts": adapter.n_attempts}
        chosen = {"keep": scope.keep, "edit": scope.edit, "alternatives": self._alternatives}
        settings |= {name: value for name, value in chosen.items() if value}
        score = (ended and built_in(ended.settings["scoring"])) or adapter.score
        if ended:
            own = {name: ended.settings[name] for name in ended.settings.keys() - of_harness(ended.settings)}
            settings |= own | {"scoring": score.__name__}
        manifest = Manifest(seed=seed, sets=tasks, settings=settings, strategy=strategy, tuned=sorted(tuned))
        self._checkpointer = Checkpointer(adapter.study, manifest, *limits, keep_ending=bool(ended))
        self._checkpoint, self._stored = self._checkpointer.checkpoint, self._checkpointer.stored
        self._lineage = self._checkpoint.lineage
        if adapter.study:
            adapter.study.keep_families(families)
        self._results = Results(self._lineage, train, val, score, prior)
        self._coverage = Coverage(self._results, adapter.n_attempts)
        racing = self._strategy.training_trials * adapter.n_attempts * max(len(self._alternatives), 1)
        needed = 2 * with_retries(self._coverage.validation_size) + racing
        self._fewest_trials = needed + with_retries(2 * len(test))
        self._test = HeldOutTest(
            adapter.pool,
            test,
            seed,
            self._budget,
            needed_by_search=needed,
            stored=self._stored,
            families=families,
        )
        self._recall()
        self._require_one_proposal()
        self._proposer = Proposer(
            self._reflector,
            LeakScreen(harness.tasks()[task.task_id] for task in train + val),
            scope,
            max_chars=max_prompt_chars,
            record_chars=adapter.record_chars,
            check=check,
        )

    def _tuned_on(self, starts: list[CandidateLike], test_ids: set[str]) -> set[str]:
        """The held-out tasks that these have seen. A study keeps to what it found when it began."""
        begun = self._adapter.study and Checkpoint.read(self._adapter.study)
        tuned = set(begun.manifest.tuned) if begun else tuned_on(test_ids, starts, self._adapter)
        self._warnings = [] if begun else leave_out(tuned, test_ids)
        return tuned

    def _recall(self) -> None:
        """Take up the trials and the spending of the study's earlier processes."""
        checkpoint, study = self._checkpoint, self._adapter.study
        cells = {
            study.key(proposal.candidate, task, Purpose.SEARCH): (number, place)
            for number, proposal in enumerate(self._lineage.proposals)
            for place, task in enumerate(self._results.tasks)
            if study
        }
        faults: Counter[tuple[int, int]] = Counter()
        for row, (key, _, purpose, _, trial) in enumerate(self._stored):
            if key in cells:
                self._results.add(*cells[key], trial)
                faults[cells[key]] += trial.outcome == "ungraded"
            if row >= checkpoint.manifest.earlier_trials and purpose.startswith(
                (Purpose.SEARCH, Purpose.HELD_OUT)
            ):
                self._budget.recall(trial)
        self._budget.charge_reflection(self._lineage.reflection_usage, count=self._n_proposals)
        # Ungraded tasks run again only if the leader could be validated even should they come out so again.
        unvalidated = [(c, task) for c in {SEED, checkpoint.leader} for task in self._coverage.unvalidated(c)]
        too_dear = sum(1 + faults[cell] for cell in unvalidated) > self._budget.left - self._test.least
        if checkpoint.ending or (self._n_proposals and too_dear):
            for cell in +faults:
                self._coverage.give_up(*cell)

    @property
    def _n_proposals(self) -> int:
        return len(self._lineage.proposals) - 1

    def _require_one_proposal(self) -> None:
        budget, needed = self._budget, self._fewest_trials
        if self._n_proposals or self._checkpoint.ending or budget.total >= needed:
            return
        cost = needed * max(budget.trial_cost, budget.typical_trial_cost * (not budget.trials))
        raise BudgetError(
            f"The budget is too small for a single proposal. That takes {needed} trials"
            f"{f', about ${cost:.2f}' if budget.max_cost else ''}: the seed and one candidate on "
            f"{len(self._results.val)} validation and {len(self._test.tasks)} held-out tasks, and a few "
            "training trials. Raise the budget, or use fewer tasks."
        )

    def plan(self) -> Plan:
        budget, test, slots = self._budget, self._test, self._adapter.n_concurrent
        trial_cost = budget.trial_cost if budget.trials else budget.typical_trial_cost
        by_cost = int(budget.max_cost // trial_cost) if budget.max_cost and trial_cost else None
        trials = min((limit for limit in (budget.max_trials, by_cost) if limit is not None), default=None)
        attempts = test.attempts(trials or 0)
        seen = (row.trial.seconds for row in self._stored)
        seconds = seconds_per_trial(self._adapter.harness, [*self._results.tasks, *test.tasks], seen)
        further = max((trials or 0) - self._fewest_trials - 2 * len(test.tasks) * (attempts - 1), 0)
        return Plan(
            n_train=len(self._results.train),
            n_val=len(self._results.val),
            test_ids=tuple(task.task_id for task in test.tasks),
            n_test=len(test.tasks),
            test_attempts=attempts,
            adaptive=True,
            max_trials=budget.max_trials,
            max_cost=budget.max_cost,
            trials=trials,
            trial_cost=trial_cost if budget.priced else None,
            cost=trials * trial_cost if budget.priced and trials is not None else None,
            hours=None if trials is None else max(trials - budget.trials, 0) * seconds / slots / 3600,
            detectable=likely_detectable(test.n_independent, attempts, adaptive=True) if test.tasks else None,
            n_concurrent=slots,
            fewest_trials=self._fewest_trials,
            proposals=None if trials is None else 1 + further // self._strategy.trials_per_proposal,
            trials_done=budget.trials,
            reflection_counted=self._reflector.reports_cost,
            warnings=tuple(self._warnings),
        )

    def run(self, events: Events, seed: int, options: Mapping[str, Any]) -> Result:
        checkpoint, budget = self._checkpoint, self._budget
        events.subscribe(self._checkpointer)
        remember(self._adapter, checkpoint)
        if not budget.trials:
            starts = checkpoint.manifest.seed, self._alternatives
            require_working(self._adapter.harness, *starts, self._results.tasks[0].task_id)
        if self._reflector.name and not checkpoint.ending:
            usage = self._reflector.probe(is_agent=self._reflector.name in self._models)
            budget.charge_reflection(usage, count=0)
            self._lineage.charge(usage)
        try:
            search = self._search(events, seed, options)
            ending = checkpoint.ending
            assert ending
            winner = self._lineage.proposals[ending.winner].candidate
            result = gepa_result(search, seed)
            comparison = self._test.run(winner, ending, events)
        except BaseException as error:
            raise_if_out_of_room(error)
            if not self._adapter.study and checkpoint.leader != SEED:
                best = self._lineage.proposals[checkpoint.leader].candidate
                error.add_note(f"With a study_dir this search could go on. Its leader, untested, was {best}")
            raise
        reflection, totals = self._lineage.reflection_usage, budget.totals
        return Result(
            best_candidate=dict(winner),
            best_score=self._results.val_mean(ending.winner),
            comparison=comparison,
            usage=totals.usage + reflection.model_copy(update={"cost": reflection.cost or 0}),
            reflection_usage=reflection,
            n_trials=budget.trials,
            n_ungraded=totals.ungraded,
            n_proposals=self._n_proposals,
            stop_reason=ending.stop_reason,
            flagged=tuple(budget.flagged),
            gepa_result=result,
            spent=totals.spent._replace(known=totals.spent.known + (reflection.cost or 0)),
        )

    def confirmation(self, budget: Budget) -> tuple[Plan, Callable[[Events], None]]:
        """The plan of spending a further budget on the held-out test, and the function that does so."""
        ending = self._checkpoint.ending
        assert ending
        winner = self._lineage.proposals[ending.winner].candidate
        return self._test.confirmation(winner, ending, budget, self._checkpointer)

    def _search(self, events: Events, seed: int, options: Mapping[str, Any]) -> Search:
        pool, budget, ending = self._adapter.pool, self._budget, self._checkpoint.ending
        with pool.group(budget, events) as group:
            search = Search(pool, group, budget, self._test, self._results, self._coverage, self._proposer)
            search.set_leader(self._checkpoint.leader)
            if ending:  # It is only retold.
                with reporting(search, {name: options[name] for name in options.keys() & REPORTING_OPTIONS}):
                    events.emit(
                        SearchEnded(ending.winner, ending.stop_reason, ending.cut_short, ending.test_attempts)
                    )
                return search
            for candidate in self._alternatives:
                if self._lineage.number_of(candidate) is None:
                    search.reflections.enter(Proposal(candidate=candidate, parent=SEED))
            reflect_on_prior_runs(search)
            self._strategy.run(search, seed, options)
        any_tried = any(map(self._results.tried, range(1, len(self._lineage.proposals))))
        if self._coverage.unvalidated(SEED) or (search.stop_reason == BUDGET_SPENT and not any_tried):
            raise budget.too_small()
        attempts = self._test.affordable_attempts(self._lineage.proposals[search.leader].candidate)
        cut_short = search.stop_reason not in (BUDGET_SPENT, NOTHING_TO_LEARN)
        events.emit(SearchEnded(search.leader, search.stop_reason, cut_short, attempts))
        return search
