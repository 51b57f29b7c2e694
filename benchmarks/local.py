"""Comparisons and searches with a real model: python -m benchmarks.local {comparisons,searches}"""

import argparse
from pathlib import Path

from gepa_terminus import TerminalBenchTask, compare, write_agent
from gepa_terminus.demo.local._run import AGENT_MODEL, SEED_PROMPT, local_adapter, run_local_demo
from gepa_terminus.task import PROMPT

# A larger model wrote these, knowing what kinds of task there are. Both were fixed before any trial.
REWORDED = (
    "You are a diligent command-line helper. Carry out the job using shell commands, in a bash code block."
)
EXAMPLES = {
    "Add the line 'end' to the end of x.txt.": "echo 'end' >> x.txt",
    "Put the line 'top' at the top of x.txt.": "sed -i '1i top' x.txt",
    "Change every cat to dog in x.txt.": "sed -i 's|cat|dog|g' x.txt",
    "Remove the lines of x.txt that start with y.": "sed -i '/^y/d' x.txt",
    "Save the fifth line of x.txt as y.txt.": "sed -n '5p' x.txt > y.txt",
    "Save the lines of x.txt that contain cat to y.txt.": "grep 'cat' x.txt > y.txt",
    "Write the number of lines in x.txt to y.txt.": "wc -l < x.txt > y.txt",
    "Write the third column of the comma-separated x.csv to y.txt.": "cut -d, -f3 x.csv > y.txt",
    "Sort x.txt, in that same file.": "sort -o x.txt x.txt",
    "Write the smallest number in x.txt to y.txt.": "sort -n x.txt | head -n 1 > y.txt",
    "Create a folder named box and move all .png files into it.": "mkdir -p box\nmv *.png box/",
    "Create the empty file box/x.txt.": "mkdir -p box\ntouch box/x.txt",
}
BETTER = "\n\n".join(
    [
        f"{SEED_PROMPT} Give one code block with the simplest commands, and no explanation. All files are in "
        "the current folder, so use their names exactly as given.",
        *(f"Task: {task}\n```bash\n{commands}\n```" for task, commands in EXAMPLES.items()),
    ]
)


PLAIN = "You are a careful terminal assistant."
TEMPLATES = Path(__file__).parents[1] / "prompt-templates"


def comparisons(folder: Path, names: list[str]) -> None:
    pairs = {
        "better": (SEED_PROMPT, BETTER, slice(None)),
        "reworded": (SEED_PROMPT, REWORDED, slice(0, None, 2)),
        "reworded-again": (SEED_PROMPT, REWORDED, slice(1, None, 2)),
        "code-block": (PLAIN, SEED_PROMPT, slice(0, None, 2)),
    }
    with local_adapter(folder, AGENT_MODEL) as adapter:
        tasks = [TerminalBenchTask(task_id=name, model_name=AGENT_MODEL) for name in adapter.harness.tasks()]
        for name in names or pairs:
            baseline, candidate, part = pairs[name]
            print(f"{name}: {compare(adapter, tasks[part], baseline, candidate, n_attempts=1)}", flush=True)


def searches(folder: Path, names: list[str]) -> None:
    """The demo's search of a prompt, and that of a folder, on one split and with the same trials."""
    write_agent({PROMPT: SEED_PROMPT}, folder / "seed")
    starts = {
        "prompt": {"start": SEED_PROMPT},
        "folder": {"start": folder / "seed", "alternatives": [TEMPLATES / "snapshot", TEMPLATES / "lessons"]},
    }
    for name in names or starts:
        result = run_local_demo(folder / name, seed=0, **starts[name])
        print(f"{name}: {result}\n{result.best_candidate}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["comparisons", "searches"])
    parser.add_argument("names", nargs="*", help="Left out, all of that part.")
    parser.add_argument("--folder", type=Path, default=Path("benchmarks/results/local"))
    given = parser.parse_args()
    {"comparisons": comparisons, "searches": searches}[given.part](given.folder / given.part, given.names)


if __name__ == "__main__":
    main()
