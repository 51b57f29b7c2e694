"""Asks for a better prompt, and lets through only what is worth a trial."""

import difflib
import re
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from gepa_terminus.harnesses.clock import describe
from gepa_terminus.redaction import redact, redact_known
from gepa_terminus.reflection.history import cut_middle
from gepa_terminus.reflection.leaks import LeakScreen
from gepa_terminus.reflection.lm import Reflector, Reply
from gepa_terminus.reflection.records import records_for, trajectory_of
from gepa_terminus.reflection.reply import Rejected, extract_prompt
from gepa_terminus.task import PROMPT, Candidate
from gepa_terminus.trial import Trial

_DIFF_CHARS = 1500


class Example(NamedTuple):
    failure: Trial
    success: Trial | None
    current: bool = True
    """The failure came about under the text that is being improved, and not under an ancestor."""


class Edit(NamedTuple):
    before: str
    after: str
    kept: bool
    fixed: int
    broke: int
    same: int

    @property
    def diff(self) -> str:
        lines = list(
            difflib.unified_diff(self.before.splitlines(), self.after.splitlines(), n=0, lineterm="")
        )
        return cut_middle("\n".join(line for line in lines[2:] if not line.startswith("@@")), _DIFF_CHARS)


class Briefing(NamedTuple):
    candidate: Candidate
    component: str
    examples: list[Example]
    edits: list[Edit]
    complaint: str


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


_templates = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
_templates.filters["fenced"] = _fenced
_REQUEST = _templates.from_string(files(__package__).joinpath("request.md.j2").read_text())


class Proposer:
    def __init__(
        self,
        reflector: Reflector,
        screen: LeakScreen,
        *,
        max_chars: int,
        record_chars: int,
        check: Callable[[Candidate], None],
    ) -> None:
        """`check` raises `ValueError` for a candidate that the harness could not run."""
        self._reflector, self._screen, self._check = reflector, screen, check
        self._max_chars, self._record_chars = max_chars, record_chars

    def request(self, briefing: Briefing) -> str:
        for example in briefing.examples:
            self._screen.learn(example.failure)
        request = _REQUEST.render(
            current=briefing.candidate[briefing.component],
            skill=briefing.component != PROMPT,
            edits=briefing.edits,
            examples=[self._records(example, briefing) for example in briefing.examples],
            max_chars=self._max_chars,
            complaint=briefing.complaint,
        )
        return redact_known(request)

    def _records(self, example: Example, briefing: Briefing) -> dict[str, dict[str, Any]]:
        trials = {
            f"a trial under {'the current' if example.current else 'a recent'} text": example.failure,
            "a passing trial of the same task, to compare with": example.success,
        }
        return {title: self._record(trial, briefing) for title, trial in trials.items() if trial}

    def _record(self, trial: Trial, briefing: Briefing) -> dict[str, Any]:
        budget = self._record_chars // (2 if trial.outcome == "solved" else 1)
        trajectory = trajectory_of(trial, briefing.candidate)
        [record] = records_for(briefing.component, briefing.candidate, [trajectory], budget)
        history = "\n\n".join(f"[{m['role']}]\n{m['content']}" for m in record.pop("Message History"))
        notes = {name: str(text) for name, text in record.items() if text not in briefing.candidate.values()}
        return {"history": history, "notes": notes}

    def ask(self, request: str) -> Reply:
        try:
            return self._reflector(request)
        except Exception as error:
            raise Rejected(
                f"the reflection model failed: {redact(describe(error))[:400].rstrip('.')}"
            ) from error

    def candidate_from(
        self, reply: Reply, parent: Candidate, component: str, tried: Sequence[Candidate]
    ) -> dict[str, str]:
        """The parent with the reply's text in it, repaired if need be. Raises `Rejected` otherwise."""
        if reply.cut_off:
            raise Rejected("the reply was cut off by the model's output limit or content filter")
        text, old = redact_known(extract_prompt(reply.text)), parent[component]
        if leaks := self._screen.leaks(text, old):
            text = self._screen.repair(text, old)
            # A repair that leaves nothing new has only deleted.
            if not set(text.split()) - set(old.split()):
                raise Rejected(f"all that it added was particular to one task: {', '.join(leaks[:5])}")
        if text.split() == old.split():
            raise Rejected("the text was unchanged")
        if len(text) > self._max_chars:
            raise Rejected(f"the text had {len(text)} characters, over the limit of {self._max_chars}")
        candidate = {**parent, component: text}
        if candidate in tried:
            raise Rejected("the same text had been tried already")
        try:
            self._check(candidate)
        except ValueError as error:
            raise Rejected(f"the harness cannot use the text: {error}".rstrip(".")) from error
        return candidate
