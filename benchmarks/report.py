"""How long the report of 2,000 trials takes to write and to open: `python -m benchmarks.report`.

The real search fills a study, over a made-up agent whose transcripts are slices of Python's own source.
With `--runs`, such transcripts are put into copies of a recorded trial's folder instead.
"""

import argparse
import inspect
import json
import logging
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.tables import publish
from gepa_terminus import Trial, Usage, optimize
from gepa_terminus.report import load_report
from gepa_terminus.trial import Message, Transcript
from tests.report.browser import chromium
from tests.support.fake_harness import fake_adapter, made_up, task_names
from tests.support.scripted import tasks

TRIALS = 2000
MEDIAN_CHARS = 110_000
_DISTINCT_RUNS = 50
_RECORDED = Path(__file__).parents[1] / "tests/recorded"
_WRITE = "import sys, gepa_terminus.report as r; r.load_report(sys.argv[1]).write_html(sys.argv[2])"
_FAILURES = {"wrong_answer": 70, "timeout": 18, "turn_limit": 5, "provider": 4, "tests_unreadable": 1}


class MadeUpAgent:
    def __init__(self) -> None:
        self._random = random.Random(0)
        files = sorted(Path(inspect.getfile(inspect)).parent.glob("*.py"))
        self._corpus = "".join(file.read_text(encoding="utf-8") for file in files)

    def _text(self, chars: float) -> str:
        start = self._random.randrange(len(self._corpus) // 2)
        return self._corpus[start : start + int(chars)]

    def revise(self, request: str) -> str:
        lines = request.split("```")[1].strip().splitlines()[-24:]
        words = [word for word in self._text(3000).split() if word.isalpha() and word.islower()]
        lines.insert(self._random.randrange(len(lines) + 1), f"Always {' '.join(words[:20])}.")
        return "```\n" + "\n".join(lines) + "\n```"

    def attempt(self, prompt: str, task_id: str) -> Trial:
        skill = sum(random.Random(line).gauss(0, 0.25) for line in prompt.splitlines())
        chance = 1 / (1 + math.exp(random.Random(task_id).gauss(1.5, 2) - skill))
        [failure] = self._random.choices([*_FAILURES], [*_FAILURES.values()])
        chars = min(self._random.lognormvariate(math.log(MEDIAN_CHARS), 0.7), 10 * MEDIAN_CHARS)
        messages, turns = [], []
        for _ in range(int(chars // 4000) + 1):
            reply = {"analysis": self._text(400), "commands": [{"keystrokes": self._text(150)}]}
            messages.append({"role": "user", "content": self._text(self._random.expovariate(1 / 3300))})
            messages.append({"role": "assistant", "content": json.dumps(reply)})
            turns.append({"calls": [{"text": reply["commands"][0]["keystrokes"]}], "seconds": 10})
        actions = [turn["calls"][0]["text"] for turn in turns]
        return made_up(
            task_id,
            "passed" if self._random.random() < chance else failure,
            transcript=Transcript(
                messages=messages, actions=actions, turns=turns, test_output=self._text(6000)
            ),
            usage=Usage(input_tokens=chars // 6, cache_read_tokens=chars // 0.15, cost=chars / 280_000),
            seconds=chars / 400,
        )


def fill_study(folder: Path) -> None:
    agent, names = MadeUpAgent(), task_names(80)
    sets = tasks(*names[:20]), tasks(*names[20:50]), tasks(*names[50:])
    places = {"runs_dir": folder / "runs", "instruction_prompt_path": folder / "prompt.txt"}
    with fake_adapter(agent.attempt, names, study_dir=folder, **places) as adapter:
        optimize("Take care.", *sets, adapter=adapter, reflection_lm=agent.revise, max_metric_calls=TRIALS)


def write_tb_run(run: Path, messages: list[Message]) -> None:
    """tb logs the whole history again on each turn."""
    shutil.copytree(_RECORDED / "tb/packaged/turns", run / "turns")
    shutil.copy(_RECORDED / "tb/packaged/run_metadata.json", run)
    [logs] = run.glob("turns/*/agent-logs")
    debug = json.loads((logs / "episode-0/debug.json").read_bytes())
    for turn, reply in enumerate(messages[1::2]):
        (episode := logs / f"episode-{turn}").mkdir(exist_ok=True)
        (episode / "debug.json").write_text(json.dumps(debug | {"input": messages[: 2 * turn + 1]}))
        (episode / "response.json").write_text(reply["content"])


def write_harbor_run(run: Path, messages: list[Message]) -> None:
    [recorded] = _RECORDED.glob("harbor/terminus/wrong__*")
    file = shutil.copytree(recorded, run / recorded.name) / "agent/trajectory.json"
    trajectory = json.loads(file.read_bytes())
    opening, turn, *_ = trajectory["steps"]
    steps = [
        turn | {"message": reply["content"], "observation": {"results": [{"content": screen["content"]}]}}
        for screen, reply in zip(messages[::2], messages[1::2], strict=True)
    ]
    file.write_text(json.dumps(trajectory | {"steps": [opening, *steps]}, indent=2))


def fill_runs(folder: Path, harness: str) -> None:
    agent, write = MadeUpAgent(), {"tb": write_tb_run, "harbor": write_harbor_run}[harness]
    for number in range(TRIALS):
        run = folder / f"run-{number}"
        if number < _DISTINCT_RUNS:
            write(run, agent.attempt("", "task").messages)
        else:  # Links, since tb's logs would take gigabytes.
            shutil.copytree(folder / f"run-{number % _DISTINCT_RUNS}", run, copy_function=os.link)


def measure(folder: Path, repeats: int) -> dict[str, list[float]]:
    file = folder / "report.html"
    seconds: dict[str, list[float]] = {"write": [], "write (CPU)": [], "open": [], "open a trial": []}
    for _ in range(repeats):
        start, used = time.perf_counter(), sum(os.times()[2:4])
        subprocess.run([sys.executable, "-c", _WRITE, folder, file], check=True)
        seconds["write"].append(time.perf_counter() - start)
        seconds["write (CPU)"].append(sum(os.times()[2:4]) - used)
    with chromium() as browser:
        for _ in range(repeats):
            page = browser.new_page()
            page.wait_for_timeout(1000)  # The browser's own start is not the page's.
            page.goto(file.as_uri())
            drawn = """async () => {
                const blank = () => document.querySelector("#chart:not([data-drawn])");
                while (blank()) await new Promise(requestAnimationFrame);
                await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
                return performance.now() / 1000;
            }"""
            seconds["open"].append(page.evaluate(drawn))
            opened = """async () => {
                const start = performance.now();
                document.querySelector(".grid .mark.failed").click();
                while (!document.querySelector("dialog[open]")) await new Promise(requestAnimationFrame);
                await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
                return (performance.now() - start) / 1000;
            }"""
            seconds["open a trial"].append(page.evaluate(opened))
            page.close()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", choices=["tb", "harbor"], help="Report on run folders, not on a study.")
    parser.add_argument("--folder", type=Path, help="Keep the trials here, or use those that are here.")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    logging.disable(logging.WARNING)  # One for each ungraded trial.
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.folder or Path(scratch, "trials")).resolve()
        if args.runs and not folder.exists():
            fill_runs(folder, args.runs)
        elif not folder.exists():
            fill_study(folder)
        findings = load_report(folder).findings
        sizes = [sum(len(m["content"]) for m in trial.messages) for trial in findings.total.trials]
        times = [
            {"step": step, "median s": f"{median(times):.2f}", "slowest s": f"{max(times):.2f}"}
            for step, times in measure(folder, args.repeats).items()
        ]
        size = {
            "trials": len(sizes),
            "candidates": len(findings.candidates),
            "median characters": median(sizes),
            "all characters": sum(sizes),
            "page MB": f"{(folder / 'report.html').stat().st_size / 1e6:.1f}",
        }
    publish(f"report-{args.runs}" if args.runs else "report", {"The trials": [size], "Times": times})


if __name__ == "__main__":
    main()
