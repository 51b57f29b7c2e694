"""A `tb` dataset under the agents that check its tasks."""

from pathlib import Path

from gepa_terminus.harnesses import Controls
from gepa_terminus.harnesses.tb.runner import TerminalBench

_AGENTS = "gepa_terminus.harnesses.tb.control_agents"


def controls(harness: TerminalBench, dataset: Path) -> Controls:
    oracle, nop = (
        TerminalBench(
            dataset,
            agent=f"{_AGENTS}:{agent}",
            agent_kwargs={"dataset": str(dataset)},
            record=harness.record,
            stall_seconds=harness.stall_seconds,
        )
        for agent in ("Oracle", "Nop")
    )
    return Controls(oracle, nop, solution_files=("solution.sh", "solution.yaml"))
