from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus.report import Report
from gepa_terminus.report._transcripts import fitted, packed_trials
from gepa_terminus.trial import Transcript
from tests.support.fake_harness import made_up


def conversation(*sizes):
    return [{"role": "user", "content": f"<{i}".ljust(size, ".") + ">"} for i, size in enumerate(sizes)]


@given(st.lists(st.integers(0, 9000), min_size=1, max_size=30), st.integers(2000, 60_000))
def test_a_conversation_keeps_both_ends_and_marks_every_cut(sizes, chars):
    messages = conversation(*sizes)
    kept = fitted(messages, chars)
    text = "".join(message["content"] for message in kept)
    assert len(text) <= chars + 440 * len(kept)
    assert kept[0]["content"].startswith("<0")
    assert kept[-1]["content"].startswith(f"<{len(sizes) - 1}")
    assert all(m["content"].endswith(">") for m in kept if m["role"] != "gap")
    assert kept == messages or "left out" in text
    assert kept == messages or sum(len(message["content"]) for message in messages) > chars


def test_a_cut_leaves_no_half_of_a_key():
    key = "sk-" + "Z" * 60
    for place in range(0, 2000, 13):
        [message] = fitted([{"role": "user", "content": f"{'.' * place} {key} {'.' * (2000 - place)}"}], 1000)
        assert "Z" not in message["content"]


def test_failures_get_more_room_and_what_one_leaves_goes_to_the_rest():
    def packed(*trials):
        made = [made_up("a", cause, transcript=Transcript(messages=conversation(n))) for cause, n in trials]
        return [cut for _, cut in packed_trials(Report.of(made).findings, 9000)]

    assert packed(("passed", 5000), ("timeout", 5000)) == [True, False]
    assert packed(("timeout", 100), ("passed", 8000)) == [False, False]


def test_an_unfinished_private_key_does_not_swallow_the_next_message():
    texts = ["-----BEGIN PRIVATE KEY-----\nabc", "next"]
    kept = fitted([{"role": "user", "content": text} for text in texts], 1000)
    assert [message["content"] for message in kept] == ["[redacted]", "next"]
