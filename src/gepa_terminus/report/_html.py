"""Findings as one page that needs no network."""

import base64
import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.metadata import distribution
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from gepa_terminus._folder import path_of
from gepa_terminus._util import text
from gepa_terminus.reflection._turns import turns_of
from gepa_terminus.report import _failures as failures
from gepa_terminus.report import _lineage as lineage
from gepa_terminus.report._chart import chart_of
from gepa_terminus.report._conversation import Conversation
from gepa_terminus.report._diff import changes
from gepa_terminus.report._findings import Contender, Findings, Stage
from gepa_terminus.report._marks import Marks, grids
from gepa_terminus.report._tally import grouped, natural
from gepa_terminus.report._transcripts import Packer
from gepa_terminus.task import PROMPT
from gepa_terminus.trial import Trial

_MOST_DROPPED_SHOWN = 8
_SCRIPT = ("dom.js", "address.js", "filter.js", "grid.js", "transcript.js", "find.js", "panel.js", "page.js")
"""These share one scope, and each uses only those before it."""


def _template() -> Template:
    """One that redacts every value. It is made anew for each page, since the secrets may have changed."""
    clean = cache(text.plain)
    pages = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: clean(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = text.percent, text.duration, text.compact, path_of
    pages.filters.update({f.__name__: f for f in filters}, of=text.count)
    return pages.get_template("report.html.j2")


def render(findings: Findings, transcript_chars: int) -> str:
    trials = findings.total.trials
    packer, finder = Packer(trials, transcript_chars), failures.PatternFinder()
    for trial in _loaded(trials):
        conversation = Conversation.of(trial)
        packer.add(trial, conversation)
        finder.add(trial, conversation)
    patterns, citations = finder.found(findings)
    edits = lineage.edits(findings)
    dropped = {number for number, it in enumerate(findings.candidates) if it.status == "dropped"}
    chart = chart_of(findings)
    return _template().render(
        findings=findings,
        Stage=Stage,
        PROMPT=PROMPT,
        chart=chart,
        prompts=_prompts(findings),
        lineage=list(lineage.tree(findings)),
        dropped=dropped,
        folded=len(dropped) if len(dropped) > _MOST_DROPPED_SHOWN else 0,
        **_ranking(findings),
        changes=changes,
        edits=edits,
        fixes=lineage.fixes(edits, citations),
        marks=Marks(findings, citations),
        grids=list(grids(findings)),
        reasons=partial(failures.lines_of, findings, words=lambda place: trials[place].reason),
        jobs=sorted({entry.job for entry in findings.entries} - {""}, key=natural),
        patterns=patterns,
        causes=list(failures.by_cause(findings)),
        flagged=failures.flagged(findings),
        packed=map(Markup, packer.packed),
        shortened=packer.n_shortened,
        **_assets(with_chart=bool(chart)),
    )


def _loaded(trials: list[Trial]) -> Iterator[Trial]:
    """Each with its transcript read and its turns found once. A thread reads ahead: zlib frees the GIL."""
    with ThreadPoolExecutor(1) as reader:
        transcripts = reader.map(lambda trial: trial.transcript, trials, buffersize=8)
        for trial, transcript in zip(trials, transcripts, strict=True):
            whole = transcript.model_copy(update={"turns": transcript.turns or turns_of(transcript)})
            yield trial.model_copy(update={"transcript_source": whole})


def _ranking(findings: Findings) -> dict[str, Any]:
    """The winner's rivals, the nearest first, and the scale on which their leads are drawn."""
    rivals = sorted(
        ((n, it.decision) for n, it in findings.losses.items()), key=lambda it: -(it[1].lead or 0)
    )
    ends = [abs(end) for _, decision in rivals for end in decision.interval or [decision.lead or 0]]
    estimated = any(race.decision.interval for races in findings.races.values() for race in races)
    return {"rivals": rivals, "reach": max(ends, default=0) or 1, "estimated": estimated}


def _assets(*, with_chart: bool) -> dict[str, Any]:
    script = "\n".join(['"use strict"; {', *map(_asset, _SCRIPT), "}"])
    scripts = [script, *_bokeh(), _asset("chart.js")] if with_chart else [script]
    return {
        "style": Markup(_asset("report.css") + _asset("panel.css")),
        "scripts": [Markup(script) for script in scripts],
        # Should any text ever slip through as markup, the browser still runs these scripts alone.
        "hashes": [base64.b64encode(hashlib.sha256(it.encode()).digest()).decode() for it in scripts],
    }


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
