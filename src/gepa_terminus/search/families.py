"""Which tasks are one task for a split and a verdict: its variants, and its copies under other names."""

from collections import Counter
from collections.abc import Collection, Mapping

from gepa_terminus.harnesses.digests import digest_of
from gepa_terminus.rollouts.store import StudyReader
from gepa_terminus.rollouts.study import Study
from gepa_terminus.task import TaskInfo, family_of

_NOTE = "families"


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


def keep_families(study: Study | None, families: Mapping[str, str]) -> None:
    """Store what the ids do not tell, so that a report reaches the same verdict without the tasks' files."""
    if study and (copies := {task: name for task, name in families.items() if name != family_of(task)}):
        study.set_note(_NOTE, stored_families(study) | copies)


def stored_families(study: StudyReader) -> dict[str, str]:
    return study.note(_NOTE) or {}
