"""Compose overrides that let trials run side by side, where a task fixes a host port or a container name."""

import re
from pathlib import Path
from typing import Any

import yaml

_HOST_PORT = re.compile(r"^(?:(?P<address>[\d.]+:|\[.*\]:))?\d+(?:-\d+)?:(?=\d)")
# A task that reaches its services through the host or the engine relies on their ports and names.
# Some of Terminal-Bench's tasks name the host only to point that name at loopback.
_REACHES_OUT = re.compile(
    r"(?<!127\.0\.0\.1 )host\.docker\.internal|host-gateway|docker\.sock|container:\S|network_mode\W+host"
)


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
