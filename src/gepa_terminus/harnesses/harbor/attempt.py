"""One trial's child process, from its start to its `Trial`."""

import logging
import math
import re
import tempfile
import time
import uuid
from functools import cache
from pathlib import Path

from gepa_terminus.causes import Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses import Run
from gepa_terminus.harnesses.delivery import UNCONFIRMED, undelivered, was_sent
from gepa_terminus.harnesses.files import read_text
from gepa_terminus.harnesses.harbor.plan import CHILD, FUNCTION_FILE, LAUNCHER, Plan
from gepa_terminus.harnesses.harbor.reader import RewardKeyError, read_trial
from gepa_terminus.harnesses.harbor.record import TrialRecord
from gepa_terminus.harnesses.launcher import Call, Command
from gepa_terminus.harnesses.meter import hand_over
from gepa_terminus.harnesses.pins import write_pins
from gepa_terminus.harnesses.verifier_output import telling_line
from gepa_terminus.task import PROMPT
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Usage

logger = logging.getLogger(__name__)

_LOCAL_GRACE_SECONDS = 6
_REMOTE_GRACE_SECONDS = 300
"""Only the trial's own process can give a remote sandbox back, so it may outlive ours by this long."""
_MOST_SECONDS_TO_STOP = 12


def trial_name(task_id: str) -> str:
    """Fit for a Compose project whatever the task is called, and too short for Harbor to cut."""
    stem = re.sub(r"[^a-z0-9]+", "-", task_id.lower())[:28].strip("-") or "task"
    return f"{stem}__{uuid.uuid4().hex[:10]}"


def new_scratch() -> Path:
    return Path(tempfile.mkdtemp(prefix="gepa-terminus-"))


class Attempt:
    def __init__(self, plan: Plan, function: bytes, cwd: Path, patience: float, run: Run) -> None:
        self.plan = plan
        self._patience = patience
        self._hangs_at = time.monotonic() + patience
        self._given_up_at = math.inf
        self._why_stopped = ""
        plan_file = plan.scratch / "plan.json"
        plan_file.write_bytes(plan.model_dump_json().encode())
        (plan.scratch / FUNCTION_FILE).write_bytes(function)
        write_pins(run.pins, plan.scratch)
        hand_over(run.meter, plan.scratch)
        command = Command(
            call=Call(function=f"{CHILD}:run_trial", args=[str(plan_file)]),
            clean_up=Call(function=f"{CHILD}:clean_up", args=[str(plan_file)]),
            cwd=cwd,
            log=plan.scratch / "console.log",
            grace_seconds=_LOCAL_GRACE_SECONDS if plan.on_local_docker else _REMOTE_GRACE_SECONDS,
        )
        self._child = LAUNCHER.start(command)

    def stop(self, why: str = "it was cancelled") -> None:
        if not self._why_stopped:
            self._why_stopped, self._given_up_at = why, time.monotonic() + _MOST_SECONDS_TO_STOP
            self._child.interrupt()

    def has_ended(self) -> bool:
        if time.monotonic() > self._hangs_at:
            self.stop(f"Harbor hung for {self._patience:g} s")
        return self._child.wait(0) is not None or time.monotonic() > self._given_up_at

    def trial(self) -> Trial:
        folder = self.plan.folder
        try:
            trial = read_trial(folder).replace(task_id=self.plan.task_id)
        except RewardKeyError as error:
            raise HarnessError(str(error)) from None
        if trial.cause is Cause.UNFINISHED:
            said = telling_line(read_text(folder, "console.log"))
            evidence = self._why_stopped or f"Harbor exited with status {self._child.wait(0)}: {said}"
            started = TrialRecord.load(folder)
            return trial.replace(evidence=evidence, usage=trial.usage if started else Usage())
        if trial.outcome != "ungraded" and (prompt := self.plan.candidate.get(PROMPT)):
            _confirm_delivery(prompt, trial, self.plan.config["agent"]["name"])
        return trial


def _confirm_delivery(prompt: str, trial: Trial, agent: str) -> None:
    assert trial.path
    record = TrialRecord.load(trial.path) or TrialRecord()
    if was_sent(prompt, record.opening):
        return
    shown = "\n".join(m["content"] for m in trial.messages if m["role"] != "assistant")
    if was_sent(prompt, shown):
        return
    if record.opening or (trial.instruction and was_sent(trial.instruction, shown)):
        raise undelivered(trial.path, "The agent must put that text, without formatting it, into a request.")
    _warn_once(agent)


@cache
def _warn_once(agent: str) -> None:
    logger.warning(UNCONFIRMED, agent)
