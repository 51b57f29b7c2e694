"""One attempt at one task, the same whichever harness ran it."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict, Field, field_serializer, model_validator

from gepa_terminus._util.provider_errors import describe
from gepa_terminus._util.redaction import redact
from gepa_terminus._util.text import count, inert, plain
from gepa_terminus.causes import RULES, Cause, Outcome, Rule, cause_of_provider_error
from gepa_terminus.errors import HarnessError
from gepa_terminus.usage import Spent, Usage

_EVIDENCE_CHARS = 400
_PLAIN_CAUSES = {"solved": Cause.PASSED, "failed": Cause.WRONG_ANSWER, "ungraded": Cause.UNFINISHED}

_MOST_FLAGS = 5


class Message(TypedDict):
    role: str
    content: str


class ToolCall(TypedDict):
    """A shell command of the agent's, or another call that it made."""

    text: str
    keystrokes: NotRequired[bool]
    """The text was typed into a terminal, so it is entered only if it ends with a newline."""
    tool: NotRequired[bool]
    """The text is the name of a tool other than the shell, and its arguments."""
    exit_status: NotRequired[int]
    wait: NotRequired[float]
    """The seconds for which the agent asked to wait afterwards."""


class Turn(TypedDict):
    """The calls of one reply, and how long the turn took, a model call included."""

    calls: list[ToolCall]
    seconds: float | None


class Check(BaseModel):
    """One of a task's tests, with its assertion message if it failed. `Trial.checks` holds them."""

    model_config = ConfigDict(frozen=True)

    name: str
    passed: bool
    message: str = ""


class Transcript(BaseModel):
    """The conversation and test output of a trial, which is what reflection reads.

    A harness of your own gives one to each `Trial`. Ours have their secrets redacted.
    """

    model_config = ConfigDict(frozen=True)

    messages: list[Message] = []
    actions: list[str] = []
    """What the agent typed or called, one entry a turn."""
    turns: list[Turn] = []
    """The same in detail, one for each of the assistant's messages. A harness may leave it out."""
    seconds: float | None = None
    """How long the agent worked."""
    test_output: str = ""


class Trial(BaseModel):
    """The result of one attempt at one task.

    A harness gives a `cause`, which decides the outcome. `Trial.model_validate_json` reads back what
    `model_dump_json` wrote, transcript included. To make one up in a test, an outcome is enough:

    >>> Trial(task_id="hello-world", outcome="solved").reason
    'The tests passed.'
    """

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)

    task_id: str
    cause: Cause
    evidence: str = ""
    """The line of output that decided the outcome."""
    reward: float | None = None
    """1 or 0 on `tb`, and the task's own on Harbor."""
    checks: tuple[Check, ...] = ()
    seconds: float | None = None
    path: Path | None = None
    model_name: str = ""
    instruction: str = Field(default="", repr=False)
    declared_done: bool = False
    """The agent itself said that the task was complete."""
    rate_limits: int = 0
    """How many model calls were refused for their rate, where the agent counts them."""
    flag: str = ""
    """A command of the agent's that went to the tests, the solution or the reward. Set as the trial ends."""

    # Most of a run folder's bytes are conversation, so readers may leave these two until first use.
    usage_source: Usage | Callable[[], Usage] = Field(default=Usage(cost=None), alias="usage", repr=False)
    transcript_source: Transcript | Callable[[], Transcript] = Field(
        default=Transcript, alias="transcript", repr=False
    )

    @model_validator(mode="before")
    @classmethod
    def _settle(cls, given: dict[str, Any]) -> dict[str, Any]:
        fields = dict(given)
        if outcome := fields.pop("outcome", None):
            fields.setdefault("cause", _PLAIN_CAUSES.get(outcome))
        if evidence := fields.get("evidence"):
            fields["evidence"] = " ".join(redact(inert(evidence)).split())[:_EVIDENCE_CHARS]
        if "reward" not in fields and (rule := RULES.get(fields.get("cause", ""))):
            fields["reward"] = {"solved": 1.0, "failed": 0.0}.get(rule.outcome)
        return fields

    @field_serializer("usage_source", "transcript_source")
    def _read_source(self, source: Any) -> Any:
        return source() if callable(source) else source

    @classmethod
    def of_error(cls, task_id: str, error: BaseException) -> Trial:
        """The trial that a model call's error ended before it cost anything. For a harness of your own."""
        said = describe(error)
        return cls(task_id=task_id, cause=cause_of_provider_error(said), evidence=said, usage=Usage())

    @property
    def rule(self) -> Rule:
        return RULES[self.cause]

    @property
    def outcome(self) -> Outcome:
        return self.rule.outcome

    @property
    def reason(self) -> str:
        return f"{self.rule.words}: {self.evidence}" if self.evidence else f"{self.rule.words}."

    @property
    def checks_passed(self) -> int:
        return sum(check.passed for check in self.checks)

    @cached_property
    def usage(self) -> Usage:
        return self.usage_source() if callable(self.usage_source) else self.usage_source

    @property
    def transcript(self) -> Transcript:
        """Read anew on each use, so that holding thousands of trials takes little memory."""
        return self.transcript_source() if callable(self.transcript_source) else self.transcript_source

    @property
    def messages(self) -> list[Message]:
        return self.transcript.messages

    def raise_if_fatal(self) -> None:
        """Raise if this trial met a fault that would hit every other."""
        if self.rule.cure:
            model = f" (model {self.model_name})" if self.model_name else ""
            raise HarnessError(f"{self.rule.words}{model}. {self.rule.cure} The error was: {self.evidence}")

    def replace(self, **changes: Any) -> Trial:
        """A copy with some of the constructor's arguments changed."""
        fields = {field.alias or name: getattr(self, name) for name, field in Trial.model_fields.items()}
        return Trial(**fields | changes)

    def summary(self) -> dict[str, Any]:
        """Everything but the transcript, ready for JSON. `Trial(**summary)` reads it back."""
        fields = self.model_dump(mode="json", exclude={"usage_source", "transcript_source"})
        return fields | {"outcome": self.outcome, "usage": self.usage.model_dump()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trial) and self.summary() == other.summary()

    def __hash__(self) -> int:
        return hash((self.task_id, self.cause, self.path))


class Totals(NamedTuple):
    """How many trials have ended, and what they cost."""

    trials: int = 0
    ungraded: int = 0
    usage: Usage = Usage()
    spent: Spent = Spent()

    @property
    def graded(self) -> int:
        return self.trials - self.ungraded

    def plus(self, trial: Trial) -> Totals:
        ungraded = self.ungraded + (trial.outcome == "ungraded")
        return Totals(self.trials + 1, ungraded, self.usage + trial.usage, self.spent.plus(trial.usage))


def say_flagged(trials: Iterable[Trial]) -> str:
    """The trials that have a `flag`, for people to read. Empty if there is none."""
    flagged = [f"{trial.task_id} ran `{trial.flag}`" for trial in trials if trial.flag]
    shown = "; ".join(list(dict.fromkeys(flagged))[:_MOST_FLAGS])
    return (
        shown
        and f"{count(len(flagged), 'trial')} went to the tests, the solution or the reward: {plain(shown)}."
    )
