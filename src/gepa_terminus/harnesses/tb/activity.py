"""What a running trial is doing, from the files that it has written so far."""

from gepa_terminus.harnesses import Activity, Run
from gepa_terminus.harnesses.record import AgentRecord
from gepa_terminus.harnesses.tb.episodes import Episodes
from gepa_terminus.harnesses.tb.watching import trial_folder


def activity_of(run: Run, task_id: str) -> Activity:
    folder = trial_folder(run, task_id)
    if not (folder / "panes/pre-agent.txt").exists():
        return Activity("starting")
    record = AgentRecord.load(folder) or AgentRecord(turns=len(Episodes(folder)))
    testing = (folder / "panes/post-agent.txt").exists()
    return Activity("testing" if testing else "working", record.turns, record.last_keys)
