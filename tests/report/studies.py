"""Studies filled by the real search, over a harness in this process."""

import base64
import io
import json
import random
import re
import zlib

from rich.console import Console

from gepa_terminus import optimize
from gepa_terminus.trial import Transcript
from tests.support.fake_harness import fake_adapter, task_names
from tests.support.scripted import tasks
from tests.support.studies import babbler

SEED = "Be careful."
NAMES = task_names(14)
TRAIN, VAL, TEST = tasks(*NAMES[:4]), tasks(*NAMES[4:8]), tasks(*NAMES[8:])
HABITS = ["look", "wait"]


def needs_habit(prompt, task):
    return "passed" if HABITS[int(task[-2:]) % 2] in prompt else "wrong_answer"


def teach(request):
    habit = HABITS[int(re.search(r"Do job-(..)", request)[1]) % 2]
    return f"```\n{request.split('```')[1].strip()}\nAlways {habit}.\n```"


def adapter_in(folder, behave=needs_habit):
    places = {"runs_dir": folder / "runs", "instruction_prompt_path": folder / "prompt.txt"}
    return fake_adapter(behave, NAMES, study_dir=folder / "study", n_concurrent=1, **places)


def search(adapter, *, test=TEST, budget=50, reflect=teach, **options):
    with adapter:
        return optimize(
            SEED, TRAIN, VAL, test, adapter=adapter, reflection_lm=reflect, max_metric_calls=budget, **options
        )


def noisy_search(folder, **options):
    """No edit helps, so luck decides. With one slot, the luck is always the same."""
    rng = random.Random(3)
    adapter = adapter_in(folder, lambda *_: rng.choice(["passed", "passed", "wrong_answer", "timeout"]))
    return search(adapter, budget=200, reflect=babbler(), progress=False, **options)


def transcript(*turns, **fields):
    """Each turn is a command and its output, and takes ten seconds."""
    messages = [{"role": "user", "content": "Begin."}]
    for command, output in turns:
        messages += [{"role": "assistant", "content": command}, {"role": "user", "content": output}]
    detail = [{"calls": [{"text": command}], "seconds": 10} for command, _ in turns]
    return Transcript(messages=messages, actions=[command for command, _ in turns], turns=detail, **fields)


def shown(report):
    """What a terminal is sent."""
    console = Console(file=io.StringIO(), width=250, force_terminal=True, color_system=None)
    report.show(console)
    return console.file.getvalue()


def trials_in(page):
    packed = re.findall(r'<script type="text/plain" id="packed-\d+">(.*?)<', page)
    return [json.loads(zlib.decompress(base64.b64decode(content))) for content in packed]
