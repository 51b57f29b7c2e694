"""Removes a trial's Compose projects from the local engine."""

from collections.abc import Callable

from gepa_terminus.harnesses.engine import docker

PROJECT_LABEL = "com.docker.compose.project"
_REMOVALS = {"container": ["--force", "--volumes"], "network": [], "volume": []}


def remove_projects(is_ours: Callable[[str], bool]) -> bool:
    """Remove containers, networks and volumes at once, keep images, and say whether there were any."""
    found = False
    for kind, options in _REMOVALS.items():
        row = f'{{{{.{"Name" if kind == "volume" else "ID"}}}}} {{{{.Label "{PROJECT_LABEL}"}}}}'
        listing = docker(kind, "ls", *(["--all"] if kind == "container" else []), "--format", row)
        rows = (line.partition(" ") for line in listing.splitlines())
        if names := [name for name, _, project in rows if is_ours(project)]:
            docker(kind, "rm", *options, *names)
            found = True
    return found


def remove_trial(trial_name: str) -> bool:
    """Harbor names the projects of a trial, its separate verifiers' too, after the trial."""
    return remove_projects(lambda project: project.startswith(f"{trial_name}__"))
