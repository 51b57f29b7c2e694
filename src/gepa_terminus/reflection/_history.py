"""A conversation, cut down to what a reader needs: every command, and the output that matters most."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from gepa_terminus._util.redaction import redact
from gepa_terminus._util.text import duration
from gepa_terminus.harnesses._conversation import PARSE_ERROR, action_of, reasoning_in
from gepa_terminus.reflection._error_lines import is_error
from gepa_terminus.reflection._excerpts import Excerpt, cut, share
from gepa_terminus.reflection._opening import opening_excerpts
from gepa_terminus.reflection._repeats import Screens
from gepa_terminus.reflection._turns import Exchange, exchanges_in, turns_of
from gepa_terminus.trial import Message, ToolCall, Transcript, Turn

_SHORTEST_LOOP = 5
_SHORTEST_REPEAT = 80
_COMMAND_CHARS = 60
"""Every command gets this much before any output gets room."""
_BRIEF_CHARS = 200
_ERROR_CHARS = 1500
_HEADING = re.compile(r"\[turn (\d+)")
_KEY_NAME = re.compile(r"[CM]-.|Enter|Escape|Tab|Up|Down|")
_NOTICE = "[To fit, some output and reasoning are cut or left out.]"


@dataclass
class _Entry:
    """One turn of the history. Only its `heading` and `notes` cannot be cut."""

    heading: str
    reasoning: Excerpt
    output: Excerpt
    calls: list[ToolCall] = field(default_factory=list)
    commands: list[Excerpt] = field(default_factory=list)
    seconds: float = 0
    role: str = "assistant"
    went_wrong: bool = False

    @property
    def notes(self) -> list[str]:
        return list(map(_note, self.calls))

    @property
    def excerpts(self) -> list[Excerpt]:
        return [self.reasoning, *self.commands, self.output]

    @property
    def frame_chars(self) -> int:
        return len(self.heading) + sum(len(f"\n$ {note}") for note in self.notes)

    @property
    def least_chars(self) -> int:
        return self.frame_chars + sum(min(len(it.text), _COMMAND_CHARS) + 1 for it in self.commands)

    def messages(self) -> list[Message]:
        commands = [
            f"{'' if call.get('tool') else '$ '}{_start_of(command)}{note}"
            for call, command, note in zip(self.calls, self.commands, self.notes, strict=True)
        ]
        reply = "\n".join(filter(None, [self.heading, str(self.reasoning), *commands]))
        pairs = ((self.role, reply), ("user", str(self.output)))
        return [Message(role=role, content=content) for role, content in pairs if content]


def condense(
    messages: Sequence[Message],
    *,
    task: str,
    prompt: str,
    budget: int,
    turns: Sequence[Turn] = (),
    numbered: bool = False,
) -> list[Message]:
    """State the task once, drop what repeats, and only then cut what is left to `budget` characters.

    Turns are `numbered` on request, and wherever there are commands.
    """
    opening, exchanges = exchanges_in(messages)
    if len(turns) != len(exchanges):
        turns = turns_of(Transcript(messages=list(messages)))
    statement, sections = opening_excerpts(opening, task, prompt)
    numbered = numbered or any(turn["calls"] for turn in turns)
    entries = _entries(exchanges, turns, Screens(opening, task, prompt), numbered)
    if _whole_chars([statement, *sections], entries) > budget:
        entries = _without_loops(entries)
    if _whole_chars([statement, *sections], entries) > budget:
        entries = _fit(statement, sections, entries, budget)
    else:
        for excerpt in [statement, *sections, *(it for entry in entries for it in entry.excerpts)]:
            excerpt.chars = len(excerpt.text)
    first = "\n".join(filter(None, [cut(statement.text, statement.chars), *map(str, sections)]))
    history = [Message(role="user", content=first)] if first else []
    return history + [message for entry in entries for message in entry.messages()]


def turns_shown(history: Sequence[Message]) -> list[int]:
    """The numbers of the turns that a numbered history has kept."""
    replies = (message["content"] for message in history if message["role"] == "assistant")
    return [int(heading[1]) for heading in map(_HEADING.match, replies) if heading]


def _entries(
    exchanges: list[Exchange], turns: Sequence[Turn], screens: Screens, numbered: bool
) -> list[_Entry]:
    first_said: dict[str, int] = {}

    def once(text: str, number: int) -> Excerpt:
        first = first_said.setdefault(text, number) if len(text) >= _SHORTEST_REPEAT else number
        return Excerpt(redact(text) if first == number else f"[as on turn {first}]")

    entries = []
    for number, ((reply, answers), turn) in enumerate(zip(exchanges, turns, strict=True), start=1):
        calls, seconds = turn["calls"], turn["seconds"] or 0
        output = "\n".join(screens.news(answer, action_of(calls)) for answer in answers)
        if output.startswith(PARSE_ERROR):  # Nothing ran, and the reply's form is what went wrong.
            calls, said = [], reply
        else:
            said = reasoning_in(reply, calls)
        took = f", {duration(seconds)}" if seconds >= 1 else ""
        entries.append(
            _Entry(
                heading=f"[turn {number}{took}]" if numbered else "",
                reasoning=once(said, number),
                output=once(output, number),
                calls=calls,
                commands=[once(call["text"].removesuffix("\n"), number) for call in calls],
                seconds=seconds,
                went_wrong=any(call.get("exit_status") for call in calls)
                or any(map(is_error, output.split("\n"))),
            )
        )
    return entries


def notes_on(call: ToolCall) -> list[str]:
    """What a call's text does not show: its exit status, a missing Enter and a long wait."""
    notes = [f"exit {call['exit_status']}"] if "exit_status" in call else []
    if call.get("keystrokes") and not (call["text"].endswith("\n") or _KEY_NAME.fullmatch(call["text"])):
        notes.append("no Enter")
    if (wait := call.get("wait", 0)) > 1 or (wait and not call["text"]):
        notes.append(f"waits {wait:g}s")
    return notes


def _note(call: ToolCall) -> str:
    return f"  [{', '.join(notes)}]" if (notes := notes_on(call)) else ""


def _start_of(command: Excerpt) -> str:
    """A command says what it does at its start."""
    text, chars = command.text, command.chars
    if chars < min(len(text), _BRIEF_CHARS):
        return f"{text[: max(chars - 5, 0)]}[...]"
    return cut(text, chars)


def _whole_chars(opening: list[Excerpt], entries: list[_Entry]) -> int:
    sizes = (entry.frame_chars + sum(len(it.text) + 1 for it in entry.excerpts) for entry in entries)
    return sum(len(it.text) + 1 for it in opening) + sum(sizes)


def _remark(words: str) -> _Entry:
    return _Entry(words, Excerpt(""), Excerpt(""), role="user")


def _without_loops(entries: list[_Entry]) -> list[_Entry]:
    """Of many turns in a row that do the same thing, keep the first two and the last."""
    kept: list[_Entry] = []
    for _, alike in groupby(entries, key=lambda entry: entry.calls or entry.reasoning.text):
        loop = list(alike)
        if len(loop) >= _SHORTEST_LOOP:
            took = f", {duration(seconds)}" if (seconds := sum(it.seconds for it in loop[2:-1])) else ""
            loop[2:-1] = [_remark(f"[the same commands on {len(loop) - 3} more turns{took}]")]
        kept += loop
    return kept


def _fit(statement: Excerpt, sections: list[Excerpt], entries: list[_Entry], budget: int) -> list[_Entry]:
    """Share out the budget, to what matters most first."""
    ending = [it for entry in entries[-1:] for it in (entry.reasoning, entry.output)]
    room = budget - share([statement], budget // 4) - share(ending, budget // 5, _BRIEF_CHARS)
    room -= share(sections, budget // 8)
    entries = _within([_remark(_NOTICE), *entries], room)
    room -= sum(entry.frame_chars for entry in entries)
    commands = [command for entry in entries for command in entry.commands]
    shell = [
        it for e in entries for call, it in zip(e.calls, e.commands, strict=True) if not call.get("tool")
    ]
    reasoning = [entry.reasoning for entry in entries]
    errors = [entry.output for entry in entries if entry.went_wrong]
    before = [entry.output for entry, after in pairwise(entries) if after.went_wrong]
    last = [it for entry in entries[-2:] for it in (entry.reasoning, entry.output)]
    for excerpts, part, longest in (
        (commands, 1, _COMMAND_CHARS),
        (shell, 0.6, None),
        (commands, 0.2, _BRIEF_CHARS),
        (reasoning, 0.4, _BRIEF_CHARS),
        (errors + last, 0.6, _ERROR_CHARS),
        (before, 0.4, _ERROR_CHARS // 2),
        ([it for entry in entries for it in entry.excerpts], 1, None),
        ([statement, *sections], 1, None),
    ):
        room -= share(list({id(it): it for it in excerpts}.values()), int(part * room), longest)
    return entries


def _within(entries: list[_Entry], room: int) -> list[_Entry]:
    """Without the middle turns, if there is no room even for the start of each command."""
    if sum(entry.least_chars for entry in entries) <= room:
        return entries
    gap = "[{} turns left out]"
    room -= len(gap.format(len(entries)))
    head = _take(entries[:-1], room // 3)
    tail = _take(entries[len(head) :][::-1], room - sum(entry.least_chars for entry in head))
    return [*head, _remark(gap.format(len(entries) - len(head) - len(tail))), *tail[::-1]]


def _take(entries: list[_Entry], room: int) -> list[_Entry]:
    for count, entry in enumerate(entries):
        room -= entry.least_chars
        if room < 0:
            return entries[:count]
    return entries


def cut_middle(text: str, longest: int) -> str:
    return cut(text, longest, "\n[... middle left out ...]\n")
