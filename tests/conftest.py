import os
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from gepa_terminus import HarnessError
from gepa_terminus.demo._base_image import ensure_base_image
from gepa_terminus.demo._endpoint import serve
from gepa_terminus.harnesses.docker._engine import require_engine
from tests.support.scripted import PLANTED_KEY, ScriptedModel

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(os.environ.get("SHARED_DATA", Path(__file__).parents[2] / "shared")).resolve()


@cache
def _engine_trouble():
    try:
        require_engine()
        ensure_base_image()
    except HarnessError as error:
        return str(error)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("engine") and (trouble := _engine_trouble()):
        (pytest.fail if os.environ.get("REQUIRE_ENGINE") == "1" else pytest.skip)(trouble)


@pytest.fixture(scope="session", autouse=True)
def _state_folder(tmp_path_factory):
    """Keeps the lists of what runs have created out of the developer's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def shared_data():
    """The folder of public data, which is not part of the project."""
    if not (SHARED_DATA / "public-runs").is_dir():
        pytest.skip("SHARED_DATA does not point at the public runs")
    return SHARED_DATA


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def model(monkeypatch):
    """A scripted model behind a real endpoint, which serves every `openai/...` name."""
    scripted = ScriptedModel()
    with serve(scripted) as url:
        monkeypatch.setenv("OPENAI_API_BASE", url)
        monkeypatch.setenv("OPENAI_API_KEY", PLANTED_KEY)
        yield scripted
