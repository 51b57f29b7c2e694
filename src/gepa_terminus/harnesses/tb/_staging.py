"""Thin stand-ins for task folders, which change how `tb` runs a task and leave the user's files alone."""

import re
import shutil
from pathlib import Path
from typing import Any

import yaml

from gepa_terminus.harnesses.tb._dataset import DEFAULT_AGENT_SECONDS, load_yaml

OWNER_LABEL = "gepa-terminus.run"

_HOST_PORT = re.compile(r"^(?:(?P<address>[\d.]+:|\[.*\]:))?\d+(?:-\d+)?:(?=\d)")
# A task that reaches its services through the host or the engine relies on their ports and names.
# Some of Terminal-Bench's tasks name the host only to point that name at loopback.
_REACHES_OUT = re.compile(
    r"(?<!127\.0\.0\.1 )host\.docker\.internal|host-gateway|docker\.sock|container:\S|network_mode\W+host"
)


def stage_task(source: Path, dataset: Path, *, owner: str, repository: str, record: bool) -> None:
    """Write a task into `dataset` that builds, runs and tests as `source` does."""
    compose = load_yaml(source / "docker-compose.yaml")
    task = load_yaml(source / "task.yaml")
    if not record:
        task["disable_asciinema"] = True

    staged = dataset / source.name
    staged.mkdir(parents=True)
    original, overrides = source / "docker-compose.yaml", staged / "overrides.yaml"
    layers = [original, *write_overrides(original, staged), overrides]
    # Through `include`, relative paths and .env files still resolve in the task's own folder.
    include = [str(path).replace("$", "$$") for path in layers]
    files = {
        staged / "task.yaml": task,
        staged / "docker-compose.yaml": {"include": [{"path": include}]},
        overrides: _overrides(compose, repository, {"labels": {OWNER_LABEL: owner}}),
    }
    for path, content in files.items():
        path.write_text(yaml.safe_dump(content))
    shutil.copy(source / "run-tests.sh", staged)  # `tb` would put a link into the container as a link.
    if (source / "tests").is_dir():
        (staged / "tests").symlink_to(source / "tests")


def longest_trial(task_folder: Path) -> float:
    """The seconds that a task allows its agent and its tests together."""
    task = load_yaml(task_folder / "task.yaml")
    agent_seconds = task.get("max_agent_timeout_sec", DEFAULT_AGENT_SECONDS)
    return float(agent_seconds) + float(task.get("max_test_timeout_sec", 60))


def _overrides(compose: dict[str, Any], repository: str, labelled: dict[str, Any]) -> dict[str, Any]:
    services = {name: service or {} for name, service in compose["services"].items()}
    # `tb` names an image after its task alone, so two versions of a task would overwrite each other's.
    images = {
        service.get("image", name): f"{repository}:{name}"
        for name, service in services.items()
        if "build" in service and "T_BENCH_" in service.get("image", "T_BENCH_")
    }
    overrides: dict[str, Any] = {"services": {}}
    for name, service in services.items():
        image = images.get(service.get("image", name))
        built_here = {"image": image, "pull_policy": "never"} if image else {}
        overrides["services"][name] = labelled | {"stop_grace_period": "0s"} | built_here
    for kind, implied in (("networks", {"default": None}), ("volumes", {})):
        declared = implied | (compose.get(kind) or {})
        overrides[kind] = {
            name: dict(labelled) for name, it in declared.items() if not (it or {}).get("external")
        }
    return overrides


def write_overrides(compose_file: Path, folder: Path) -> list[Path]:
    """Write the files to lay over `compose_file`, in order. Most tasks need none."""
    text = compose_file.read_text(encoding="utf-8")
    if _REACHES_OUT.search(text):
        return []
    # Any other loader takes 2222:22 for a number in base 60.
    services = yaml.load(text, yaml.BaseLoader)["services"]
    changes = {name: change for name, service in services.items() if (change := _changes(service or {}))}
    if not changes:
        return []
    # Compose appends to a list of ports, so the task's own must be cleared first.
    cleared = {name: {"ports": "RESET"} if "ports" in change else {} for name, change in changes.items()}
    clearing, changing = folder / "clear-ports.yaml", folder / "no-collisions.yaml"
    clearing.write_text(yaml.safe_dump({"services": cleared}).replace("ports: RESET", "ports: !reset []"))
    changing.write_text(yaml.safe_dump({"services": changes}))
    return [clearing, changing]


def _changes(service: dict[str, Any]) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    ports = service.get("ports") or []
    if (free := [_on_any_host_port(port) for port in ports]) != ports:
        changes["ports"] = free
    name = service.get("container_name", "")
    # What a merge key or `extends` brings, networks too, cannot be seen from here.
    if name and "T_BENCH_" not in name and not service.keys() & {"network_mode", "extends", "<<"}:
        changes["container_name"] = f"${{T_BENCH_TASK_DOCKER_CLIENT_CONTAINER_NAME}}-{name}"
        changes["networks"] = {each: {"aliases": [name]} for each in service.get("networks") or ["default"]}
    return changes


def _on_any_host_port(port: str | dict[str, str]) -> str | dict[str, str]:
    if isinstance(port, dict):
        return {key: value for key, value in port.items() if key != "published"}
    return _HOST_PORT.sub(lambda match: f"{match['address']}:" if match["address"] else "", port)
