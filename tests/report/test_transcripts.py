from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import read_run
from gepa_terminus.report._conversation import Conversation
from gepa_terminus.report._transcripts import Packer, fitted, shortened
from gepa_terminus.trial import Transcript
from tests.report.studies import transcript
from tests.support.fake_harness import made_up

RECORDED = Path(__file__).parents[1] / "recorded"


def conversation(*turns):
    return Conversation.of(made_up("a", "timeout", transcript=transcript(*turns)))


@given(st.lists(st.integers(0, 9000), min_size=1, max_size=30), st.integers(4000, 60_000))
def test_a_conversation_keeps_both_ends_and_marks_every_cut(sizes, chars):
    outputs = [f"<{i}".ljust(size, ".") + ">" for i, size in enumerate(sizes)]
    _, turns, size, cut = fitted(conversation(*((f"step {i}", it) for i, it in enumerate(outputs))), chars)
    assert size <= chars + 440 * len(turns)
    assert (turns[0]["number"], turns[-1]["number"]) == (1, len(sizes))
    for turn in turns:
        whole = outputs[turn["number"] - 1]
        assert turn["output"] == whole or ("left out" in turn["output"] and turn["output"].endswith(">"))
    fits = sum(map(len, outputs)) + 10 * len(sizes) + 10 <= chars
    assert cut == ([turn["output"] for turn in turns] != outputs)
    assert not (fits and cut)


def test_a_cut_leaves_no_half_of_a_key():
    key = "sk-" + "Z" * 60
    for place in range(0, 2000, 13):
        assert "Z" not in shortened([f"{'.' * place} {key} {'.' * (2000 - place)}"], 1000)[0]


def test_failures_get_more_room_and_what_one_leaves_goes_to_the_rest():
    def cuts(*sizes):
        trials = [made_up("a", cause, transcript=transcript(("ls", "." * size))) for cause, size in sizes]
        packer = Packer(trials, 9000)
        return [packer.add(trial, Conversation.of(trial)) or packer.n_shortened for trial in trials]

    assert cuts(("passed", 5000), ("timeout", 5000)) == [1, 1]
    assert cuts(("timeout", 100), ("passed", 8000)) == [0, 0]


def test_an_unfinished_private_key_does_not_swallow_the_next_text():
    assert shortened(["-----BEGIN PRIVATE KEY-----\nabc", "next"], 1000) == ["[redacted]", "next"]


@pytest.mark.parametrize(
    ("commands", "repeats"),
    [
        (["make", *(f"sleep {n}" for n in range(6)), "ls"], [3, 4, 5, 6]),
        (["a", "b"] * 4, [3, 4, 5, 6, 7]),
        (["make", "make", "make", "ls"], []),
        ([f"sed -n {n}p file" for n in range(9)], []),
    ],
)
def test_a_wait_or_a_loop_is_a_repeat_but_for_its_first_and_last_turn(commands, repeats):
    turns = conversation(*((command, "") for command in commands)).turns
    assert [turn.number for turn in turns if turn.repeat] == repeats


def test_repeats_are_left_out_before_any_other_turn():
    work = [(f"step {i}", "." * 1000) for i in range(4)]
    _, turns, *_ = fitted(conversation(*work, *[("sleep 9", "." * 1000)] * 100, *work), 12_000)
    assert [turn["number"] for turn in turns] == [1, 2, 3, 4, 5, 104, 105, 106, 107, 108]
    assert turns[-1]["start"] == 1070


def test_both_harnesses_give_the_task_the_commands_and_the_word_that_it_is_done():
    for run, task_id in (("tb/packaged", "solved"), ("harbor/terminus", "fraction")):
        [trial] = [trial for trial in read_run(RECORDED / run) if trial.task_id == task_id]
        told = Conversation.of(trial)
        _, turns, *_ = fitted(told, 100_000)
        assert told.task.strip() == f"Set the flag for {task_id}."
        assert {call["text"] for turn in turns for call in turn["calls"]} == {"touch flag\n"}
        assert turns[-1]["done"]
        assert not any("touch flag" in turn["said"] for turn in turns)


def test_a_reply_that_did_not_parse_is_shown_as_it_was_sent():
    reply = '{"commands": [{"keystrokes": "rm x"}]} and more'
    messages = [
        {"role": "assistant", "content": reply},
        {"role": "user", "content": "Previous response had parsing errors"},
    ]
    [turn] = Conversation.of(made_up("a", "timeout", transcript=Transcript(messages=messages))).turns
    assert turn.parsed() == (reply, [], False)
