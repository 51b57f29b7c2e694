import pytest

from gepa_terminus import Check
from gepa_terminus.demo._endpoint import completion, error
from gepa_terminus.reflection._guards import LeakScreen
from gepa_terminus.reflection._lm import Reflector
from gepa_terminus.reflection._proposer import Proposer
from gepa_terminus.reflection._reply import Rejected
from gepa_terminus.reflection._request import Edit, Example, ReflectionInput
from gepa_terminus.reflection._scope import Scope
from gepa_terminus.task import PROMPT, TaskInfo
from tests.support.fake_harness import made_up
from tests.support.scripted import MODEL, PLANTED_KEY

PARENT = {PROMPT: "Be careful. Use {braces} and ``` freely."}
TASKS = [
    TaskInfo(
        task_id="count-orders", instruction="Count /srv/orders.csv into /app/answer.txt. See README.md."
    ),
    TaskInfo(task_id="grep", instruction="Find the word, and write it to /app/answer.txt."),
]
MESSAGE = "AssertionError: expected 48213 and 'Grand Total', and the file must end with a newline"
FAILURE = made_up(
    "count-orders", "wrong_answer", checks=(Check(name="test_total", passed=False, message=MESSAGE),)
)
BRIEFING = ReflectionInput(PARENT, PROMPT, [Example(FAILURE, None)], [], "")


def proposer_of(lm=str):
    return Proposer(
        Reflector(lm, {}),
        LeakScreen(TASKS),
        Scope(PARENT),
        max_chars=200,
        record_chars=5000,
        check=lambda _: None,
    )


def text_from(proposer):
    return proposer.candidate_from(BRIEFING, *proposer.ask(BRIEFING), [PARENT])[PROMPT]


def propose(addition):
    text = text_from(proposer_of(lambda _: f"````\n{PARENT[PROMPT]}\n{addition}\n````"))
    return text.removeprefix(PARENT[PROMPT]).strip()


@pytest.mark.parametrize(
    "leak",
    [
        "In count-orders, count well.",
        "Read /srv/orders.csv first.",
        "Look for orders.csv.",
        "Make test_total pass.",
        "The answer is 48213.",
        "Print Grand Total.",
    ],
)
def test_a_leak_is_cut_out_or_else_rejected(leak):
    assert propose(f"Check your work. {leak}") == "Check your work."
    with pytest.raises(Rejected, match="particular to one task"):
        propose(leak)


@pytest.mark.parametrize(
    "advice",
    [
        "Write results to /app/answer.txt.",
        "Search with grep, and read README.md.",
        "Start by listing /app/, and try the network with curl example.com.",
        "End each file with a newline.",
        "Send noise to /dev/null, and wait 100 seconds at most.",
    ],
)
def test_shared_or_everyday_advice_is_no_leak(advice):
    assert propose(advice) == advice


@pytest.mark.parametrize(("addition", "why"), [(" ", "unchanged"), ("Go on. " * 40, "over the limit of 200")])
def test_useless_proposals_are_rejected(addition, why):
    with pytest.raises(Rejected, match=why):
        propose(addition)


def test_the_request_has_the_edits_both_trials_and_the_limit():
    edit = Edit(
        {PROMPT: "Be careful.\n"}, {PROMPT: "Be careful.\nWait longer."}, kept=False, fixed=1, broke=2, same=3
    )
    example = Example(FAILURE, made_up("count-orders", "passed"))
    request = proposer_of().request(ReflectionInput(PARENT, PROMPT, [example], [edit], "it was empty")).text
    assert f"````\n{PARENT[PROMPT]}\n````" in request
    assert request.count(PARENT[PROMPT]) == 1
    for text in (
        "+Wait longer.",
        "fixed 1, broke 2",
        MESSAGE,
        "Successfully solved",
        "under 200",
        "it was empty",
    ):
        assert text in request


def test_a_named_model_is_priced_and_its_faults_are_rejections(model):
    proposer = proposer_of(MODEL)
    model.respond = lambda _: completion("Go.", "length", {"prompt_tokens": 10**6, "completion_tokens": 0})
    assert proposer.ask(BRIEFING)[1].usage.cost == pytest.approx(0.15)
    with pytest.raises(Rejected, match="cut off"):
        text_from(proposer)
    model.respond = lambda _: error(401, f"Incorrect API key provided: {PLANTED_KEY}")
    with pytest.raises(Rejected, match="Incorrect API key") as rejection:
        proposer.ask(BRIEFING)
    assert PLANTED_KEY not in str(rejection.value)


def test_a_reply_that_a_content_filter_cut_short_is_rejected(model):
    proposer = proposer_of(MODEL)
    model.respond = lambda _: completion("Be careful.", "content_filter")
    with pytest.raises(Rejected, match="cut off"):
        text_from(proposer)


def test_a_reply_without_token_counts_still_has_a_cost(model):
    model.respond = lambda _: completion("Go.", usage={"prompt_tokens": 0, "completion_tokens": 0})
    assert Reflector(MODEL, {})("word" * 10_000).usage.cost == pytest.approx(0.0015, rel=0.01)


def test_an_outage_is_waited_out_only_for_a_model_that_has_answered(model, monkeypatch):
    monkeypatch.setattr("gepa_terminus.reflection._lm._FIRST_PATIENCE_SECONDS", 0)
    proposer, outage = proposer_of(MODEL), error(503, "Overloaded.")
    replies = iter([outage, completion("One."), outage, completion("Two.")])
    model.respond = lambda _: next(replies)
    with pytest.raises(Rejected, match="Overloaded"):
        proposer.ask(BRIEFING)
    assert [proposer.ask(BRIEFING)[1].text for _ in range(2)] == ["One.", "Two."]


@pytest.mark.parametrize(
    "output",
    [["Go on."], ("Go on.", "No."), [{"text": "Go on.", "reasoning_content": "Hm."}], {"content": "Go on."}],
)
def test_a_function_may_return_what_dspy_does(output):
    assert text_from(proposer_of(lambda _: output)) == "Go on."


@pytest.mark.parametrize(
    ("output", "why"), [([], "empty"), ({"answer": "Go."}, "a dict"), (b"Go.", "a bytes")]
)
def test_any_other_output_is_named(output, why):
    with pytest.raises(Rejected, match=why):
        text_from(proposer_of(lambda _: output))
