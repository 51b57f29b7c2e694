"""The reader on recorded Harbor runs, some altered to show what published runs show."""

import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gepa_terminus import Cause, Usage, read_run
from gepa_terminus.harnesses.harbor._reader import RewardKeyError

LONG_NAME = "a-task-whose-name-is-too-long-for-a-trial-name"
SOLVED = "a-task"


def edit(folder, name="result.json", **changes):
    """Set fields of a JSON file, with `__` between the keys of a path."""
    content = json.loads((folder / name).read_text())
    for path, value in changes.items():
        *parents, last = path.split("__")
        holder = content
        for key in parents:
            holder = holder[int(key) if key.isdigit() else key]
        holder[int(last) if last.isdigit() else last] = value
    (folder / name).write_text(json.dumps(content))
    return folder


def raised(name, message=""):
    return {"exception_type": name, "exception_message": message}


def one(folder, **options):
    [trial] = read_run(folder, **options)
    return trial


def by_task(folder):
    return {trial.task_id: trial for trial in read_run(folder)}


def test_each_trial_of_a_stock_job_gets_its_cause_and_reward(recorded):
    assert {name: (trial.cause, trial.reward) for name, trial in by_task(recorded / "terminus").items()} == {
        LONG_NAME: (Cause.PASSED, 1),
        "continued": (Cause.PASSED, 1),
        "late": (Cause.PASSED, 1),
        "wrong": (Cause.WRONG_ANSWER, 0),
        "ctrf": (Cause.WRONG_ANSWER, 0),
        "fraction": (Cause.WRONG_ANSWER, 0.4),
        "two-steps": (Cause.WRONG_ANSWER, 0.5),
        "slow": (Cause.TIMEOUT, 0),
        "throttled": (Cause.RATE_LIMIT, None),
        "bad-gateway": (Cause.PROVIDER, None),
        "no-credit": (Cause.NO_CREDIT, None),
        "low-balance": (Cause.NO_CREDIT, None),
        "unbuildable": (Cause.SANDBOX, None),
        "untestable": (Cause.TESTS_UNREADABLE, None),
    }


@pytest.mark.parametrize(
    ("task", "evidence"),
    [
        ("bad-gateway", "Bad gateway"),
        ("untestable", "pytest: command not found"),
        ("throttled", "Rate limit"),
    ],
)
def test_what_harbor_calls_a_valid_zero_may_be_ungraded(copy_of, task, evidence):
    folder = copy_of(task)
    assert json.loads((folder / "result.json").read_text())["reward_valid"]
    assert (one(folder).outcome, evidence in one(folder).reason) == ("ungraded", True)


def test_a_stock_terminus_is_seen_to_declare_success(copy_of):
    folder = copy_of("wrong")
    assert one(folder).declared_done
    assert not one(edit(folder, "agent/trajectory.json", steps__2__tool_calls=[])).declared_done


def test_our_own_job_reads_with_its_instruction_and_metered_usage(recorded):
    trials = by_task(recorded / "ours")
    assert [trial.cause for trial in trials.values()] == ["passed", "provider", "timeout", "wrong_answer"]
    assert (trials["wrong"].instruction, trials["wrong"].declared_done) == ("Set the flag for wrong.", True)
    assert trials["wrong"].usage.cost > 0
    assert trials["bad-gateway"].usage == Usage()


def test_checks_come_from_ctrf_or_from_the_output_alone(copy_of):
    reported, printed = copy_of("ctrf"), copy_of("wrong")
    (reported / "verifier/test-stdout.txt").unlink()
    assert not (printed / "verifier/ctrf.json").exists()
    for folder in (reported, printed):
        intact, flag = one(folder).checks
        assert (intact.name, intact.passed, flag.passed) == ("test_folder_is_intact", True, False)
        assert flag.message.startswith("AssertionError: the flag file is missing")


@pytest.mark.parametrize("tests", [None, [], [{"name": "t.py::test_other", "status": "passed"}]])
def test_an_empty_or_all_green_report_does_not_hide_a_failure(copy_of, tests):
    folder = copy_of("ctrf")
    (folder / "verifier/ctrf.json").write_text(
        "" if tests is None else json.dumps({"results": {"tests": tests}})
    )
    assert "test_flag_is_set" in one(folder).reason
    (folder / "verifier/test-stdout.txt").unlink()
    assert (one(folder).outcome, "the reward was 0" in one(folder).reason) == ("failed", True)


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        (
            "curl: (6) Could not resolve host: astral.sh\n/tests/test.sh: line 9: uvx: command not found",
            "ungraded",
        ),
        ("error: Failed to download cpython-3.13", "ungraded"),
        ("/usr/bin/python3: No module named pytest", "ungraded"),
        ("/tests/test.sh: line 4: the-agents-tool: command not found", "failed"),
        ("E  bash: curl: command not found\n=== 1 failed in 0.1s ===", "failed"),
    ],
)
def test_tests_that_could_not_start_differ_from_tests_that_miss_the_agents_work(copy_of, output, outcome):
    folder = copy_of("wrong")
    (folder / "verifier/test-stdout.txt").write_text(output)
    assert one(folder).outcome == outcome


def test_an_exit_code_error_is_not_searched_for_words_of_the_task(copy_of):
    folder = copy_of("gave-up", "installed")
    assert "rate limit" in (folder / "result.json").read_text()
    assert (one(folder).cause, one(folder).evidence.endswith("out of ideas")) == (
        Cause.AGENT_GAVE_ERROR,
        True,
    )


@pytest.mark.parametrize(
    ("name", "message", "cause"),
    [
        ("RuntimeError", "Error code: 402 - {'error': 'no funds'}", Cause.NO_CREDIT),
        ("PaymentRequiredError", "", Cause.NO_CREDIT),
        ("RuntimeError", "Error code: 502", Cause.PROVIDER),
        ("ApiOverloadedError", "", Cause.PROVIDER),
        ("ApiRateLimitError", "", Cause.RATE_LIMIT),
        ("AuthenticationError", "", Cause.PROVIDER),  # This trial's model had answered.
        (
            "RuntimeError",
            "failed to send non-blocking keys: command='echo Error code: 402'",
            Cause.AGENT_CRASH,
        ),
        (
            "NonZeroAgentExitCodeError",
            "Command failed (exit 1): x\nstdout: API Error: 402\nstderr: None",
            Cause.NO_CREDIT,
        ),
        ("SomethingNewError", "", Cause.AGENT_CRASH),
        ("ContextLengthExceededError", "", Cause.CONTEXT_OVERFLOW),
        ("AgentSafetyRefusalError", "", Cause.REFUSAL),
        ("CancelledError", "", Cause.UNFINISHED),
    ],
)
def test_an_exception_decides_a_zero_but_never_a_one(copy_of, name, message, cause):
    assert one(edit(copy_of("wrong"), exception_info=raised(name, message))).cause is cause
    assert one(edit(copy_of(SOLVED), exception_info=raised(name, message))).outcome == "solved"


def test_an_installed_agents_rate_limit_may_show_only_in_its_log(copy_of):
    folder = copy_of("slow")
    (folder / "agent/claude-code.txt").write_text("I will now write the rate limit.\n")
    assert one(folder).cause is Cause.TIMEOUT
    (folder / "agent/claude-code.txt").write_text('API Error: 429 {"type":"rate_limit_error"}\n')
    assert one(folder).cause is Cause.RATE_LIMIT


def test_a_failure_to_take_the_sandbox_down_does_not_cost_the_verdict(copy_of):
    afterwards = raised("RuntimeError", "no such container") | {"occurred_at": "2999-01-01T00:00:00Z"}
    assert one(edit(copy_of("wrong"), exception_info=afterwards)).cause is Cause.WRONG_ANSWER


def test_several_rewards_need_a_key_unless_one_is_called_reward(recorded, copy_of):
    with pytest.raises(ValueError, match=r"accuracy, style.*reward_key"):
        read_run(recorded / "keys")
    assert one(recorded / "keys", reward_key="accuracy").outcome == "solved"
    assert one(recorded / "keys", reward_key="style").reward == 0.5
    assert one(copy_of("fraction"), reward_key="style").outcome == "solved"
    with pytest.raises(ValueError, match="none called 'speed'"):
        read_run(recorded / "keys", reward_key="speed")


def test_a_multi_step_trial_joins_its_steps_and_is_not_solved_by_half(copy_of):
    folder = copy_of("two-steps")
    trial = one(folder)
    assert [check.name for check in trial.checks if not check.passed] == ["second: test_flag_is_set"]
    assert len(trial.transcript.actions) == 4
    steps = json.loads((folder / "result.json").read_text())["step_results"]
    assert trial.usage.output_tokens == sum(step["agent_result"]["n_output_tokens"] for step in steps)
    # Harbor's mean leaves out the step that broke.
    edit(folder, verifier_result={"rewards": {"reward": 1}}, step_results__1__verifier_result=None)
    edit(folder, step_results__1__exception_info=raised("VerifierTimeoutError"))
    assert one(folder).cause is Cause.TESTS_HUNG


@pytest.mark.parametrize(
    ("first", "cause", "reward"), [(0.5, Cause.WRONG_ANSWER, 0.25), (1, Cause.AGENT_CRASH, None)]
)
def test_a_step_that_cannot_be_set_up_gives_a_failed_one_no_free_retry(copy_of, first, cause, reward):
    stuck = {"step_name": "second", "verifier_result": None, "exception_info": raised("RuntimeError")}
    graded = {"rewards": {"reward": first}}
    folder = edit(copy_of("two-steps"), verifier_result=graded, step_results__0__verifier_result=graded)
    trial = one(edit(folder, step_results__1=stuck))
    assert (trial.cause, trial.reward) == (cause, reward)


def test_a_continuation_is_followed_and_copied_steps_are_not_repeated(copy_of):
    folder = copy_of("continued")
    assert one(folder).transcript.actions == ["echo too-full", "touch flag", "touch flag"]
    for target in ("trajectory.json", "../result.json"):
        edit(folder, "agent/trajectory.json", continued_trajectory_ref=target)
        assert one(folder).transcript.actions == ["echo too-full"]


@pytest.mark.parametrize("source", ["user", "agent"])
def test_a_trajectory_may_have_one_kind_of_step_and_lists_for_messages(copy_of, source):
    parts = [{"type": "text", "text": "Look."}, {"type": "image", "source": {}}]
    folder = edit(copy_of("wrong"), "agent/trajectory.json", steps=[{"source": source, "message": parts}])
    assert [message["content"] for message in one(folder).messages] == ["Look.\n[image]"]


def test_an_old_trial_has_episode_folders_null_fields_and_times_without_a_zone(copy_of):
    folder = copy_of("wrong")
    (folder / "agent/trajectory.json").unlink()
    (folder / "agent/episode-0").mkdir()
    (folder / "agent/episode-0/prompt.txt").write_text("Do it.")
    (folder / "agent/episode-0/response.txt").write_text('{"commands": [{"keystrokes": "ls\\n"}]}')
    edit(folder, config__agent={"name": None}, agent_info__model_info=None, agent_result=None)
    trial = one(edit(folder, started_at="2025-10-01T10:00:00", finished_at="2025-10-01T10:01:30"))
    assert (trial.outcome, trial.seconds, trial.model_name, trial.usage.cost) == ("failed", 90, "", None)
    assert (trial.messages[0]["content"], trial.transcript.actions) == ("Do it.", ["ls"])


@pytest.mark.parametrize("job", ["terminus", "ours"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text('{"task_na')])
def test_without_a_whole_result_a_trial_is_unfinished_but_keeps_its_name_and_cost(copy_of, job, damage):
    folder = copy_of(SOLVED, job)
    whole = one(folder)
    damage(folder / "result.json")
    assert (folder / "verifier/reward.txt").read_text().strip() == "1"
    trial = one(folder.parent)
    assert (trial.cause, trial.task_id) == (Cause.UNFINISHED, LONG_NAME)
    assert trial.usage.cost == pytest.approx(whole.usage.cost)


def test_a_reward_file_is_no_verdict_where_the_result_has_none(copy_of):
    assert one(edit(copy_of(SOLVED), verifier_result=None)).cause is Cause.TESTS_UNREADABLE


@pytest.mark.parametrize("reward", [-1, 37, 1.5])
def test_a_reward_outside_0_to_1_is_no_score(copy_of, reward):
    graded = {"rewards": {"reward": reward}}
    whole = one(edit(copy_of(SOLVED), verifier_result=graded))
    step = one(edit(copy_of("two-steps"), step_results__0__verifier_result=graded))
    for trial in (whole, step):
        assert (trial.cause, trial.reward) == (Cause.TESTS_UNREADABLE, None)
        assert f"the reward was {reward}, and a score is from 0 to 1" in trial.reason


def test_a_rounding_error_above_1_is_solved(copy_of):
    trial = one(edit(copy_of(SOLVED), verifier_result={"rewards": {"reward": 1.0000000000000002}}))
    assert (trial.outcome, trial.reward) == ("solved", 1)


def test_a_reward_json_that_the_tests_contradict_is_no_verdict(copy_of):
    assert one(edit(copy_of("wrong"), verifier_result={"rewards": {"reward": 1}})).outcome == "ungraded"


def test_usage_is_priced_where_harbor_has_no_cost_and_unknown_where_nobody_has(copy_of):
    totals = {"n_input_tokens": 3_000_000, "n_cache_tokens": 2_000_000, "n_output_tokens": 1_000_000}
    folder = edit(copy_of("wrong"), agent_result=totals)
    edit(
        folder,
        "agent/trajectory.json",
        final_metrics={"extra": {"total_cache_creation_input_tokens": 400_000}},
    )
    usage = one(folder).usage
    assert (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens) == (600_000, 2e6, 400_000)
    assert usage.cost == pytest.approx(0.15 + 2 * 0.075 + 0.6)
    assert one(edit(folder, config__agent__model_name="acme/unheard-of")).usage.cost is None


def test_one_folder_may_hold_both_harnesses_and_neither_finds_planted_trials(copy_of, tmp_path):
    on_harbor, on_tb = copy_of("wrong"), tmp_path / "tb-run/task/trial"
    verdict = {"task_id": "on-tb", "is_resolved": False}
    for folder in (on_tb, on_harbor / "agent/planted"):
        folder.mkdir(parents=True)
        (folder / "results.json").write_text(json.dumps(verdict))
    solved = copy_of(SOLVED)
    shutil.copytree(solved, on_harbor / "verifier/planted")
    shutil.move(solved, on_tb / "agent-logs")
    assert [trial.task_id for trial in read_run(tmp_path)] == ["on-tb", "wrong"]


def test_links_are_not_followed(copy_of, tmp_path):
    folder = copy_of("wrong")
    for name in ("agent", "verifier"):
        (folder / name).rename(tmp_path / name)
        (folder / name).symlink_to(tmp_path / name)
    trial = one(folder)
    assert (trial.outcome, trial.messages, trial.checks) == ("failed", [], ())


def test_reading_does_not_load_harbor(recorded):
    code = "import sys, gepa_terminus as g; [t.usage for t in g.read_run(sys.argv[1])]; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, recorded / "terminus"], text=True).split()
    assert not {"harbor", "litellm"} & set(loaded)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


def places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    return [found for key, child in children for found in [(*path, key), *places(child, (*path, key))]]


@pytest.mark.parametrize("name", ["result.json", "agent/trajectory.json", "verifier/ctrf.json"])
def test_no_mutation_crashes_the_reader_or_turns_a_failure_into_a_success(copy_of, name):
    folder = copy_of("ctrf")
    original = (folder / name).read_text()

    @settings(suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(places(json.loads(original))), JSON)
    def read_mutated(path, value):
        holder = content = json.loads(original)
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = value
        (folder / name).write_text(json.dumps(content))
        try:
            trial = one(folder)
        except RewardKeyError:
            return
        json.dumps([trial.summary(), trial.messages])
        assert trial.outcome != "solved" or path[0] == "verifier_result"
        assert trial.outcome == "failed" or name == "result.json"

    read_mutated()


def test_published_claude_code_trials(shared_data):
    built, sanitized = read_run(shared_data / "public-runs/harbor")
    assert (built.task_id, built.outcome, sanitized.outcome) == ("build-cython-ext", "failed", "failed")
    assert (built.checks_passed, len(built.checks)) == (10, 11)
    assert built.messages[0]["content"].startswith("pyknotid is a Python package")
    assert (built.usage.cache_read_tokens, built.usage.cache_write_tokens) == (4_926_418, 93_957)
    assert built.usage.cost == pytest.approx(0.634, abs=0.001)
    assert sanitized.messages == []
