"""Finds the tasks that a prompt was tuned on, where its score would overstate it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gepa_terminus.cli.inputs import tidy
from gepa_terminus.errors import StudyError
from gepa_terminus.rollouts.study import FILE_NAME, StudyReader
from gepa_terminus.search.journal import Notes
from gepa_terminus.task import PROMPT, family_of

_USUAL_PLACES = ("*", "studies/*", "studies/*/*")


def tuned_on(task_ids: Iterable[str], prompts: Iterable[str], files: Iterable[Path] = ()) -> set[str]:
    """Those tasks, and their variants, that were seen by a search behind one of the prompts.

    That is a search that proposed its text, one in whose study its file lies, and any behind their seeds.
    """
    homes = {file.expanduser().resolve().parent for file in files}
    nearby = {file.resolve().parent for at in _USUAL_PLACES for file in Path().glob(f"{at}/{FILE_NAME}")}
    searches = dict(_searches(homes | nearby))
    texts, seen = {tidy(prompt) for prompt in prompts}, set[str]()
    while behind := [f for f, notes in searches.items() if f in homes or texts & set(_prompts(notes)[1:])]:
        for notes in map(searches.pop, behind):
            sets = notes.manifest.sets
            seen |= {family_of(task.task_id) for task in sets["trainset"] + sets["valset"]}
            texts.add(_prompts(notes)[0])
    return {task_id for task_id in task_ids if family_of(task_id) in seen}


def _searches(folders: Iterable[Path]) -> Iterator[tuple[Path, Notes]]:
    for folder in folders:
        with suppress(StudyError):  # No study, or a damaged one that may have nothing to do with this.
            if notes := Notes.read(StudyReader(folder)):
                yield folder, notes


def _prompts(notes: Notes) -> list[str]:
    """The seed's first."""
    return [tidy(proposal.candidate.get(PROMPT, "")) for proposal in notes.lineage.proposals]
