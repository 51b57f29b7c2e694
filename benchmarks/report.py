"""How long the report of a 2,000-trial study takes to write and to open: `python -m benchmarks.report`.

The real search fills the study, over a made-up agent whose transcripts are slices of Python's own source.
"""

import argparse
import inspect
import json
import logging
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.tables import publish
from gepa_terminus import Trial, Usage, optimize
from gepa_terminus.rollouts.study import FILE_NAME, StudyReader
from gepa_terminus.trial import Transcript
from tests.report.browser import chromium
from tests.support.fake_harness import fake_adapter, made_up, task_names
from tests.support.scripted import tasks

TRIALS = 2000
MEDIAN_CHARS = 110_000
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
        messages = []
        for _ in range(int(chars // 4000) + 1):
            reply = {"analysis": self._text(400), "commands": [{"keystrokes": self._text(150)}]}
            messages.append({"role": "user", "content": self._text(self._random.expovariate(1 / 3300))})
            messages.append({"role": "assistant", "content": json.dumps(reply)})
        return made_up(
            task_id,
            "passed" if self._random.random() < chance else failure,
            transcript=Transcript(messages=messages, test_output=self._text(6000)),
            usage=Usage(input_tokens=chars // 6, cache_read_tokens=chars // 0.15, cost=chars / 280_000),
            seconds=chars / 400,
        )


def fill_study(folder: Path) -> None:
    agent, names = MadeUpAgent(), task_names(80)
    sets = tasks(*names[:20]), tasks(*names[20:50]), tasks(*names[50:])
    places = {"runs_dir": folder / "runs", "instruction_prompt_path": folder / "prompt.txt"}
    with fake_adapter(agent.attempt, names, study_dir=folder, **places) as adapter:
        optimize("Take care.", *sets, adapter=adapter, reflection_lm=agent.revise, max_metric_calls=TRIALS)


def measure(study: Path, repeats: int) -> dict[str, list[float]]:
    file = study / "report.html"
    seconds: dict[str, list[float]] = {"write": [], "write (CPU)": [], "open": [], "open a trial": []}
    for _ in range(repeats):
        start, used = time.perf_counter(), sum(os.times()[2:4])
        subprocess.run([sys.executable, "-c", _WRITE, study, file], check=True)
        seconds["write"].append(time.perf_counter() - start)
        seconds["write (CPU)"].append(sum(os.times()[2:4]) - used)
    with chromium() as browser:
        for _ in range(repeats):
            page = browser.new_page()
            page.wait_for_timeout(1000)  # The browser's own start is not the page's.
            page.goto(file.as_uri())
            drawn = """async () => {
                while (!document.querySelector("[data-drawn]")) await new Promise(requestAnimationFrame);
                await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
                return performance.now() / 1000;
            }"""
            seconds["open"].append(page.evaluate(drawn))
            opened = """async () => {
                const start = performance.now();
                document.querySelector("button.mark.failed").click();
                while (!document.querySelector("dialog[open]")) await new Promise(requestAnimationFrame);
                await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
                return (performance.now() - start) / 1000;
            }"""
            seconds["open a trial"].append(page.evaluate(opened))
            page.close()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--study", type=Path, help="Keep the study here, or use the one that is here.")
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    logging.disable(logging.WARNING)  # One for each ungraded trial.
    with tempfile.TemporaryDirectory() as scratch:
        study = (args.study or Path(scratch)).resolve()
        if not (study / FILE_NAME).exists():
            fill_study(study)
        reader = StudyReader(study)
        sizes = [sum(len(m["content"]) for m in row.trial.messages) for row in reader.trials()]
        times = [
            {"step": step, "median s": f"{median(times):.2f}", "slowest s": f"{max(times):.2f}"}
            for step, times in measure(study, args.repeats).items()
        ]
        size = {
            "trials": len(sizes),
            "candidates": len(reader.candidates()),
            "median characters": median(sizes),
            "all characters": sum(sizes),
            "page MB": f"{(study / 'report.html').stat().st_size / 1e6:.1f}",
        }
    publish("report", {"The study": [size], "Times": times})


if __name__ == "__main__":
    main()
