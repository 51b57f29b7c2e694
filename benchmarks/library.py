"""What the library itself costs, at a usual size and at ten times that: `python -m benchmarks.library`.

No container and no model is involved. Runs are copies of tests/recorded, and trials are made up in this
process. Times are CPU seconds, as the median with the lowest and highest of the repeats.
"""

import argparse
import gc
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path

from benchmarks.tables import publish
from gepa_terminus import Result, TerminalBenchTask, TerminusAdapter, Trial, Usage, optimize, read_run
from gepa_terminus.harnesses import Run
from gepa_terminus.task import PROMPT, Candidate, TaskInfo
from gepa_terminus.trial import Transcript

RECORDED = Path(__file__).parents[1] / "tests/recorded"
MEMORY = Path("/dev/shm")
SIZES = (500, 5000)
REPEATS = 3
SLOTS = 256
SEED = {PROMPT: "Be careful."}

type Row = dict[str, str]


def row(what: str, values: list[float], unit: str = "s", target: str = "") -> Row:
    spread = f" ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
    return {"measure": what, "result": f"{statistics.median(values):.3g} {unit}{spread}", "target": target}


def cpu_seconds(work: Callable[[], object], repeats: int = REPEATS) -> list[float]:
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return seconds


def history(chars: int) -> Transcript:
    """Turns of about 2,000 characters, no two alike."""
    rng, messages, actions = random.Random(0), [], []
    for turn in range(chars // 2000):
        screen = "\n".join(f"building part_{rng.getrandbits(64):016x}.o from its source" for _ in range(40))
        actions.append(f"make step{turn}\n")
        reply = json.dumps({"analysis": "Go on.", "commands": [{"keystrokes": actions[-1]}]})
        messages += [{"role": "user", "content": screen}, {"role": "assistant", "content": reply}]
    return Transcript(messages=messages, actions=actions)


class MadeUp:
    """A harness whose trials toss a coin, after sleeping for half to one and a half times `seconds`."""

    def __init__(self, n_tasks: int, *, seconds: float = 0, chars: int = 2000) -> None:
        self.infos = {f"job-{n}": TaskInfo(task_id=f"job-{n}", instruction="Do it.") for n in range(n_tasks)}
        self.batch = [TerminalBenchTask(task_id=name, model_name="openai/any") for name in self.infos]
        self.seconds, self.transcript = seconds, history(chars).model_dump_json()
        self.spans: list[tuple[float, float]] = []

    def tasks(self) -> dict[str, TaskInfo]:
        return self.infos

    def check(self, candidate: Candidate, task_ids: Collection[str]) -> None:
        pass

    def settings(self) -> dict[str, str]:
        return {}

    def close(self) -> None:
        pass

    def run(self, run: Run) -> Iterator[Trial]:
        if not self.seconds:
            yield from map(partial(self._trial, run), run.task_ids)
            return
        with ThreadPoolExecutor(run.slots) as slots:
            for future in as_completed([slots.submit(self._sleep, run, name) for name in run.task_ids]):
                if trial := future.result():
                    yield trial

    def _sleep(self, run: Run, task_id: str) -> Trial | None:
        started = time.monotonic()
        cancelled = run.cancelled.wait(self.seconds * random.Random(task_id).uniform(0.5, 1.5))
        self.spans.append((started, time.monotonic()))
        return None if cancelled else self._trial(run, task_id)

    def _trial(self, run: Run, task_id: str) -> Trial:
        return Trial(
            task_id=task_id,
            outcome=random.Random(run.candidate[PROMPT] + task_id).choice(["solved", "failed"]),
            usage=Usage(input_tokens=100, output_tokens=10, cost=0.5),
            transcript=partial(Transcript.model_validate_json, self.transcript),
        )


def adapter_on(harness: MadeUp, folder: Path, slots: int = 6, study: bool = True) -> TerminusAdapter:
    home = Path(tempfile.mkdtemp(dir=folder))
    return TerminusAdapter(
        slots, home / "prompt.txt", harness=harness, runs_dir=home, study_dir=home if study else None
    )


def search(adapter: TerminusAdapter, budget: int) -> Result:
    """`optimize`, with a reflection model that answers at once."""
    tasks, words = adapter.harness.batch, map("".join, itertools.product("abcdefgh", repeat=5))
    return optimize(
        SEED,
        tasks[: len(tasks) // 2],
        tasks[len(tasks) // 2 :],
        adapter=adapter,
        reflection_lm=lambda _: f"```\nMind the {next(words)}.\n```",
        max_metric_calls=budget,
        progress=False,
    )


def imports(_: Path) -> Iterator[Row]:
    for name in ("", "TerminusAdapter", "optimize"):
        statement = f"from gepa_terminus import {name}" if name else "import gepa_terminus"
        script = f"from time import process_time as now; then = now(); {statement}; print(now() - then)"
        seconds = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(REPEATS)]
        yield row(statement, seconds, target="" if name else "under 0.5 s")


def reading(folder: Path) -> Iterator[Row]:
    for recording in ("tb/packaged", "harbor/terminus"):
        source = shutil.copytree(RECORDED / recording, folder / recording)
        each, copies = len(read_run(source)), 0
        for size in SIZES:
            while copies * each < size:
                shutil.copytree(source, folder / "runs" / recording / str(copies), copy_function=os.link)
                copies += 1
            seconds = cpu_seconds(partial(read_run, folder / "runs" / recording))
            what = f"read_run, {copies * each:,} trials of {recording}"
            yield row(what, seconds, target="under 2 s" if size == SIZES[-1] else "")


def reflecting(folder: Path) -> Iterator[Row]:
    for chars in (110_000, 1_100_000):
        harness = MadeUp(3, chars=chars)
        adapter = adapter_on(harness, folder, study=False)
        batch = adapter.evaluate(harness.batch, SEED)
        seconds = cpu_seconds(partial(adapter.make_reflective_dataset, SEED, batch, [PROMPT]))
        yield row(f"reflective dataset, 3 histories of {chars:,} characters", seconds)


def per_trial(folder: Path) -> Iterator[Row]:
    harness = MadeUp(50, chars=110_000)
    seconds = cpu_seconds(lambda: adapter_on(harness, folder).evaluate(harness.batch, SEED))
    each = [1000 * total / len(harness.batch) for total in seconds]
    yield row("evaluate with a study, a trial of 110,000 characters", each, "ms", "under 50 ms")


def studies(folder: Path) -> Iterator[Row]:
    for size in SIZES:
        harness = MadeUp(50)
        with adapter_on(harness, folder) as adapter:
            started = time.process_time()
            trials = search(adapter, size).n_trials
            each = 1000 * (time.process_time() - started) / trials
            yield row(f"optimize, a trial of {trials:,}", [each], "ms", "under 50 ms")
            keys = [stored.key for stored in adapter.study.trials()][:: size // 100]
            seconds = cpu_seconds(lambda: [adapter.study.graded(key, 0) for key in keys])  # noqa: B023
            yield row(f"study look-up among {trials:,}", [1000 * s / len(keys) for s in seconds], "ms")
            yield row(f"optimize, resumed after {trials:,}", cpu_seconds(partial(search, adapter, size)))


def memory(folder: Path) -> Iterator[Row]:
    harness = MadeUp(100)
    adapter, blocks = adapter_on(harness, folder), {}
    for trials in range(100, SIZES[-1] + 1, 100):
        adapter.evaluate(harness.batch, {PROMPT: f"Prompt {trials}."})
        if trials in SIZES:
            gc.collect()
            blocks[trials] = sys.getallocatedblocks()
    growth = (blocks[SIZES[-1]] - blocks[SIZES[0]]) / (SIZES[-1] - SIZES[0])
    yield row("memory kept by evaluate, from trial 500 to 5,000", [growth], "objects a trial", "flat")


def busy_share(spans: list[tuple[float, float]], until: float) -> float:
    began = min(start for start, _ in spans)
    return 100 * sum(max(0, min(end, until) - start) for start, end in spans) / (SLOTS * (until - began))


def slots(folder: Path) -> Iterator[Row]:
    """By the wall clock, so a loaded machine shows. One run each, of about 1,000 trials of 2 s."""
    ways = {
        "batch_evaluate": lambda a: a.batch_evaluate([({PROMPT: n}, a.harness.batch) for n in "abcdefghij"]),
        "optimize": lambda a: search(a, 1000),
    }
    for name, way in ways.items():
        harness = MadeUp(100, seconds=2)
        way(adapter_on(harness, folder, SLOTS))
        last_start, last_end = map(max, zip(*harness.spans, strict=True))
        for when, until in {"until the last trial starts": last_start, "to the end": last_end}.items():
            yield row(f"{SLOTS} slots busy in {name}, {when}", [busy_share(harness.spans, until)], "%")


def main() -> None:
    parts = {p.__name__: p for p in (imports, reading, reflecting, per_trial, studies, memory, slots)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    rows = []
    for name in parser.parse_args().only:
        # Waiting for the disk adds minutes and no CPU time. It does idle slots, so those runs are on disk.
        in_memory = name != "slots" and MEMORY.is_dir()
        with tempfile.TemporaryDirectory(dir=MEMORY if in_memory else None) as folder:
            rows += parts[name](Path(folder))
    publish("library", {"The library's own work, on made-up trials": rows})


if __name__ == "__main__":
    main()
