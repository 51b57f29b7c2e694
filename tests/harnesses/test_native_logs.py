"""The logs of installed agents, which are model-written in the shape of each program's own."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import read_run
from gepa_terminus.harnesses._conversation import Step, calls_in, note_times, reasoning_in, transcript_of
from gepa_terminus.harnesses._native_logs import steps_in_log
from gepa_terminus.harnesses.harbor._trajectory import conversation_of

CASES = Path(__file__).parents[1] / "recorded/cases"
WHY, COMMAND, OUTPUT = "First I build it.", "make 'all'", "no rule"


def lines(*events):
    return "\n".join(map(json.dumps, events))


def said(role, *blocks, **fields):
    return {"type": role, "message": {"role": role, "content": list(blocks)}, **fields}


def claude_code(command, output=f"Exit code 2\n{OUTPUT}"):
    return lines(
        said("assistant", {"type": "thinking", "thinking": WHY}),
        said("assistant", {"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": command}}),
        said("assistant", {"type": "text", "text": "A subagent's."}, parent_tool_use_id="b"),
        said("user", {"type": "tool_result", "tool_use_id": "a", "content": output, "is_error": True}),
    )


def codex(command):
    item = {"type": "command_execution", "id": "a", "command": command}
    return lines(
        {"type": "item.completed", "item": {"type": "reasoning", "text": WHY}},
        {"type": "item.started", "item": item},
        {"type": "item.completed", "item": item | {"aggregated_output": OUTPUT, "exit_code": 2}},
    )


def chat(command):
    call = {"id": "a", "function": {"name": "bash", "arguments": json.dumps({"command": command})}}
    return lines(
        {"role": "assistant", "content": WHY, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": OUTPUT},
    )


def cursor(command):
    shell = {"args": {"command": command}}
    return lines(
        said("assistant", {"type": "text", "text": WHY}),
        {"subtype": "started", "call_id": "a", "tool_call": {"shellToolCall": shell}},
        {"subtype": "completed", "call_id": "a", "tool_call": {"shellToolCall": shell | {"result": OUTPUT}}},
    )


LOGS = {
    "claude-code": (claude_code(COMMAND), 2),
    "codex": (codex(f'bash -lc "{COMMAND}"'), 2),
    "chat": (chat(COMMAND), None),
    "cursor": (cursor(COMMAND), None),
    "codex as text": (
        f'OpenAI Codex\n{WHY}\nexec\nbash -lc "{COMMAND}" in /app exited 2 in 9ms:\n{OUTPUT}',
        2,
    ),
    "mini-swe-agent": (f"{WHY}\n```bash\n{COMMAND}\n```\n<returncode>2</returncode>\n{OUTPUT}", 2),
    "goose": (f"{WHY}\n─── shell | developer ───\ncommand: {COMMAND}\n\n{OUTPUT}", None),
    "aider": (f"Aider v0.86\n{WHY}\nRunning {COMMAND}\n{OUTPUT}", None),
    "openhands": (f"{WHY}\nCOMMAND:\n{COMMAND}\n10:00:01 - OBSERVATION\n{OUTPUT}", None),
    "opencode": (f"{WHY}\n|  Bash     {COMMAND}\n{OUTPUT}", None),
}


@pytest.mark.parametrize(("log", "status"), LOGS.values(), ids=LOGS)
def test_a_log_gives_the_reasoning_the_command_and_what_came_back(log, status):
    [step] = steps_in_log(log)
    [call] = step.calls
    assert (call["text"], call.get("exit_status")) == (COMMAND, status)
    assert step.text.endswith(WHY)
    assert step.output.endswith(OUTPUT)


@given(st.sampled_from([claude_code, chat, cursor]), st.lists(st.text(min_size=1), min_size=1, max_size=5))
def test_any_commands_come_back_as_they_were_logged(write, commands):
    steps = steps_in_log("\nnoise\n{\n".join(map(write, commands)))
    assert [call["text"] for step in steps for call in step.calls] == commands


def test_a_log_in_no_known_format_is_kept_whole_and_claims_no_turns():
    transcript = transcript_of(steps_in_log("I did \x1b[1mthis\x1b[0m.\nThen that."), "", None)
    assert transcript.messages == [{"role": "assistant", "content": "I did this.\nThen that."}]
    assert transcript.turns == transcript.actions == []


def mutated(data, value):
    """The JSON value with some of its parts, at any depth, replaced by others."""
    if data.draw(st.integers(0, 9)) == 9:
        return data.draw(st.sampled_from([None, True, -1, 1e308, "", "\ud800", [], [None], {}, {"text": 1}]))
    if isinstance(value, dict):
        return {key: mutated(data, item) for key, item in value.items()}
    return [mutated(data, item) for item in value] if isinstance(value, list) else value


def assert_sound(steps):
    transcript = transcript_of(steps, "", None)
    replies = [message for message in transcript.messages if message["role"] == "assistant"]
    assert len(transcript.turns) == len(transcript.actions)
    assert len(transcript.turns) == len(replies) or (len(replies), transcript.turns) == (1, [])
    assert type(transcript).model_validate_json(transcript.model_dump_json()) == transcript


@pytest.mark.parametrize("write", [claude_code, codex, chat, cursor])
@given(data=st.data())
def test_garbled_events_still_give_a_transcript_that_can_be_stored(write, data):
    events = [mutated(data, json.loads(line)) for line in write(COMMAND).splitlines()]
    assert_sound(steps_in_log(lines(*events)))


@given(
    st.sampled_from([log for log, _ in LOGS.values()]), st.integers(0, 400), st.integers(0, 400), st.text()
)
def test_so_does_a_log_with_a_hole(log, start, length, filling):
    assert_sound(steps_in_log(log[:start] + filling + log[start + length :]))


@pytest.mark.parametrize("case", ["16", "17", "18", "23"])
@given(data=st.data())
def test_so_does_a_garbled_trajectory(case, data):
    [file] = CASES.glob(f"{case}-*/*/agent/trajectory.json")
    steps = [mutated(data, step) for step in json.loads(file.read_text())["steps"]]
    assert_sound(conversation_of([step for step in steps if isinstance(step, dict)], None))


def test_claude_codes_words_and_their_call_are_one_turn():
    call = {"function_name": "Bash", "arguments": {"command": COMMAND}}
    words = {"source": "agent", "message": WHY}
    steps = conversation_of([words, {"source": "agent", "tool_calls": [call]}, words], None)
    assert [(step.text, step.calls) for step in steps] == [(WHY, [{"text": COMMAND}]), (WHY, [])]


@given(st.lists(st.text(st.characters(exclude_characters="<{", codec="utf-8")), min_size=1, max_size=4))
def test_a_terminus_reply_splits_into_its_keys_and_its_reasoning(keys):
    as_json = json.dumps({"plan": WHY, "commands": [{"keystrokes": it, "duration": 2} for it in keys]})
    as_xml = "".join(f'<keystrokes duration="2">{it}</keystrokes>' for it in keys)
    for reply in (f"```json\n{as_json}\n```", f"<response>{WHY}<commands>{as_xml}</commands></response>"):
        calls = calls_in(reply)
        assert calls == [{"text": it, "keystrokes": True, "wait": 2} for it in keys]
        assert reasoning_in(reply, calls) == WHY


@pytest.mark.parametrize("stamps", [(0, 1, 51), (0, 50, 52)], ids=["stamped before", "stamped after"])
def test_a_turn_gets_the_time_of_its_own_wait_whenever_it_was_stamped(stamps):
    calls = [[], [{"text": "make", "wait": 45}], [{"text": "ls", "wait": 1}]]
    steps = [
        Step("assistant", "", it, timestamp=f"2026-01-01T10:00:{s:02}")
        for it, s in zip(calls, stamps, strict=True)
    ]
    note_times(steps, "2026-01-01T10:00:53")
    assert [step.seconds for step in steps[1:]] == [50, 2]


@pytest.fixture
def without_trajectory(tmp_path):
    """A Harbor trial of an agent by name, with an empty log folder."""

    def make(agent):
        [source] = CASES.glob("12-*/flag__*")
        folder = shutil.copytree(source, tmp_path / source.name, ignore=shutil.ignore_patterns("agent"))
        result = json.loads((folder / "result.json").read_text()) | {"agent_info": {"name": agent}}
        (folder / "result.json").write_text(json.dumps(result))
        (folder / "agent").mkdir()
        return folder

    return make


def test_harbors_converter_reads_a_copy_of_the_agents_record(without_trajectory):
    folder = without_trajectory("mini-swe-agent")
    call = json.loads(chat(COMMAND).splitlines()[0])
    messages = [{"role": "system", "content": "Be good."}, {"role": "user", "content": "Build."}, call]
    messages.append({"role": "tool", "tool_call_id": "a", "content": OUTPUT})
    (folder / "agent/mini-swe-agent.trajectory.json").write_text(json.dumps({"messages": messages}, indent=1))
    before = sorted(folder.rglob("*"))
    transcript = read_run(folder)[0].transcript
    assert (transcript.actions, transcript.messages[-1]["content"]) == ([COMMAND], OUTPUT)
    assert sorted(folder.rglob("*")) == before


def test_the_log_with_the_commands_is_chosen_and_no_link_is_followed(without_trajectory, tmp_path):
    folder = without_trajectory("acme")
    (folder / "agent/debug.log").write_text("chatter\n" * 1000)
    (folder / "agent/acme.txt").write_text(claude_code(COMMAND, "sk-" + "abcdefgh" * 4))
    (tmp_path / "outside.txt").write_text(f"{chat('one')}\n{chat('two')}")
    (folder / "agent/link.txt").symlink_to(tmp_path / "outside.txt")
    transcript = read_run(folder)[0].transcript
    assert (transcript.actions, transcript.messages[-1]["content"]) == ([COMMAND], "[redacted]")


@pytest.mark.parametrize("padding", [0, 100_000], ids=["short logs", "long logs"])
@pytest.mark.parametrize("key", ["start_time", "api_call_start_time"])
def test_tbs_turns_are_timed_from_one_request_to_the_next(tmp_path, key, padding):
    [trial] = read_run(shutil.copytree(CASES / "11-tb-installed-agent-transcript", tmp_path / "case"))
    for number, second in enumerate([0, 40, 43]):
        (episode := trial.path / f"agent-logs/episode-{number}").mkdir(parents=True)
        debug = {key: f"2026-01-01 10:00:{second:02}", "note": f'"{key}": "1999-01-01"' + " " * padding}
        (episode / "debug.json").write_text(json.dumps(debug))
        (episode / "response.json").write_text(json.dumps({"commands": [{"keystrokes": f"step {number}\n"}]}))
    assert [turn["seconds"] for turn in trial.transcript.turns] == [40, 3, None]
