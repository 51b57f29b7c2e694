"""Run folders into findings. Trials count together only if their agent, model and prompt are the same."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from gepa_terminus.harnesses.files import read_json, read_text
from gepa_terminus.harnesses.harbor.plan import PROMPT_FILE
from gepa_terminus.harnesses.harbor.trajectory import field
from gepa_terminus.harnesses.reading import read_run
from gepa_terminus.report.findings import Contender, Entry, Findings
from gepa_terminus.task import PROMPT
from gepa_terminus.trial import Trial


class _Setup(NamedTuple):
    agent: str = ""
    prompt: str = ""


def read_runs(path: Path, title: str, reward_key: str | None) -> Findings:
    trials = read_run(path, reward_key=reward_key)
    of_tb_run = cache(_of_tb_run)

    def setup_of(trial: Trial) -> _Setup:
        folder = trial.path or path
        # A tb trial whose container never started has only its run's folder.
        return of_tb_run(folder.parent.parent) or of_tb_run(folder) or _of_harbor_trial(folder)

    keys = [(setup_of(trial), trial.model_name) for trial in trials]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    prompts = list(dict.fromkeys(setup.prompt for setup, _ in numbers if setup.prompt))
    candidates = []
    for setup, model_name in numbers:
        which = f"prompt {prompts.index(setup.prompt) + 1}" if setup.prompt and len(numbers) > 1 else ""
        name = ", ".join(filter(None, [setup.agent, model_name, which])) or "Unnamed agent"
        candidates.append(Contender(name, {PROMPT: setup.prompt} if setup.prompt else {}))
    return Findings(title, [Entry(t, numbers[key]) for t, key in zip(trials, keys, strict=True)], candidates)


def _of_tb_run(run: Path) -> _Setup | None:
    if not (metadata := read_json(run, "run_metadata.json")):
        return None
    prompt = read_text(run, PROMPT_FILE) or field(metadata, "agent_kwargs", PROMPT)
    return _Setup(str(metadata.get("agent_name") or ""), str(prompt or ""))


def _of_harbor_trial(folder: Path) -> _Setup:
    # A prompt's path is never followed: the file may have changed since, or be any file of the reader's.
    if not (config := read_json(folder, "config.json")):
        return _Setup()
    agent = field(config, "agent", "name") or field(config, "agent", "import_path") or ""
    extra = config.get("extra_instructions")
    appended = "\n\n".join(map(str, extra)) if isinstance(extra, list) else ""
    return _Setup(str(agent).rpartition(":")[2], read_text(folder.parent, PROMPT_FILE) or appended)
