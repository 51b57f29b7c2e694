"""Watches the stream of trials for trouble that no single trial shows."""

import logging

from gepa_terminus.causes import Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.pricing import listing_of
from gepa_terminus.trial import Trial

logger = logging.getLogger(__name__)

STREAK_TRIALS = 12
STREAK_TASKS = 5
_SUDDEN = (Cause.MACHINE, Cause.UNFINISHED)
_SUSTAINED_RATE_LIMITS = 3
_ROUNDS_AFTER_CROWDING = 5
_LONG_CONVERSATION_TOKENS = 30_000
_LONG_CONVERSATION_TURNS = 5


class Health:
    def __init__(self, n_concurrent: int) -> None:
        self.slots = self._most_slots = n_concurrent
        """How many trials may run now: cut by rate limits and a full engine, and won back one by one."""
        self.calm = True
        """The latest trial was graded."""
        self._trials_before_growth = 0
        self._streak: list[Trial] = []
        self._seen: set[str] = set()
        self._graded: set[str] = set()
        self._first_candidate = ""
        self._graded_under: set[tuple[str, str]] = set()
        self._caching_judged: set[str] = set()

    def expect(self, task_id: str) -> None:
        self._seen.add(task_id)

    def make_do_with(self, slots: int) -> None:
        """The machine has no room for more. Each new try at more wastes a trial, so those are rare."""
        self.slots = min(self.slots, slots)
        self._trials_before_growth = _ROUNDS_AFTER_CROWDING * self.slots

    def note(self, trial: Trial, *, began_calm: bool = False, candidate: str = "") -> None:
        """Raise `HarnessError` if this trial shows that going on is pointless."""
        trial.raise_if_fatal()
        self._first_candidate = self._first_candidate or candidate
        if trial.cause is Cause.STARVED:
            self.make_do_with(max(1, self.slots // 2))
        if trial.cause is Cause.RATE_LIMIT:
            self.slots = max(1, self.slots // 2)
        self.calm = trial.outcome != "ungraded"
        if self.calm:
            self._streak.clear()
            self._graded.add(trial.task_id)
            self._graded_under.add((candidate, trial.task_id))
            self._adjust_slots(trial)
            self._judge_caching(trial)
        # One restart or crash cuts off every trial at once. Only what follows shows whether the fault lasts.
        elif not (began_calm and trial.cause in _SUDDEN) and not self._is_no_sign(trial, candidate):
            self._streak.append(trial)
            self._judge_streak()

    def _is_no_sign(self, fault: Trial, candidate: str) -> bool:
        """A fault that a later candidate may bring about makes that candidate lose, and the run goes on."""
        untried = candidate != self._first_candidate and (candidate, fault.task_id) not in self._graded_under
        return (fault.rule.after_agent and untried) or fault.cause is Cause.OVER_BUDGET

    def _adjust_slots(self, graded: Trial) -> None:
        if graded.rate_limits >= _SUSTAINED_RATE_LIMITS:
            self.slots = max(1, self.slots - 1)
        elif self._trials_before_growth:
            self._trials_before_growth -= 1
        else:
            self.slots = min(self._most_slots, self.slots + 1)

    def _judge_streak(self) -> None:
        tasks, count, last = {trial.task_id for trial in self._streak}, len(self._streak), self._streak[-1]
        # Broken tasks are retried last, so they too make a streak, but of a minority that never worked.
        widespread = 2 * len(tasks) > len(self._seen) or len(tasks & self._graded) >= STREAK_TASKS
        if count >= STREAK_TRIALS and len(tasks) >= STREAK_TASKS and widespread:
            self._streak = []
            raise HarnessError(
                f"{count} trials in a row, on {len(tasks)} tasks, were ungraded. The last ({last.path}): "
                f"{last.reason.rstrip('.')}. Check the provider, the Docker engine and the network, "
                "then run again."
            )

    def _judge_caching(self, trial: Trial) -> None:
        if (
            trial.model_name in self._caching_judged
            or trial.usage.total_input_tokens < _LONG_CONVERSATION_TOKENS
        ):
            return
        if len(trial.transcript.actions) < _LONG_CONVERSATION_TURNS:
            return
        self._caching_judged.add(trial.model_name)
        if not trial.usage.cache_read_tokens and listing_of(trial.model_name).get("supports_prompt_caching"):
            logger.warning(
                "%s supports prompt caching, but read none of %d input tokens from the cache on %s. Trials "
                "may cost ten times what they should. Check that no proxy or router drops the cache markers.",
                trial.model_name,
                trial.usage.total_input_tokens,
                trial.task_id,
            )
