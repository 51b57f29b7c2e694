"""The tasks of the local demo: jobs that are within a small model's reach, all in tasks.yaml."""

import shlex
from pathlib import Path
from typing import Any

import yaml

from gepa_terminus.blueprint import TaskBlueprint
from gepa_terminus.demo.base_image import BASE_IMAGE

_TESTS = """\
from pathlib import Path

import pytest

EXPECTED = {expected!r}


def fault(name, wanted):
    path = Path("/app", name)
    if wanted is None:
        return path.exists() and f"{{name}} still exists"
    if not path.exists():
        return f"{{name}} does not exist"
    if name.endswith("/"):
        return not path.is_dir() and f"{{name}} is not a folder"
    if isinstance(wanted, str):
        found = path.read_text(errors="replace").strip() if path.is_file() else None
        return found != wanted and f"{{name}} holds {{found!r}} instead of {{wanted!r}}"
    if "link" in wanted:
        target = Path("/app", wanted["link"])
        return path.resolve() != target and f"{{name}} is not the link that was asked for"
    mode = f"{{path.stat().st_mode & 0o777:o}}"
    return mode != wanted["mode"] and f"{{name}} has the permissions {{mode}}"


def test_result():
    for name, wanted in EXPECTED.items():
        if found := fault(name, wanted):
            pytest.fail(found)
"""


def local_tasks() -> list[TaskBlueprint]:
    """All of them, in order of id."""
    listed = yaml.safe_load(Path(__file__).with_name("tasks.yaml").read_bytes())
    return [blueprint_of(task_id, fields) for task_id, fields in listed.items()]


def blueprint_of(task_id: str, fields: dict[str, Any]) -> TaskBlueprint:
    writes = [
        f"printf %s {shlex.quote(text)} | install -D -m 644 /dev/stdin {shlex.quote(name)}"
        for name, text in fields.get("files", {}).items()
    ]
    return TaskBlueprint(
        task_id=task_id,
        image=BASE_IMAGE,
        instruction=fields["instruction"],
        setup="\n".join([*writes, fields.get("setup", "")]).strip(),
        solution=fields["solution"],
        tests=_TESTS.format(expected=fields["expect"]),
        agent_seconds=900,  # A trial may have to wait for the model while that reflects.
    )
