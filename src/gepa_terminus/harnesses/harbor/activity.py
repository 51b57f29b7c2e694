"""What a running trial is doing, from its record."""

from gepa_terminus.harnesses import Activity, Phase, Run
from gepa_terminus.harnesses.harbor.record import TrialRecord

_PHASES: dict[str, Phase] = {
    "agent-start": "working",
    "agent-end": "testing",
    "verification-start": "testing",
    "end": "testing",
}


def activity_of(run: Run, task_id: str) -> Activity:
    for record in map(TrialRecord.load, run.folder.glob("*__*")):
        if record and record.task_id == task_id:
            return Activity(_PHASES.get(record.phase, "starting"), record.turns, record.last_keys)
    return Activity("starting")
