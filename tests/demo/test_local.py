"""The demo with a real model. One test runs the smallest model on the real server."""

import os
import subprocess
import sys
from contextlib import ExitStack
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

import pytest

from gepa_terminus import HarnessError, TerminalBenchTask, split_tasks
from gepa_terminus.demo.local._run import SEED_PROMPT, SHARES, local_adapter, local_tasks
from gepa_terminus.demo.local._server import require_extra
from gepa_terminus.reflection._lm import Reflector
from gepa_terminus.task import PROMPT
from tests.support.fake_harness import FakeHarness

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_every_split_holds_out_enough_tasks_for_a_verdict():
    harness = FakeHarness(None, [task.task_id for task in local_tasks()])
    assert {len(split_tasks(harness, "", shares=SHARES, seed=seed).test) for seed in range(5)} == {32}


@pytest.mark.parametrize("task", local_tasks(), ids=lambda task: task.task_id)
def test_each_task_fails_untouched_and_passes_with_its_solution(task, tmp_path):
    if sys.platform != "linux":
        pytest.skip("The solutions use GNU tools")
    tests = {}
    exec(task.tests.replace("/app", str(tmp_path)), tests)
    subprocess.run(["bash", "-ec", task.setup], cwd=tmp_path, check=True)
    with pytest.raises(pytest.fail.Exception):
        tests["test_result"]()
    subprocess.run(["bash", "-ec", task.solution], cwd=tmp_path, check=True)
    tests["test_result"]()


@pytest.fixture
def smallest_model():
    try:
        require_extra()
        from gepa_terminus.demo.local._weights import fetch

        fetch(SMALLEST)
    except HarnessError as error:
        pytest.skip(str(error))
    return f"openai/{SMALLEST}"


@pytest.mark.engine
def test_a_real_model_answers_is_graded_and_its_server_stops(smallest_model, tmp_path):
    with ExitStack() as stack:
        adapter = stack.enter_context(local_adapter(tmp_path, smallest_model))
        models = f"{os.environ['OPENAI_API_BASE']}/models"
        with pytest.raises(HTTPError, match="401"):
            urlopen(models)
        reflector = Reflector(smallest_model, {}, {"temperature": 0, "max_tokens": 20})
        assert "Paris" in reflector("What is the capital of France?").text

        task = TerminalBenchTask(task_id="write-greeting", model_name=smallest_model)
        [output] = adapter.evaluate([task], {PROMPT: SEED_PROMPT}).outputs
        assert output["outcome"] in ("solved", "failed")
        assert output["usage"]["output_tokens"] > 0
    with pytest.raises(URLError, match="refused"):
        urlopen(models)
