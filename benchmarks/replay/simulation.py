"""A harness and a clock for the real pool and search to run on, in no time."""

import heapq
import itertools
import re
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.replay.reference import REFLECTION_SECONDS, Figures
from benchmarks.replay.world import SEED_PROMPT, World
from gepa_terminus import Result, TerminalBenchTask, TerminusAdapter, Trial, Usage, optimize
from gepa_terminus.harnesses import Harness, Run
from gepa_terminus.scheduler._runtime import Runtime
from gepa_terminus.task import PROMPT, TaskInfo

MODEL = "simulated"


class SimulatedHarness(Harness):
    """Draws verdicts and times from a world. Nothing else of the world reaches the search."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._tasks = {t: TaskInfo(task_id=t, instruction=f"Do <{t}>.") for t in world.task_ids}

    def tasks(self) -> Mapping[str, TaskInfo]:
        return self._tasks

    def settings(self) -> Mapping[str, Any]:
        return {"harness": "simulated"}

    def run(self, run: Run) -> Generator[Trial]:
        for task_id in run.task_ids:
            solved, seconds = self._world.attempt(run.candidate[PROMPT], task_id)
            yield Trial(
                task_id=task_id,
                outcome="solved" if solved else "failed",
                instruction=self._tasks[task_id].instruction,
                seconds=seconds,
                model_name=MODEL,
                usage=Usage(cost=0.5),
            )


class VirtualRuntime(Runtime):
    """Waiting jumps to the next event. Runs hold one trial each, as `optimize` and `compare` make them."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds = self.worked = 0.0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._sequence = itertools.count()

    def wait(self, ready: Callable[[], Any]) -> None:
        while not ready():
            self.seconds, _, happen = heapq.heappop(self._events)
            happen()

    def _after(self, seconds: float, happen: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self.seconds + seconds, next(self._sequence), happen))

    def call(self, function: Callable[[], Any], then: Callable[[Future], None]) -> None:
        self._after(REFLECTION_SECONDS, lambda: then(_finished(function())))

    def run(self, trials: Generator[Trial], each: Callable, then: Callable) -> None:
        [trial] = trials
        self.worked += trial.seconds
        self._after(trial.seconds, lambda: each(trial))
        self._after(trial.seconds, lambda: then(_finished(None)))


def _finished(value: Any) -> Future:
    future = Future()
    future.set_result(value)
    return future


def simulated_adapter(
    world: World, slots: int, study_dir: Path | None
) -> tuple[TerminusAdapter, VirtualRuntime]:
    runtime = VirtualRuntime()
    with mock.patch("gepa_terminus.scheduler._pool.Runtime", lambda: runtime):
        return TerminusAdapter(slots, harness=SimulatedHarness(world), study_dir=study_dir), runtime


def simulate(
    world: World,
    slots: int,
    budget: int,
    *,
    strategy: str = "race",
    test: bool = False,
    study_dir: Path | None = None,
    **options: Any,
) -> tuple[Result, VirtualRuntime]:
    adapter, runtime = simulated_adapter(world, slots, study_dir)

    def reflect(request: str) -> str:
        current = request.split("```")[1]
        return world.revise(current, list(dict.fromkeys(re.findall(r"Do <(.*)>", request))))

    sets = world.train, world.val, world.test if test else []
    result = optimize(
        SEED_PROMPT,
        *([TerminalBenchTask(task_id=task_id, model_name=MODEL) for task_id in ids] for ids in sets),
        adapter=adapter,
        reflection_lm=reflect,
        strategy=strategy,
        max_metric_calls=budget,
        seed=int(world.luck.integers(2**31)),
        progress=False,
        **options,
    )
    adapter.close()
    return result, runtime


def run_ours(world: World, slots: int, budget: int, strategy: str = "race") -> Figures:
    result, runtime = simulate(world, slots, budget, strategy=strategy)
    gain = world.true_gain(result.best_candidate[PROMPT], world.test)
    busy = runtime.worked / (runtime.seconds * slots)
    return Figures(runtime.seconds / 3600, busy, result.n_trials, result.n_proposals, gain)
