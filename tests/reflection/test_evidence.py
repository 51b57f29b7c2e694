"""What a shortened history keeps of an agent's turns and of its first message."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import Transcript, Trial, diagnose, read_run
from gepa_terminus.harnesses._conversation import Step, transcript_of
from gepa_terminus.harnesses._parts import SKILLS_HEADING
from gepa_terminus.reflection._feedback import explain
from gepa_terminus.reflection._history import condense
from gepa_terminus.reflection._records import records_for, trajectory_of

TASK = "Build the project in /app."
SCRIPT = "A script ran in the terminal before you began, and printed:"
TOOLS = "These tools of your own are on your PATH:\n- peek"
SKILLS = f"{SKILLS_HEADING}\n- builds"
FRAMES = {
    "installed": "{}",
    "terminus-1": "Your task:\n{}\n\nAnswer each turn with a single JSON object and nothing else.\nFRAME",
    "terminus-2": "FRAME\n\nTask Description:\n{}\n\nCurrent terminal state:\nFRAME",
}


def turn(command, output="", why="", seconds=None, **call):
    return Step("assistant", why, [{"text": command, **call}], output, seconds=seconds)


def noise(number, n_lines=100):
    return "\n".join(f"row {line} of table {number}" for line in range(n_lines))


def history_of(*steps, opening=TASK, task=TASK, budget=30_000):
    transcript = transcript_of([Step("user", opening), *steps], "", None)
    history = condense(transcript.messages, task=task, prompt="", budget=budget, turns=transcript.turns)
    assert sum(len(message["content"]) for message in history) <= budget
    return "\n".join(message["content"] for message in history)


def test_a_turn_shows_its_time_reasoning_command_and_status_once():
    steps = turn("make", "no rule", "I build.", 75, exit_status=2), turn("ls", keystrokes=True, wait=30)
    assert history_of(*steps).splitlines() == [
        *(f"Task: {TASK}", "[turn 1, 1m 15s]", "I build.", "$ make  [exit 2]", "no rule"),
        *("[turn 2]", "$ ls  [no Enter, waits 30s]"),
    ]


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 300), st.integers(0, 2)), max_size=40))
def test_every_command_and_status_is_kept_however_long_the_rest_is(sizes):
    steps = [
        turn(f"step-{n} {'x ' * words}", noise(n, rows), noise(-n, words), exit_status=status)
        for n, (words, rows, status) in enumerate(sizes)
    ]
    commands = [line for line in history_of(*steps, budget=6000).splitlines() if line.startswith("$ ")]
    assert [(line.split()[1], line[-8:]) for line in commands] == [
        (f"step-{n}", f"[exit {status}]") for n, (_, _, status) in enumerate(sizes)
    ]


@given(st.lists(st.tuples(st.text(), st.text(), st.integers(0, 200)), max_size=30), st.integers(300, 3000))
def test_any_budget_holds_and_ends_with_the_last_turn(turns, budget):
    steps = [turn(command * times, output * times, output) for command, output, times in turns]
    history = history_of(*steps, turn("last"), opening=f"{TASK}\n{SCRIPT}\n{noise(0)}", budget=budget)
    assert history.endswith("$ last")


def test_the_room_goes_to_an_error_and_to_what_came_just_before():
    steps = [turn(f"step-{n}", noise(n)) for n in range(40)]
    steps[20].output = f"{noise(20)}\nfatal: the index is corrupt\n{noise(20.5)}"
    history = history_of(*steps, budget=8000)
    assert "fatal: the index is corrupt" in history
    assert history.count("table 19\n") > 3 * history.count("table 10\n")


def test_a_long_output_is_said_once_and_claude_codes_reminders_not_at_all():
    output = f"{noise(0, 9)}\n<system-reminder>Be careful.</system-reminder>"
    history = history_of(turn("cat a", output), turn("ls", "a"), turn("cat ./a", output))
    assert (history.count("row 3 "), history.count("careful")) == (1, 0)
    assert history.endswith("[as on turn 1]")


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_what_the_agents_files_added_follows_the_task_without_the_frame(frame):
    added = f"{SCRIPT}\ngcc 14\n\n{TOOLS}\n\n{SKILLS}"
    opening, wanted = frame.format(f"{TASK}\n\n{added}"), f"Task: {TASK}\n" + added.replace("\n\n", "\n")
    assert history_of(opening=opening) == history_of(opening=opening, task=f"{TASK}\n\n{added}") == wanted
    assert history_of(opening=opening, task="").endswith(wanted.removeprefix("Task: "))


@pytest.mark.parametrize("case", ["11", "12", "15"])
def test_a_scripts_output_is_shown_though_the_log_lacks_the_first_message(tmp_path, case):
    [source] = (Path(__file__).parents[1] / "recorded/cases").glob(f"{case}-*")
    [trial] = read_run(shutil.copytree(source, tmp_path / "run"))
    (trial.path / "start-output.txt").write_text("gcc 14")
    [record] = records_for("prompt", {"prompt": ""}, [trajectory_of(trial, {})])
    assert record["Message History"][0]["content"].endswith(f"{SCRIPT}\ngcc 14")


def test_a_task_that_is_not_known_is_found_in_terminus_2s_frame():
    assert history_of(opening=FRAMES["terminus-2"].format(TASK), task="") == f"Task: {TASK}"


@pytest.mark.parametrize(("n_turns", "budget", "most"), [(1, 30_000, 4200), (30, 8000, 1200)])
def test_a_scripts_long_output_is_bounded_and_keeps_its_ends_and_errors(n_turns, budget, most):
    printed = f"first\n{noise(0, 900)}\nbash: jq: command not found\n{noise(1, 900)}\nlast"
    steps = [turn(f"step-{n}", noise(n + 2)) for n in range(n_turns)]
    history = history_of(*steps, opening=f"{TASK}\n{SCRIPT}\n{printed}\n{TOOLS}", budget=budget)
    opening = history.partition("[turn 1]")[0]
    assert len(opening) <= most
    assert all(part in opening for part in (f"{SCRIPT}\nfirst", "jq: command not found", f"last\n{TOOLS}"))


@pytest.mark.parametrize(
    ("steps", "facts", "pattern"),
    [
        (
            [turn("ls", seconds=5), turn("make", seconds=590), turn("ls", seconds=5)],
            ["Turn 3 took 9m 50s: it sent 'make'."],
            "slow-turn",
        ),
        (
            [turn("ls", seconds=5), turn("make")],
            [
                "No turn took more than 5s.",
                "Another 9m 55s passed outside the timed turns. On the last, it sent 'make'.",
            ],
            "slow-turn",
        ),
        (
            [turn("", seconds=50, keystrokes=True, wait=45)] * 12,
            ["No turn took more than 50s.", "In all it asked to wait 9m 00s for its commands."],
            "long-waits",
        ),
        ([turn(f"step-{n}", seconds=20) for n in range(30)], ["No turn took more than 20s."], "timeout"),
        ([turn("ls"), turn("make")], [], "timeout"),
    ],
)
def test_a_timeout_says_where_the_time_went(steps, facts, pattern):
    trial = Trial(task_id="a", cause="timeout", transcript=transcript_of([turn("pwd"), *steps], "", 600))
    worked = f"The agent worked for 10m 00s, over {len(steps) + 1} turns."
    assert explain(trial, trial.transcript).splitlines()[1:] == [worked, *facts]
    assert diagnose([trial]).patterns[0].name == pattern


@pytest.mark.parametrize(("status", "pattern"), [(137, "error-left"), (0, "wrong-answer")])
def test_an_exit_status_shows_a_failure_that_printed_no_error(status, pattern):
    transcript = transcript_of([turn("./train", "epoch 1", exit_status=status)], "", None)
    [found] = diagnose([Trial(task_id="a", outcome="failed", transcript=transcript)]).patterns
    assert found.name == pattern


def test_an_old_studys_transcript_gets_its_commands_from_its_actions():
    messages = [{"role": "assistant", "content": "I look."}]
    trial = Trial(task_id="a", outcome="failed", transcript=Transcript(messages=messages, actions=["ls"]))
    assert trajectory_of(trial, {})["turns"] == [{"calls": [{"text": "ls"}], "seconds": None}]


def logged_commands(folder):
    """The commands in a public trial's files, read without the library."""
    for file in folder.glob("agent-logs/episode-*/response.json"):
        yield from (command["keystrokes"] for command in json.loads(file.read_text())["commands"])
    for file in folder.glob("agent/trajectory.json"):
        calls = [
            call for step in json.loads(file.read_text())["steps"] for call in step.get("tool_calls", [])
        ]
        yield from (call["arguments"]["command"] for call in calls if call["function_name"] == "Bash")


def test_every_command_of_a_failed_public_trial_is_in_its_history(shared_data):
    candidate, checked = {"instruction_prompt": ""}, 0
    for trial in read_run(shared_data / "public-runs"):
        if trial.outcome == "failed" and (commands := list(logged_commands(trial.path))):
            [record] = records_for("instruction_prompt", candidate, [trajectory_of(trial, candidate)])
            history = "\n".join(message["content"] for message in record["Message History"])
            assert [it for it in commands if f"$ {it.rstrip()}" not in history] == [], trial.task_id
            checked += 1
    assert checked == 7
