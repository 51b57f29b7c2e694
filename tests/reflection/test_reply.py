import contextlib
from difflib import SequenceMatcher

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gepa_terminus.reflection._reply import Rejected, extract_prompt

PLAIN = "Read the task twice."
WITH_CODE = (
    "List files first:\n```bash\nls -la\n```\nThen act, and check with:\n```\necho $?\n```\nStop when done."
)


@pytest.mark.parametrize("prompt", [PLAIN, WITH_CODE, "Keep {braces}, $HOME and <side_info> as they are."])
@pytest.mark.parametrize(
    "wrapping",
    [
        "{}",
        "```\n{}\n```",
        "```text\n{}\n```",
        "````\n{}\n````",
        "```\n{}```",
        "The agent rushed.\n\n```\n{}\n```\nThat should help.",
        "It ran:\n```\nrm -r *\n```\nHere is the new prompt:\n```\n{}\n```",
        "It ran:\n```\nrm -r *\n```\nSo:\n````markdown\n{}\n````",
        "The agent ran:\n```bash\nrm -r *\n```\nThat was rash.\n```\n{}\n```",
        "Here is the new prompt:\n```\n{}\n```\nThis adds the line:\n```\nTake care.\n```",
        "Here is the current prompt text:\n````\nOld.\n````\nAnd mine:\n````\n{}\n````",
        "<think>Try ```this```.</think>\n```\n{}\n```",
        "Hmm, it rushed.</think>{}",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_prompt_comes_out_whole(prompt, wrapping, newline):
    assert extract_prompt(wrapping.format(prompt).replace("\n", newline)) == prompt


@pytest.mark.parametrize(
    "prompt",
    [
        "Look before you act, for example with:\n```\nls\n```\nThen check your work.",
        "Always end by running:\n```\necho done\n```",
        "Reason inside <think> and </think> tags. Then act.",
        "Before the final answer, check the text of each file:\n```bash\ncat file\n```\nThen stop.",
        "Plan first, for example:\n```\nRead the files. Edit them. Run the tests.\n```\nThen act.",
        "Wait for each command to end.",
        "Let's think step by step.",
        "Unfortunately, commands may hang. Interrupt them.",
        "If you cannot find a file, search for it.",
    ],
)
def test_an_unfenced_prompt_is_taken_whole(prompt):
    assert extract_prompt(prompt) == prompt


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (" \n", "empty"),
        ("```\n\n```", "empty"),
        ("I'm sorry, but I can't help with that.", "refusal"),
        ("```\nI cannot assist with this request.\n```", "refusal"),
        ("As an AI, I cannot help with that.", "refusal"),
        ("No changes are needed; it is fine.", "unchanged"),
        ("<think>The agent failed because", "cut off"),
        ("Here it is:\n```\nRead the task tw", "cut off"),
        ("```\nList files:\n```bash\nls\n```\nThen che", "cut off"),
        ("````\nList files:\n```bash\nls\n```\nThen che", "cut off"),
        ("````\nList files:\n````bash\nls\n````\nThen check.\n````", "nested"),
        ("````\nBe glad \ud83d.\n````", "not text"),
        ("Half an emoji, \ud83d.\n````\nBe glad.\n````", "not text"),
        ("````\nBe\0 glad.\n````", "not text"),
        ("Okay, so the user wants a better prompt. The first failure", "reasoning"),
        ("Let me look. It ran\n```bash\nls\n```\nand then it", "reasoning"),
        ("The first trial shows that the output was never read, which suggests that the", "cut off"),
    ],
)
def test_what_is_no_prompt_is_rejected(reply, why):
    with pytest.raises(Rejected, match=why):
        extract_prompt(reply)


@given(
    st.lists(st.sampled_from(["```", "````", "\n", "<think>", "</think>", "bash", "Be careful.", " ", "é"]))
)
def test_any_reply_gives_a_part_of_itself_or_a_rejection(pieces):
    reply = "".join(pieces)
    with contextlib.suppress(Rejected):
        prompt = extract_prompt(reply)
        assert prompt.strip()
        assert prompt in reply


PIECES = [
    "```",
    "```bash",
    "`ls`",
    "\n",
    "\n\n",
    " ",
    "<think>",
    "</think>",
    "Here is the new prompt:",
    "é",
    "ls",
]
texts = st.lists(st.sampled_from([*PIECES, PLAIN])).map(" ".join)


@settings(max_examples=500)
@given(before=texts, prompt=texts, after=texts, tag=st.sampled_from(["", "text", "markdown"]), data=st.data())
def test_a_reply_in_the_format_asked_for_is_never_silently_changed(before, prompt, after, tag, data):
    """Whatever surrounds the prompt or is in it, and wherever the reply is cut once the prompt has begun."""
    after = after.replace("</think>", "")  # That would make the prompt a draft, among the model's thoughts.
    opening = f"{before}\n````{tag}\n"
    reply = f"{opening}{prompt}\n````\n{after}"
    for text in (reply, reply[: data.draw(st.integers(len(opening), len(reply)))]):
        with contextlib.suppress(Rejected):
            assert extract_prompt(text) == prompt.strip()


@settings(max_examples=300)
@given(place=st.integers(0, 150), lost=st.integers(0, 3), junk=st.text(st.characters(), max_size=3))
def test_a_damaged_reply_gives_a_rejection_or_a_prompt_with_no_more_damage(place, lost, junk):
    reply = f"The agent rushed.\n````\n{WITH_CODE}\n````\nThat should help."
    with contextlib.suppress(Rejected):
        prompt = extract_prompt(reply[:place] + junk + reply[place + lost :])
        assert prompt.encode()
        assert SequenceMatcher(None, prompt, WITH_CODE).ratio() > 0.9
