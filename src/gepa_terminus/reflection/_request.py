"""What the reflection model is asked, cut to fit its context window."""

import difflib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import jinja2

from gepa_terminus._util.redaction import redact_known
from gepa_terminus.reflection._history import cut_middle
from gepa_terminus.reflection._records import records_for, trajectory_of
from gepa_terminus.task import PROMPT, Candidate
from gepa_terminus.trial import Trial

_DIFF_CHARS = 1500
_SHORTEST_RECORD = 1000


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


class ReflectionInput(NamedTuple):
    """All that one reflection may be shown. The first example is the one that it is aimed at."""

    candidate: Candidate
    component: str
    examples: list[Example]
    edits: list[Edit]
    complaint: str


class Request(NamedTuple):
    text: str
    off_limits: str
    """Its wording and its transcripts, which a reply must not copy. Feedback and earlier edits it may."""
    for_example: bool = False
    """It asks for a worked example to add, and not for the whole new text."""


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True, undefined=jinja2.StrictUndefined
)
_TEMPLATES.filters["fenced"] = _fenced


def full_request(given: ReflectionInput, *, max_chars: int, record_chars: int, room: float) -> Request:
    """The request for a rewritten text: the fullest within `room` characters, or else the shortest."""
    template = _TEMPLATES.get_template("request.md.j2")
    fields = {"skill": given.component != PROMPT, "max_chars": max_chars, "complaint": given.complaint}
    for shown, budget in _ever_shorter(given, record_chars):
        examples = [_records(example, shown, budget) for example in shown.examples]
        current = shown.candidate[shown.component]
        text = redact_known(template.render(fields, current=current, edits=shown.edits, examples=examples))
        if len(text) <= room:
            break
    histories = [record["history"] for example in examples for record in example.values()]
    return Request(text, "\n".join([template.render(fields, current="", edits=[], examples=[]), *histories]))


def _ever_shorter(given: ReflectionInput, budget: int) -> Iterator[tuple[ReflectionInput, int]]:
    """Transcripts are cut first. Then go the passing trials, the earlier edits, and all failures but one."""
    yield given, budget
    while budget > _SHORTEST_RECORD:
        yield given, (budget := max(budget * 2 // 3, _SHORTEST_RECORD))
    failures = [example._replace(success=None) for example in given.examples]
    yield given._replace(examples=failures), budget
    for count in range(len(failures), 0, -1):
        yield given._replace(examples=failures[:count], edits=[]), budget


def _records(example: Example, given: ReflectionInput, budget: int) -> dict[str, dict[str, Any]]:
    trials = {
        f"a trial under {'the current' if example.current else 'a recent'} text": example.failure,
        "a passing trial of the same task, to compare with": example.success,
    }
    return {title: _record(trial, given, budget) for title, trial in trials.items() if trial}


def _record(trial: Trial, given: ReflectionInput, budget: int) -> dict[str, Any]:
    budget //= 2 if trial.outcome == "solved" else 1
    trajectory = trajectory_of(trial, given.candidate)
    [record] = records_for(given.component, given.candidate, [trajectory], budget)
    history = "\n\n".join(f"[{m['role']}]\n{m['content']}" for m in record.pop("Message History"))
    notes = {
        name: cut_middle(str(text), budget)
        for name, text in record.items()
        if text not in given.candidate.values()
    }
    return {"history": history, "notes": notes}


def short_request(given: ReflectionInput) -> Request:
    """The request for one worked example, from one failure.

    It shows only the task, since a weak model builds its answer from what it is shown, mistakes and all.
    """
    template = _TEMPLATES.get_template("short-request.md.j2")
    task = cut_middle(given.examples[0].failure.instruction, _SHORTEST_RECORD)
    text = redact_known(template.render(task=task, complaint=given.complaint))
    return Request(text, template.render(task="", complaint=""), for_example=True)
