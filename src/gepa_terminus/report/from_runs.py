"""Run folders into findings. Trials count together only if agent, options, model and prompt agree."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from gepa_terminus import skills
from gepa_terminus.harnesses.files import read_json, read_text
from gepa_terminus.harnesses.harbor.plan import PROMPT_FILE
from gepa_terminus.harnesses.harbor.trajectory import field
from gepa_terminus.harnesses.reading import read_run
from gepa_terminus.report.findings import Contender, Entry, Findings
from gepa_terminus.rollouts.study import fingerprint
from gepa_terminus.task import PROMPT
from gepa_terminus.trial import Trial


class _Setup(NamedTuple):
    agent: str = ""
    components: tuple[tuple[str, str], ...] = ()
    options: str = ""

    @classmethod
    def of(cls, agent: Any, options: Any, prompt: Any, run: Path) -> "_Setup":
        components = {PROMPT: str(prompt)} if prompt else {}
        for path in sorted(run.glob(f"skills/*/{skills.FILE_NAME}")):
            components[skills.PREFIX + path.parent.name] = read_text(run, path.relative_to(run))
        # The path of a prompt tells runs apart only where its text is not known. It is never followed:
        # the file may have changed since, or be any file of the reader's.
        told = {PROMPT, f"{PROMPT}_path"} if prompt else set()
        rest = {n: v for n, v in options.items() if n not in told} if isinstance(options, dict) else {}
        return cls(str(agent or "").rpartition(":")[2], tuple(components.items()), fingerprint(rest))


def read_runs(path: Path, title: str, reward_key: str | None) -> Findings:
    trials = read_run(path, reward_key=reward_key)
    of_tb_run = cache(_of_tb_run)

    def setup_of(trial: Trial) -> _Setup:
        folder = trial.path or path
        # A tb trial whose container never started has only its run's folder.
        return of_tb_run(folder.parent.parent) or of_tb_run(folder) or _of_harbor_trial(folder)

    keys = [(setup_of(trial), trial.model_name) for trial in trials]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    names = [", ".join(filter(None, [setup.agent, model])) or "Unnamed agent" for setup, model in numbers]
    candidates = [
        Contender(f"{name} #{number}" if names.count(name) > 1 else name, dict(setup.components))
        for number, (name, (setup, _)) in enumerate(zip(names, numbers, strict=True))
    ]
    return Findings(title, [Entry(t, numbers[key]) for t, key in zip(trials, keys, strict=True)], candidates)


def _of_tb_run(run: Path) -> _Setup | None:
    if not (metadata := read_json(run, "run_metadata.json")):
        return None
    options = metadata.get("agent_kwargs")
    prompt = read_text(run, PROMPT_FILE) or field(options, PROMPT)
    return _Setup.of(metadata.get("agent_name"), options, prompt, run)


def _of_harbor_trial(folder: Path) -> _Setup:
    if not (config := read_json(folder, "config.json")):
        return _Setup()
    agent, extra = config.get("agent"), config.get("extra_instructions")
    appended = "\n\n".join(map(str, extra)) if isinstance(extra, list) else ""
    options = field(agent, "kwargs")
    options = (options if isinstance(options, dict) else {}) | {
        "files": config.get("extra_instruction_paths")
    }
    name = field(agent, "name") or field(agent, "import_path")
    return _Setup.of(name, options, read_text(folder.parent, PROMPT_FILE) or appended, folder.parent)
