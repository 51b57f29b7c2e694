"""Skills as components of a candidate: `"skill:NAME"` holds the text of NAME/SKILL.md."""

import json
import re
from contextlib import suppress
from os import PathLike
from pathlib import Path

import yaml

from gepa_terminus._util.arguments import require_small

PREFIX = "skill:"
FILE_NAME = "SKILL.md"

_LISTED = ("name", "description")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_FRONT_MATTER = re.compile(r"---\n(.*?)\n---", re.S)
_TYPED_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*$", re.S | re.M)
_FIELD = re.compile(r"^([\w-]+):[ \t]*(.*(?:\n+[ \t]+.*)*)", re.M)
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
        require_small(path)
        try:
            skills[component] = repaired(path.parent.name, path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.") from None
    if not skills:
        raise ValueError(f"{folder} holds no skills. Each is a folder with a {FILE_NAME}.")
    return skills


def front_matter(text: str) -> dict[str, str]:
    """The `name` and `description` by which agents list a skill. Empty unless the text has both."""
    header = _FRONT_MATTER.match(text)
    try:
        fields = yaml.safe_load(header[1]) if header else None
    except yaml.YAMLError, ValueError:
        return {}
    listed = {key: fields.get(key) for key in _LISTED} if isinstance(fields, dict) else {}
    return listed if all(isinstance(value, str) for value in listed.values()) else {}  # type: ignore[return-value]


def repaired(name: str, text: str) -> str:
    """The text with its front matter as agents can parse it. Unchanged if they can, or if it has none."""
    plain = text.removeprefix("\N{BYTE ORDER MARK}").replace("\r\n", "\n")
    if front_matter(text) or not (header := _TYPED_FRONT_MATTER.match(plain)):
        return text
    fields = _FIELD.sub(_quoted, header[1])
    if not re.search("^name:", fields, re.M):
        fields = f"name: {json.dumps(name)}\n{fields}"
    mended = f"---\n{fields}\n---{plain[header.end() :]}"
    return mended if front_matter(mended) else text


def _quoted(field: re.Match[str]) -> str:
    """A field as it was typed, or in quotes if YAML would not read it as meant, as after a second colon."""
    with suppress(yaml.YAMLError, ValueError):
        parsed = yaml.safe_load(field[0])
        if isinstance(parsed, dict) and (field[1] not in _LISTED or isinstance(parsed[field[1]], str | None)):
            return field[0]
    return f"{field[1]}: {json.dumps(' '.join(field[2].split()), ensure_ascii=False)}"


def listable(name: str, text: str) -> str:
    """The text with front matter. Agents silently drop a skill without, and a proposal may have lost it."""
    if front_matter(text := repaired(name, text)):
        return text
    first_line = next(filter(None, (line.strip("#- \t") for line in text.splitlines())), name)
    fields = {"name": name, "description": first_line[:_LONGEST_DESCRIPTION]}
    return f"---\n{yaml.safe_dump(fields, sort_keys=False, allow_unicode=True)}---\n{text}"
