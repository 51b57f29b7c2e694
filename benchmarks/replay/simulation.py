"""A harness and a clock for the real pool and search to run on, in no time."""

import heapq
import itertools
import re
from collections.abc import Callable, Collection, Generator, Mapping
from concurrent.futures import Future
from typing import Any

from benchmarks.replay.reference import REFLECTION_SECONDS, Figures
from benchmarks.replay.world import SEED_PROMPT, World
from gepa_terminus import Result, TerminalBenchTask, TerminusAdapter, Trial, Usage
from gepa_terminus.harnesses import Harness, Run
from gepa_terminus.rollouts.runtime import Runtime
from gepa_terminus.search.budget import Budget
from gepa_terminus.search.search import Search
from gepa_terminus.search.tuning import Tuning
from gepa_terminus.task import PROMPT, Candidate, TaskInfo

MODEL = "simulated"


class SimulatedHarness:
    """Draws verdicts and times from a world. Nothing else of the world reaches the search."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._tasks = {t: TaskInfo(task_id=t, instruction=f"Do <{t}>.") for t in world.task_ids}

    def tasks(self) -> Mapping[str, TaskInfo]:
        return self._tasks

    def check(self, candidate: Candidate, task_ids: Collection[str]) -> None:
        pass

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
                usage=Usage(cost=0.5),
            )

    def close(self) -> None:
        pass


class VirtualRuntime(Runtime):
    """Waiting jumps to the next event. Runs hold one trial each, as `optimize` and `compare` make them."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds = self.worked = 0.0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._sequence = itertools.count()

    def now(self) -> float:
        return self.seconds

    def wait(self, ready: Callable[[], Any]) -> None:
        while not ready():
            self.seconds, _, happen = heapq.heappop(self._events)
            happen()

    def _after(self, seconds: float, happen: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self.seconds + seconds, next(self._sequence), happen))

    def call(self, function: Callable[[], Any], then: Callable[[Future], None]) -> None:
        self._after(REFLECTION_SECONDS, lambda: then(_finished(function())))

    def run(self, harness: Harness, run: Run, on_trial: Callable, then: Callable) -> None:
        [trial] = harness.run(run)
        self.worked += trial.seconds
        self._after(trial.seconds, lambda: on_trial(trial))
        self._after(trial.seconds, lambda: then(_finished(None)))


def _finished(value: Any) -> Future:
    future = Future()
    future.set_result(value)
    return future


def simulate(
    world: World, slots: int, budget: int, *, tuning: Tuning | None = None, test: bool = False
) -> tuple[Result, VirtualRuntime]:
    adapter = TerminusAdapter(slots, harness=SimulatedHarness(world))
    adapter.pool.runtime = runtime = VirtualRuntime()

    def reflect(request: str) -> str:
        current = request.split("```")[1]
        return world.revise(current, list(dict.fromkeys(re.findall(r"Do <(.*)>", request))))

    sets = {"trainset": world.train, "valset": world.val, "testset": world.test if test else []}
    search = Search(
        {PROMPT: SEED_PROMPT},
        {name: [TerminalBenchTask(task_id=t, model_name=MODEL) for t in ids] for name, ids in sets.items()},
        adapter=adapter,
        reflection_lm=reflect,
        budget=Budget(budget, None),
        tuning=tuning,
        seed=int(world.luck.integers(2**31)),
    )
    return search.run({}), runtime


def run_ours(world: World, slots: int, budget: int, tuning: Tuning | None = None) -> Figures:
    result, runtime = simulate(world, slots, budget, tuning=tuning)
    gain = world.true_gain(result.best_candidate[PROMPT], world.test)
    busy = runtime.worked / (runtime.seconds * slots)
    return Figures(runtime.seconds / 3600, busy, result.n_trials, result.n_proposals, gain)
