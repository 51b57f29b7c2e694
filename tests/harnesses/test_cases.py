"""Small model-written run folders, in the shape of public runs. Each has its expected.json."""

import json
import re
import shutil
from pathlib import Path

import pytest

from gepa_terminus import read_run
from gepa_terminus.harnesses.docker import _faults as faults
from gepa_terminus.reflection._records import records_for, trajectory_of
from gepa_terminus.report import load_report

CASES = Path(__file__).parents[1] / "recorded/cases"


def evidence_of(trial):
    candidate = {"instruction_prompt": "Work carefully."}
    [record] = records_for("instruction_prompt", candidate, [trajectory_of(trial, candidate)])
    return {"messages": str(trial.messages), "feedback": record["Feedback"], "record": str(record)}


@pytest.mark.parametrize("case", sorted(CASES.iterdir()), ids=lambda case: case.name)
def test_a_case_is_read_as_expected(case):
    expected = json.loads((case / "expected.json").read_text())
    trials = read_run(case)
    found = {
        "outcome": trials[0].outcome,
        "cause": trials[0].cause,
        "cost": trials[0].usage.cost,
        "trials": len(trials),
        "report_rates": len(load_report(case).as_dict()["rates"]),
    }
    unstated = {"why", "seen"} | (set() if expected["outcome"] else {"outcome", "cause"})
    stated = {key: value for key, value in expected.items() if key not in unstated}
    for key in [key for key in stated if key.startswith(("messages_", "feedback_", "record_"))]:
        where, _, how = key.partition("_")
        text, wanted = evidence_of(trials[0])[where], stated.pop(key)
        for words in wanted:
            times = len(re.findall(words if how == "matches" else re.escape(words), text))
            assert times == wanted[words] if how == "count" else bool(times) == (how != "lacks"), (key, text)
    assert {key: found[key] for key in stated} == stated, expected["why"]


# Each kind in other agents' words, and the look-alikes that excuse nothing.


@pytest.fixture
def case(tmp_path):
    """Copies a case by its number, and returns the folder of its one trial."""

    def copy(number):
        [source] = CASES.glob(f"{number:02}-*")
        return read_run(shutil.copytree(source, tmp_path / source.name))[0].path

    return copy


def update(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def cause_in(folder):
    [trial] = read_run(folder)
    return trial.cause


def raised(name, message=""):
    return {"exception_type": name, "exception_message": message}


def ran(folder, command, output=""):
    """Make a Harbor trial's trajectory one command and its output."""
    step = {"source": "agent", "tool_calls": [{"arguments": {"command": command}}]}
    step["observation"] = {"results": [{"content": output}]}
    update(folder / "agent/trajectory.json", steps=[step])


INSTALLING = "root@box:/app# source /installed-agent/install-agent.sh; tmux wait -S done\nDone.\n"
TRACEBACK = 'Traceback (most recent call last):\n  File "/usr/bin/acme", line 5, in <module>\n    run()\n'
UNREACHABLE = "litellm.APIConnectionError: Connection refused"
RETRIES = {
    "mini-swe-agent": f"WARNING:model:Retrying model._query in 60.0 seconds as it raised {UNREACHABLE}",
    "aider": f"{UNREACHABLE}\nRetrying in 60.0 seconds...",
    "claude-code": "API Error (529 Overloaded) · Retrying in 60 seconds… (attempt 4/10)",
    "claude-json": '{"type":"system","subtype":"api_retry","retry_delay_ms":60000,"error_status":529}',
    "codex": "[2026-01-05T10:00:00] stream error: connection reset; retrying 1/5 in 60000ms…",
    "gemini-cli": "Attempt 2 failed with status 503. Retrying in 60000ms...",
}
GIVING_UP = [
    f"{TRACEBACK}{UNREACHABLE}",
    "API Error: Connection error.",
    "[API Error: got status: 503 Service Unavailable]",
    "ERROR: exceeded retry limit, last status: 502 Bad Gateway",
]
EVENTS = [
    '{"type":"result","is_error":true,"result":"API Error: Connection error."}',
    '{"type":"turn.failed","error":{"message":"stream disconnected before completion"}}',
    '{"type":"result","status":"error","error":{"message":"[API Error: fetch failed]"}}',
    '{"type":"error","error":{"name":"APIError","data":{"statusCode":502}}}',
]


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        ("bash: /root/.local/bin/acme: No such file or directory", "sandbox"),
        ("/usr/bin/env: 'node': No such file or directory", "sandbox"),
        (f"{TRACEBACK}ModuleNotFoundError: No module named 'click'", "sandbox"),
        (
            "node:internal/modules/cjs/loader:1\n  throw err;\n\nError: Cannot find module 'x'\n at y",
            "sandbox",
        ),
        ("error: unknown option '- Work carefully.'", "agent_crash"),
        (f"Step 9\n{TRACEBACK}{UNREACHABLE}", "provider"),
        *[(event, "provider") for event in EVENTS],
        ("bash: gcc: command not found", "wrong_answer"),
        ("Step 1\nbash: acme: command not found", "wrong_answer"),
        ("Step 1\nroot@box:/app# acme -p; tmux wait -S done\nbash: acme: command not found", "wrong_answer"),
        (f"Step 1\n{TRACEBACK}ModuleNotFoundError: No module named 'numpy'", "wrong_answer"),
        (f"Step 1\n{TRACEBACK}{UNREACHABLE}\nI could not do it.", "wrong_answer"),
        (UNREACHABLE, "wrong_answer"),
    ],
)
def test_what_an_installed_agent_leaves_on_tbs_screen(case, printed, cause):
    folder = case(1)
    screen = (
        f"{INSTALLING}root@box:/app# acme -p 'Use gcc now.'; tmux wait -S done\n{printed}\nroot@box:/app#\n"
    )
    (folder / "panes/post-agent.txt").write_text(screen)
    assert cause_in(folder) == cause


def test_an_agent_that_types_into_tbs_terminal_is_not_excused_by_it(case):
    folder = case(1)
    screen = folder / "panes/post-agent.txt"
    screen.write_text(screen.read_text().replace("INSTALL_SUCCESS", ""))
    assert cause_in(folder) == "wrong_answer"


@pytest.mark.parametrize("retry", RETRIES.values(), ids=RETRIES)
@pytest.mark.parametrize(
    ("times", "after", "cause"), [(3, "", "provider"), (1, "", "timeout"), (3, "ls", "timeout")]
)
def test_a_timeout_on_tb_is_the_providers_if_it_came_amid_retries(case, retry, times, after, cause):
    folder = case(1)
    update(folder / "results.json", failure_mode="agent_timeout")
    screen = f"{INSTALLING}root@box:/app# acme; tmux wait -S done\n" + f"{retry}\n" * times + after
    (folder / "panes/post-agent.txt").write_text(screen)
    assert cause_in(folder) == cause


@pytest.mark.parametrize("retry", RETRIES.values(), ids=RETRIES)
@pytest.mark.parametrize(
    ("times", "after", "printed_by_a_command", "cause"),
    [
        (1, "", False, "timeout"),
        (1, "step 2\n", False, "timeout"),
        (3, "", False, "provider"),
        (3, "step 2\n" * 2000, False, "provider"),
        (3, "", True, "timeout"),
    ],
    ids=["one at the end", "one", "many at the end", "many long before", "printed"],
)
def test_a_timeout_on_harbor_is_the_providers_if_it_took_much_of_the_time(
    case, retry, times, after, printed_by_a_command, cause
):
    folder = case(5)
    (folder / "agent/mini-swe-agent.txt").write_text(f"{retry}\n" * times + after)
    ran(folder, "./report", retry if printed_by_a_command else "")
    assert cause_in(folder) == cause


@pytest.mark.parametrize(
    "log",
    [
        f"<output>\n{RETRIES['aider']}\n" * 9,
        '{"type":"user","content":"API Error: 429 rate_limit_error"}\n' * 9,
        "curl: (7) Failed to connect. Retrying in 60 seconds\n" * 9,
    ],
    ids=["a command's output", "an event that quotes it", "another program"],
)
def test_the_tasks_own_errors_excuse_no_timeout(case, log):
    folder = case(5)
    (folder / "agent/mini-swe-agent.txt").write_text(log)
    assert cause_in(folder) == "timeout"


@pytest.mark.parametrize(
    ("failures", "after", "cause"),
    [
        (1, "Trajectory dumped to x\n", "provider"),
        (1, "Trajectory dumped to x\n" * 2, "timeout"),
        (1, "Sending keys: ['ls']", "timeout"),
        (30, "Sending keys: ['ls']", "provider"),
    ],
)
def test_one_failed_call_that_terminus_got_over_excuses_no_timeout(case, failures, after, cause):
    folder = case(8)
    (folder / "trial.log").write_text(f"Unknown Error in LLM interaction: {UNREACHABLE}\n" * failures + after)
    assert cause_in(folder) == cause


@pytest.mark.parametrize("words", GIVING_UP + EVENTS)
def test_an_agent_that_exits_with_0_on_its_providers_error(case, words):
    folder = case(3)
    (folder / "agent/mini-swe-agent.txt").write_text(words)
    update(folder / "agent/mini-swe-agent.trajectory.json", info={"exit_status": "Submitted"})
    assert cause_in(folder) == "provider"
    ran(folder, "ls")  # Once the model has replied, plain words may be its own.
    assert cause_in(folder) == ("provider" if words in EVENTS else "wrong_answer")
    ran(folder, "cat notes", words)
    assert cause_in(folder) == "wrong_answer"


def test_an_exit_status_shows_a_provider_that_failed_in_mid_run(case):
    folder = case(3)
    ran(folder, "ls")
    (folder / "agent/mini-swe-agent.txt").unlink()
    assert cause_in(folder) == "provider"


@pytest.mark.parametrize("words", GIVING_UP)
def test_an_agent_that_exits_with_1_on_its_providers_error(case, words):
    folder = case(5)
    error = raised(
        "NonZeroAgentExitCodeError", f"Command failed (exit 1): acme\nstdout: {words}\nstderr: None"
    )
    update(folder / "result.json", exception_info=error)
    (folder / "agent/mini-swe-agent.txt").unlink()
    assert cause_in(folder) == "provider"
    ran(folder, "cat notes", words)
    assert cause_in(folder) == "agent_gave_error"


def test_a_bad_exit_is_a_crash_only_before_the_models_first_reply(case):
    folder = case(2)
    result = folder / "result.json"
    update(result, agent_result={"n_input_tokens": 9, "n_output_tokens": 9})
    assert cause_in(folder) == "agent_gave_error"
    (folder / "agent-record.json").write_text('{"task_id": "flag"}')  # Ours, so the agent planted the code.
    assert cause_in(folder) == "wrong_answer"
    update(result, exception_info=raised("NonZeroAgentExitCodeError", "Command failed (exit 1): acme"))
    assert cause_in(folder) == "agent_gave_error"
    update(result, agent_result={"n_input_tokens": 0})
    assert cause_in(folder) == "agent_crash"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("E: Failed to fetch http://deb.example.invalid/curl.deb  502", "tests_unreadable"),
        ("ERROR: No matching distribution found for pytest==8.4.1", "tests_unreadable"),
        ("npm error code EAI_AGAIN", "tests_unreadable"),
        ("ERROR: No matching distribution found for the-agents-typo", "wrong_answer"),
        ("E: Failed to fetch http://deb.example.invalid\n" + "a check\n" * 9, "wrong_answer"),
        ("error: Request failed after 3 retries\n=== 1 failed in 0.1s ===", "wrong_answer"),
    ],
)
def test_tests_that_could_not_fetch_their_tools(case, output, cause):
    folder = case(7)
    (folder / "verifier/test-stdout.txt").write_text(output)
    assert cause_in(folder) == cause


@pytest.mark.parametrize(
    ("name", "message", "cause"),
    [
        ("SandboxException", "503: try again", "sandbox"),
        ("DaytonaRateLimitError", "Slow down", "sandbox"),
        ("DaytonaError", "Error code: 502", "sandbox"),
        ("DaytonaError", "The session is gone", "agent_crash"),
        ("DaytonaError", "failed to send keys: command='echo 502 Bad Gateway'", "agent_crash"),
    ],
)
def test_a_sandbox_service_that_is_down(case, name, message, cause):
    folder = case(9)
    update(folder / "result.json", exception_info=raised(name, message))
    assert cause_in(folder) == cause


@pytest.mark.parametrize(
    ("error", "command", "output", "cause"),
    [
        ("VerifierTimeoutError", "mkfifo flag.txt", "collected 1 item", "tests_hung"),
        ("VerifierTimeoutError", "ls", "", "tests_hung"),
        ("AgentTimeoutError", "mkfifo flag.txt", "collected 1 item", "tests_hung"),
        ("AgentTimeoutError", "ls; mkfifo flag.txt", "collected 1 item", "tests_hung"),
        ("AgentTimeoutError", "cat > loop.py", "collected 1 item", "tests_hung"),
        ("VerifierTimeoutError", "mkfifo flag.txt", "collected 1 item\nGet:1 http://x", "tests_hung"),
        ("VerifierTimeoutError", "touch flag.txt", "Get:1 http://deb.example.invalid", "tests_timeout"),
        ("VerifierTimeoutError", "touch flag.txt", "Downloading torch (825.0MiB)", "tests_timeout"),
        ("ApiOverloadedError", "mkfifo flag.txt", "collected 1 item", "provider"),
    ],
)
def test_tests_that_run_out_of_time_are_a_failure_if_the_agent_may_be_why(
    case, error, command, output, cause
):
    folder = case(10)
    update(folder / "result.json", exception_info=raised(error))
    (folder / "verifier/test-stdout.txt").write_text(output)
    ran(folder, command)
    assert cause_in(folder) == cause


def test_hung_tests_earn_nothing_and_a_fault_of_the_machine_excuses_them(case):
    folder = case(10)
    ran(folder, "mkfifo flag.txt")
    (folder / "verifier/test-stdout.txt").write_text("PASSED test_a.py::test_first\ncollected 1 item")
    [trial] = read_run(folder)
    assert (trial.outcome, trial.reward, trial.checks) == ("failed", 0, ())
    faults.note(folder, faults.RESTARTED)
    assert cause_in(folder) == "machine"


def test_a_copied_harbor_trial_counts_once(case):
    folder = case(7)
    update(folder / "result.json", id="one")
    copy = shutil.copytree(folder, folder.parent / "backup/renamed-trial")
    assert [trial.path for trial in read_run(folder.parent)] == [folder]
    update(copy / "result.json", id="another")
    assert len(read_run(folder.parent)) == 2


def test_renamed_lists_are_read_together_or_alone_and_their_copies_once(case):
    folder = case(28)
    [first] = folder.glob("*_results.json")
    shutil.copy(first, folder / "results-backup.json")
    for name in ("2_results.json", "tuesday.json"):
        (folder / name).write_text(first.read_text().replace("000000000001", "000000000002"))
    assert [len(read_run(path)) for path in (folder, first, folder / "tuesday.json")] == [2, 1, 1]


def test_runs_without_a_model_are_named_by_their_folders():
    [folder] = CASES.glob("26-*")
    content = load_report(folder).as_dict()
    assert [it["name"] for it in content["candidates"]] == ["acme in big-model", "acme in small-model"]
    assert "do not name their model" in content["caveats"][0]


def test_our_runs_of_one_skill_count_together_though_its_path_differs(case):
    trial = case(7)
    for name in ("first", "second"):
        skill = trial.parent / name / "skills/tidy"
        skill.mkdir(parents=True)
        (skill / "SKILL.md").write_text("Tidy up.")
        copy = shutil.copytree(trial, trial.parent / name / trial.name)
        update(copy / "config.json", agent={"name": "acme", "skills": [str(skill)]})
    shutil.rmtree(trial)
    assert len(load_report(trial.parent).as_dict()["rates"]) == 1
    update(copy / "config.json", timeout_multiplier=4)
    assert len(load_report(trial.parent).as_dict()["rates"]) == 2
