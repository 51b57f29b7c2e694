"""Whether `compare` tells a better prompt from a rewording, with a real model: python -m benchmarks.local"""

import argparse
from pathlib import Path

from gepa_terminus import TerminalBenchTask, compare
from gepa_terminus.demo.local._run import AGENT_MODEL, SEED_PROMPT, local_adapter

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("benchmarks/results/local"))
    with local_adapter(parser.parse_args().folder, AGENT_MODEL) as adapter:
        tasks = [TerminalBenchTask(task_id=name, model_name=AGENT_MODEL) for name in adapter.harness.tasks()]
        for name, prompt, on in (("A better prompt", BETTER, tasks), ("A rewording", REWORDED, tasks[::2])):
            print(f"{name}: {compare(adapter, on, SEED_PROMPT, prompt, n_attempts=1)}", flush=True)


if __name__ == "__main__":
    main()
