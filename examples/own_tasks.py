"""Write a task of your own into my-tasks/, and run a prompt on it.

python examples/own_tasks.py [MODEL]
"""

import sys

from gepa_terminus import (
    BASE_IMAGE,
    TaskBlueprint,
    TerminalBench,
    TerminalBenchTask,
    TerminusAdapter,
    ensure_base_image,
    write_task,
)

TESTS = """
from pathlib import Path

def test_each_address_is_listed_once():
    listed = Path("/app/unique.txt").read_text().split()
    assert listed == ["ada@example.com", "bo@example.com"], "the list is not sorted, or has repeats"

def test_the_original_is_kept():
    assert len(Path("/app/emails.txt").read_text().split()) == 3, "emails.txt was changed"
"""

TASK = TaskBlueprint(
    task_id="unique-emails",
    instruction="Write the distinct addresses of /app/emails.txt to /app/unique.txt, sorted, one on a line.",
    image=BASE_IMAGE,
    setup=r"printf 'bo@example.com\nada@example.com\nbo@example.com\n' > emails.txt",
    solution="sort -u emails.txt > unique.txt",
    tests=TESTS,
)


def main(model: str = "openai/gpt-5-mini") -> None:
    ensure_base_image()
    write_task(TASK, "my-tasks")
    tasks = [TerminalBenchTask(task_id=TASK.task_id, model_name=model)]
    with TerminusAdapter(harness=TerminalBench("my-tasks")) as adapter:
        evaluation = adapter.evaluate(tasks, {"instruction_prompt": "You are a careful terminal assistant."})
    for output in evaluation.outputs:
        print(f"{output['task_id']}: {output['outcome']}. {output['reason']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
