"""A search's candidates as a tree, and what each edit changed: tasks, failure patterns, cost and time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import NamedTuple

from gepa_terminus.report._failures import Citation
from gepa_terminus.report._findings import Findings, Stage
from gepa_terminus.report._tally import grouped, natural

_DEEPEST_INDENT = 4


class Pair(NamedTuple):
    """A candidate's graded trials of one task, beside those of its nearest ancestor to have run it."""

    task_id: str
    before: list[int]
    after: list[int]
    gain: float
    """In the share of trials solved."""


class Fix(NamedTuple):
    """Of the tasks on which an edit's ancestor showed a pattern, how many it ran and how many it fixed."""

    candidate: int
    fixed: int
    tried: int


def tree(findings: Findings) -> Iterator[tuple[int, int]]:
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


def edits(findings: Findings) -> dict[int, list[Pair]]:
    """By candidate, its tasks in the search against its ancestors'."""
    trials = findings.total.trials
    graded: dict[int, dict[str, list[int]]] = defaultdict(dict)
    for (stage, number, task_id), places in findings.cells.items():
        counted = [place for place in places if trials[place].outcome != "ungraded"]
        if counted and stage in (Stage.TRAINING, Stage.VALIDATION):
            graded[number][task_id] = counted

    def share(places: list[int]) -> float:
        return fmean(trials[place].outcome == "solved" for place in places)

    def pairs(number: int) -> Iterator[Pair]:
        ancestors = [graded[ancestor] for ancestor in findings.line_of(number)[1:]]
        for task_id in sorted(graded[number], key=natural):
            if before := next((tasks[task_id] for tasks in ancestors if task_id in tasks), None):
                after = graded[number][task_id]
                yield Pair(task_id, before, after, share(after) - share(before))

    return {number: list(pairs(number)) for number in range(len(findings.candidates))}


def fixes(edited: Mapping[int, list[Pair]], citations: Mapping[int, Citation]) -> dict[str, list[Fix]]:
    """By pattern, the edits that solved a task on which it had shown, those that fixed the most first."""
    tried: Counter[tuple[str, int]] = Counter()
    fixed: Counter[tuple[str, int]] = Counter()
    for number, pairs in edited.items():
        for pair in pairs:
            before, after = ({citations[i].pattern for i in side if i in citations} for side in pair[1:3])
            tried.update((pattern, number) for pattern in before)
            fixed.update((pattern, number) for pattern in before - after if pair.gain > 0)
    found = defaultdict(list)
    for (pattern, number), times in fixed.most_common():
        found[pattern].append(Fix(number, times, tried[pattern, number]))
    return dict(found)
