"""The local Docker engine, and the names of the images that are built on it."""

import hashlib
import re
import subprocess
from pathlib import Path
from threading import Event
from typing import NamedTuple

from tenacity import Retrying, stop_after_delay, stop_when_event_set, wait_fixed

from gepa_terminus._util.hashing import digest_of
from gepa_terminus.causes import Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.trial import Trial

RESTART_SECONDS = 60
"""How long an engine that has answered before is given to come back."""
_NO_NETWORK = re.compile(r"fully subnetted|non-overlapping IPv4 address pool")

_BASE = re.compile(r"^\s*FROM\s+(?:--\S+\s+)*(\S+)|--from=(\S+)", re.I | re.M)
_DEFAULT = re.compile(r"""^\s*ARG\s+(\w+)=["']?([^\s"']+)""", re.I | re.M)
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")


def require_engine(patience: float = 0, cancelled: Event | None = None) -> None:
    """Raise unless Docker answers, within `patience` seconds, and has Compose."""
    stop = stop_after_delay(patience) | stop_when_event_set(cancelled or Event())
    ask_again = Retrying(stop=stop, wait=wait_fixed(1), reraise=True)
    ask_again(_ask, "version", "Docker does not answer", "Install and start Docker, or set DOCKER_HOST.")
    _ask("compose version", "Docker Compose is missing", "Install Docker's Compose plugin, 2.20 or newer.")


def docker(*words: str) -> str:
    """What a `docker` command prints. Empty if the engine does not answer."""
    try:
        # In our process group, Ctrl-C would end it, and that would look like an engine that is down.
        return subprocess.run(
            ["docker", *words], capture_output=True, text=True, timeout=60, process_group=0
        ).stdout
    except OSError, subprocess.SubprocessError:
        return ""


def engine_start() -> str:
    """A name for this start of the engine, which makes its built-in network anew. Empty if it is down."""
    return docker("network", "ls", "--quiet", "--filter=type=builtin")


def found_no_network(trial: Trial) -> bool:
    """Each trial takes a network, and an engine has about 30 unless it is configured otherwise."""
    return trial.cause is Cause.SANDBOX and bool(_NO_NETWORK.search(trial.evidence))


def _ask(command: str, complaint: str, cure: str) -> None:
    try:
        subprocess.run(["docker", *command.split()], check=True, capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.SubprocessError) as error:
        said = str(getattr(error, "stderr", None) or error).strip().partition("\n")[0]
        raise HarnessError(f"{complaint} ({said}). {cure}") from None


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
