"""Ends a run whose model has never answered, however few tasks it has."""

from gepa_terminus.causes import NO_ANSWER_CURE, Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.trial import Trial

_CURES = {
    Cause.PROVIDER: NO_ANSWER_CURE,
    Cause.EMPTY_REPLIES: NO_ANSWER_CURE,
    Cause.RATE_LIMIT: "Check the account's rate limits, and what else is using it.",
}


def shows_answer(trial: Trial) -> bool:
    """Whether the model replied in this trial."""
    return trial.outcome != "ungraded" or trial.usage.output_tokens > 0


class FirstAnswer:
    """The provider's faults on one model, until it first answers.

    The model counts as dead once they have hit most of the tasks that run together, and at least two if
    there are two. They must also have outlasted one round of trials, which a short outage does not.
    """

    def __init__(self, n_concurrent: int) -> None:
        self._n_concurrent = n_concurrent
        self._tasks: set[str] = set()
        self._faults: list[str] = []
        """The task of each trial that the provider failed."""

    def expect(self, task_id: str) -> None:
        self._tasks.add(task_id)

    def note(self, trial: Trial, *, last_try: bool) -> None:
        """Raise `HarnessError` if this trial shows that the model is dead."""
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
