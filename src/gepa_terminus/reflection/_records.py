"""The trajectories that gepa carries around, and the reflective records made from them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NotRequired, TypedDict

from gepa_terminus._folder import FILE, is_code, path_of
from gepa_terminus._skills import FILE_NAME, front_matter, skill_name
from gepa_terminus.reflection._feedback import explain
from gepa_terminus.reflection._history import condense
from gepa_terminus.reflection._turns import turns_of
from gepa_terminus.task import PROMPT, Candidate
from gepa_terminus.trial import Message, Trial, Turn

RECORD_CHARS = 30_000

type Record = dict[str, Any]

SOLVED = "Successfully solved the task!"
FAILED = "Failed to solve the task. Reason: "

_CODE = re.compile(r"^```[^\n]*\n(.*?)^```|`([^`\n]+)`", re.M | re.S)
_SHORTEST_COMMAND = 4
_MOST_COMMANDS = 5
_QUOTE_CHARS = 300


class Trajectory(TypedDict):
    messages: list[Message]
    instruction_prompt: str
    failed_reason: str
    success: bool
    task_id: NotRequired[str]
    instruction: NotRequired[str]
    outcome: NotRequired[str]
    turns: NotRequired[list[Turn]]


def trajectory_of(trial: Trial, candidate: Candidate) -> Trajectory:
    transcript = trial.transcript
    return Trajectory(
        messages=transcript.messages,
        instruction_prompt=candidate.get(PROMPT, ""),
        failed_reason=explain(trial, transcript),
        success=trial.outcome == "solved",
        task_id=trial.task_id,
        instruction=trial.instruction,
        outcome=trial.outcome,
        turns=turns_of(transcript),
    )


def records_for(
    component: str, candidate: Candidate, trajectories: Iterable[Trajectory], budget: int = RECORD_CHARS
) -> list[Record]:
    """One record for each graded trajectory, to improve one component of the candidate by."""
    if component not in candidate:
        raise ValueError(f"The candidate has no component {component!r}. It has {sorted(candidate)}.")
    graded = (trajectory for trajectory in trajectories if trajectory.get("outcome") != "ungraded")
    return [_record(trajectory, component, candidate, budget) for trajectory in graded]


def _record(trajectory: Trajectory, component: str, candidate: Candidate, budget: int) -> Record:
    prompt, skill = candidate.get(PROMPT, ""), skill_name(component)
    use = describe_use(skill, candidate[component], trajectory["messages"]) if skill else ""
    feedback = SOLVED if trajectory["success"] else FAILED + trajectory["failed_reason"]
    room = max(budget - len(feedback) - len(prompt) - len(use), budget // 2)
    history = condense(
        trajectory["messages"],
        task=trajectory.get("instruction", ""),
        prompt=prompt,
        budget=room,
        turns=trajectory.get("turns", ()),
    )
    record = {"Message History": history, "Instruction Prompt": prompt, "Feedback": feedback}
    notes = {"Skill Use": use, "File": _role_of(component)}
    return record | {name: note for name, note in notes.items() if note}


def _role_of(component: str) -> str:
    """gepa's own request takes every component for instructions, and would turn a script into prose."""
    kind = "a script that runs in the agent's terminal" if is_code(component) else "one of the agent's files"
    return f"The text to improve is {path_of(component)}, {kind}. Keep its format." * component.startswith(
        FILE
    )


def describe_use(name: str, text: str, messages: Sequence[Message]) -> str:
    """An agent sees a skill's description, and the rest only if it opens the skill."""
    turns = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    names = "|".join(map(re.escape, {name, front_matter(text).get("name", name)}))
    # By its file, or through a tool such as Skill {"skill": NAME} or skill_view {"name": NAME}.
    opens = re.compile(rf'(?<![\w.-])(?:{names})/{FILE_NAME}|^\w*(?i:skill)\w* \{{.*"(?:{names})"', re.M)
    for turn, index in enumerate(turns, start=1):
        seen = messages[index + 1]["content"] if index + 1 < len(messages) else ""
        if opens.search(messages[index]["content"]) or _quotes(seen, text):
            later = [messages[after]["content"] for after in turns[turn:]]
            return f"The agent opened the skill {name} on turn {turn} of {len(turns)}. {_sequel(text, later)}"
    if not turns:
        return f"The agent logged no conversation, so nothing shows whether it used the skill {name}."
    if any(_quotes(message["content"], text) for message in messages[: turns[0]]):
        replies = [messages[index]["content"] for index in turns]
        return f"The agent was given the whole skill {name} at the start. {_sequel(text, replies)}"
    return (
        f"The agent never opened the skill {name}, so its body had no effect on this trial. "
        "An agent chooses a skill by the description in its front matter. "
        "If the skill suits this task, make that say so."
    )


def _quotes(seen: str, text: str) -> bool:
    """Whether most of the skill's body is on show, however a terminal has wrapped it."""
    body = text.split("\n---", 1)[1] if front_matter(text) else "\n".join(text.strip().splitlines()[1:])
    lines = [line for line in map(_squeezed, body.splitlines()) if len(line) >= 20]
    shown = _squeezed(seen) if lines else ""
    return 2 * sum(line in shown for line in lines) > len(lines)


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _sequel(text: str, later: list[str]) -> str:
    if not later:
        return "It took no turn after that."
    snippets = (line.strip() for block, span in _CODE.findall(text) for line in (block or span).splitlines())
    commands = [c for c in dict.fromkeys(snippets) if len(c) >= _SHORTEST_COMMAND and not c.startswith("#")]
    used = [command for command in commands if any(command in reply for reply in later)]
    facts = [f"Its next turn began: {later[0][:_QUOTE_CHARS]!r}."]
    for words, listed in (("went on to use", used), ("did not use", [c for c in commands if c not in used])):
        if listed:
            quoted = ", ".join(f"`{command[:_QUOTE_CHARS]}`" for command in listed[:_MOST_COMMANDS])
            facts.append(f"Of the skill's commands, word for word, it {words} {quoted}.")
    return " ".join(facts)
