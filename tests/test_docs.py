"""The docs name the tests that hold their promises."""

import re
import tomllib
from pathlib import Path

TESTS = Path(__file__).parent
ROOT = TESTS.parent


def test_each_test_that_the_docs_name_exists():
    pages = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    named = re.findall(r"`(?:tests/)?((?:\w+/)*test_\w+\.py)(?:::(\w+))?`", pages)
    assert len(named) > 30
    assert [(file, name) for file, name in named if f"def {name}" not in (TESTS / file).read_text()] == []


def test_everything_names_the_python_in_its_version_file():
    version = (ROOT / ".python-version").read_text().strip()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"].startswith(f">={version},")
    assert f"Python {version}" in (ROOT / "README.md").read_text()
