"""A wrong answer that makes the tests hang, on the real harnesses."""

import pytest

from gepa_terminus import Cause, read_run
from tests.support.kits import KITS
from tests.support.scripted import act, flag_task, tasks

pytestmark = [pytest.mark.engine, pytest.mark.usefixtures("workspace")]


@pytest.mark.parametrize("kit_name", KITS)
def test_it_fails_and_is_not_retried(kit_name, model):
    model.respond = lambda request: act(request, "mkfifo /tmp/answer\n", done=True)
    reads_it = "def test_answer():\n    assert open('/tmp/answer').read()"
    adapter = KITS[kit_name].adapter([flag_task(tests=reads_it, test_seconds=8)], max_retries=2)

    result = adapter.evaluate(tasks("flag"), {"instruction_prompt": "Work carefully."})

    assert (result.scores, result.outputs[0]["outcome"]) == ([0], "failed")
    assert [trial.cause for trial in read_run("runs")] == [Cause.TESTS_HUNG]
