"""Thin stand-ins for task folders, which change how `tb` runs a task and leave the user's files alone."""

import shutil
from pathlib import Path
from typing import Any

import yaml

from gepa_terminus.harnesses.tb import collisions
from gepa_terminus.harnesses.tb.dataset import DEFAULT_AGENT_SECONDS, load_yaml

OWNER_LABEL = "gepa-terminus.run"


def stage_task(source: Path, dataset: Path, *, owner: str, repository: str, record: bool) -> None:
    """Write a task into `dataset` that builds, runs and tests as `source` does."""
    compose = load_yaml(source / "docker-compose.yaml")
    task = load_yaml(source / "task.yaml")
    if not record:
        task["disable_asciinema"] = True

    staged = dataset / source.name
    staged.mkdir(parents=True)
    original, overrides = source / "docker-compose.yaml", staged / "overrides.yaml"
    layers = [original, *collisions.write_overrides(original, staged), overrides]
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
