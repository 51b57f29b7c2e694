"""A scripted model and tiny tasks, for tests that run a real harness."""

import json

from gepa_terminus import TerminalBenchTask
from gepa_terminus.demo._base_image import BASE_IMAGE
from gepa_terminus.task import TaskBlueprint

MODEL = "openai/gpt-4o-mini"
PLANTED_KEY = "planted-key-7f3a9c1e5b2d8046"

_TESTS = """
from pathlib import Path

def test_folder_is_intact():
    assert Path("/app").is_dir()

def test_flag_is_set():
    assert Path("/app/flag").exists(), "the flag file is missing"
"""


def flag_task(task_id="flag", **fields):
    """A task with two checks. One always passes, and the other after `touch flag`."""
    defaults = {"instruction": f"Set the flag for {task_id}.", "tests": _TESTS, "solution": "touch flag"}
    return TaskBlueprint(task_id=task_id, image=BASE_IMAGE, **defaults | fields)


def tasks(*task_ids, model_name=MODEL):
    return [TerminalBenchTask(task_id=task_id, model_name=model_name) for task_id in task_ids]


def act(request, keys="", *, done=False, seconds=0.3):
    """A reply that types `keys`, in the format of whichever agent is asking."""
    if "Reply with a bash block" in request.messages[0]["content"]:
        return f"```bash\n{keys}```"
    if "state_analysis" in request.messages[0]["content"]:
        commands = (
            [{"keystrokes": keys, "is_blocking": True, "timeout_sec": max(seconds, 10)}] if keys else []
        )
        return json.dumps(
            {"state_analysis": "", "explanation": "", "commands": commands, "is_task_complete": done}
        )
    commands = [{"keystrokes": keys, "duration": seconds}] if keys else []
    return json.dumps({"analysis": "", "plan": "", "commands": commands, "task_complete": done})


def solve(request):
    return act(request, "touch flag\n", done=True)


def give_up(request):
    return act(request, done=True)


class ScriptedModel:
    """Keeps each request, and answers it with `respond`, which a test may replace."""

    def __init__(self):
        self.respond = solve
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        return self.respond(request)
