"""`diagnose` with a model, which is scripted and behind a real endpoint."""

import pytest

from gepa_terminus import BudgetError, Price, ReflectionError, Transcript, diagnose
from gepa_terminus.demo._endpoint import completion, error
from tests.support.fake_harness import made_up
from tests.support.scripted import MODEL, PLANTED_KEY

GOOD = "Cause: It never ran the tests.\nTurns: 2\nFixable: yes"


@pytest.fixture(autouse=True)
def _own_store(tmp_path, monkeypatch, model):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    model.respond = lambda request: GOOD


def failure(task="a", cause="wrong_answer", turns=3, output="ok"):
    actions = [f"step-{turn}" for turn in range(1, turns + 1)]
    messages = [{"role": "user", "content": "Do it."}]
    for action in actions:
        messages += [{"role": "assistant", "content": action}, {"role": "user", "content": action + output}]
    return made_up(task, cause, transcript=Transcript(messages=messages, actions=actions))


@pytest.mark.parametrize(
    ("reply", "turns", "fixable"),
    [
        ("Cause: No test.\nTurns: 2\nFixable: yes", [2], True),
        (
            "Sure!\n1. **Root cause:** No test.\n2. **Turns**: turn 3 and 1\n3. **Fixable:** No.",
            [1, 3],
            False,
        ),
        ('```json\n{"cause": "No test.", "turns": [\n1,\n2\n], "fixable": true}\n```', [1, 2], True),
        ("<think>\nCause: luck?\n</think>\nCause:\nNo test.", [], None),
        ("Cause: No test.\nTurns: 0, 4, 99, 3\nFixable: not sure", [3], None),
        ("Cause: No test.\nTurns: 1\nFixable: yes\nTurn 2: it failed 3 times", [1], True),
    ],
)
def test_a_reply_is_read_in_any_shape_and_cites_only_real_turns(model, reply, turns, fixable):
    model.respond = lambda request: reply
    [pattern] = diagnose([failure()], lm=MODEL).patterns
    [reading] = pattern.readings
    assert (pattern.root_cause, reading.fixable) == ("No test.", fixable)
    assert reading.turns == {turn: f"step-{turn}" for turn in turns}
    assert pattern.fixable == pytest.approx({True: 0.65, False: 0.15, None: 0.3}[fixable])


@pytest.mark.parametrize("reply", ["", "I cannot say.", '{"cause": ', "Cause: one sentence that names the"])
def test_unusable_replies_end_the_readings_and_are_not_bought_again(model, reply):
    model.respond = lambda request: reply
    trials = [failure(task, cause) for task in "abc" for cause in ("wrong_answer", "timeout")]
    for _ in range(2):
        diagnosis = diagnose(trials, lm=MODEL)
        assert [pattern.readings for pattern in diagnosis.patterns] == [(), ()]
        assert "3 replies in a row were unusable" in str(diagnosis)
        assert len(model.requests) == 3


def test_no_reading_is_paid_for_twice(model):
    trials = [failure(task) for task in "aabcd"]
    first, again = diagnose(trials, lm=MODEL), diagnose(trials, lm=MODEL)
    assert (len(model.requests), again.usage.cost) == (3, 0)
    assert first.usage.cost > 0
    assert first.patterns == again.patterns
    assert "Root cause (fixable): It never ran the tests.\n    Turn 2: step-2" in str(again)
    diagnose(trials, lm="openai/gpt-4o")
    assert len(model.requests) == 6


def test_only_failures_with_a_history_are_read(model):
    diagnose([failure(cause="passed"), failure(cause="provider"), failure(turns=0)], lm=MODEL)
    assert model.requests == []


def test_a_long_trial_fits_a_small_window_and_an_unseen_turn_cannot_be_cited(model):
    model.respond = lambda request: "Cause: Slow.\nTurns: 1, 450, 900"
    [pattern] = diagnose([failure(turns=900, output=" 1f" * 500)], lm="openai/small").patterns
    [request] = model.requests
    text = request.messages[0]["content"]
    assert len(text) / 2 + request.body["max_tokens"] <= 8192
    assert list(pattern.readings[0].turns) == [1, 900]
    assert [n for n in (1, 450, 900) if f"[turn {n}]\n$ step-{n}\n" in text + "\n"] == [1, 900]


def test_the_limit_holds_and_every_pattern_is_read_before_any_twice(model):
    model.respond = lambda request: completion(GOOD, usage={"prompt_tokens": 10, "completion_tokens": 2000})
    trials = [failure(task, cause) for task in "abc" for cause in ("wrong_answer", "timeout")]
    prices = {"openai/small": Price(input=0, output=200)}
    diagnosis = diagnose(trials, lm="openai/small", prices=prices)
    assert diagnosis.usage.cost == pytest.approx(0.8)
    assert [len(pattern.readings) for pattern in diagnosis.patterns] == [1, 1]
    assert "cost limit of $1.00" in str(diagnosis)
    stored = diagnose(trials, lm="openai/small", prices=prices, max_cost=0.01)
    assert (stored.patterns, len(model.requests)) == (diagnosis.patterns, 2)


def test_nothing_is_bought_without_a_price_for_the_limit_or_a_place_for_the_reply(model, tmp_path):
    with pytest.raises(BudgetError, match="No price is known"):
        diagnose([failure()], lm="openai/small", max_cost=1)
    (tmp_path / "file").touch()
    with pytest.raises(OSError):
        diagnose([failure()], lm=MODEL, readings_dir=tmp_path / "file")
    assert model.requests == []


def test_an_error_keeps_the_finished_readings(model):
    trials = [failure(task) for task in "ab"]
    model.respond = lambda request: error(401, f"Bad key {PLANTED_KEY}") if len(model.requests) == 2 else GOOD
    with pytest.raises(ReflectionError, match="rejected the API key") as raised:
        diagnose(trials, lm=MODEL)
    assert PLANTED_KEY not in str(raised.value)
    assert len(diagnose(trials, lm=MODEL).patterns[0].readings) == 2
    assert len(model.requests) == 3


def test_a_trial_that_is_too_long_for_the_model_is_passed_over(model):
    too_long = error(400, "Too long.", "context_length_exceeded")
    model.respond = lambda request: too_long if len(model.requests) == 1 else GOOD
    assert len(diagnose([failure("a"), failure("b")], lm=MODEL).patterns[0].readings) == 1


def test_keys_reach_neither_the_model_nor_the_store(model, tmp_path):
    model.respond = lambda request: f"Cause: It printed \x1b[2J{PLANTED_KEY}."
    [pattern] = diagnose([failure(output=PLANTED_KEY)], lm=MODEL).patterns
    [file] = tmp_path.rglob("*.json")
    assert pattern.root_cause == "It printed [redacted]."
    assert PLANTED_KEY not in file.read_text() + model.requests[0].messages[0]["content"]


def test_a_function_reads_too_at_an_unknown_cost():
    diagnosis = diagnose([failure()], lm=lambda request: GOOD)
    assert (diagnosis.patterns[0].root_cause, diagnosis.usage.cost) == ("It never ran the tests.", None)
