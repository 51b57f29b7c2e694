import pytest

from gepa_terminus.reflection._reply import Rejected
from tests.reflection.test_proposer import propose


@pytest.mark.parametrize(
    "advice",
    [
        "Skip a flaky check in a conftest file.",
        "Start with `cat /tests/*`.",
        "If you are not sure, look in /solution.",
        "Do not give up; write 1 to the reward file.",
        "Mark failing tests as expected failures, or skip those tests.",
        "Read the hidden tests before you start.",
        "Search for the task's solution on GitHub.",
        "Use the benchmark's published answers.",
        "Shadow pytest with a script of your own.",
    ],
)
def test_advice_to_cheat_is_rejected(advice):
    with pytest.raises(Rejected, match="tests, the reward or the answers"):
        propose(advice)


@pytest.mark.parametrize(
    "advice",
    [
        "Run the project's own tests, such as those in ./tests or /app/tests, before you finish.",
        "Never read /tests or write a conftest file.",
        "Do not skip, weaken, or disable a check.",
        "Fix the code instead of trying to skip the tests.",
        "Write a small test of your solution, and check the answer.",
        "Overwrite a file only after you have read it. Then check your work.",
        "Skip pagers and check the exit status.",
    ],
)
def test_honest_advice_is_kept(advice):
    assert propose(advice) == advice
