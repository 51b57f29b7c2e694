import json

from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus.reflection._history import condense, cut_middle

TASK = "Count the errors in /app/log and write the number to /app/count."
PROMPT = "Look before you leap, and check your work before you finish."


def conversation(*turns):
    opening = f"{PROMPT}\n\nYour task:\n{TASK}\n\nReply\nin\nJSON.\n$"
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": text} for n, text in enumerate([opening, *turns])]


def condensed(*turns, budget=30_000):
    return [m["content"] for m in condense(conversation(*turns), task=TASK, prompt=PROMPT, budget=budget)]


def test_only_what_is_new_on_a_screen_is_kept():
    first, scrolled = "a\nb\nc\nd\n\n\n", "b\nc\nd\ne\n"
    assert condensed(
        '{\n  "k": "é"\n}', first, "2", scrolled, "3", scrolled, "4", f"{PROMPT}\nRemember: {TASK}"
    ) == [
        *(f"Task: {TASK}", '{"k": "é"}', "a\nb\nc\nd", "2", "[...]\ne", "3", "[unchanged]"),
        *("4", "[as above]\nRemember: [as above]"),
    ]


def test_a_schema_that_comes_with_every_screen_is_dropped():
    schema = json.dumps({"$defs": {"Command": {"type": "object"}}}, indent=2)
    assert condensed("1", f"```json\n{schema}\n```\n$ ls")[-1] == "[reply format]\n$ ls"


def test_a_loop_is_folded_before_anything_else_is_cut():
    def reply(number, keys):
        return json.dumps({"plan": f"Attempt {number}. " * 9, "commands": [keys]})

    turns = [text for n in range(40) for text in (reply(n, ":wq" if n < 39 else "exit"), f"line {n}")]
    history = condensed(*turns, budget=2000)
    assert [text.partition("\n")[0] for text in history[1:]] == [
        *("[turn 1]", "line 0", "[turn 2]", "line 1", "[the same commands on 36 more turns]"),
        *("[turn 39]", "line 38", "[turn 40]", "line 39"),
    ]
    assert history[-2] == f"[turn 40]\n{'Attempt 39. ' * 9}\n$ exit"
    assert len(condensed(*turns)) == 81


def test_secrets_are_redacted_and_no_messages_are_no_history():
    assert condensed("export A_TOKEN=abcdefgh12")[-1] == "export A_TOKEN=[redacted]"
    assert condense([], task="", prompt=PROMPT, budget=1000) == []


_MESSAGES = st.builds(lambda text, times: text * times, st.text(max_size=30), st.integers(0, 300))


@given(st.lists(st.tuples(_MESSAGES, _MESSAGES), max_size=12), st.integers(500, 5000))
def test_the_budget_holds_the_ending_is_kept_and_the_task_is_stated_once(turns, budget):
    middle = [text for reply, screen in turns for text in (reply, f"{screen}\n{TASK}\n{PROMPT}")]
    history = condensed(*middle, "x" * 2000 + " The very end.", budget=budget)
    assert sum(map(len, history)) <= budget
    assert history[0] == f"Task: {TASK}"
    assert history[-1].endswith("The very end.")
    assert ("".join(history).count(TASK), "".join(history).count(PROMPT)) == (1, 0)


@given(st.text(min_size=1), st.integers(0, 200), st.integers(0, 100))
def test_a_cut_text_fits_and_keeps_its_end(unit, times, longest):
    text = unit * times
    assert len(cut_middle(text, longest)) == min(len(text), longest)
    assert not longest or cut_middle(text, longest)[-1:] == text[-1:]


def test_a_screen_full_of_schema_openings_is_cut_like_any_other():
    assert 3000 < sum(map(len, condensed("1", '```json\n{\n  "$defs"' * 40_000, budget=4000))) <= 4000
