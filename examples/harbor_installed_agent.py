"""Optimize Claude Code's files, which are in the folder claude-code. Needs ANTHROPIC_API_KEY.

python examples/harbor_installed_agent.py [DATASET [MODEL [DOLLARS]]]
"""

import sys
from pathlib import Path

from gepa_terminus import Harbor, TerminusAdapter, optimize, read_agent, split_tasks

MODEL = "anthropic/claude-haiku-4-5"
SEED = read_agent(Path(__file__).with_name("claude-code"))


def harness(dataset: str) -> Harbor:
    return Harbor(dataset, agent="claude-code", agent_kwargs={"max_turns": 50})


def main(dataset: str = "terminal-bench/terminal-bench-2-1", model: str = MODEL, budget: str = "100") -> None:
    claude_code = harness(dataset)
    with TerminusAdapter(harness=claude_code, study_dir="studies/claude-code") as adapter:
        result = optimize(
            SEED,
            *split_tasks(claude_code, model),
            adapter=adapter,
            reflection_lm=model,
            keep=["Never delete a file that you did not create, unless the task asks for it."],
            max_cost=float(budget),
        )
    print(result)
    print("To run the winner:", claude_code.command(model, "studies/claude-code/best"))


if __name__ == "__main__":
    main(*sys.argv[1:])
