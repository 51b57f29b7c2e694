"""Each trial as the page first sees it: its mark, its place in a grid, and what the filter knows of it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from markupsafe import Markup, escape

from gepa_terminus._util.text import all_plain
from gepa_terminus.report._failures import Citation
from gepa_terminus.report._findings import Findings, Stage
from gepa_terminus.report._tally import natural


class Grid(NamedTuple):
    stage: Stage
    columns: list[int]
    rows: dict[str, dict[int, list[int]]]
    """By task and candidate, the trials' places among the entries."""


def grids(findings: Findings) -> Iterator[Grid]:
    rows: dict[Stage, dict[str, dict[int, list[int]]]] = {stage: {} for stage in findings.stages}
    for (stage, candidate, task_id), places in findings.cells.items():
        rows[stage].setdefault(task_id, {})[candidate] = places
    # The seed and the leader come first, so that they are side by side however wide the grid is.
    first = (0, findings.search.leader) if findings.search else ()
    for stage, tallies in findings.stages.items():
        tasks = {task_id: rows[stage][task_id] for task_id in sorted(rows[stage], key=natural)}
        yield Grid(stage, sorted(tallies, key=lambda n: n not in first), tasks)


class Marks:
    """The links that open trials. A page has thousands, which a template would be slow to make."""

    def __init__(self, findings: Findings, citations: Mapping[int, Citation]) -> None:
        self._findings, self._citations = findings, citations
        self._rivals = _rivals(findings)
        self.index = [self._summary(place) for place in range(len(findings.entries))]
        """What the page's script knows of each trial before it unpacks one."""
        self._attributes = list(map(_attributes, self.index))

    def __call__(self, places: Iterable[int], *, cited: bool = False) -> Markup:
        """With `cited`, each leads to where its trial shows its pattern."""
        links = (
            f'<a href="#trial-{place}{self.index[place]["cited"] if cited else ""}" data-trial="{place}" '
            f"{self._attributes[place]}></a>"
            for place in places
        )
        return Markup("".join(links))

    def pair_in(self, cells: Mapping[int, list[int]]) -> int | None:
        """The trial with which a grid's row opens side by side. In a search, it is the leader's."""
        search = self._findings.search
        places = cells.get(search.leader, []) if search else [it for own in cells.values() for it in own]
        paired = [(place, other) for place in places if (other := self.index[place]["beside"]) is not None]
        return min(paired, key=self._dullness)[0] if paired else None

    def _dullness(self, pair: tuple[int, int]) -> tuple[int, bool]:
        """Two graded trials that ended differently tell the most."""
        first, second = (self._findings.entries[place].trial.outcome for place in pair)
        return (first, second).count("ungraded"), first == second

    def _summary(self, place: int) -> dict[str, Any]:
        trial, number, stage, job = self._findings.entries[place]
        pattern, evidence, turn = self._citations.get(place) or ("", "", None)
        texts = {
            "task": trial.task_id,
            "name": self._findings.candidates[number].name,
            "job": job,
            "reason": trial.reason,
            "pattern": pattern,
            "evidence": "" if evidence in trial.reason else evidence,
        }
        others = self._findings.cells.get((stage, self._rivals.get(number, -1), trial.task_id), [])
        return dict(zip(texts, all_plain(texts.values()), strict=True)) | {
            "candidate": number,
            "stage": "" if stage is Stage.RUN else stage,
            "outcome": trial.outcome,
            "cause": trial.cause,
            "flagged": bool(trial.flag),
            "cited": f"?turn={turn}" if turn else "?pane=tests" * bool(pattern),
            "beside": min(others, key=lambda other: self._dullness((place, other)), default=None),
        }


def _rivals(findings: Findings) -> dict[int, int]:
    """By candidate, the one that it is shown beside: the seed, and for the seed the leader."""
    rivals = dict.fromkeys(range(1, len(findings.candidates)), 0)
    if findings.search or len(findings.candidates) == 2:
        rivals[0] = (findings.search.leader if findings.search else 1) or -1
    for verdict in reversed(findings.verdicts):
        if verdict.baseline != verdict.candidate:
            rivals |= {verdict.baseline: verdict.candidate, verdict.candidate: verdict.baseline}
    return rivals


def _attributes(summary: dict[str, Any]) -> str:
    outcome, flagged = summary["outcome"], summary["flagged"]
    words = [summary["task"], summary["name"], outcome]
    words += [summary["cause"].replace("_", " ")] * (outcome != "solved") + ["flagged"] * flagged
    return (
        f'class="mark {outcome}{" flagged" * flagged}" tabindex="-1" aria-label="{escape(", ".join(words))}"'
    )
