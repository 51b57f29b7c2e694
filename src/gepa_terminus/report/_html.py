"""Findings as one page that needs no network."""

import base64
import hashlib
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from typing import Any, Literal, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from gepa_terminus._util import text
from gepa_terminus.causes import RULES
from gepa_terminus.report._chart import chart_of
from gepa_terminus.report._findings import Contender, Findings, Stage
from gepa_terminus.report._tally import grouped
from gepa_terminus.report._transcripts import packed_trials
from gepa_terminus.task import PROMPT

_DEEPEST_INDENT = 4
_MOST_DROPPED_SHOWN = 8

type Piece = tuple[Literal["same", "del", "ins", "gap"], str]

_CONTEXT_LINES = 2
_WORDS = re.compile(r"\S+|\s+")


class Grid(NamedTuple):
    stage: Stage
    columns: list[int]
    rows: dict[str, dict[int, list[int]]]
    """By task and candidate, the trials' places among the entries."""


def _finalize(value: Any) -> Any:
    """Most values are single words of ours, such as "failed", which could hold no key."""
    if type(value) is not str or (len(value) < 12 and value.isalpha()):
        return value
    return text.plain(value)


@cache
def _template() -> Template:
    pages = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update({f.__name__: f for f in (text.percent, text.duration, text.compact)}, of=text.count)
    return pages.get_template("report.html.j2")


def render(findings: Findings, transcript_chars: int) -> str:
    dropped = sum(candidate.status == "dropped" for candidate in findings.candidates)
    chart = chart_of(findings)
    scripts = [_asset("trials.js")] + ([*_bokeh(), _asset("chart.js")] if chart else [])
    packed = list(packed_trials(findings, transcript_chars))
    return _template().render(
        findings=findings,
        Stage=Stage,
        RULES=RULES,
        PROMPT=PROMPT,
        chart=chart,
        prompts=_prompts(findings),
        lineage=list(_lineage(findings)),
        folded=dropped if dropped > _MOST_DROPPED_SHOWN else 0,
        changes=_changes,
        grids=list(_grids(findings)),
        unsolved=_unsolved(findings),
        packed=[Markup(content) for content, _ in packed],
        shortened=sum(cut for _, cut in packed),
        style=Markup(_asset("report.css")),
        scripts=[Markup(script) for script in scripts],
        # Should any text ever slip through as markup, the browser still runs these scripts alone.
        hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts],
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath("page", name).read_text(encoding="utf-8")


def _bokeh() -> list[str]:
    """Read from the package's files, since importing it is slow."""
    folder = distribution("bokeh").locate_file("bokeh/server/static/js")
    return [(folder / name).read_text(encoding="utf-8") for name in ("bokeh.min.js", "bokeh-api.min.js")]


def _prompts(findings: Findings) -> list[Contender]:
    """The candidates whose text is shown in full. Any other's is in the lineage."""
    if findings.search:
        return [findings.candidates[findings.search.leader]]
    known = (candidate for candidate in findings.candidates if candidate.components)
    distinct = [same[0] for same in grouped(known, lambda c: tuple(c.components.items())).values()]
    return distinct if len(distinct) <= 2 else []


def _lineage(findings: Findings) -> Iterator[tuple[int, int]]:
    """Each candidate below its parent, with its depth. The line that leads to the leader stays at 0."""
    candidates = findings.candidates
    if not findings.several_prompts:
        return
    trunk = findings.trunk
    children = grouped(range(len(candidates)), lambda child: candidates[child].parent)
    pending = [(root, 0) for root in reversed(children[None])]
    while pending:
        number, depth = pending.pop()
        yield number, min(depth, _DEEPEST_INDENT)
        below = sorted(children.get(number, []), key=lambda child: (child in trunk, child), reverse=True)
        pending += [(child, 0 if child in trunk else depth + 1) for child in below]


def _changes(before: Contender, after: Contender) -> dict[str, list[Piece]]:
    old, new = before.components, after.components
    return {
        name: diff(text.plain(old.get(name, "")), text.plain(new.get(name, "")))
        for name in old | new
        if old.get(name) != new.get(name)
    }


def _grids(findings: Findings) -> Iterator[Grid]:
    rows: dict[Stage, dict[str, Any]] = {stage: {} for stage in findings.stages}
    for place, (trial, candidate, stage) in enumerate(findings.entries):
        rows[stage].setdefault(trial.task_id, {}).setdefault(candidate, []).append(place)
    # The seed and the leader come first, so that they are side by side however wide the grid is.
    first = (0, findings.search.leader) if findings.search else ()
    for stage, tallies in findings.stages.items():
        yield Grid(stage, sorted(tallies, key=lambda n: n not in first), dict(sorted(rows[stage].items())))


def _unsolved(findings: Findings) -> dict[str, list[tuple[str, list[int]]]]:
    """By cause, the tasks that it hit, the worst hit first, with the places of their trials."""
    trials = findings.total.trials
    by_cause = grouped(range(len(trials)), lambda place: trials[place].cause)
    tasks = {
        cause: grouped(by_cause[cause], lambda place: trials[place].task_id) for cause in findings.causes
    }
    return {
        cause: sorted(own.items(), key=lambda task: (-len(task[1]), task[0])) for cause, own in tasks.items()
    }


def diff(before: str, after: str) -> list[Piece]:
    """By line, and by word within lines that were only reworded. Long unchanged stretches become gaps."""
    old, new = ([f"{line}\n" for line in text.splitlines()] for text in (before, after))
    pieces: list[Piece] = []
    for kind, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            pieces += _changed("".join(old[i:j]), "".join(new[k:m]))
        elif (hidden := j - i - 2 * _CONTEXT_LINES) > 2:
            pieces.append(("same", "".join(old[i : i + _CONTEXT_LINES])))
            pieces.append(("gap", f"{hidden} unchanged lines"))
            pieces.append(("same", "".join(old[j - _CONTEXT_LINES : j])))
        else:
            pieces.append(("same", "".join(old[i:j])))
    return [piece for piece in pieces if piece[1]]


def _changed(before: str, after: str) -> Iterator[Piece]:
    old, new = _WORDS.findall(before), _WORDS.findall(after)
    matcher = SequenceMatcher(str.isspace, old, new)
    reworded = matcher.ratio() > 0.6
    for kind, i, j, k, m in matcher.get_opcodes() if reworded else [("replace", 0, len(old), 0, len(new))]:
        if kind == "equal":
            yield "same", "".join(old[i:j])
        else:
            yield "del", "".join(old[i:j])
            yield "ins", "".join(new[k:m])
