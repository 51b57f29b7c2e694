"""Names for built images that change whenever a build would give another image."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from gepa_terminus.harnesses.digests import digest_of
from gepa_terminus.harnesses.machine.engine import docker

_BASE = re.compile(r"^\s*FROM\s+(?:--\S+\s+)*(\S+)|--from=(\S+)", re.I | re.M)
_DEFAULT = re.compile(r"""^\s*ARG\s+(\w+)=["']?([^\s"']+)""", re.I | re.M)
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")


class Build(NamedTuple):
    repository: str
    reusable: bool
    """Whether an image of that name is sure to be current. It is not if a base image cannot be told."""


def build_of(folder: Path) -> Build:
    """The name for a folder's images, from its files and the images that its Dockerfiles start from."""
    bases = sorted({base for file in folder.rglob("*Dockerfile*") if file.is_file() for base in _bases(file)})
    ids = docker("image", "inspect", "--format={{.Id}}", "--", *bases) if bases else ""
    digest = hashlib.sha256((digest_of(folder) + ids).encode()).hexdigest()
    return Build(f"gepa-terminus/{digest[:16]}", reusable=not any("$" in base for base in bases))


def _bases(dockerfile: Path) -> list[str]:
    text = dockerfile.read_text(encoding="utf-8-sig", errors="replace")
    defaults = dict(_DEFAULT.findall(text))
    return [_VARIABLE.sub(lambda it: defaults.get(it[1], "$"), "".join(base)) for base in _BASE.findall(text)]
