"""A Harbor dataset under the agents that check its tasks."""

from pathlib import Path

from gepa_terminus.harnesses import Controls
from gepa_terminus.harnesses.harbor.runner import Harbor

_TIME_LIMITS = ("override_timeout_sec", "max_timeout_sec")


def controls(harness: Harbor, dataset: Path) -> Controls:
    # Of the agent's settings only its time limits bear on a task. The others may ask for a key.
    config = {name: value for name, value in harness.trial_config.items() if name != "user_agent"}
    config["agent"] = {name: value for name, value in config.get("agent", {}).items() if name in _TIME_LIMITS}
    oracle, nop = (
        Harbor(
            dataset,
            agent=agent,
            environment=harness.environment,
            environment_kwargs=harness.environment_kwargs,
            trial_config=config,
            reward_key=harness.reward_key,
            stall_seconds=harness.stall_seconds,
        )
        for agent in ("oracle", "nop")
    )
    return Controls(oracle, nop, solution_files=("solution/solve.*", "steps/*/solution/solve.*"))
