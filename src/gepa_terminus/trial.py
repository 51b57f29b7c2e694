"""One attempt at one task, the same whichever harness ran it."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gepa_terminus.causes import RULES, Cause, Outcome, Rule
from gepa_terminus.errors import HarnessError
from gepa_terminus.escapes import inert
from gepa_terminus.redaction import redact
from gepa_terminus.usage import Usage

_EVIDENCE_CHARS = 400
_PLAIN_CAUSES = {"solved": Cause.PASSED, "failed": Cause.WRONG_ANSWER, "ungraded": Cause.UNFINISHED}


class Message(TypedDict):
    role: str
    content: str


class Check(BaseModel):
    """One of the task's tests, with its assertion message if it failed."""

    model_config = ConfigDict(frozen=True)

    name: str
    passed: bool
    message: str = ""


class Transcript(BaseModel):
    """The bulky part of a trial, with secrets redacted."""

    model_config = ConfigDict(frozen=True)

    messages: list[Message] = []
    actions: list[str] = []
    """What the agent typed or called, one entry a turn."""
    test_output: str = ""


class Trial(BaseModel):
    """The result of one attempt at one task.

    Readers give a `cause`, which decides the outcome. To make one up in a test, an outcome is enough:

    >>> Trial(task_id="hello-world", outcome="solved").reason
    'The tests passed.'
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    task_id: str
    cause: Cause
    evidence: str = ""
    """The line of output that decided the outcome."""
    reward: float | None = None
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
