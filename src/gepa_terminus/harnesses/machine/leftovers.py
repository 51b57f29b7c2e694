"""Finds and removes what a run has on the engine, by label. Images are kept."""

import shutil
import time
from collections.abc import Callable
from typing import NamedTuple

from gepa_terminus.harnesses.machine.engine import docker

PROJECT_LABEL = "com.docker.compose.project"


class Leftover(NamedTuple):
    kind: str
    name: str

    def remove(self) -> None:
        if self.kind == "folder":
            shutil.rmtree(self.name, ignore_errors=True)
        else:
            docker(
                self.kind, "rm", *(["--force", "--volumes"] if self.kind == "container" else []), self.name
            )


def labelled(label: str, is_ours: Callable[[str], bool]) -> list[Leftover]:
    """Containers, networks and volumes, in an order in which they can be removed."""
    found = []
    for kind in ("container", "network", "volume"):
        name, options = ("Names", ["--all"]) if kind == "container" else ("Name", [])
        row = f'{{{{.{name}}}}} {{{{.Label "{label}"}}}}'
        listing = docker(kind, "ls", *options, f"--filter=label={label}", "--format", row)
        rows = (line.partition(" ") for line in listing.splitlines())
        found += [Leftover(kind, name) for name, _, value in rows if is_ours(value)]
    return found


def remove_labelled(label: str, is_ours: Callable[[str], bool]) -> list[Leftover]:
    found = labelled(label, is_ours)
    for leftover in found:
        leftover.remove()
    return found


def sweep(label: str, prefix: str) -> None:
    """Clean up after a command that may have been killed."""
    for _ in range(2):
        removed = remove_labelled(label, lambda value: value.startswith(prefix))
        if all(leftover.kind == "volume" for leftover in removed):
            return
        time.sleep(1)  # The engine finishes creating what a killed Compose had asked for.
