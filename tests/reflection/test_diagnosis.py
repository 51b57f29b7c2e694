"""`diagnose` without a model."""

import json

import pytest

from gepa_terminus import Check, Transcript, Usage, diagnose, read_run
from gepa_terminus.reflection._patterns import group
from gepa_terminus.reflection._symptoms import symptoms_of
from tests.support.fake_harness import made_up

PROMPT = "root@3f2a:/app# "


def failure(*turns, task="task", cause="wrong_answer", test="", **fields):
    """Each turn is a command and what came back."""
    messages = [{"role": "user", "content": "Do it."}]
    for command, screen in turns:
        messages += [{"role": "assistant", "content": command}, {"role": "user", "content": screen}]
    transcript = Transcript(messages=messages, actions=[command for command, _ in turns])
    checks = [Check(name="test_goal", passed=False, message=test)]
    return made_up(task, cause, transcript=transcript, checks=checks, **fields)


def ran(command, output=""):
    return command, f"{PROMPT}{command}\n{output}\n{PROMPT}"


def names(*trials):
    return [pattern.name for pattern in diagnose(trials).patterns]


NO_JQ = ran("jq . a", "bash: jq: command not found")
CONFIRM = "\n\nAre you sure you want to mark the task as complete? This will trigger grading."


@pytest.mark.parametrize(
    ("turns", "name"),
    [
        ([("vim a", "~\n~\n-- INSERT --    1,1  All\n ")], "stuck-in-editor"),
        ([("git log", "    Fix it\n:")], "stuck-in-pager"),
        ([("git log", "    Fix it\n:" + CONFIRM)], "stuck-in-pager"),
        ([("echo 'a", "> ls\n>\n")], "unclosed-quote"),
        ([("apt install x", "Continue? [Y/n] ")], "waiting-for-yes"),
        ([("conda install x", "Proceed ([y]/n)? ")], "waiting-for-yes"),
        ([("ssh box", "me@box's password: ")], "waiting-for-password"),
        ([("python", "Python 3\n>>> ")], "waiting-for-input"),
        ([ran("curl localhost")] * 5, "repeated-commands"),
        ([NO_JQ, ran("ls")], "error-missing-program"),
        ([("jq . a", "bash: jq: command not found")], "error-missing-program"),
        ([ran("cp a b", "cp: error writing 'b': No space left on device")], "error-no-space-left-on-device"),
        ([ran("npm i", "npm ERR! code ENOSPC")], "error-no-space-left-on-device"),
        ([ran("./a", "fatal: the flux is unstable")], "error-left"),
        ([("", PROMPT)] * 2, "no-commands"),
        ([ran("unzip a", "unzip: a: bad zipfile offset")], "error-left"),
        ([ran("mysql", "ERROR 1062 (23000): Duplicate entry")], "error-left"),
        ([ran("patch", "patch: **** malformed patch")], "error-left"),
        ([ran("cc a.c", "a.c:1: syntax error\ncc: error: compilation failed")], "error-syntax"),
        # None of these shows anything.
        ([NO_JQ, ran("jq . a", "{}")], "wrong-answer"),
        ([NO_JQ, ran("python a.py"), ran("python b.py")], "wrong-answer"),
        ([ran("cat log", "Error: disk failed")], "wrong-answer"),
        ([ran("make", "make: 'all' is not out of date")], "wrong-answer"),
        ([ran("pytest", "3 passed, 0 failed")], "wrong-answer"),
        ([("head -1 a.py", "def main():")], "wrong-answer"),
        ([ran("make")] + [("", "working")] * 9, "wrong-answer"),
        ([], "wrong-answer"),
    ],
)
def test_the_terminal_names_the_pattern(turns, name):
    assert names(failure(*turns)) == [name]


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("AssertionError: /app/out.txt does not exist", "test-missing-file"),
        ("assert False\n+  where False = isdir('/app/out')", "test-missing-file"),
        ("assert 3 == 4", "test-wrong-value"),
        ("KeyError: 'name'", "test-exception"),
        ("AssertionError: File exists but is empty", "wrong-answer"),
    ],
)
def test_a_test_names_the_pattern_unless_the_work_was_cut_short(message, name):
    assert names(failure(test=message)) == [name]
    assert names(failure(test=message, cause="timeout")) == ["timeout"]


def test_an_unknown_message_makes_a_pattern_once_two_tasks_share_it_and_keeps_its_name():
    first = failure(task="a", test="AssertionError: rows in /app/a.csv are not sorted")
    second = failure(task="b", test="AssertionError: 'b.txt' must be sorted")
    other = failure(task="c", test="AssertionError: the banner is too wide")
    assert names(first, first) == ["wrong-answer"]
    assert names(first, second) == ["test-rows-sorted"]
    assert names(first, second, other, second, second) == ["test-rows-sorted", "wrong-answer"]
    assert diagnose([first, second]).patterns[0].description.endswith("mentions: sorted.")


def failures_of_tests(*messages):
    return [failure(task=message, test=message) for message in messages]


def test_a_message_joins_through_any_member_of_a_pattern_and_never_renames_it():
    trials = failures_of_tests("Checksum differs", "Checksum mismatch", "Hash mismatch")
    assert names(*trials[:2]) == names(*trials) == ["test-checksum-differs"]


def test_a_word_that_is_rare_in_a_pattern_draws_nothing_into_it():
    trials = failures_of_tests("Model accuracy low", "Accuracy low", "Accuracy is poor", "Model too large")
    assert [(p.name, len(p.trials)) for p in diagnose(trials).patterns] == [
        ("test-model-accuracy-low", 3),
        ("wrong-answer", 1),
    ]


def test_every_error_line_of_a_command_counts_and_a_summary_does_not():
    push, summary = "error: failed to push some refs", "make: *** [Makefile:2: all] Error 1"
    outputs = push, f"error: hook declined\n{push}\n{summary}", f"error: flux\n{summary}", summary
    patterns = diagnose(failure(ran("make", output), task=output) for output in outputs).patterns
    assert {p.name: p.evidence for p in patterns} == {
        "error-push-some-refs": (push, "error: hook declined"),
        "error-left": ("error: flux", summary),
    }


def test_work_that_was_cut_short_joins_a_specific_message_and_is_counted_as_such():
    trials = [failure(task=cause, cause=cause, test="Too slow") for cause in ("wrong_answer", "timeout")]
    assert names(*trials) == ["test-slow"]
    assert "\n  How they ended: 1 wrong answer, 1 timeout." in str(diagnose(trials))


def test_a_trial_that_is_explained_otherwise_makes_no_pattern_of_its_tests_message():
    trials = failure(NO_JQ, task="a", test="Too slow"), failure(task="b", test="Too slow")
    assert names(*trials) == ["error-missing-program", "wrong-answer"]


def test_kept_symptoms_are_grouped_without_reading_a_transcript():
    trial = failure(NO_JQ)
    [pattern] = group([(trial.replace(transcript=pytest.fail), symptoms_of(trial))])
    assert (pattern.name, pattern.fixable) == ("error-missing-program", 0.7)


def test_each_failure_counts_once_and_ungraded_trials_stand_apart():
    trials = [failure(NO_JQ, task=task) for task in "aab"] + [failure(cause="timeout")] * 4
    diagnosis = diagnose([*trials, made_up("a", "passed"), made_up("d", "rate_limit")])
    assert [(p.name, p.task_ids, len(p.trials), p.cost) for p in diagnosis.patterns] == [
        ("error-missing-program", ["a", "b"], 3, 1.5),
        ("timeout", ["task"], 4, 2),
    ]
    assert [(p.name, p.fixable) for p in diagnosis.ungraded] == [("rate-limit", 0)]
    assert "9 trials of 4 tasks: 1 solved, 7 failed, 1 ungraded." in str(diagnosis)
    assert "Solved in another trial: a" in str(diagnosis)


def test_an_unknown_cost_is_not_counted_as_nothing():
    diagnosis = diagnose([failure(), failure(usage=Usage(cost=None))])
    assert diagnosis.patterns[0].cost is None
    assert "at least $0.50 (no cost is known for 1 trial)" in str(diagnosis)


def test_no_failures_make_no_patterns():
    assert str(diagnose([])) == "0 trials of 0 tasks: 0 solved, 0 failed, 0 ungraded."
    assert names(made_up("a", "passed")) == []


def test_what_is_shown_is_inert_and_holds_no_key():
    key = "sk-" + "abcdefgh" * 4
    trials = [failure(ran("./a", f"Error: \x1b]0;x\x07 {key} is stale"), task=f"{n}\x1b[2J\nb") for n in "ab"]
    diagnosis = diagnose(trials)
    for text in (str(diagnosis), json.dumps(diagnosis.as_dict())):
        assert "stale" in text
        assert not any(part in text for part in ("\x1b", "\x07", "\\u001b", "abcdefgh"))


def test_public_runs(shared_data):
    patterns = diagnose(read_run(shared_data / "public-runs")).patterns
    found = {task_id: pattern.name for pattern in patterns for task_id in pattern.task_ids}
    assert found["swe-bench-fsspec"] == "stuck-in-editor"
    assert found["solve-maze-challenge"] == "unclosed-quote"
    assert found["modernize-fortran-build"] == "test-missing-file"
    assert found["extract-safely"] == found["processing-pipeline"] == "wrong-answer"
