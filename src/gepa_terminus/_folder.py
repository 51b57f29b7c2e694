"""An agent's folder as a candidate: which file is which component, and how one is read and written."""

import difflib
import logging
import re
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path, PurePosixPath

from gepa_terminus import _skills as skills
from gepa_terminus._util.files import read_users_file
from gepa_terminus._util.redaction import redact_known

logger = logging.getLogger(__name__)

PROMPT = "instruction_prompt"
"""The candidate's component that holds the agent's prompt."""
FILE = "file:"
START, FINISH, TOOLS = "file:start.sh", "file:finish.md", "file:bin/"
STANDING = ("file:system.md", "file:CLAUDE.md", "file:AGENTS.md")
"""The names of an agent's standing instructions. Each goes where the chosen agent keeps its own."""

MOST_FILES = 500
MOST_BYTES = 5_000_000
"""Of all a candidate's files together."""

_PROMPT_FILE = "prompt.md"
_SKILL_PATH = re.compile(rf"skills/([^/]+)/{skills.FILE_NAME}")
_NAME = re.compile(r"\w[\w .,+=@()-]{0,99}(?<![ .])")
_MOST_LEVELS = 8
_LITTER = re.compile(r"\.git\w*|\.DS_Store|\._.*|\..*\.sw.|.*~|__pycache__|Thumbs\.db|desktop\.ini")


class AgentFolder(dict[str, str]):
    """A candidate that was read from a folder. A search may add files to one, and delete them."""

    path: Path


def component_of(path: str) -> str:
    """The component that holds a file, given by its path within the folder."""
    if (skill := _SKILL_PATH.fullmatch(path)) and skills.skill_name(skills.PREFIX + skill[1]):
        return skills.PREFIX + skill[1]
    return PROMPT if path == _PROMPT_FILE else FILE + path


def path_of(component: str) -> str:
    """The path of a component's file. A host agent's own components are no files, and keep their names."""
    if name := skills.skill_name(component):
        return f"skills/{name}/{skills.FILE_NAME}"
    return _PROMPT_FILE if component == PROMPT else component.removeprefix(FILE)


def files_of(candidate: Mapping[str, str]) -> dict[str, str]:
    """The components that are files. A host agent or a harness of one's own may have others."""
    return {
        name: text
        for name, text in candidate.items()
        if name == PROMPT or name.startswith(FILE) or skills.skill_name(name)
    }


def is_code(component: str) -> bool:
    """Whether a component is a script that the sandbox runs by itself or has on its PATH."""
    return component == START or component.startswith(TOOLS)


def read_agent(folder: str | PathLike[str]) -> dict[str, str]:
    """The candidate that an agent's folder holds, with one component for each file.

    Use it as the seed of `optimize` or `gepa.optimize`, or as a side of `compare`. Hidden files are left
    out. It raises `ValueError` for a file that is not UTF-8 text, and for a link that leaves the folder.
    """
    candidate = AgentFolder()
    root = candidate.path = Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise ValueError(f"{folder} is not a folder. Give the folder that holds the agent's files.")
    size = 0
    for file in _files_below(root, root):
        size += file.stat().st_size
        _require_within_limits(len(candidate) + 1, size, str(folder))
        component, text = component_of(file.relative_to(root).as_posix()), read_users_file(file)
        if redact_known(text) != text:
            raise ValueError(f"{file} holds a key, which studies and reports would show. Take it out.")
        name = skills.skill_name(component)
        candidate[component] = skills.repaired(name, text) if name else text
    require_contained(candidate)
    return candidate


def _files_below(folder: Path, root: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if _LITTER.fullmatch(path.name):
            continue
        if path.name.startswith("."):
            logger.warning("%s is hidden, so it is no part of the agent.", path)
        elif path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(root)):
            raise ValueError(f"{path} is a link, and not to a file of {root}. Put a copy in its place.")
        elif path.is_dir():
            yield from _files_below(path, root)
        elif path.is_file():
            yield path


def write_agent(candidate: Mapping[str, str], folder: str | PathLike[str]) -> None:
    """Write a candidate as an agent's folder, which `read_agent` and the harnesses' commands take.

    Files of the same names are replaced. It raises `ValueError`, and writes nothing, if the folder has
    others, since they would become part of the agent.
    """
    require_contained(candidate)
    root = Path(folder).expanduser().resolve()
    root.mkdir(parents=True, exist_ok=True)
    files = {root / path_of(component) for component in candidate}
    if other := next((file for file in _files_below(root, root) if file not in files), None):
        raise ValueError(f"{other} is no part of this candidate. Remove it, or write to a new folder.")
    write_files(candidate, root)


def write_files(candidate: Mapping[str, str], root: Path) -> None:
    """Write components whose names have been checked, and leave whatever else the folder holds."""
    for component, text in candidate.items():
        file, name = root / path_of(component), skills.skill_name(component)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)  # It may be a link to another of the files.
        file.write_bytes((skills.listable(name, text) if name else text).encode())
        file.chmod(0o755 if is_code(component) or text.startswith("#!") else 0o644)


def write_skills(candidate: Mapping[str, str], folder: str | PathLike[str]) -> list[Path]:
    """Write each of a candidate's skills, with its other files, to NAME below a folder, and return those."""
    written = []
    for name in filter(None, map(skills.skill_name, candidate)):
        skill, prefix = Path(folder).expanduser() / name, f"{FILE}skills/{name}/"
        files = {key.removeprefix(prefix): text for key, text in candidate.items() if key.startswith(prefix)}
        files[skills.FILE_NAME] = skills.listable(name, candidate[skills.PREFIX + name])
        require_contained({FILE + path: text for path, text in files.items() if path != _PROMPT_FILE})
        for path, text in files.items():
            (skill / path).parent.mkdir(parents=True, exist_ok=True)
            (skill / path).write_bytes(text.encode())
            (skill / path).chmod(0o755 if text.startswith("#!") else 0o644)
        written.append(skill)
    return written


def require_contained(candidate: Mapping[str, str]) -> None:
    """Raise unless the components could be the files of one folder, on any file system."""
    size = sum(len(text.encode(errors="replace")) for text in candidate.values())
    _require_within_limits(len(candidate), size, "The candidate")
    paths: dict[str, str] = {}
    for component in candidate:
        path = path_of(component)
        names = path.split("/")
        if len(names) > _MOST_LEVELS or not all(_NAME.fullmatch(name.replace(":", "-")) for name in names):
            raise ValueError(
                f"{path!r} cannot be a file of an agent's folder. Use letters, digits, dashes and dots, "
                f"start each name with a letter or a digit, and go at most {_MOST_LEVELS} levels deep."
            )
        if component.startswith(FILE) and component_of(path) != component:
            raise ValueError(f"The component that holds {path} is called {component_of(path)!r}. Rename it.")
        if paths.setdefault(path.casefold(), component) != component:
            raise ValueError(f"{path} differs from another file only in its case. Rename one.")
    for path in paths:
        if folder := next((it for it in map(str, PurePosixPath(path).parents) if it in paths), None):
            raise ValueError(f"{folder} would be both a file and a folder. Rename one.")


def _require_within_limits(files: int, size: int, what: str) -> None:
    if files > MOST_FILES or size > MOST_BYTES:
        raise ValueError(
            f"{what} is too large for an agent: the most is {MOST_FILES} files and {MOST_BYTES // 10**6} MB. "
            "Keep only the agent's own files in it."
        )


def changed(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The components that were edited, added or deleted."""
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]


def diff(before: Mapping[str, str], after: Mapping[str, str], context: int = 3) -> str:
    """A unified diff of two candidates' folders, which `patch -p1` applies."""
    lines: list[str] = []
    for name in changed(before, after):
        old, new = (re.findall(r"[^\n]*\n|[^\n]+", side.get(name, "")) for side in (before, after))
        source = f"a/{path_of(name)}" if name in before else "/dev/null"
        target = f"b/{path_of(name)}" if name in after else "/dev/null"
        lines += difflib.unified_diff(old, new, source, target, n=context)
    return "".join(it if it.endswith("\n") else f"{it}\n\\ No newline at end of file\n" for it in lines)
