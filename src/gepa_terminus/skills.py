"""Skills as components of a candidate: `"skill:NAME"` holds the text of NAME/SKILL.md."""

import re
from os import PathLike
from pathlib import Path

import yaml

from gepa_terminus.task import Candidate

PREFIX = "skill:"
FILE_NAME = "SKILL.md"

_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_FRONT_MATTER = re.compile(r"---\n(.*?)\n---", re.S)
_LONGEST_DESCRIPTION = 200


def skill_name(component: str) -> str | None:
    """The skill that a component holds, if it holds one under a name that a folder can have."""
    name = component.removeprefix(PREFIX)
    return name if name != component and _NAME.fullmatch(name) else None


def read_skills(folder: str | PathLike[str]) -> dict[str, str]:
    """Every SKILL.md below a folder, as components to add to a seed candidate."""
    skills: dict[str, str] = {}
    for path in sorted(Path(folder).expanduser().resolve().rglob(FILE_NAME)):
        component = PREFIX + path.parent.name
        if component in skills or not skill_name(component):
            raise ValueError(f"Rename {path.parent}: a skill needs a name of its own, in letters and digits.")
        skills[component] = path.read_text(encoding="utf-8")
    if not skills:
        raise ValueError(f"{folder} holds no skills. Each is a folder with a {FILE_NAME}.")
    return skills


def write_skills(candidate: Candidate, folder: str | PathLike[str]) -> list[Path]:
    """Write each of a candidate's skills to NAME/SKILL.md below a folder, and return the skills' folders."""
    written = []
    for component, text in candidate.items():
        if name := skill_name(component):
            skill = Path(folder).expanduser() / name
            skill.mkdir(parents=True, exist_ok=True)
            (skill / FILE_NAME).write_bytes(_listable(name, text).encode())
            written.append(skill)
    return written


def front_matter(text: str) -> dict[str, str]:
    """The `name` and `description` by which agents list a skill. Empty unless the text has both."""
    header = _FRONT_MATTER.match(text)
    try:
        fields = yaml.safe_load(header[1]) if header else None
    except yaml.YAMLError, ValueError:
        return {}
    listed = {key: fields.get(key) for key in ("name", "description")} if isinstance(fields, dict) else {}
    return listed if all(isinstance(value, str) for value in listed.values()) else {}  # type: ignore[return-value]


def _listable(name: str, text: str) -> str:
    """Agents silently drop a skill without front matter, and a proposal may well have lost it."""
    if front_matter(text):
        return text
    first_line = next(filter(None, (line.strip("#- \t") for line in text.splitlines())), name)
    fields = {"name": name, "description": first_line[:_LONGEST_DESCRIPTION]}
    return f"---\n{yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)}---\n{text}"
