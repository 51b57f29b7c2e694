"""Checks of the seed and the alternatives, from which a search starts."""

from collections.abc import Iterable
from pathlib import Path

from gepa_terminus._folder import AgentFolder
from gepa_terminus.harnesses import Harness
from gepa_terminus.harnesses._scripts import failure_of_scripts
from gepa_terminus.study._checkpoint import BEST
from gepa_terminus.task import Candidate, CandidateLike


def require_spared(starts: Iterable[CandidateLike], study_folder: Path) -> None:
    for start in starts:
        path = start.path if isinstance(start, AgentFolder) else start
        if isinstance(path, Path) and path.expanduser().resolve().is_relative_to(study_folder / BEST):
            raise ValueError(
                f"The study would write its winner over {path}. Give a copy, or a new study_dir."
            )


def require_working(
    harness: Harness, seed: Candidate, alternatives: Iterable[Candidate], task_id: str
) -> None:
    """Try the user's own scripts in a task's sandbox."""
    for parent, candidate in [({}, seed), *((seed, it) for it in alternatives)]:
        if error := failure_of_scripts(harness, parent, candidate, task_id):
            raise ValueError(
                f"In a sandbox, {error}\nNo trial was run. start.sh must end with status 0, and each tool "
                "must start and end when it is given --help."
            )
