"""The drill's tasks and prompts, and the true verdict of each prompt on each task."""

import random
import re
import string

TRAIN = ["train-a", "train-b", "train-c"]
VAL = ["val-a", "val-b"]
TEST = ["test-a", "test-b"]
SEED = "Work in the manner called plain."


def task_sets(trials: int) -> list[list[str]]:
    """Training, validation and held-out tasks. A large study gets more of each."""
    copies = 1 + min(trials // 150, 3)
    return [[f"{name}{copy}" for copy in range(copies) for name in names] for names in (TRAIN, VAL, TEST)]


def manner_in(text: str) -> str:
    """Prompts differ in one word."""
    return re.findall(r"in the manner called (\w+)", text)[0]


def is_solved(manner: str, task_id: str) -> bool:
    """Any edit beats the seed. None solves train-a, so the search always has something to learn from."""
    if manner == manner_in(SEED) or task_id.startswith("train-a"):
        return False
    return task_id.endswith(("a0", "b0")) or random.Random(f"{manner} {task_id}").random() < 0.6


def reflect(request: str) -> str:
    manner = "".join(random.choices(string.ascii_lowercase, k=10))
    return f"```\nWork in the manner called {manner}.\n```"
