"""Trouble that no single trial shows: a lasting outage, a model that never answers, a cache not used."""

import logging
from collections import defaultdict

from gepa_terminus._pricing import listing_of
from gepa_terminus.causes import NO_ANSWER_CURE, Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.trial import Trial

logger = logging.getLogger(__name__)

_STREAK_TRIALS = 12
_STREAK_TASKS = 5
_SUDDEN = (Cause.MACHINE, Cause.UNFINISHED)
_LONG_CONVERSATION_TOKENS = 30_000
_LONG_CONVERSATION_TURNS = 5
_CURES = {
    Cause.PROVIDER: NO_ANSWER_CURE,
    Cause.EMPTY_REPLIES: NO_ANSWER_CURE,
    Cause.RATE_LIMIT: "Check the account's rate limits, and what else is using it.",
}


class OutageDetector:
    """Raises `HarnessError` once so many trials in a row are ungraded that going on is pointless."""

    def __init__(self) -> None:
        self.last_was_graded = True
        self._streak: list[Trial] = []
        self._seen: set[str] = set()
        self._graded: set[str] = set()
        self._first_candidate = ""
        self._graded_under: dict[str, set[str]] = defaultdict(set)

    def expect(self, task_id: str) -> None:
        self._seen.add(task_id)

    def note(self, trial: Trial, candidate: str, *, began_before_faults: bool) -> None:
        self._first_candidate = self._first_candidate or candidate
        self.last_was_graded = trial.outcome != "ungraded"
        # One restart or crash cuts off every trial at once. Only what follows shows whether the fault lasts.
        cut_off = began_before_faults and trial.cause in _SUDDEN
        # A fault that a later candidate may bring about makes that candidate lose, and the run goes on.
        untried = candidate != self._first_candidate and trial.task_id not in self._graded_under[candidate]
        if self.last_was_graded:
            self._streak.clear()
            self._graded.add(trial.task_id)
            self._graded_under[candidate].add(trial.task_id)
        elif not (cut_off or (trial.rule.after_agent and untried) or trial.cause is Cause.OVER_BUDGET):
            self._streak.append(trial)
            self._judge_streak(trial)

    def _judge_streak(self, last: Trial) -> None:
        tasks, count = {trial.task_id for trial in self._streak}, len(self._streak)
        # Broken tasks are retried last, so they too make a streak, but of a minority that never worked.
        widespread = 2 * len(tasks) > len(self._seen) or len(tasks & self._graded) >= _STREAK_TASKS
        if count >= _STREAK_TRIALS and len(tasks) >= _STREAK_TASKS and widespread:
            self._streak = []
            raise HarnessError(
                f"{count} trials in a row, on {len(tasks)} tasks, were ungraded. The last ({last.path}): "
                f"{last.reason.rstrip('.')}. Check the provider, the Docker engine and the network, "
                "then run again."
            )


class DeadModelDetector:
    """Raises `HarnessError` for a model that has never answered, however few tasks the run has.

    The provider's faults must have hit most of the tasks that run together, and at least two if there are
    two. They must also have outlasted one round of trials, which a short outage does not.
    """

    def __init__(self, n_concurrent: int) -> None:
        self._n_concurrent = n_concurrent
        self._tasks: set[str] = set()
        self._faults: list[str] = []
        """The task of each trial that the provider failed."""

    def expect(self, task_id: str) -> None:
        self._tasks.add(task_id)

    def note(self, trial: Trial, *, last_try: bool) -> None:
        if trial.cause not in _CURES:
            if last_try and trial.task_id not in self._faults:
                self._tasks.discard(trial.task_id)  # A task that cannot start says nothing of the model.
            return
        self._faults.append(trial.task_id)
        count, hit = len(self._faults), set(self._faults)
        one_round = min(len(self._tasks), self._n_concurrent)
        widespread = len(hit) >= min(len(self._tasks), 2) and 2 * len(hit) > one_round
        lasting = count > min(len(hit), one_round) or (last_try and count > 1 and hit >= self._tasks)
        if widespread and lasting:
            self._faults = []
            raise HarnessError(
                f"The model {trial.model_name} has never answered, in {count} trials. {_CURES[trial.cause]} "
                f"`gepa-terminus doctor --model {trial.model_name}` tries one request. "
                f"The error was: {trial.evidence}"
            )


def check_caching(trial: Trial) -> bool:
    """Warn if a long conversation read nothing from the provider's cache. False for a short one."""
    usage = trial.usage
    if trial.outcome == "ungraded" or usage.total_input_tokens < _LONG_CONVERSATION_TOKENS:
        return False
    if len(trial.transcript.actions) < _LONG_CONVERSATION_TURNS:
        return False
    if not usage.cache_read_tokens and listing_of(trial.model_name).get("supports_prompt_caching"):
        logger.warning(
            f"{trial.model_name} supports prompt caching, but read none of {usage.total_input_tokens} input "
            f"tokens from the cache on {trial.task_id}. Trials may cost ten times what they should. Check "
            "that no proxy or router drops the cache markers."
        )
    return True
