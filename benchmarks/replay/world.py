"""The hidden truth of a simulated study: how often each prompt solves each task, and how long it takes.

Solve rates and times are fitted to 6,199 real Terminus-2 trials (laude-institute/terminal-bench-experiments,
Apache-2.0). What an edit to a prompt does is not known, so it is assumed, in several ways.
"""

import csv
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from scipy import optimize, special, stats

TRIALS_FILE = Path(os.environ.get("SHARED_DATA", "../shared"), "terminus-2-trials.csv")
SECONDS_OUTSIDE_AGENT = 31
SEED_PROMPT = "Work with care."
_KINDS_OF_TASK = 6

type Edit = Callable[["World", list[int], set[int]], np.ndarray]
"""The change in each task's log-odds, given the failed tasks reflected on and the habits already learnt."""


@cache
def real_trials() -> dict[str, dict[str, list[tuple[int, float]]]]:
    """Verdict and seconds, by model and task."""
    trials: dict[str, dict[str, list[tuple[int, float]]]] = defaultdict(lambda: defaultdict(list))
    with TRIALS_FILE.open() as file:
        for row in csv.DictReader(file):
            seconds = float(row["agent_seconds"] or 0) + SECONDS_OUTSIDE_AGENT
            trials[row["model"]][row["task_id"]].append((int(row["resolved"]), seconds))
    return trials


@cache
def _fit(model: str) -> tuple[np.ndarray, np.ndarray]:
    """Each task's Beta posterior, under the beta-binomial prior that fits the model's trials best."""
    runs = [[verdict for verdict, _ in trials] for _, trials in sorted(real_trials()[model].items())]
    wins, counts = np.array([sum(run) for run in runs]), np.array([len(run) for run in runs])
    fit = optimize.minimize(lambda x: -stats.betabinom.logpmf(wins, counts, *np.exp(x)).sum(), [-1, -1])
    alpha, beta = np.exp(fit.x)
    return alpha + wins, beta + counts - wins


class World:
    def __init__(self, model: str, edit: Edit, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.luck = np.random.default_rng([seed, 1])
        """Apart from `rng`, so that both sides of a benchmark meet the same run of edits."""
        self._edit = edit
        by_task = dict(sorted(real_trials()[model].items()))
        self.task_ids = list(by_task)
        self.index = {task_id: i for i, task_id in enumerate(self.task_ids)}
        self.times = [[seconds for _, seconds in trials] for trials in by_task.values()]
        self.kinds = self.rng.integers(_KINDS_OF_TASK, size=len(by_task))
        order = [self.task_ids[i] for i in self.rng.permutation(len(by_task))]
        self.train, self.val, self.test = order[:20], order[20:50], order[50:]
        rates = self.rng.beta(*_fit(model)).clip(0.002, 0.998)
        self._log_odds = [special.logit(rates)]
        self._habits: list[set[int]] = [set()]

    @staticmethod
    def _version(prompt: str) -> int:
        match = re.search(r"Revision (\d+)\.", prompt)
        return int(match[1]) if match else 0

    def revise(self, prompt: str, failed: Sequence[str]) -> str:
        """What a reflection model makes of a prompt. The text says nothing of how good it is."""
        habits = set(self._habits[self._version(prompt)])
        change = self._edit(self, [self.index[task_id] for task_id in failed], habits)
        self._log_odds.append(self._log_odds[self._version(prompt)] + change)
        self._habits.append(habits)
        return f"{SEED_PROMPT} Revision {len(self._log_odds) - 1}."

    def rates(self, prompt: str) -> np.ndarray:
        return special.expit(self._log_odds[self._version(prompt)])

    def attempt(self, prompt: str, task_id: str) -> tuple[bool, float]:
        times = self.times[self.index[task_id]]
        solved = self.luck.random() < self.rates(prompt)[self.index[task_id]]
        return bool(solved), times[self.luck.integers(len(times))]

    def true_gain(self, prompt: str, task_ids: Sequence[str]) -> float:
        gains = self.rates(prompt) - self.rates(SEED_PROMPT)
        return float(gains[[self.index[task_id] for task_id in task_ids]].mean())


def nothing(world: World, failed: list[int], habits: set[int]) -> np.ndarray:
    return np.zeros(len(world.task_ids))


def many_small(world: World, failed: list[int], habits: set[int]) -> np.ndarray:
    """Each edit moves every task a little, as likely down as up."""
    return np.full(len(world.task_ids), world.rng.normal(0, 0.4))


def few_large(world: World, failed: list[int], habits: set[int]) -> np.ndarray:
    """One edit in eight helps every task a lot. The rest do slight harm."""
    change = 1.2 if world.rng.random() < 1 / 8 else world.rng.normal(-0.15, 0.15)
    return np.full(len(world.task_ids), change)


def mixed(world: World, failed: list[int], habits: set[int]) -> np.ndarray:
    """Each edit helps some kinds of task and hurts others, and overfits the failures that it saw."""
    change = world.rng.normal(0, 0.25) + world.rng.normal(0, 0.8, _KINDS_OF_TASK)[world.kinds]
    change[failed] += 1
    return change


def habits(world: World, failed: list[int], learnt: set[int]) -> np.ndarray:
    """A failure may teach, once, the habit that its kind of task needs. Other edits do slight harm."""
    change = np.full(len(world.task_ids), world.rng.normal(-0.05, 0.1))
    kind = int(world.kinds[world.rng.choice(failed)]) if failed else None
    if kind is not None and kind not in learnt and world.rng.random() < 0.4:
        learnt.add(kind)
        change[world.kinds == kind] += 3
    return change


def mostly_harmful(world: World, failed: list[int], habits: set[int]) -> np.ndarray:
    """Three edits in four do harm, and one in six also breaks a whole kind of task, its easy ones too."""
    change = np.full(len(world.task_ids), world.rng.normal(-0.3, 0.45))
    if world.rng.random() < 1 / 6:
        change[world.kinds == world.rng.integers(_KINDS_OF_TASK)] -= 5
    return change


EDITS: dict[str, Edit] = {
    "many small": many_small,
    "few large": few_large,
    "mixed": mixed,
    "habits": habits,
    "mostly harmful": mostly_harmful,
}

# The search was tuned on seeds below 1,000 of these.
TUNING_MODELS = [
    "claude-sonnet-4-20250514",
    "gpt-5-mini",
    "gemini-2.5-pro",
    "Qwen/Qwen3-Coder-480B-A35B-Instruct-FP8",
]
REPORTED_MODELS = [
    "claude-opus-4-1-20250805",
    "gpt-5",
    "grok-4-0709",
    "moonshotai/Kimi-K2-Instruct-0905",
    "deepseek-ai/DeepSeek-V3.1",
]


def reported_world(edit: Edit, number: int) -> World:
    """A world of a model and seed that the search was not tuned on."""
    return World(REPORTED_MODELS[number % len(REPORTED_MODELS)], edit, 10_000 + number)
