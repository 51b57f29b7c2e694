"""What we know about a trial and Harbor does not keep."""

from gepa_terminus.harnesses.record import AgentRecord

PRIVATE_LOGS = "host-logs"
"""Below a running trial's folder: our agents' logs, where nothing from the container can replace them."""


class TrialRecord(AgentRecord):
    """Rewritten at each turn, beside result.json, where the container cannot reach."""

    task_id: str = ""
    instruction: str = ""
    agent_version: str = ""
    reward_key: str | None = None
    phase: str = ""
    """Harbor's latest event, such as `agent-start`."""
    metered: bool = False
    """The agent's model calls go through us, so `usage` is complete."""
