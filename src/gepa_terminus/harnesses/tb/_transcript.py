"""A `tb` trial's transcript: from the episodes of an agent that logs them, or else from its screen."""

import re
from pathlib import Path

from gepa_terminus._util.files import parse_object, read_text
from gepa_terminus._util.redaction import redact
from gepa_terminus.harnesses._conversation import Step, calls_in, transcript_of, turn_of, with_start_output
from gepa_terminus.harnesses._native_logs import steps_in_log
from gepa_terminus.harnesses.tb._episodes import Episodes
from gepa_terminus.harnesses.tb._logs import agent_screen
from gepa_terminus.trial import Message, ToolCall, Transcript

# pytest fills the width on purpose with rules, progress lines and shortened summaries.
_BROKEN_LINE = re.compile(
    r"^(.{160})(?<!==|__|--|%\])(?<!_ _|\.\.\.)\n(?!E  |FAILED |PASSED |ERROR |==|__)", re.M
)


def read_transcript(folder: Path, seconds: float | None = None) -> Transcript:
    """The whole transcript, of an agent that worked for so many `seconds`."""
    if Episodes(folder):
        return episode_transcript(folder, seconds)
    screen = agent_screen(folder)
    reply = read_text(folder, "agent-logs/response.json")
    if "commands" in parse_object(reply):  # tb's naive agent makes one model call.
        steps = [
            Step("user", read_text(folder, "agent-logs/prompt.txt")),
            Step("assistant", reply, calls_in(reply), screen, calls_in_text=True),
        ]
    else:
        steps = steps_in_log(screen)
    return transcript_of(with_start_output(steps, folder), read_test_output(folder), seconds)


def episode_transcript(folder: Path, seconds: float | None = None) -> Transcript:
    episodes = Episodes(folder)
    messages = episodes.messages()
    calls = [calls_in(message["content"]) for message in messages if message["role"] == "assistant"]
    # A replayed history has turns from before the first episode.
    times = ([None] * len(calls) + episodes.seconds())[-len(calls) :] if calls else []
    return Transcript(
        messages=[Message(role=redact(m["role"]), content=redact(m["content"])) for m in messages],
        actions=[redact(_typed(turn)) for turn in calls],
        turns=list(map(turn_of, calls, times, strict=True)),
        seconds=seconds,
        test_output=redact(read_test_output(folder)),
    )


def _typed(calls: list[ToolCall]) -> str:
    keys = (call["text"] for call in calls)
    return "".join(key if key.endswith("\n") else f"{key} " for key in keys if key)


def read_test_output(folder: Path) -> str:
    """The tests' screen, with the lines that the terminal broke at 160 columns joined again."""
    return _BROKEN_LINE.sub(lambda match: match[1], read_text(folder, "panes/post-test.txt").strip())
