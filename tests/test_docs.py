"""The docs name the tests that hold their promises."""

import re
from pathlib import Path

TESTS = Path(__file__).parent


def test_each_test_that_the_docs_name_exists():
    pages = "".join(page.read_text() for page in TESTS.parent.glob("docs/*.md"))
    named = re.findall(r"`(?:tests/)?((?:\w+/)*test_\w+\.py)(?:::(\w+))?`", pages)
    assert len(named) > 30
    assert [(file, name) for file, name in named if f"def {name}" not in (TESTS / file).read_text()] == []
