import shutil
from pathlib import Path

import pytest

RECORDED = Path(__file__).parents[2] / "recorded/harbor"


@pytest.fixture
def recorded():
    return RECORDED


@pytest.fixture
def copy_of(tmp_path):
    """A copy of one recorded trial, for a test to alter."""

    def copy(task, job="terminus"):
        [source] = (RECORDED / job).glob(f"{task}*__*")
        return Path(shutil.copytree(source, tmp_path / job / source.name))

    return copy
