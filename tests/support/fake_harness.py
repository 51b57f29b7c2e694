"""A harness that runs in this process, for tests of everything above the harnesses."""

import threading

from gepa_terminus import Check, TerminusAdapter, Trial, Usage
from gepa_terminus._util.arguments import require_known
from gepa_terminus.task import PROMPT, TaskInfo
from gepa_terminus.trial import Transcript


def made_up(task_id, cause, *, cost=0.5, **fields):
    """A trial with two checks, of which a failed trial passes one."""
    checks = (Check(name="test_setup", passed=True), Check(name="test_goal", passed=cause == "passed"))
    messages = [{"role": "user", "content": f"Do {task_id}."}, {"role": "assistant", "content": "ls"}]
    defaults = {
        "checks": checks if cause in ("passed", "wrong_answer") else (),
        "instruction": f"Do {task_id}.",
        "transcript": Transcript(messages=messages, actions=["ls"]),
        "usage": Usage(input_tokens=100, output_tokens=10, cost=cost),
        "seconds": 1,
    }
    return Trial(task_id=task_id, cause=cause, **defaults | fields)


class FakeHarness:
    """`behave(prompt, task_id)` gives each trial's cause, such as "passed", or a whole `Trial`."""

    def __init__(self, behave, task_ids=None):
        self.behave = behave
        self.infos = {t: TaskInfo(task_id=t, instruction=f"Do {t}.") for t in task_ids or task_names(40)}
        self.options = {"agent": "fake"}
        self.runs = []
        self.calls = []
        """The prompt and task of each trial, as it started."""
        self.most_slots = 0
        self._slots = 0
        self._lock = threading.Lock()

    def tasks(self):
        return self.infos

    def check(self, candidate, task_ids):
        require_known(task_ids, self.infos, "fake")

    def settings(self):
        return self.options

    def run(self, run):
        self.runs.append(run)
        prompt = run.candidate.get(PROMPT, "")
        for done, task_id in enumerate(run.task_ids):
            if run.cancelled.is_set():
                return
            slots = min(run.slots, len(run.task_ids) - done)
            with self._lock:
                self.calls.append((prompt, task_id))
                self._slots += slots
                self.most_slots = max(self.most_slots, self._slots)
            try:
                result = self.behave(prompt, task_id)
            finally:
                with self._lock:
                    self._slots -= slots
            yield result if isinstance(result, Trial) else made_up(task_id, result)

    def close(self):
        pass


def task_names(count):
    return [f"job-{number:02}" for number in range(count)]


def fake_adapter(behave, task_ids=None, **options):
    return TerminusAdapter(harness=FakeHarness(behave, task_ids), **options)
