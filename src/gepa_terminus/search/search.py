"""One call of `optimize`: its checks and plan, then the search, then the held-out test."""

import logging
import math
from collections.abc import Iterable, Mapping
from typing import Any

from gepa import GEPAResult

from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.causes import Cause
from gepa_terminus.errors import BudgetError
from gepa_terminus.reflection.leaks import LeakScreen
from gepa_terminus.reflection.lm import ReflectionLM, Reflector
from gepa_terminus.reflection.proposer import Proposer
from gepa_terminus.rollouts.job import SEARCH
from gepa_terminus.search.bridge import Bridge
from gepa_terminus.search.budget import Budget, attempts_for_test, with_retries
from gepa_terminus.search.compare import run_in_turns
from gepa_terminus.search.comparison import Comparison
from gepa_terminus.search.evidence import Evidence
from gepa_terminus.search.journal import HELD_OUT, Ending, Journal
from gepa_terminus.search.lineage import SEED, Lineage, Proposal
from gepa_terminus.search.minibatches import MINIBATCH
from gepa_terminus.search.pipeline import BUDGET_SPENT, NOTHING_TO_LEARN, Pipeline
from gepa_terminus.search.plan import Plan
from gepa_terminus.search.result import Result
from gepa_terminus.search.splits import require_disjoint
from gepa_terminus.search.standings import Standings
from gepa_terminus.search.tuning import Tuning
from gepa_terminus.task import Candidate, TerminalBenchTask

logger = logging.getLogger(__name__)

_PROMPT_CHARS = 4000
_STOPPED = "a stop callback asked for it"


class Search:
    """Building one spends nothing, and raises if it could not run."""

    def __init__(
        self,
        seed_candidate: Candidate,
        sets: Mapping[str, Iterable[TerminalBenchTask]],
        *,
        adapter: TerminusAdapter,
        reflection_lm: ReflectionLM,
        budget: Budget,
        max_prompt_chars: int | None = None,
        seed: int = 0,
        tuning: Tuning | None = None,
    ) -> None:
        tasks = {
            name: sorted(set(given), key=lambda t: (t.task_id, t.model_name)) for name, given in sets.items()
        }
        train, val, self._test = tasks.values()
        if not (train and val):
            raise ValueError("trainset and valset each need at least one task.")
        require_disjoint(tasks)
        self.adapter, self.budget = adapter, budget
        self._reflector = Reflector(reflection_lm, adapter.pool.prices)
        budget.learn_prices({task.model_name for task in train + val + self._test}, adapter.pool.prices)
        adapter.check(seed_candidate, train + val + self._test)

        lineage = Lineage(proposals=[Proposal(candidate=dict(seed_candidate), status="accepted")])
        settings = {
            **adapter.harness.settings(),
            "scoring": adapter.score.__name__,
            "n_attempts": adapter.n_attempts,
        }
        self.journal = Journal(adapter.study, lineage, tasks, settings)
        self.lineage = self.journal.notes.lineage
        self.evidence = Evidence(self.lineage, train, val, adapter.score)
        self._standings = Standings(self.evidence, adapter.n_attempts)
        self._tuning, self._seed = tuning or Tuning(), seed
        self._baseline_tests = 0
        ending = self.journal.notes.ending
        if ending and not ending.stands(budget.max_trials, budget.max_cost):
            self.journal.notes.ending = None
        self._recall()
        self._needed_by_search = 2 * with_retries(self._standings.validation_size) + MINIBATCH + 1
        self._require_one_proposal()
        self._proposer = Proposer(
            self._reflector,
            LeakScreen(adapter.harness.tasks()[task.task_id] for task in train + val),
            max_chars=max_prompt_chars
            or max(_PROMPT_CHARS, *(len(t) * 5 // 4 for t in seed_candidate.values())),
            record_chars=adapter.record_chars,
            check=lambda candidate: adapter.harness.check(candidate, []),
        )

    def _recall(self) -> None:
        """Take up the trials and the spending of the study's earlier processes."""
        notes, study = self.journal.notes, self.adapter.study
        cells = {
            study.key(proposal.candidate, task, SEARCH): (number, place)
            for number, proposal in enumerate(self.lineage.proposals)
            for place, task in enumerate(self.evidence.tasks)
            if study
        }
        for row, (key, _, purpose, _, trial) in enumerate(self.journal.stored):
            if key in cells:
                self.evidence.add(*cells[key], trial)
                if notes.ending and trial.outcome == "ungraded":
                    self._standings.give_up(*cells[key])
            if row >= notes.manifest.earlier_trials and purpose.startswith((SEARCH, HELD_OUT)):
                self.budget.recall(trial)
            self._baseline_tests += purpose == f"{HELD_OUT}/baseline" and trial.outcome != "ungraded"
        self.budget.charge_reflection(self.lineage.reflection_usage)

    def _test_attempts(self, total_trials: float) -> int:
        return attempts_for_test(total_trials, len(self._test), self._needed_by_search)

    def _test_trials(self) -> tuple[int, int]:
        """What to hold back for the test: at the attempts that the budget allows, and at one attempt."""
        wanted = self._test_attempts(self.budget.trials + self.budget.left) * len(self._test)
        needs = [side + max(side - self._baseline_tests, 0) for side in (wanted, len(self._test))]
        return with_retries(needs[0]), needs[1]

    @property
    def _fewest_trials(self) -> int:
        return self._needed_by_search + with_retries(2 * len(self._test))

    def _require_one_proposal(self) -> None:
        budget, needed = self.budget, self._fewest_trials
        if (
            len(self.lineage.proposals) > 1
            or self.journal.notes.ending
            or budget.trials + budget.left >= needed
        ):
            return
        dollars = (
            f", about ${needed * max(budget.trial_cost, budget.typical_trial_cost * (not budget.trials)):.2f}"
        )
        raise BudgetError(
            f"The budget is too small for a single proposal. That takes {needed} trials"
            f"{dollars if budget.max_cost else ''}: the seed and one candidate on {len(self.evidence.val)} "
            f"validation and {len(self._test)} held-out tasks, and a few training trials. "
            "Raise the budget, or use fewer tasks."
        )

    @property
    def plan(self) -> Plan:
        budget = self.budget
        trial_cost = budget.trial_cost if budget.trials else budget.typical_trial_cost
        by_cost = budget.max_cost // trial_cost if budget.max_cost and trial_cost else None
        trials = min((limit for limit in (budget.max_trials, by_cost) if limit is not None), default=None)
        return Plan(
            n_train=len(self.evidence.train),
            n_val=len(self.evidence.val),
            n_test=len(self._test),
            max_cost=budget.max_cost,
            trials=None if trials is None else int(trials),
            trial_cost=trial_cost if budget.priced else None,
            test_attempts=self._test_attempts(trials or 0),
            fewest_trials=self._fewest_trials,
            trials_done=budget.trials,
            reflection_counted=self._reflector.reports_cost,
        )

    def run(self, gepa_options: Mapping[str, Any]) -> Result:
        logger.info("%s", self.plan)
        gepa_result, ending = self._search(gepa_options)
        comparison, ending.tested = self._held_out_test(ending)
        self.journal.save(ending.winner)
        reflection = self.budget.reflection_usage
        return Result(
            best_candidate=dict(self.lineage.proposals[ending.winner].candidate),
            best_score=self.evidence.val_mean(ending.winner),
            comparison=comparison,
            usage=self.budget.usage + reflection.model_copy(update={"cost": reflection.cost or 0}),
            reflection_usage=reflection,
            n_trials=self.budget.trials,
            n_ungraded=self.budget.ungraded,
            n_proposals=len(self.lineage.proposals) - 1,
            stop_reason=ending.stop_reason,
            gepa_result=gepa_result,
        )

    def _search(self, gepa_options: Mapping[str, Any]) -> tuple[GEPAResult, Ending]:
        notes = self.journal.notes
        with self.adapter.pool.order(self.budget) as order:
            pipeline = Pipeline(
                self.adapter.pool,
                order,
                self._standings,
                self._proposer,
                self.budget,
                tuning=self._tuning,
                seed=self._seed,
                test_trials=self._test_trials,
                save=self.journal.save,
            )
            bridge = Bridge(pipeline, replay_only=notes.ending is not None)
            gepa_result = bridge.run(gepa_options)
            if notes.ending is None:
                pipeline.stop_reason = pipeline.stop_reason or _STOPPED
                pipeline.run_until(lambda: False)
                any_tried = any(map(self.evidence.tried, range(1, len(self.lineage.proposals))))
                if pipeline.stop_reason == BUDGET_SPENT and not any_tried:
                    raise self.budget.too_small()
                notes.ending = self._ending(pipeline)
                self.journal.save(notes.ending.winner)
        return bridge.completed(gepa_result, notes.ending.winner), notes.ending

    def _ending(self, pipeline: Pipeline) -> Ending:
        budget, attempts = self.budget, self._test_attempts(self.budget.trials + self.budget.left)
        while attempts > 1 and 2 * attempts * len(self._test) - self._baseline_tests > budget.left:
            attempts -= 1
        return Ending(
            winner=self._standings.leader(affordable=0),
            stop_reason=pipeline.stop_reason,
            test_attempts=attempts,
            max_metric_calls=budget.max_trials,
            max_cost=budget.max_cost,
            cut_short=pipeline.stop_reason not in (BUDGET_SPENT, NOTHING_TO_LEARN),
        )

    def _held_out_test(self, ending: Ending) -> tuple[Comparison | None, bool]:
        """The comparison, and whether it is final."""
        if not self._test or ending.winner == SEED:
            return Comparison() if self._test else None, True
        self.budget.held_back = lambda job: math.inf if ending.tested else 0  # A finished study runs nothing.
        sides = self.lineage.proposals[SEED].candidate, self.lineage.proposals[ending.winner].candidate
        trials = run_in_turns(self.adapter, self._test, sides, ending.test_attempts, HELD_OUT, self.budget)
        if not all(trials):  # The search's last trials cost more than was held back for the test.
            left_out = tuple(task.task_id for task in self._test)
            return Comparison(interval=(-1, 1), detectable=1, left_out=left_out), True
        comparison = Comparison.of(*trials)
        # Tasks lost to an outage can be made up for by the next call.
        outage = {t.task_id for side in trials for t in side if t.cause in (Cause.PROVIDER, Cause.RATE_LIMIT)}
        return comparison, ending.tested or outage.isdisjoint(comparison.left_out) or self.budget.left < 1
