"""Finds the tasks that a prompt was tuned on, where its score would overstate it."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path
from weakref import WeakKeyDictionary

from gepa_terminus._folder import AgentFolder
from gepa_terminus._util.text import count
from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.errors import StudyError
from gepa_terminus.evaluation._splits import families_of
from gepa_terminus.study._checkpoint import Checkpoint
from gepa_terminus.study._store import FILE_NAME, StudyReader
from gepa_terminus.task import Candidate, CandidateLike, as_candidate

_USUAL_PLACES = ("*", "studies/*", "studies/*/*")
_FEWEST_PAIRS = 6
_SHARE_KEPT = 0.6
_NEARLY_EQUAL = 0.85
_searches_of: WeakKeyDictionary[TerminusAdapter, list[Checkpoint]] = WeakKeyDictionary()


def remember(adapter: TerminusAdapter, search: Checkpoint) -> None:
    """Keep a search for the adapter's later comparisons, since it may have no study."""
    _searches_of.setdefault(adapter, []).append(search)


def tuned_on(
    task_ids: Collection[str],
    candidates: Sequence[CandidateLike],
    adapter: TerminusAdapter | None,
) -> set[str]:
    """Those tasks, with their variants and copies, that were seen by a search behind one of the candidates.

    That is a search whose edits the candidate holds, one in whose study its file lies, and any behind their
    seeds. Searches are looked for in the adapter, beside its study and in the working folder.
    """
    homes = {file.expanduser().resolve().parent for file in candidates if isinstance(file, Path)}
    homes |= {it.path.parent for it in candidates if isinstance(it, AgentFolder)}
    found = [file for place in _USUAL_PLACES for file in Path().glob(f"{place}/{FILE_NAME}")]
    if adapter and adapter.study:
        found += adapter.study.folder.parent.glob(f"*/{FILE_NAME}")
    others = [*_searches({file.resolve().parent for file in found} - homes)]
    others += _searches_of.get(adapter, []) if adapter else []
    behind, texts, seen = [*_searches(homes)], [_text_of(as_candidate(it)) for it in candidates], set[str]()
    while behind or texts:
        for search in behind:
            seen |= {task.task_id for name in ("trainset", "valset") for task in search.manifest.sets[name]}
            texts.append(_text_of(search.manifest.seed))
        behind = [search for search in others if any(_came_from(search, text) for text in texts)]
        others, texts = [search for search in others if search not in behind], []
    if not seen:
        return set()
    families = families_of({*task_ids, *seen}, adapter.harness.tasks() if adapter else {})
    used = {families[task_id] for task_id in seen}
    return {task_id for task_id in task_ids if families[task_id] in used}


def leave_out(tuned: Collection[str], task_ids: Collection[str]) -> list[str]:
    """The warnings of a test that leaves out these of its tasks. Raises if none would be left."""
    if tuned and set(task_ids) <= set(tuned):
        raise ValueError("A prompt was tuned on all of these tasks, so a gain would be false. Choose others.")
    warning = f"A prompt was tuned on {count(len(tuned), 'task')}, which the comparison leaves out."
    return [warning] if tuned else []


def _searches(folders: Iterable[Path]) -> Iterator[Checkpoint]:
    for folder in folders:
        with suppress(StudyError):  # No study, or a damaged one that may have nothing to do with this.
            if notes := Checkpoint.read(StudyReader(folder)):
                yield notes


def _text_of(candidate: Candidate) -> str:
    """The words alone, so that neither spacing nor punctuation hides an origin."""
    return " ".join(re.findall(r"\w+", " ".join(text for _, text in sorted(candidate.items())).lower()))


def _came_from(search: Checkpoint, text: str) -> bool:
    """Whether the text holds most of what one of the search's proposals added to its seed."""
    # A user's idea that lost was neither written from the search's tasks nor chosen on them.
    shaped = (it for it in search.lineage.proposals if it.status == "accepted" or not it.is_alternative)
    seed, *proposals = (_text_of(proposal.candidate) for proposal in shaped)
    own, inherited = set(pairwise(text.split())), set(pairwise(seed.split()))
    for proposal in proposals:
        added = set(pairwise(proposal.split())) - inherited
        if len(added) >= _FEWEST_PAIRS:
            if len(added & own) >= _SHARE_KEPT * len(added):
                return True
        elif text != seed and (proposal in text or _is_nearer(text, proposal, seed)):
            return True
    return False


def _is_nearer(text: str, proposal: str, seed: str) -> bool:
    near = SequenceMatcher(None, text, proposal).ratio()
    return near >= _NEARLY_EQUAL and near >= SequenceMatcher(None, text, seed).ratio()
