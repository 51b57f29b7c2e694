import pytest

from gepa_terminus import Cause, Check, Trial
from gepa_terminus.harnesses._test_output import first_failure
from gepa_terminus.reflection._records import explain
from gepa_terminus.trial import Transcript


def explained(actions=(), cause=Cause.WRONG_ANSWER, **fields):
    return explain(Trial(task_id="task", cause=cause, **fields), Transcript(actions=actions)).splitlines()


def test_failing_checks_are_listed_once_and_up_to_a_limit():
    failed = [Check(name=f"test_{n}", passed=False, message=f"wrong {n}\nassert 1 == 2") for n in range(10)]
    checks = (Check(name="test_fine", passed=True), *failed)
    lines = explained(checks=checks, evidence=first_failure(checks))
    assert lines[:4] == [
        "The tests rejected the agent's work.",
        "10 of 11 checks failed:",
        "- test_0: wrong 0",
        "  assert 1 == 2",
    ]
    assert lines[-1] == "- and 2 more"


def test_other_evidence_is_kept_beside_the_checks():
    lines = explained(
        cause=Cause.TURN_LIMIT, evidence="all 3 were used", checks=[Check(name="a", passed=False)]
    )
    assert lines == ["The agent ran out of turns: all 3 were used", "1 of 1 checks failed:", "- a"]


@pytest.mark.parametrize(
    ("actions", "fields", "facts"),
    [
        (
            ["ls"],
            {"declared_done": True},
            ["declared success too early: it called the task complete on turn 1."],
        ),
        (["ls"], {"declared_done": True, "cause": Cause.TIMEOUT}, []),
        (["", " "], {}, ["ran no command at all."]),
        (["make\n"] * 3 + ["ls"], {}, ["repeated itself: it sent 'make' on 3 of 4 turns."]),
        (["ls"] * 3 + [f"cat {n}" for n in range(40)], {}, []),
        ([], {}, []),
    ],
)
def test_only_true_facts_about_the_episode_are_stated(actions, fields, facts):
    assert explained(actions, **fields)[1:] == [f"The agent {fact}" for fact in facts]


def test_a_solved_trial_needs_no_reason_and_an_ungraded_one_says_so():
    assert explained(cause=Cause.PASSED) == []
    assert explained(cause=Cause.PROVIDER, evidence="500") == ["Ungraded. The model's provider failed: 500"]
