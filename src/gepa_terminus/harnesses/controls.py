"""Swaps a harness's agent for the two that check its tasks."""

import re

from gepa_terminus.harnesses import Controls, Harness
from gepa_terminus.harnesses.harbor import controls as harbor
from gepa_terminus.harnesses.harbor.runner import Harbor
from gepa_terminus.harnesses.tb import controls as tb
from gepa_terminus.harnesses.tb.runner import TerminalBench
from gepa_terminus.task import TaskInfo

_DOES_NOTHING = re.compile(rb"#.*|set( +(-\w+|pipefail))+|")


def controls_of(harness: Harness) -> Controls:
    """New harnesses on the same tasks and sandboxes. `harness` is left as it is, and its agent not loaded."""
    if not isinstance(harness, TerminalBench | Harbor):
        raise TypeError(f"Tasks are checked on TerminalBench or Harbor, not on a {type(harness).__name__}.")
    folder = next(iter(harness.tasks().values())).folder
    assert folder
    if isinstance(harness, Harbor):
        return harbor.controls(harness, folder.parent)
    return tb.controls(harness, folder.parent)


def has_solution(controls: Controls, task: TaskInfo) -> bool:
    """A script with no command, such as a blueprint without a solution gets, is none."""
    assert task.folder
    files = (path for pattern in controls.solution_files for path in task.folder.glob(pattern))
    lines = (line for path in files if path.is_file() for line in path.read_bytes().splitlines())
    return not all(_DOES_NOTHING.fullmatch(line.strip()) for line in lines)
