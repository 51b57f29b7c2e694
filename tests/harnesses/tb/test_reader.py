"""Reading `tb` runs: the recorded ones, rearranged and damaged copies of them, and public ones."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import Cause, Usage, get_results, read_run
from gepa_terminus.reflection._records import records_for, trajectory_of
from tests.support.reruns import rerun
from tests.support.scripted import MODEL, PLANTED_KEY

RECORDED = Path(__file__).parents[2] / "recorded/tb"

# Each task's cause, and a part of its reason.
EITHER_AGENT = {
    "solved": (Cause.PASSED, "2 of 2 checks"),
    "wrong": (Cause.WRONG_ANSWER, "test_flag_is_set - AssertionError: the flag file is missing"),
    "timeout": (Cause.TIMEOUT, "ran out of time"),
    "invalid": (Cause.INVALID_REPLIES, "not in the required format"),
    "context": (Cause.CONTEXT_OVERFLOW, "maximum context length"),
    "output": (Cause.OUTPUT_OVERFLOW, "cut off"),
    "outage": (Cause.PROVIDER, "Down for repairs."),
    "limited": (Cause.RATE_LIMIT, "Slow down."),
    "bad-key": (Cause.BAD_KEY, "Incorrect API key provided: [redacted]"),
    "no-credit": (Cause.NO_CREDIT, "exceeded your current quota"),
    "no-model": (Cause.UNKNOWN_MODEL, "No such model."),
}
EXPECTED = {
    "packaged": EITHER_AGENT
    | {
        "late": (Cause.PASSED, "2 of 2 checks"),
        "odd-checks": (Cause.WRONG_ANSWER, "test_b - OSError: no database - start it"),
        "turns": (Cause.TURN_LIMIT, "all 3 were used"),
        "refusal": (Cause.REFUSAL, "content_filter"),
        "unbuildable": (Cause.SANDBOX, "exit 7"),
        "untestable": (Cause.TESTS_UNREADABLE, "pytest: command not found"),
        "slow-tests": (Cause.TESTS_HUNG, "tests ran out of time"),
    },
    "stock": EITHER_AGENT
    | {
        "crash": (Cause.AGENT_CRASH, "a bug in the agent"),
        "all-slow": (Cause.TESTS_HUNG, "tests ran out of time"),
    },
    "second": {"wrong": EITHER_AGENT["wrong"]},
}


def folder_of(run, task_id):
    return next((run / task_id).iterdir())


def trial_of(run, task_id):
    return next(trial for trial in read_run(run) if trial.task_id == task_id)


def causes_in(folder):
    return sorted((trial.task_id, trial.cause) for trial in read_run(folder))


def expected_in(*runs):
    return sorted((task_id, cause) for run in runs for task_id, (cause, _) in EXPECTED[run].items())


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


@pytest.fixture
def copy_of(tmp_path):
    return lambda name, to="run": shutil.copytree(RECORDED / name, tmp_path / to)


@pytest.fixture
def lone_trial(tmp_path):
    """Copies one recorded trial, without its run."""
    return lambda run, task_id: shutil.copytree(folder_of(RECORDED / run, task_id), tmp_path / "a/b/trial")


@pytest.mark.parametrize("run", EXPECTED)
def test_every_recorded_trial_has_its_true_cause_and_reason(run):
    assert causes_in(RECORDED / run) == expected_in(run)
    for trial in read_run(RECORDED / run):
        assert EXPECTED[run][trial.task_id][1] in trial.reason
        assert trial.model_name == MODEL
        assert trial.instruction == f"Set the flag for {trial.task_id}."


def test_the_recordings_show_what_tb_itself_gets_wrong():
    def said(run, task_id):
        result = json.loads((folder_of(RECORDED / run, task_id) / "results.json").read_text())
        return result["failure_mode"], result["is_resolved"]

    assert said("packaged", "wrong") == ("unset", False)
    assert said("packaged", "late") == ("agent_timeout", True)
    assert said("stock", "bad-key") == ("unknown_agent_error", False)
    assert said("stock", "no-credit") == ("agent_timeout", False)
    assert said("stock", "all-slow") == ("parse_error", None)
    assert not (RECORDED / "packaged/unbuildable").exists()


def test_the_recordings_hold_nothing_private():
    text = "".join(path.read_text() for path in RECORDED.rglob("*") if path.is_file())
    for private in (PLANTED_KEY, "/tmp/", "/home/", "site-packages", "username", "$defs", "/library/"):
        assert private not in text


def test_checks_have_whole_names_and_messages_and_a_skip_is_none():
    checks = trial_of(RECORDED / "packaged", "odd-checks").checks
    assert {check.name: (check.passed, check.message) for check in checks} == {
        "test_fine": (True, ""),
        "test_a": (False, "Failed: x - y"),
        "test_b": (False, "OSError: no database - start it"),
        "TestReport::test_name[a - b]": (False, "ValueError: the report " + "goes on and " * 14 + "ends"),
    }


@pytest.mark.parametrize("run", ["packaged", "stock"])
def test_usage_is_the_providers_own_even_after_a_timeout(run):
    trial = trial_of(RECORDED / run, "timeout")
    debug = json.loads((trial.path / "agent-logs/episode-0/debug.json").read_text())
    counted = json.loads(debug["original_response"])["usage"]
    assert trial.usage.input_tokens == counted["prompt_tokens"] > 0
    assert trial.usage.cost == pytest.approx(
        0.15e-6 * counted["prompt_tokens"] + 0.6e-6 * counted["completion_tokens"]
    )


def test_a_trial_that_never_started_cost_nothing():
    trial = trial_of(RECORDED / "packaged", "unbuildable")
    assert (trial.usage.cost, trial.seconds, trial.messages) == (0, None, [])


def test_the_conversation_ends_with_the_last_reply_with_or_without_debug_files(lone_trial):
    folder = lone_trial("packaged", "turns")
    [trial] = read_run(folder)
    whole = trial.messages
    assert [message["role"] for message in whole] == ["user", "assistant"] * 3
    assert trial.transcript.actions == ["ls\n"] * 3
    for number in (2, 1, 0):
        (folder / f"agent-logs/episode-{number}/debug.json").unlink()
        assert trial.messages == whole


def test_content_may_be_blocks_and_episodes_are_in_numeric_order(lone_trial):
    logs = lone_trial("stock", "wrong") / "agent-logs"
    (logs / "episode-0").rename(logs / "episode-9")
    (logs / "episodes_replayed.txt").touch()
    (logs / "episode-10").mkdir()
    sent = [
        {"role": "user", "content": [{"type": "text", "text": "Hello"}]},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "input": {"commands": [{"keystrokes": "ls\n"}]}}],
        },
        {"role": "user", "content": "None"},
    ]
    (logs / "episode-10/debug.json").write_text(json.dumps({"input": "None", "messages": sent}))
    [trial] = read_run(logs.parent)
    assert [m["content"] for m in trial.messages] == ["Hello", '{"commands": [{"keystrokes": "ls\\n"}]}', ""]


def test_runs_may_be_renamed_prefixed_and_nested(copy_of, tmp_path):
    copy_of("stock", "a/b c/renamed")
    copy_of("second", "a/again")
    for number, task in enumerate(
        path for path in list(copy_of("packaged", "a/again/inside").iterdir()) if path.is_dir()
    ):
        next(task.iterdir()).rename(task / "trial")
        task.rename(task.with_name(f"{number}-{task.name}"))
    assert causes_in(tmp_path) == expected_in(*EXPECTED)


def test_only_the_trial_folders_may_be_kept(copy_of):
    for name in ("packaged", "stock"):
        run = copy_of(name, name)
        for file in [path for path in run.iterdir() if path.is_file()]:
            file.unlink()
        expected = dict(expected_in(name))
        expected.pop("unbuildable", None)
        if name == "stock":  # Only run.log tells these apart.
            expected["all-slow"] = Cause.TESTS_UNREADABLE
        assert dict(causes_in(run)) == expected


def test_only_the_runs_list_may_be_kept(tmp_path):
    file = Path(shutil.copy(RECORDED / "packaged/results.json", tmp_path))
    outcomes = {trial.task_id: trial.outcome for trial in read_run(file)}
    assert outcomes == {trial.task_id: trial.outcome for trial in read_run(RECORDED / "packaged")}


def test_old_runs_have_no_times_and_repeat_their_trial_names(tmp_path):
    def age(result):
        result["uuid"] = result.pop("id")
        result["trial_name"] = "wrong.1-of-1"
        for key in [key for key in result if key.endswith("_at")]:
            del result[key]

    for run in (rerun(RECORDED / "second", tmp_path / name) for name in ("first", "second")):
        edit(folder_of(run, "wrong") / "results.json", age)
        edit(run / "results.json", lambda content: age(content["results"][0]))
    assert [(trial.outcome, trial.seconds) for trial in read_run(tmp_path)] == [("failed", None)] * 2


def test_a_half_written_result_is_taken_from_the_list_or_else_ungraded(copy_of):
    run = copy_of("second")
    for file, cause in [(folder_of(run, "wrong"), Cause.WRONG_ANSWER), (run, Cause.UNFINISHED)]:
        (file / "results.json").write_text((file / "results.json").read_text()[:200])
        assert causes_in(run) == [("wrong", cause)]
    assert read_run(run)[0].usage.output_tokens > 0


@pytest.mark.parametrize(
    "damage",
    [{"is_resolved": True}, {"is_resolved": "perhaps"}, {"task_id": "../up"}, {"parser_results": []}],
)
def test_a_damaged_entry_of_the_list_is_ungraded_and_not_dropped(tmp_path, damage):
    file = Path(shutil.copy(RECORDED / "second/results.json", tmp_path))
    edit(file, lambda content: content["results"][0].update(damage))
    assert causes_in(tmp_path) == [("wrong", Cause.UNFINISHED)]


def test_a_copy_of_a_run_adds_no_trials_and_the_one_with_logs_stands(copy_of, tmp_path):
    run = copy_of("stock", "long/path")
    copy_of("stock", "long/path/copy")
    shutil.copy(run / "results.json", tmp_path)
    assert read_run(tmp_path) == read_run(run)
    assert causes_in(tmp_path) == expected_in("stock")


def test_one_commands_limit_is_not_the_agents(copy_of):
    run = copy_of("stock")
    log = run / "run.log"
    log.write_text(log.read_text().replace("3.0s for task timeout", "900.0s for task timeout"))
    trial = trial_of(run, "timeout")
    assert trial.cause is Cause.AGENT_GAVE_ERROR
    assert trial.evidence == "a command hit its own limit, 4 s into the agent's 900 s"


def test_another_attempts_late_tests_are_not_this_ones(copy_of):
    run = copy_of("packaged")
    with (run / "run.log").open("a") as log:
        log.write("\nTest command timed out after 60.0s for task untestable.\n")
    assert trial_of(run, "untestable").cause is Cause.TESTS_UNREADABLE


def test_tests_that_were_still_installing_their_tools_are_not_the_agents_fault(lone_trial):
    folder = lone_trial("packaged", "slow-tests")
    (folder / "panes/post-test.txt").write_text("# bash /tests/run-tests.sh\n0% [Waiting for headers]\n\n")
    assert causes_in(folder) == [("slow-tests", Cause.TESTS_TIMEOUT)]


def test_output_tokens_without_input_are_not_counted(tmp_path):
    file = Path(shutil.copy(RECORDED / "second/results.json", tmp_path))
    edit(file, lambda content: content["results"][0].update(total_input_tokens=0))
    assert read_run(file)[0].usage == Usage(cost=None)


def test_no_tests_at_all_is_no_pass(lone_trial):
    folder = lone_trial("stock", "solved")
    edit(folder / "results.json", lambda result: result.update(parser_results={}))
    assert causes_in(folder) == [("solved", Cause.TESTS_UNREADABLE)]


def test_planted_verdicts_and_links_are_ignored(lone_trial, tmp_path):
    folder = lone_trial("packaged", "wrong")
    (folder / "sessions").mkdir()
    for planted in ("agent-logs", "sessions"):
        shutil.copy(folder_of(RECORDED / "packaged", "solved") / "results.json", folder / planted)
    (tmp_path / "prompt.txt").write_text("private")
    (folder / "agent-logs/episode-1").symlink_to(tmp_path)
    [trial] = read_run(tmp_path)
    assert trial.outcome == "failed"
    assert "private" not in str(trial.messages)
    (folder / "results.json").unlink()
    assert [trial.outcome for trial in read_run(tmp_path)] == ["ungraded"]


def test_get_results_gives_an_ungraded_trial_no_checks(copy_of, workspace):
    copy_of("stock", "runs/old")
    success, passed, reason, _ = get_results("outage", "old")
    assert (success, passed, reason.split()[0]) == (False, 0, "Ungraded.")
    with pytest.raises(ValueError, match=r"no trial of 'absent'\. It has: all-slow, "):
        get_results("absent", "old")


_TEXTS = st.text() | st.sampled_from(["\ud83d", "\0", "..", "x" * 300, "{", "2025-01-01", "None"])
_KEYS = st.sampled_from(["role", "content", "text", "usage", "prompt_tokens", "commands"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS | _TEXTS, inner, max_size=2),
    max_leaves=4,
)


def _places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from _places(value[key])


@given(st.sampled_from(["packaged", "stock"]), st.sampled_from(["wrong", "outage", "solved"]), st.data())
def test_damage_never_crashes_a_reader_or_makes_a_success(run, task_id, data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(folder_of(RECORDED / run, task_id), Path(scratch, "a/b/trial"))
        (folder / "sessions").mkdir()
        file = data.draw(st.sampled_from(sorted(path for path in folder.rglob("*") if path.is_file())))
        if file.suffix == ".json" and data.draw(st.integers(0, 3)):
            content = json.loads(file.read_text())
            places = list(_places(content))
            holder, key = places[data.draw(st.integers(0, len(places) - 1))]
            holder[key] = data.draw(_VALUES)
            file.write_text(json.dumps(content))
        else:
            file.write_bytes(file.read_bytes()[: data.draw(st.integers(0, 2000))] + data.draw(st.binary()))
        [trial] = read_run(folder)
        assert trial.outcome != "solved" or task_id == "solved"
        json.dumps(trial.summary(), ensure_ascii=False).encode()
        trial.transcript.model_dump_json()
        json.dumps(record_of(trial), ensure_ascii=False).encode()


def record_of(trial):
    candidate = {"instruction_prompt": "Work carefully."}
    records = records_for("instruction_prompt", candidate, [trajectory_of(trial, candidate)])
    return records[0] if records else None


def test_the_public_runs_have_their_true_reasons(shared_data):
    trials = read_run(shared_data / "public-runs/tb")
    assert sorted((trial.task_id, trial.cause) for trial in trials) == [
        ("build-linux-kernel-qemu", Cause.TESTS_HUNG),
        ("cron-broken-network", Cause.TESTS_UNREADABLE),
        ("extract-safely", Cause.WRONG_ANSWER),
        ("modernize-fortran-build", Cause.WRONG_ANSWER),
        ("processing-pipeline", Cause.PASSED),
        ("processing-pipeline", Cause.WRONG_ANSWER),
        ("qemu-alpine-ssh", Cause.TESTS_UNREADABLE),
        ("solve-maze-challenge", Cause.OUTPUT_OVERFLOW),
        ("swe-bench-fsspec", Cause.TURN_LIMIT),
    ]
    by_task = {trial.task_id: trial for trial in trials}
    assert "uv: command not found" in by_task["cron-broken-network"].reason
    assert "on 46 of 50 turns" in record_of(by_task["swe-bench-fsspec"])["Feedback"]
    for trial in (trial for trial in trials if trial.outcome == "failed"):
        record = record_of(trial)
        assert all(check.message for check in trial.checks if not check.passed)
        assert "unset" not in record["Feedback"]
        history = "".join(message["content"] for message in record["Message History"])
        assert history.count(trial.instruction.strip()) == 1
        assert len(history) < min(30_000, 0.7 * sum(len(message["content"]) for message in trial.messages))
