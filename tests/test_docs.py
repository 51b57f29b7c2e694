"""The docs name the tests that hold their promises."""

import re
import tomllib
from pathlib import Path

TESTS = Path(__file__).parent
ROOT = TESTS.parent


def test_each_test_that_the_docs_name_exists():
    pages = "".join(page.read_text() for page in ROOT.glob("docs/**/*.md"))
    named = re.findall(r"`(?:tests/)?((?:\w+/)*test_\w+\.py)(?:::(\w+))?`", pages)
    assert len(named) > 30
    assert [(file, name) for file, name in named if f"def {name}" not in (TESTS / file).read_text()] == []


def test_everything_names_the_python_in_its_version_file():
    version = (ROOT / ".python-version").read_text().strip()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["requires-python"].startswith(f">={version},")
    assert f"Python {version}" in (ROOT / "README.md").read_text()


def test_each_example_that_the_docs_name_exists():
    pages = "".join(page.read_text() for page in ROOT.glob("docs/**/*.md"))
    named = set(re.findall(r"`(examples/[\w./-]+)`", pages))
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_readme_links_to_files_that_exist():
    targets = re.findall(r"\]\((?!https:)([^)#]+)", (ROOT / "README.md").read_text())
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_the_site_lists_every_page():
    listed = re.findall(r'"([\w/-]+\.md)"', (ROOT / "zensical.toml").read_text())
    assert {ROOT / "docs" / page for page in listed} == set(ROOT.glob("docs/**/*.md"))
