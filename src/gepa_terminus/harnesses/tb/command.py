"""The `tb run` command with which a user runs a prompt, without this library's adapter.

It goes through `gepa-terminus tb`, since the stock program does not start on Python 3.14.
"""

import shlex
from pathlib import Path

from gepa_terminus.harnesses.tb.setup import agent_arguments


def command_for(
    dataset: str, agent: str, options: list[str], model_name: str, prompt_path: Path, cwd: Path
) -> str:
    local = cwd / Path(dataset).expanduser()
    words = ["--dataset-path", str(local)] if local.is_dir() else ["--dataset", dataset]
    words += ["--agent-import-path", agent, "--model", model_name, *options]
    words += agent_arguments({"instruction_prompt_path": str(prompt_path.resolve())})
    # tb does not look for an agent in the working folder, and its clean-up prunes the whole build cache.
    search = "" if agent.startswith("gepa_terminus:") else f"PYTHONPATH={shlex.quote(str(cwd))} "
    return search + shlex.join(["gepa-terminus", "tb", "run", *words, "--no-cleanup"])
