"""Feedback and diagnosis on what each kind of test runner prints."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import Transcript, Trial, diagnose
from gepa_terminus.harnesses._test_failures import failures_in
from gepa_terminus.reflection._feedback import explain

GO = """\
--- FAIL: TestSum (0.00s)
    --- FAIL: TestSum/negative (0.00s)
        sum_test.go:14: got 1, want -1
FAIL
FAIL\texample.com/sum\t0.002s
"""
GO_VERBOSE = """\
=== RUN   TestFine
    sum_test.go:5: only a note
--- PASS: TestFine (0.00s)
=== RUN   TestSum
    sum_test.go:14: got 1, want -1
--- FAIL: TestSum (0.00s)
FAIL
"""
CARGO = """\
test tests::fine ... ok
test tests::sum ... FAILED

failures:

---- tests::sum stdout ----

thread 'tests::sum' (412) panicked at src/lib.rs:9:9:
assertion `left == right` failed
  left: 1
 right: -1
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace


failures:
    tests::sum
"""
JEST = """\
FAIL ./sum.test.js
  ● Console

    console.log
      only a note

  \x1b[1m● sum › negative\x1b[22m

    expect(received).toBe(expected) // Object.is equality

    Expected: -1
    Received: 1

    > 4 |   expect(sum(0, -1)).toBe(-1);
      at Object.toBe (sum.test.js:4:22)

Test Suites: 1 failed, 1 total
"""
UNITTEST = f"""\
.F
{"=" * 70}
FAIL: test_sum (__main__.Sums.test_sum) (n=2)
{"-" * 70}
Traceback (most recent call last):
  File "/tests/sums.py", line 7, in test_sum
    self.assertEqual(total(0, -1), -1)
    ~~~~~~~~~~~~~~~~^^^^^^^^^^^^^^^^^^
AssertionError: 1 != -1

{"-" * 70}
Ran 2 tests in 0.001s
"""
RUNNERS = {
    "go": (GO, "TestSum/negative", ["sum_test.go:14: got 1, want -1"]),
    "go -v": (GO_VERBOSE, "TestSum", ["sum_test.go:14: got 1, want -1"]),
    "cargo": (
        CARGO,
        "tests::sum",
        [CARGO.splitlines()[7], "assertion `left == right` failed", "left: 1", "right: -1"],
    ),
    "jest": (JEST, "sum › negative", [JEST.splitlines()[8].strip(), "Expected: -1", "Received: 1"]),
    "unittest": (UNITTEST, "test_sum (n=2)", ["AssertionError: 1 != -1"]),
}


def failure(output, cause="wrong_answer"):
    return Trial(task_id="task", cause=cause, transcript=Transcript(test_output=output))


def feedback(output, cause="wrong_answer"):
    trial = failure(output, cause)
    return explain(trial, trial.transcript).splitlines()[1:]


@pytest.mark.parametrize("cause", ["wrong_answer", "timeout"])
@pytest.mark.parametrize(("output", "name", "said"), RUNNERS.values(), ids=RUNNERS)
def test_feedback_is_the_failed_test_and_its_message(output, name, said, cause):
    first, *rest = said
    assert feedback(output, cause) == ["1 test failed:", f"- {name}: {first}", *(f"  {it}" for it in rest)]


@pytest.mark.parametrize(("output", "name", "_"), RUNNERS.values(), ids=RUNNERS)
def test_a_wrong_value_is_one_pattern_whichever_runner_found_it(output, name, _):
    [pattern] = diagnose([failure(output)]).patterns
    assert pattern.name == "test-wrong-value"
    assert pattern.evidence[0].startswith(f"{name} - ")


def test_a_plain_script_is_quoted_by_its_verdicts_and_its_end():
    steps = [f"step {n} is fine" for n in range(30)]
    output = "\n".join(
        ["Get:1 http://deb.example.invalid", "FAIL: /app/a is wrong", *steps, "root@box:/app#"]
    )
    assert feedback(output) == [
        "The tests printed:",
        *(f"  > {line}" for line in ["FAIL: /app/a is wrong", *steps[-12:]]),
    ]


def test_a_plain_scripts_error_names_the_pattern():
    [pattern] = diagnose([failure("checking\ndiff: /app/out: No such file or directory\n")]).patterns
    assert pattern.name == "test-missing-file"


def test_a_report_that_a_pytest_test_printed_is_not_taken_for_more_tests():
    assert failures_in(f"___ test_build ___\nE   OSError: no\n{GO}") == {"test_build": "OSError: no"}


_LINES = st.sampled_from("".join(output for output, _, _ in RUNNERS.values()).splitlines())


@given(st.lists(_LINES | st.text(), max_size=40))
def test_any_mixture_of_reports_gives_short_messages_made_of_its_own_lines(lines):
    output = "\n".join(lines)
    for message in failures_in(output).values():
        assert len(message.splitlines()) <= 6
        assert all(line in output or "\x1b" in output for line in message.splitlines())
    assert len(diagnose([failure(output)]).patterns) == 1


@given(st.sampled_from(list(RUNNERS.values())), st.lists(st.from_regex(r"[a-z ]{1,30}", fullmatch=True)))
def test_what_a_script_prints_first_changes_no_message(runner, noise):
    output, name, said = runner
    assert failures_in("\n".join([*noise, output])) == {name: "\n".join(said)}
