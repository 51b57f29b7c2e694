import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from gepa.strategies.instruction_proposal import InstructionProposalSignature
from hypothesis import given, settings
from hypothesis import strategies as st
from terminal_bench.agents.terminus_1 import CommandBatchResponse, Terminus
from terminal_bench.agents.terminus_2.terminus_json_plain_parser import TerminusJSONPlainParser

from gepa_terminus.demo._endpoint import Request
from gepa_terminus.demo._stand_in import MAX_WAITS, respond
from gepa_terminus.demo._starter import HABITS, habits_mentioned_in, starters

SEED = "You are a careful terminal assistant. End each command with a newline. "
SEED += "Check your work before you finish."
ADVICE = {habit.name: habit.advice for habit in HABITS}
TRICKY = [starter for starter in starters() if starter.mistake]
TEMPLATES = {
    "terminus-1": ("terminal_bench", "agents/prompt-templates/terminus.txt"),
    "terminus-2": ("terminal_bench", "agents/prompt-templates/terminus-json-plain.txt"),
    "harbor": ("harbor", "agents/terminus_2/templates/terminus-json-plain.txt"),
}


def chat(*contents):
    """The reply to a conversation whose messages alternate between user and assistant."""
    messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(contents)]
    return respond(Request({"messages": messages}))


class Agent:
    """A harness's own template and parser around the stand-in."""

    def __init__(self, name):
        package, path = TEMPLATES[name]
        if not (spec := find_spec(package)):
            pytest.skip(f"{package} is not installed")
        self.name, self.template = name, (Path(spec.origin).parent / path).read_text()

    def opening(self, prompt, instruction):
        schema = json.dumps(CommandBatchResponse.model_json_schema(), indent=2)
        body = self.template.format(
            instruction=instruction, response_schema=schema, terminal_state="root:/app#"
        )
        return f"{prompt}\n\n{body}"

    def turn(self, prompt, instruction, *screens):
        """The keystrokes, and whether the task is declared complete."""
        later = [text for screen in screens for text in ("{}", screen)]
        reply = chat(self.opening(prompt, instruction), *later)
        if self.name == "terminus-1":
            parsed = CommandBatchResponse.model_validate_json(reply)
        else:
            parsed = TerminusJSONPlainParser().parse_response(reply)
            assert not parsed.error
            assert not parsed.warning
        return "".join(command.keystrokes for command in parsed.commands), parsed.is_task_complete


@pytest.fixture(params=TEMPLATES)
def agent(request):
    return Agent(request.param)


def script_in(keystrokes):
    return keystrokes.partition("\n")[2].rpartition("SCRIPT\n")[0]


def test_the_seed_prompt_leaves_every_mistake_in_place(agent):
    for starter in starters():
        keystrokes, complete = agent.turn(SEED, starter.task.instruction)
        assert script_in(keystrokes) == (
            starter.mistake.attempt if starter.mistake else starter.task.solution
        )
        assert not complete


@pytest.mark.parametrize("habit", ADVICE)
def test_a_warning_cures_its_own_habit_and_no_other(agent, habit):
    for starter in TRICKY:
        keystrokes, _ = agent.turn(f"{SEED} {ADVICE[habit]}", starter.task.instruction)
        cured = starter.mistake.habit == habit
        assert script_in(keystrokes) == (starter.task.solution if cured else starter.mistake.attempt)


def test_only_text_ahead_of_the_task_is_a_warning(agent):
    starter = TRICKY[0]
    keystrokes, _ = agent.turn(SEED, f"{starter.task.instruction} {ADVICE[starter.mistake.habit]}")
    assert script_in(keystrokes) == starter.mistake.attempt


def test_a_system_message_can_hold_the_warning(agent):
    starter = TRICKY[0]
    messages = [
        {"role": "system", "content": ADVICE[starter.mistake.habit]},
        {"role": "user", "content": agent.opening("", starter.task.instruction)},
    ]
    [command] = json.loads(respond(Request({"messages": messages})))["commands"]
    assert script_in(command["keystrokes"]) == starter.task.solution


def test_a_task_quoted_in_the_prompt_is_not_the_task(agent):
    keystrokes, _ = agent.turn(TRICKY[0].task.instruction, TRICKY[1].task.instruction)
    assert script_in(keystrokes) == TRICKY[1].mistake.attempt


def test_it_waits_for_its_script_then_finishes_and_confirms(agent):
    instruction = TRICKY[0].task.instruction
    typed, _ = agent.turn(SEED, instruction)
    assert agent.turn(SEED, instruction, typed) == ("", False)
    assert agent.turn(SEED, instruction, typed, "exit status 0") == ("", True)
    assert agent.turn(SEED, instruction, typed, "exit status 0", "Are you sure?") == ("", True)


def test_it_gives_up_on_a_script_that_never_ends(agent):
    assert agent.turn(SEED, TRICKY[0].task.instruction, *[""] * (MAX_WAITS + 1)) == ("", True)


def test_it_gives_up_on_an_unknown_task(agent):
    assert agent.turn(SEED, "Build a compiler.") == ("", True)


@pytest.mark.parametrize(
    ("wording", "habit"),
    [
        ("Don't forget dotfiles!", "hidden-files"),
        ("Some files are\nhidden, so look with ls -a.", "hidden-files"),
        ("Mind names that begin with '.'", "hidden-files"),
        ("Filenames may contain spaces", "spaces-in-names"),
        ("Always double-quote shell variables.", "spaces-in-names"),
        ("Prefer find -print0 with xargs -0.", "spaces-in-names"),
        ("SORT NUMERICALLY", "numbers-as-text"),
        ("Use sort -n or sort -V where it matters.", "numbers-as-text"),
        ("Run chmod +x on what you write.", "scripts-not-executable"),
        ("Scripts need execute permission.", "scripts-not-executable"),
        ("Hidden tests will check your files.", None),
        ("Check the free space before you write a file.", None),
        ("Indent with spaces. Read each file first.", None),
        ("Print line numbers in order to find the fault.", None),
        ("Execute one command at a time.", None),
    ],
)
def test_a_persons_own_wording_is_understood(wording, habit):
    assert [found.name for found in habits_mentioned_in(wording)] == ([habit] if habit else [])


def failed(*checks):
    return "Failed to solve the task. Reason: some checks failed.\n" + "\n".join(
        f"- {line}" for line in checks
    )


def propose(prompt, *feedback, history="Nothing happened."):
    """The new prompt, through gepa's own template and extraction."""
    records = [
        {
            "Message History": [{"role": "user", "content": history}],
            "Instruction Prompt": prompt,
            "Feedback": text,
        }
        for text in feedback
    ]
    inputs = {"current_instruction_doc": prompt, "dataset_with_feedback": records}
    return InstructionProposalSignature.run(chat, inputs)["new_instruction"]


HIDDEN = failed("test_a: AssertionError: dotfiles were not copied: ['.secret']")
NUMBERS = failed(
    "test_b: AssertionError: wrong header", "test_c: AssertionError: 9 and 10 were sorted as text"
)


def test_reflection_adds_one_sentence_for_each_new_habit():
    once = propose(SEED, HIDDEN, "Successfully solved the task!", NUMBERS, HIDDEN)
    assert once.splitlines() == [SEED, ADVICE["hidden-files"], ADVICE["numbers-as-text"]]
    assert propose(once, HIDDEN, NUMBERS) == once


@pytest.mark.parametrize(
    "feedback",
    [
        "Successfully solved the task!",
        "Failed to solve the task. Reason: unset",
        failed("test_executable: AssertionError: assert 1 == 2"),
        "Something went wrong.",
    ],
)
def test_reflection_learns_nothing_from_the_task_or_its_history(feedback):
    opening = Terminus.PROMPT_TEMPLATE_PATH.read_text() + "CommandBatchResponse " + TRICKY[0].task.instruction
    history = f"{opening}\n- note: hidden files were skipped"
    assert propose(SEED, feedback, feedback, history=history) == SEED


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["```", "```bash", "````", "ls -a", "{x} $y 世界", "# Rules", ""])))
def test_reflection_keeps_any_prompt(lines):
    prompt = "\n".join(lines).strip()
    expected = f"{prompt}\n{ADVICE['hidden-files']}".strip()
    assert propose(prompt, HIDDEN) == expected
    assert chat(f"Improve this:\n`````text\n{prompt}\n`````\n\n{HIDDEN}") == f"```\n{expected}\n```"
