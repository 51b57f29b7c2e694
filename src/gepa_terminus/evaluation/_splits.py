"""Dividing tasks into training, validation and held-out sets, with variants and copies together."""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from gepa_terminus._util.arguments import require_known
from gepa_terminus._util.hashing import digest_of
from gepa_terminus.harnesses import Harness
from gepa_terminus.task import TaskInfo, TerminalBenchTask, family_of


def families_of(task_ids: Collection[str], known: Mapping[str, TaskInfo]) -> dict[str, str]:
    """The name of each task's family. A task that is not `known` goes by its id alone."""
    merged: dict[str, str] = {}

    def name_of(task_id: str) -> str:
        name = family_of(task_id)
        while name in merged:
            name = merged[name]
        return name

    infos = [known[task_id] for task_id in sorted(task_ids) if task_id in known]
    instructions = Counter(info.instruction for info in infos)
    originals: dict[str, str] = {}
    for info in infos:
        if info.folder and instructions[info.instruction] > 1:  # Only then is it worth reading the files.
            original = originals.setdefault(digest_of(info.folder), info.task_id)
            first, second = sorted([name_of(original), name_of(info.task_id)])
            if first != second:
                merged[second] = first
    return {task_id: name_of(task_id) for task_id in task_ids}


class Split(NamedTuple):
    train: list[TerminalBenchTask]
    val: list[TerminalBenchTask]
    test: list[TerminalBenchTask]


def split_tasks(
    harness: Harness,
    model_name: str,
    *,
    task_ids: Iterable[str] | None = None,
    shares: tuple[float, float, float] = (0.3, 0.3, 0.4),
    seed: int = 0,
) -> Split:
    """Split a dataset, or some of its tasks, into the three sets that `optimize` takes.

    One seed always gives the same split. Each set gets its share of each category and difficulty. A task's
    variants (`x`, `x.easy`) and its copies under other names stay together.
    """
    known = harness.tasks()
    chosen = sorted(known if task_ids is None else set(task_ids))
    require_known(chosen, known, "that you gave")
    if len(shares) != 3 or min(shares) < 0 or not min(shares[:2]):
        raise ValueError(
            f"shares are of training, validation and test, and only the last may be 0: {shares}."
        )
    families = defaultdict(list)
    for task_id, family in families_of(chosen, known).items():
        families[family].append(task_id)
    groups = list(families.values())
    if len(groups) < sum(map(bool, shares)):
        raise ValueError(
            f"{len(groups)} distinct tasks are too few to split. Give at least one for each set."
        )
    random.Random(seed).shuffle(groups)
    groups.sort(key=lambda group: (known[group[0]].category, known[group[0]].difficulty))

    parts: list[list[str]] = [[], [], []]
    in_category: Counter[tuple[str, int]] = Counter()
    for position, group in enumerate(groups):
        category, dealt = known[group[0]].category, sum(map(len, parts)) + len(group)
        wanting = [i for i, share in enumerate(shares) if share]
        empty = [i for i in wanting if not parts[i]]
        # Deal down the sorted list to the set that is furthest behind, overall and in this category.
        dealt_here = sum(in_category[category, i] for i in wanting) + len(group)
        part = max(
            empty if len(empty) == len(groups) - position else wanting,
            key=lambda i: (
                shares[i] / sum(shares) * (dealt + dealt_here) - len(parts[i]) - in_category[category, i]
            ),
        )
        parts[part] += group
        in_category[category, part] += len(group)
    return Split(
        *([TerminalBenchTask(task_id=t, model_name=model_name) for t in sorted(part)] for part in parts)
    )


def require_disjoint(sets: Mapping[str, Sequence[TerminalBenchTask]], families: Mapping[str, str]) -> None:
    """Raise if a task is in two sets, or if the test set shares a family with a task that the search sees."""
    for (first, ones), (second, others) in itertools.combinations(sets.items(), 2):
        key = families.get if second == "testset" else str
        taken = {key(task.task_id) for task in ones}
        if shared := sorted({task.task_id for task in others if key(task.task_id) in taken}):
            raise ValueError(
                f"{first} and {second} overlap in {', '.join(shared[:10])}, or in a variant or copy, which "
                "would overstate the gain. Keep each task in one set: split_tasks() does."
            )
