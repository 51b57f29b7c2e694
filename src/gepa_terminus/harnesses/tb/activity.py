"""What a running trial is doing, from the files that it has written so far."""

from gepa_terminus.harnesses import Activity, Run
from gepa_terminus.harnesses.tb.episodes import Episodes
from gepa_terminus.harnesses.tb.record import AgentRecord


def activity_of(run: Run, task_id: str) -> Activity:
    folder = run.folder / task_id / f"{task_id}.1-of-1.{run.folder.name}"
    if not (folder / "panes/pre-agent.txt").exists():
        return Activity("starting")
    record = AgentRecord.load(folder) or AgentRecord(turns=len(Episodes(folder)))
    testing = (folder / "panes/post-agent.txt").exists()
    return Activity("testing" if testing else "working", record.turns, record.last_keys)
