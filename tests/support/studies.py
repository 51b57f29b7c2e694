"""A small study on the fake harness, in which each task needs one of four habits."""

import itertools
import random
import re
from collections import defaultdict

from gepa_terminus import optimize
from gepa_terminus.task import PROMPT
from tests.support.fake_harness import task_names
from tests.support.scripted import tasks

SEED = "Be careful."
NAMES = task_names(24)
TRAIN, VAL, TEST = tasks(*NAMES[:8]), tasks(*NAMES[8:14]), tasks(*NAMES[14:])
HABITS = ["look", "wait", "quote", "verify"]


def needs_habit(prompt, task):
    return "passed" if HABITS[int(task[-2:]) % 4] in prompt else "wrong_answer"


def any_edit_helps(prompt, task):
    return "passed" if prompt != SEED and task not in NAMES[:4] else "timeout"


def teach(request):
    """Adds the habit that the first failure shows to be missing."""
    current = request.split("```")[1].strip()
    return f"```\n{current}\nAlways {HABITS[int(re.search(r'Do job-(..)', request)[1]) % 4]}.\n```"


def babbler():
    words = ("".join(letters) for letters in itertools.product("abcdefgh", repeat=4))
    return lambda request: f"```\nMind the {next(words)}.\n```"


def coin(seed):
    rng = random.Random(seed)
    return lambda prompt, task: rng.choice(["passed", "wrong_answer"])


def run(adapter, reflection_lm=teach, sets=(TRAIN, VAL, TEST), seed_prompt=SEED, **options):
    options = options if "max_cost" in options else {"max_metric_calls": 150} | options
    return optimize({PROMPT: seed_prompt}, *sets, adapter=adapter, reflection_lm=reflection_lm, **options)


class Listener:
    """A gepa callback that keeps every event, by name."""

    def __init__(self):
        self.heard = defaultdict(list)

    def __getattr__(self, name):
        return self.heard[name].append
