"""One trial's child process, from its start to its `Trial`."""

import logging
import math
import re
import tempfile
import time
import uuid
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from gepa_terminus._util.files import read_text
from gepa_terminus.causes import Cause
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses import Activity, Phase, Run
from gepa_terminus.harnesses._launcher import Call, Command, Launcher
from gepa_terminus.harnesses._pins import write_context
from gepa_terminus.harnesses._prompt import UNCONFIRMED, undelivered, was_sent
from gepa_terminus.harnesses._test_output import telling_line
from gepa_terminus.harnesses.harbor._options import CHILD, FUNCTION_FILE, TrialRecord, TrialSpec
from gepa_terminus.harnesses.harbor._reader import RewardKeyError, read_trial
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Usage

logger = logging.getLogger(__name__)

_LOCAL_GRACE_SECONDS = 6
_REMOTE_GRACE_SECONDS = 300
"""Only the trial's own process can give a remote sandbox back, so it may outlive ours by this long."""
_MOST_SECONDS_TO_STOP = 12

_PHASES: dict[str, Phase] = {
    "agent-start": "working",
    "agent-end": "testing",
    "verification-start": "testing",
    "end": "testing",
}


def trial_name(task_id: str) -> str:
    """Fit for a Compose project whatever the task is called, and too short for Harbor to cut."""
    stem = re.sub(r"[^a-z0-9]+", "-", task_id.lower())[:28].strip("-") or "task"
    return f"{stem}__{uuid.uuid4().hex[:10]}"


def new_scratch() -> Path:
    return Path(tempfile.mkdtemp(prefix="gepa-terminus-"))


class TrialProcess:
    def __init__(
        self, launcher: Launcher, spec: TrialSpec, function: bytes, cwd: Path, patience: float, run: Run
    ) -> None:
        self.spec = spec
        self._patience = patience
        self._hangs_at = time.monotonic() + patience
        self._given_up_at = math.inf
        self._why_stopped = ""
        spec_file = spec.scratch / "spec.json"
        spec_file.write_bytes(spec.model_dump_json().encode())
        (spec.scratch / FUNCTION_FILE).write_bytes(function)
        write_context(run, spec.scratch)
        command = Command(
            call=Call(function=f"{CHILD}:run_trial", args=[str(spec_file)]),
            clean_up=Call(function=f"{CHILD}:clean_up", args=[str(spec_file)]),
            cwd=cwd,
            log=spec.scratch / "console.log",
            grace_seconds=_LOCAL_GRACE_SECONDS if spec.on_local_docker else _REMOTE_GRACE_SECONDS,
        )
        self._child = launcher.start(command)

    def stop(self, why: str = "it was cancelled") -> None:
        if not self._why_stopped:
            self._why_stopped, self._given_up_at = why, time.monotonic() + _MOST_SECONDS_TO_STOP
            self._child.interrupt()

    def has_ended(self) -> bool:
        if time.monotonic() > self._hangs_at:
            self.stop(f"Harbor hung for {self._patience:g} s")
        return self._child.wait(0) is not None or time.monotonic() > self._given_up_at

    def trial(self) -> Trial:
        folder = self.spec.folder
        try:
            trial = read_trial(folder).replace(task_id=self.spec.task_id)
        except RewardKeyError as error:
            raise HarnessError(str(error)) from None
        if trial.cause is Cause.UNFINISHED:
            said = telling_line(read_text(folder, "console.log"))
            evidence = self._why_stopped or f"Harbor exited with status {self._child.wait(0)}: {said}"
            started = TrialRecord.load(folder)
            return trial.replace(evidence=evidence, usage=trial.usage if started else Usage())
        return trial


def confirm_delivery(texts: Mapping[str, str], trial: Trial, agent: str) -> None:
    """Raise unless these texts, given by their files, reached the model."""
    assert trial.path
    record = TrialRecord.load(trial.path) or TrialRecord()
    for file, text in texts.items():
        if was_sent(text, record.opening):
            continue
        shown = "\n".join(m["content"] for m in trial.messages if m["role"] != "assistant")
        if was_sent(text, shown):
            continue
        if record.opening or (trial.instruction and was_sent(trial.instruction, shown)):
            cure = "The agent must put that text and its whole instruction, unformatted, into a request."
            raise undelivered(file, trial.path, cure)
        _warn_once(agent)


@cache
def _warn_once(agent: str) -> None:
    logger.warning(UNCONFIRMED, agent)


def activity_of(run: Run, task_id: str) -> Activity:
    for record in map(TrialRecord.load, run.folder.glob("*__*")):
        if record and record.task_id == task_id:
            return Activity(_PHASES.get(record.phase, "starting"), record.turns, record.last_keys)
    return Activity("starting")
