import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus.harnesses._test_output import checks_with_messages, first_failure, telling_line

OUTPUT = """\
=== FAILURES ===
___ test_chained ___
E   KeyError: 'total'

During handling of the above exception, another exception occurred:
E   AssertionError: no total
E   assert False
E    +  where False = exists()
_ _ _ _ _ _
___ TestFile.test_mode[a/b] ___
\x1b[31mE   assert 420 == 384\x1b[0m
___ test_bare ___
E   assert False
___ ERROR collecting ../tests/test_more.py ___
E   ModuleNotFoundError: No module named 'report'
=== short test summary info ===
FAILED ../tests/test_outputs.py::test_summary_only - OSError: a - b
"""


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("test_chained", "AssertionError: no total"),
        ("TestFile::test_mode[a/b]", "assert 420 == 384"),
        ("test_bare", "assert False"),
        ("tests/test_more.py", "ModuleNotFoundError: No module named 'report'"),
        ("test_summary_only", "OSError: a - b"),
        ("test_unmentioned", ""),
    ],
)
def test_each_failed_check_gets_its_own_message(name, message):
    checks = checks_with_messages({"test_fine": True, name: False}, OUTPUT)
    assert [check.message for check in checks] == ["", message]
    assert first_failure(checks) == (f"{name} - {message}" if message else f"{name} failed")


@given(st.dictionaries(st.from_regex(r"test_[a-c]", fullmatch=True), st.booleans()), st.data())
def test_no_output_changes_a_verdict_or_makes_a_long_message(verdicts, data):
    pieces = (
        st.sampled_from(["\n", "\nE  ", "\n__ test_a __\n", "\nFAILED x::test_b - ", "x" * 600]) | st.text()
    )
    checks = checks_with_messages(verdicts, "".join(data.draw(st.lists(pieces))))
    assert {check.name: check.passed for check in checks} == verdicts
    assert all(len(check.message) <= 500 for check in checks)
    assert bool(first_failure(checks)) == (not all(verdicts.values()))


@pytest.mark.parametrize("line", ["FAILED " + "a::" * 330, "_ a" + " _" * 490 + "!", "_" * 999], ids=range(3))
def test_a_flood_of_near_misses_does_not_hide_the_message(line):
    [check] = checks_with_messages({"test_a": False}, f"{line}\n" * 2000 + "_ test_a _\nE  found")
    assert check.message == "found"


def test_the_telling_line_is_the_last_that_reports_trouble():
    assert telling_line("error: early\nuv: command not found\nroot@box:/app#\n\n") == "uv: command not found"
    assert (telling_line("one\ntwo\n"), telling_line("\n")) == ("two", "")
