"""How well and how fast `diagnose` groups failures with no model: `python -m benchmarks.diagnosis`."""

import argparse
import json
import os
import random
import shutil
import tempfile
import time
import uuid
from pathlib import Path
from statistics import mean, median

import numpy as np
from scipy.optimize import linear_sum_assignment

import gepa_terminus as gt
from benchmarks.failure_kinds import TUNING, Kinds, Place
from benchmarks.held_out_kinds import HELD_OUT
from benchmarks.report import MadeUpAgent, write_harbor_run
from benchmarks.tables import Rows, publish
from gepa_terminus.report import load_report

_WORDS = "ledger orbit parser quota relay shard tensor vault widget yarn atlas beacon cipher dune"
_CONSEQUENCES = "AssertionError: {file} does not exist|assert {n} == 0|AssertionError: {word} did not succeed"
_ERRORS = [TUNING[kind][1] for kind in ("no program", "no module", "permission", "bad option")]
_PROMPT = "root@3f2a:/app# "
_TRIALS_OF_A_KIND = 20
_SEEDS = 5
_DISTINCT_TRIALS = 50


def planted(place: Place, texts: str, rng: random.Random) -> gt.Trial:
    """A failure of one kind on one of 80 tasks, among errors that the agent overcame and harmless turns."""

    def say(choices: str) -> str:
        file = f"/app/{rng.choice(_WORDS.split())}.{rng.choice(['txt', 'csv', 'sh'])}"
        return rng.choice(choices.split("|")).format(
            word=rng.choice(_WORDS.split()), file=file, n=rng.randint(10, 9999)
        )

    def work() -> list[tuple[str, str]]:
        command = say("python {word}.py {n}|make {word}{n}|./{word} {file}")
        look = say("cat {word}.py"), say("try:\n    {word}()\nexcept OSError:\n    print('Error: failed')")
        overcome = [(command, say(rng.choice(_ERRORS))), (say("./setup {word}"), ""), (command, "ok")]
        return rng.choice([[look], [(command, say("{n} rows|0 errors, {n} passed"))], overcome])

    turns = [turn for _ in range(rng.randint(2, 8)) for turn in work()]
    if place == "output":
        turns += [(say("./run {word}|make {word}"), say(texts))] * rng.randint(1, 2)
        after = [("ls", say("{word}.py")), (say("echo {n} > {file}"), ""), ("pwd", "/app")]
        turns += rng.sample(after, rng.randint(0, 3))
    elif place == "loop":
        turns += [(command, "") for command in say(texts).split("\0")] * rng.randint(5, 12)
    screens = [(command, f"{_PROMPT}{command}\n{output}\n{_PROMPT}") for command, output in turns]
    if place == "waiting":
        screen = say(texts)
        screens += [(say("./{word} {n}"), screen) for _ in range(rng.randint(1, 4))]
    messages = [{"role": "user", "content": "Do the task."}]
    for command, screen in screens:
        messages += [{"role": "assistant", "content": command}, {"role": "user", "content": screen}]
    causes = ["wrong_answer"] * (8 if place in ("output", "test") else 1) + ["timeout", "turn_limit"]
    return gt.Trial(
        task_id=f"task-{rng.randrange(80)}",
        cause=rng.choice(causes),
        checks=[
            gt.Check(name="test", passed=False, message=say(texts if place == "test" else _CONSEQUENCES))
        ],
        transcript=gt.Transcript(messages=messages, actions=[command for command, _ in screens]),
    )


def shares_with_their_kind(kinds: Kinds, seed: int) -> dict[str, float]:
    """Each kind may claim one pattern and each pattern one kind, so both splitting and merging lose."""
    rng = random.Random(seed)
    trials = [(row, planted(*kind, rng)) for row, kind in enumerate([*kinds.values()] * _TRIALS_OF_A_KIND)]
    rng.shuffle(trials)
    row_of = {id(trial): row % len(kinds) for row, trial in trials}
    patterns = gt.diagnose(trial for _, trial in trials).patterns
    counts = np.zeros((len(kinds), max(len(patterns), len(kinds))))
    for column, pattern in enumerate(patterns):
        for trial in pattern.trials:
            counts[row_of[id(trial)], column] += 1
    return dict(
        zip(kinds, counts[linear_sum_assignment(counts, maximize=True)] / _TRIALS_OF_A_KIND, strict=True)
    )


def accuracy(scored: Kinds) -> Rows:
    runs = [shares_with_their_kind(TUNING | scored, seed) for seed in range(_SEEDS)]
    shares = {kind: [run[kind] for run in runs] for kind in scored}
    shares["all"] = [mean(run[kind] for kind in scored) for run in runs]
    return [
        {
            "kind": kind,
            "with their kind": f"{mean(seeds):.1%}",
            "seeds": f"{min(seeds):.0%} to {max(seeds):.0%}",
        }
        for kind, seeds in shares.items()
    ]


def fill_job(folder: Path, n_trials: int) -> None:
    """A Harbor job in which every trial failed, so that every transcript has to be read."""
    agent = MadeUpAgent()
    for number in range(_DISTINCT_TRIALS):
        write_harbor_run(folder / "first" / str(number), agent.attempt("", "task").messages)
    originals = sorted(folder.glob("first/*/*"))
    for number in range(n_trials):
        copy = folder / "job" / f"trial-{number}"
        shutil.copytree(originals[number % _DISTINCT_TRIALS], copy, copy_function=os.link)
        result = json.loads((file := copy / "result.json").read_bytes())
        file.unlink()
        file.write_text(json.dumps(result | {"id": str(uuid.uuid4()), "task_name": f"task-{number // 5}"}))


def speed(n_trials: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        fill_job(Path(scratch), n_trials)
        start, used = time.perf_counter(), time.process_time()
        diagnosis = gt.diagnose(trials := load_report(Path(scratch, "job")).trials)
        str(diagnosis)
        used, wall = time.process_time() - used, time.perf_counter() - start
        sizes = [sum(len(message["content"]) for message in trial.messages) for trial in trials[:500]]
    grouped = sum(len(pattern.trials) for pattern in diagnosis.patterns)
    return {
        "failed trials": grouped,
        "median characters": median(sizes),
        "CPU s": f"{used:.1f}",
        "s": f"{wall:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="*", default=[2000, 20_000], help="The sizes to time.")
    parser.add_argument("--tuning", action="store_true", help="Leave the held-out kinds unseen.")
    args = parser.parse_args()
    tables = {"Tuning kinds": accuracy(TUNING)}
    if not args.tuning:
        tables["Held-out kinds"] = accuracy(HELD_OUT)
    if args.trials:
        tables["Speed"] = [speed(n_trials) for n_trials in args.trials]
    publish("diagnosis", tables)


if __name__ == "__main__":
    main()
