"""One call of `optimize`: its checks and plan, then the search, then the held-out test."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from gepa import GEPAResult

from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.causes import RULES, cause_of_provider_error
from gepa_terminus.errors import BudgetError, HarnessError, ReflectionError, require_at_least
from gepa_terminus.harnesses.clock import describe
from gepa_terminus.harnesses.machine.mishaps import raise_if_out_of_room
from gepa_terminus.progress.text import Spent
from gepa_terminus.redaction import redact
from gepa_terminus.reflection.leaks import LeakScreen
from gepa_terminus.reflection.lm import ReflectionLM, Reflector, inherited_options
from gepa_terminus.reflection.proposer import Proposer
from gepa_terminus.rollouts.job import SEARCH
from gepa_terminus.search.bridge import Bridge
from gepa_terminus.search.budget import Budget, with_retries
from gepa_terminus.search.comparison import likely_detectable
from gepa_terminus.search.evidence import Evidence
from gepa_terminus.search.families import families_of, keep_families
from gepa_terminus.search.held_out import HeldOutTest
from gepa_terminus.search.journal import HELD_OUT, Ending, Journal, Notes
from gepa_terminus.search.lineage import SEED, Lineage, Proposal
from gepa_terminus.search.minibatches import MINIBATCH
from gepa_terminus.search.pipeline import BUDGET_SPENT, NOTHING_TO_LEARN, Pipeline
from gepa_terminus.search.plan import Plan, typical_seconds
from gepa_terminus.search.result import Result
from gepa_terminus.search.splits import require_disjoint
from gepa_terminus.search.standings import Standings
from gepa_terminus.search.tuned import remember, tuned_on, warn_or_refuse
from gepa_terminus.search.tuning import Tuning
from gepa_terminus.task import Candidate, TerminalBenchTask

logger = logging.getLogger(__name__)

_PROMPT_CHARS = 4000


def _tuned_test_tasks(
    adapter: TerminusAdapter, seed: Candidate, test: list[TerminalBenchTask], seed_file: Path | None
) -> set[str]:
    """The held-out tasks that the seed has seen. A study keeps to what it found when it began."""
    if notes := adapter.study and Notes.read(adapter.study):
        return set(notes.manifest.tuned)
    task_ids = {task.task_id for task in test}
    tuned = tuned_on(task_ids, [seed], adapter=adapter, files=[seed_file] if seed_file else [])
    warn_or_refuse(tuned, task_ids)
    return tuned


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
        reflection_kwargs: Mapping[str, Any] | None = None,
        max_prompt_chars: int | None = None,
        seed: int = 0,
        seed_file: Path | None = None,
        tuning: Tuning | None = None,
    ) -> None:
        tasks = {
            name: sorted(set(given), key=lambda t: (t.task_id, t.model_name)) for name, given in sets.items()
        }
        train, val, test = tasks.values()
        if budget.max_trials is None and budget.max_cost is None:
            raise ValueError("Give max_metric_calls, max_cost or both: a search does not stop by itself.")
        if not (train and val):
            raise ValueError("trainset and valset each need at least one task.")
        families = families_of({task.task_id for task in train + val + test}, adapter.harness.tasks())
        require_disjoint(tasks, families)
        max_prompt_chars = max_prompt_chars or max(
            [_PROMPT_CHARS, *(len(text) * 5 // 4 for text in seed_candidate.values())]
        )
        require_at_least(1, max_prompt_chars=max_prompt_chars)
        self.adapter, self.budget = adapter, budget
        self._models = {task.model_name for task in train + val + test}
        options = inherited_options(reflection_lm, self._models, getattr(adapter.harness, "agent_kwargs", {}))
        if "api_base" in (reflection_kwargs or {}):  # Headers and settings were meant for the agent's server.
            options = {}
        self._reflector = Reflector(
            reflection_lm, adapter.pool.prices, {**options, **(reflection_kwargs or {})}
        )
        budget.learn_prices(self._models, adapter.pool)
        adapter.check(seed_candidate, train + val + test)

        tuned = _tuned_test_tasks(adapter, seed_candidate, test, seed_file)
        test = tasks["testset"] = [task for task in test if task.task_id not in tuned]
        lineage = Lineage(proposals=[Proposal(candidate=dict(seed_candidate), status="accepted")])
        settings = {
            **adapter.harness.settings(),
            "scoring": adapter.score.__name__,
            "n_attempts": adapter.n_attempts,
        }
        self.journal = Journal(adapter.study, lineage, tasks, settings, tuned)
        keep_families(adapter.study, families)
        self.lineage = self.journal.notes.lineage
        self.evidence = Evidence(self.lineage, train, val, adapter.score)
        self._standings = Standings(self.evidence, adapter.n_attempts)
        self._tuning, self._seed = tuning or Tuning(), seed
        needed_by_search = 2 * with_retries(self._standings.validation_size) + MINIBATCH + 1
        self._fewest_trials = needed_by_search + with_retries(2 * len(test))
        self._test = HeldOutTest(
            adapter,
            test,
            seed_candidate,
            budget,
            needed_by_search=needed_by_search,
            stored=self.journal.stored,
            families=families,
        )
        ending = self.journal.notes.ending
        if ending and not ending.stands(budget.max_trials, budget.max_cost):
            self.journal.notes.ending = None
        self._recall()
        self._require_one_proposal()
        self._proposer = Proposer(
            self._reflector,
            LeakScreen(adapter.harness.tasks()[task.task_id] for task in train + val),
            max_chars=max_prompt_chars,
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
        faults: Counter[tuple[int, int]] = Counter()
        for row, (key, _, purpose, _, trial) in enumerate(self.journal.stored):
            if key in cells:
                self.evidence.add(*cells[key], trial)
                faults[cells[key]] += trial.outcome == "ungraded"
            if row >= notes.manifest.earlier_trials and purpose.startswith((SEARCH, HELD_OUT)):
                self.budget.recall(trial)
        self.budget.charge_reflection(self.lineage.reflection_usage, count=self._n_proposals)
        if notes.ending or (self._n_proposals and not self._can_afford_retrying(faults)):
            for cell in +faults:
                self._standings.give_up(*cell)

    def _can_afford_retrying(self, faults: Counter[tuple[int, int]]) -> bool:
        """Whether the leader could still be validated, should every ungraded trial come out so again."""
        needed = sum(
            1 + faults[candidate, task]
            for candidate in {SEED, self.journal.notes.leader}
            for task in self._standings.unvalidated(candidate)
        )
        return needed <= self.budget.left - self._test.least

    @property
    def _n_proposals(self) -> int:
        return len(self.lineage.proposals) - 1

    def _require_one_proposal(self) -> None:
        budget, needed = self.budget, self._fewest_trials
        if self._n_proposals or self.journal.notes.ending or budget.total >= needed:
            return
        dollars = (
            f", about ${needed * max(budget.trial_cost, budget.typical_trial_cost * (not budget.trials)):.2f}"
        )
        raise BudgetError(
            f"The budget is too small for a single proposal. That takes {needed} trials"
            f"{dollars if budget.max_cost else ''}: the seed and one candidate on {len(self.evidence.val)} "
            f"validation and {len(self._test.tasks)} held-out tasks, and a few training trials. "
            "Raise the budget, or use fewer tasks."
        )

    @property
    def plan(self) -> Plan:
        budget = self.budget
        trial_cost = budget.trial_cost if budget.trials else budget.typical_trial_cost
        by_cost = budget.max_cost // trial_cost if budget.max_cost and trial_cost else None
        trials = min((limit for limit in (budget.max_trials, by_cost) if limit is not None), default=None)
        attempts, slots = self._test.attempts(trials or 0), self.adapter.n_concurrent
        known = self.adapter.harness.tasks()
        seconds = [row.trial.seconds for row in self.journal.stored if row.trial.seconds] or [
            typical_seconds([known[task.task_id] for task in [*self.evidence.tasks, *self._test.tasks]])
        ]
        return Plan(
            n_train=len(self.evidence.train),
            n_val=len(self.evidence.val),
            n_test=len(self._test.tasks),
            max_cost=budget.max_cost,
            trials=None if trials is None else int(trials),
            trial_cost=trial_cost if budget.priced else None,
            cost=trials * trial_cost if budget.priced and trials is not None else None,
            hours=None if trials is None else max(trials - budget.trials, 0) * fmean(seconds) / slots / 3600,
            detectable=likely_detectable(self._test.n_independent, attempts) if self._test.tasks else None,
            n_concurrent=slots,
            test_attempts=attempts,
            fewest_trials=self._fewest_trials,
            trials_done=budget.trials,
            reflection_counted=self._reflector.reports_cost,
        )

    def run(self, gepa_options: Mapping[str, Any]) -> Result:
        logger.info("%s", self.plan)
        remember(self.adapter, self.journal.notes)
        if self._reflector.name and not self.journal.notes.ending:
            self._try_reflection_model()
        try:
            gepa_result, ending = self._search(gepa_options)
            winner = self.lineage.proposals[ending.winner].candidate
            comparison, ending.tested = self._test.run(winner, ending)
            self.journal.save(ending.winner)
        except BaseException as error:
            raise_if_out_of_room(error)
            if not self.adapter.study and (leader := self.journal.notes.leader) != SEED:
                best = self.lineage.proposals[leader].candidate
                error.add_note(f"With a study_dir this search could go on. Its leader, untested, was {best}")
            raise
        reflection = self.budget.reflection_usage
        return Result(
            best_candidate=dict(winner),
            best_score=self.evidence.val_mean(ending.winner),
            comparison=comparison,
            usage=self.budget.usage + reflection.model_copy(update={"cost": reflection.cost or 0}),
            reflection_usage=reflection,
            n_trials=self.budget.trials,
            n_ungraded=self.budget.ungraded,
            n_proposals=self._n_proposals,
            stop_reason=ending.stop_reason,
            flagged=tuple(self.budget.flagged),
            gepa_result=gepa_result,
            spent=Spent(self.budget.spent.known + (reflection.cost or 0), self.budget.spent.left_out),
        )

    def _try_reflection_model(self) -> None:
        """One short call, so that a wrong key or address costs no trial."""
        name = self._reflector.name
        try:
            usage = self._reflector("Reply with the word ok.").usage
        except Exception as error:
            said = redact(describe(error))[:400]
            rule = RULES[cause_of_provider_error(describe(error))]
            cure = rule.cure or "Check the model's address, the network and the provider's status."
            kind, whose = (
                (HarnessError, "model") if name in self._models else (ReflectionError, "reflection model")
            )
            raise kind(
                f"{rule.words} ({whose} {name}), so no trial was run. {cure} The error was: {said}"
            ) from None
        self.budget.charge_reflection(usage, count=0)
        self.lineage.reflection_usage += usage

    def _search(self, gepa_options: Mapping[str, Any]) -> tuple[GEPAResult, Ending]:
        notes = self.journal.notes
        with self.adapter.pool.order(self.budget) as order:
            pipeline = Pipeline(
                self.adapter.pool,
                order,
                self._standings,
                self._proposer,
                self.budget,
                self._test,
                tuning=self._tuning,
                seed=self._seed,
                save=self.journal.save,
            )
            settled = notes.ending.winner if notes.ending else None
            gepa_result, winner = Bridge(pipeline, gepa_options, settled).run()
        if notes.ending is None:
            notes.ending = self._ending(winner, pipeline.stop_reason)
            self.journal.save(winner)
        return gepa_result, notes.ending

    def _ending(self, winner: int, stop_reason: str) -> Ending:
        any_tried = any(map(self.evidence.tried, range(1, len(self.lineage.proposals))))
        if stop_reason == BUDGET_SPENT and not any_tried:
            raise self.budget.too_small()
        return Ending(
            winner=winner,
            stop_reason=stop_reason,
            test_attempts=self._test.affordable_attempts(self.lineage.proposals[winner].candidate),
            max_metric_calls=self.budget.max_trials,
            max_cost=self.budget.max_cost,
            cut_short=stop_reason not in (BUDGET_SPENT, NOTHING_TO_LEARN),
        )
