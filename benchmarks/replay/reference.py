"""The reference schedule: plain `gepa.optimize`, one batch after another, with reflection switched on."""

import heapq
import re
from typing import Any, NamedTuple

import gepa

from benchmarks.replay.world import SEED_PROMPT, World

REFLECTION_SECONDS = 60


class Figures(NamedTuple):
    hours: float
    busy: float
    trials: int
    proposals: int
    gain: float
    """The winner's true gain in solve rate on the held-out tasks."""


class Silence:
    def log(self, message: str) -> None:
        pass


class BatchByBatch:
    """Each batch is one `tb run`, which ends before the next begins. Its start-up is not charged."""

    propose_new_texts = None

    def __init__(self, world: World, slots: int) -> None:
        self.world, self.slots = world, slots
        self.seconds = self.worked = 0.0
        self.trials = self.proposals = 0

    def evaluate(self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        # tb runs a repeated task once.
        trials = {task: self.world.attempt(candidate["prompt"], task) for task in dict.fromkeys(batch)}
        ends = [0.0] * self.slots
        for _, seconds in trials.values():
            heapq.heapreplace(ends, ends[0] + seconds)
            self.worked += seconds
        self.seconds += max(ends)
        self.trials += len(trials)
        scores = [float(trials[task][0]) for task in batch]
        return gepa.EvaluationBatch(outputs=scores, scores=scores, trajectories=list(batch))

    def make_reflective_dataset(self, candidate: dict[str, str], batch: Any, components: list[str]) -> Any:
        pairs = zip(batch.trajectories, batch.scores, strict=True)
        return {"prompt": [{"Feedback": "solved" if score else f"failed <{task}>"} for task, score in pairs]}

    def reflect(self, request: Any) -> str:
        self.seconds += REFLECTION_SECONDS
        self.proposals += 1
        return f"```\n{self.world.revise(request, re.findall(r'failed <(.*)>', request))}\n```"


def run_reference(world: World, slots: int, budget: int) -> Figures:
    adapter = BatchByBatch(world, slots)
    result = gepa.optimize(
        seed_candidate={"prompt": SEED_PROMPT},
        trainset=world.train,
        valset=world.val,
        adapter=adapter,
        reflection_lm=adapter.reflect,
        max_metric_calls=budget,
        skip_perfect_score=False,
        logger=Silence(),
        seed=int(world.luck.integers(2**31)),
    )
    gain = world.true_gain(result.best_candidate["prompt"], world.test)
    busy = adapter.worked / (adapter.seconds * slots)
    return Figures(adapter.seconds / 3600, busy, adapter.trials, adapter.proposals, gain)
