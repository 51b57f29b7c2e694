"""What the reflection model is asked, cut to fit its context window."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import jinja2

from gepa_terminus._folder import changed, diff, path_of
from gepa_terminus._util.redaction import redact_known
from gepa_terminus.reflection._edits import LONG_FILE_CHARS
from gepa_terminus.reflection._history import cut_middle
from gepa_terminus.reflection._records import records_for, trajectory_of
from gepa_terminus.reflection._scope import Scope
from gepa_terminus.task import PROMPT, Candidate
from gepa_terminus.trial import Trial

_DIFF_CHARS = 1500
_SHORTEST_RECORD = 1000
_RECORDS_FOR_FILES = 8
"""All of a folder's files together get as much room as so many records."""


class Example(NamedTuple):
    failure: Trial
    success: Trial | None
    current: bool = True
    """The failure came about under the text that is being improved, and not under an ancestor."""
    earlier_run: bool = False


class Edit(NamedTuple):
    """An earlier proposal, and how it fared against its parent."""

    before: Candidate
    after: Candidate
    kept: bool
    fixed: int
    broke: int
    same: int

    @property
    def diff(self) -> str:
        before, after = (
            {n: f"{t.rstrip()}\n" for n, t in side.items()} for side in (self.before, self.after)
        )
        lines = diff(before, after, context=0).splitlines()
        of_prompt = changed(self.before, self.after) == [PROMPT]
        shown = (line for line in lines[2 * of_prompt :] if not line.startswith("@@"))
        return cut_middle("\n".join(shown), _DIFF_CHARS)


class ReflectionInput(NamedTuple):
    """All that one reflection may be shown. The first example is the one that it is aimed at."""

    candidate: Candidate
    component: str
    """The one to rewrite. In a folder, where the model chooses, it is the one of general advice, if any."""
    examples: list[Example]
    edits: list[Edit]
    complaint: str
    to_repair: str = ""
    """The last reply, if a script in it did not work."""
    pattern: str = ""
    """What the failures have in common, in a sentence."""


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


def full_request(
    given: ReflectionInput, scope: Scope, *, max_chars: int, record_chars: int, room: float
) -> Request:
    """The request for new text: the fullest within `room` characters, or else the shortest."""
    template = _TEMPLATES.get_template("folder-request.md.j2" if scope.is_folder else "request.md.j2")
    blank = {
        "current": "",
        "files": {},
        "edits": [],
        "examples": [],
        "keep": [],
        "pattern": "",
        "complaint": "",
        "to_repair": "",
    }
    fields = {
        "skill": given.component != PROMPT,
        "max_chars": max_chars,
        "long_file": LONG_FILE_CHARS,
        "addable": list(map(path_of, scope.addable)),
        "can_delete": scope.can_delete,
        "patterns": scope.edit,
        "fixed": [path_of(name) for name in given.candidate if not scope.may_change(name)],
    }
    current = given.candidate.get(given.component, "")
    keep = [passage for passage in scope.keep if scope.is_folder or passage in current]
    told = fields | {"current": current, "keep": keep, "pattern": given.pattern, "complaint": given.complaint}
    told |= {"to_repair": cut_middle(given.to_repair, 2 * max_chars)}
    for shown, budget in _ever_shorter(given, record_chars):
        examples = [_records(example, shown, budget) for example in shown.examples]
        files = _files(given.candidate, budget * _RECORDS_FOR_FILES)
        text = redact_known(template.render(told, files=files, edits=shown.edits, examples=examples))
        if len(text) <= room:
            break
    histories = [record["history"] for example in examples for record in example.values()]
    return Request(text, "\n".join([template.render(fields | blank), *histories]))


def _files(candidate: Candidate, room: int) -> dict[str, str]:
    """The texts by path. The short ones are whole, and the others share what room is left."""
    shown = {}
    for place, name in enumerate(sorted(candidate, key=lambda name: len(candidate[name]))):
        shown[name] = cut_middle(
            candidate[name].removesuffix("\n"), max(room // (len(candidate) - place), 100)
        )
        room -= len(shown[name])
    return {path_of(name): shown[name] for name in candidate}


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
    under = f"under {'the current' if example.current else 'a recent'} text"
    origin = "of an earlier run, perhaps by another agent" if example.earlier_run else under
    trials = {
        f"a trial {origin}": example.failure,
        "a passing trial of the same task, to compare with": example.success,
    }
    return {title: _record(trial, given, budget) for title, trial in trials.items() if trial}


def _record(trial: Trial, given: ReflectionInput, budget: int) -> dict[str, Any]:
    budget //= 2 if trial.outcome == "solved" else 1
    trajectory = trajectory_of(trial, given.candidate)
    [record] = records_for(given.component, {given.component: "", **given.candidate}, [trajectory], budget)
    history = "\n\n".join(f"[{m['role']}]\n{m['content']}" for m in record.pop("Message History"))
    notes = {
        name: cut_middle(str(text), budget)
        for name, text in record.items()
        if text and text not in given.candidate.values() and name != "File"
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
