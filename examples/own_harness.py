"""A harness of your own: one model call, then its script and the tests in a throwaway container."""

import re
import subprocess
from collections.abc import Generator, Iterable

import litellm

from gepa_terminus import Harness, Run, TaskBlueprint, TaskInfo, Transcript, Trial, Usage

IN_CONTAINER = """\
mkdir -p /app && cd /app && bash -ec "$1" || exit 125
timeout "$4" bash -c "$2" </dev/null
echo "$3" >/tmp/test_task.py && pytest -q --tb=line -rN /tmp/test_task.py"""
CAUSES = {0: "passed", 1: "wrong_answer", 125: "sandbox"}


class OneShot(Harness):
    """Use it as `TerminusAdapter(harness=OneShot(blueprints))`."""

    def __init__(self, blueprints: Iterable[TaskBlueprint]) -> None:
        self.blueprints = {task.task_id: task for task in blueprints}

    def tasks(self) -> dict[str, TaskInfo]:
        return {n: TaskInfo(task_id=n, instruction=task.instruction) for n, task in self.blueprints.items()}

    def settings(self) -> dict[str, object]:
        return {"harness": "one shot", "tasks": [task.model_dump() for task in self.blueprints.values()]}

    def run(self, run: Run) -> Generator[Trial]:
        for task_id in run.task_ids:
            if not run.cancelled.is_set():
                yield self.trial(self.blueprints[task_id], run)

    def trial(self, task: TaskBlueprint, run: Run) -> Trial:
        request = f"{run.candidate['instruction_prompt']}\n\nReply with a bash block.\n\n{task.instruction}"
        messages = [{"role": "user", "content": request}]
        try:
            reply = litellm.completion(run.model_name, messages, max_retries=0)
        except Exception as error:  # Its cause decides whether the pool retries it, scores it or stops.
            return Trial.of_error(task.task_id, error)
        said = reply.choices[0].message.content or ""
        script = "\n".join(re.findall(r"```bash\n(.*?)```", said, re.S))
        docker = ["docker", "run", "--rm", "--network=none", task.image, "bash", "-c", IN_CONTAINER, "trial"]
        arguments = [task.setup, script, task.tests, str(task.agent_seconds)]
        ran = subprocess.run(docker + arguments, capture_output=True, text=True, errors="replace")
        messages.append({"role": "assistant", "content": said})
        tokens = {"input_tokens": reply.usage.prompt_tokens, "output_tokens": reply.usage.completion_tokens}
        return Trial(
            task_id=task.task_id,
            cause=CAUSES.get(ran.returncode, "tests_unreadable"),
            evidence=(ran.stdout + ran.stderr)[-400:],
            instruction=task.instruction,
            transcript=Transcript(messages=messages, actions=[script], test_output=ran.stdout),
            usage=Usage(**tokens, cost=reply._hidden_params["response_cost"]),
        )
