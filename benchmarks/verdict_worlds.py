"""Two sides with known solve rates, for the real `compare`, `optimize` and `confirm` to judge.

Solve rates, tokens and times are fitted to the real trials of the replay benchmark. A failure costs what that
task's real failures did, and a pass what its passes did.
"""

import csv
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from scipy import optimize, special

from benchmarks.replay.simulation import VirtualRuntime
from benchmarks.replay.world import REPORTED_MODELS, SEED_PROMPT, TRIALS_FILE, World, nothing
from gepa_terminus import Harness, Price, Run, TaskInfo, TerminalBenchTask, TerminusAdapter, Trial, Usage
from gepa_terminus.task import PROMPT

MODEL = "simulated"
EDITED = "Work with more care."
FIRST_SEED = 600_000
# The verdict was tuned on Claude Sonnet 4, GPT-5 mini, Gemini 2.5 Pro and Qwen3 Coder.
MODELS = REPORTED_MODELS
_TOKENS_FOR_A_DOLLAR = 10**6
_FAULT_RATE = 0.3


@cache
def _real_trials(model: str) -> dict[str, list[tuple[bool, float, float]]]:
    """Verdict, tokens and seconds, by task."""
    trials = defaultdict(list)
    with TRIALS_FILE.open() as file:
        for row in csv.DictReader(file):
            tokens = float(row["input_tokens"] or 0) + float(row["output_tokens"] or 0)
            if row["model"] == model and tokens:
                trials[row["task_id"]].append(
                    (row["resolved"] == "1", tokens, float(row["agent_seconds"] or 1))
                )
    return trials


class TwoSides(Harness):
    """The seed prompt, and every other, on tasks whose average trial costs a dollar.

    Args:
        gain: The true gain in points on the first `n_tasks`, by one shift of their log-odds.
        kind: "even" is that shift alone. Under "mixed", each task has its own effect too. Under "cheap",
            cheap tasks gain and dear ones lose. Under "lopsided", three in ten of the edit's failures become
            faults, which are retried. Under "outage", so do the seed's passes.
        cost: What the edit's trials cost, over the seed's.
    """

    def __init__(
        self, number: int, n_tasks: int, gain: float = 0, kind: str = "even", cost: float = 1
    ) -> None:
        model = MODELS[number % len(MODELS)]
        world = World(model, nothing, FIRST_SEED + number)
        self._luck, self._kind, self._cost, self._real = world.luck, kind, cost, _real_trials(model)
        rates = dict(zip(world.task_ids, world.rates(SEED_PROMPT), strict=True))
        ids = [str(task_id) for task_id in self._luck.permutation(sorted(self._real))]
        self.all_tasks = [TerminalBenchTask(task_id=task_id, model_name=MODEL) for task_id in ids]
        self.judged = self.all_tasks[:n_tasks]
        before = np.array([rates[task_id] for task_id in ids])
        tokens = np.array([np.mean([trial[1] for trial in self._real[task_id]]) for task_id in ids])
        effects = {
            "mixed": self._luck.normal(0, 2, len(ids)),
            "cheap": 1.5 * np.sign(np.median(tokens) - tokens),
        }
        odds = special.logit(before) + effects.get(kind, 0)
        shift = optimize.brentq(
            lambda x: (special.expit(odds + x) - before)[:n_tasks].mean() - gain / 100, -30, 30
        )
        self._rates = dict(zip(ids, zip(before, special.expit(odds + shift), strict=True), strict=True))
        self._scale = _TOKENS_FOR_A_DOLLAR / tokens[:n_tasks].mean()
        self._infos = {task_id: TaskInfo(task_id=task_id, instruction=f"Do <{task_id}>.") for task_id in ids}

    def tasks(self) -> Mapping[str, TaskInfo]:
        return self._infos

    def settings(self) -> Mapping[str, Any]:
        return {"harness": MODEL}

    def run(self, run: Run) -> Generator[Trial]:
        edited = run.candidate[PROMPT] != SEED_PROMPT
        for task_id in run.task_ids:
            solved = bool(self._luck.random() < self._rates[task_id][edited])
            alike = [trial for trial in self._real[task_id] if trial[0] == solved] or self._real[task_id]
            _, tokens, seconds = alike[self._luck.integers(len(alike))]
            cause = "passed" if solved else "wrong_answer"
            exposed = {"lopsided": edited and not solved, "outage": solved and not edited}.get(self._kind)
            if exposed and self._luck.random() < _FAULT_RATE:
                cause = "tests_timeout" if edited else "provider"
            usage = Usage(input_tokens=round(tokens * self._scale * (self._cost if edited else 1)))
            yield Trial(task_id=task_id, cause=cause, seconds=seconds, usage=usage)


@contextmanager
def adapter_on(harness: Harness, *, study: bool, slots: int = 6) -> Iterator[TerminusAdapter]:
    """An adapter with a virtual clock. Its study keeps one connection, and waits for no disk."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch("gepa_terminus.scheduler._pool.Runtime", VirtualRuntime))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()), "study")
        if study:
            database = stack.enter_context(closing(sqlite3.connect(":memory:")))
            folder.mkdir()
            (folder / "study.sqlite3").touch()
            for module in ("_store", "_study"):
                stack.enter_context(mock.patch(f"gepa_terminus.study.{module}.connect", lambda _: database))
        prices = {MODEL: Price(input=1, output=0)}
        adapter = TerminusAdapter(slots, harness=harness, prices=prices, study_dir=folder if study else None)
        yield stack.enter_context(adapter)
