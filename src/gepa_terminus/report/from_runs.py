"""Run folders into findings. Trials count together only if agent, options, model and prompt agree."""

from pathlib import Path

from gepa_terminus.harnesses.reading import origin_of, read_run
from gepa_terminus.report.findings import Contender, Entry, Findings


def read_runs(path: Path, title: str, reward_key: str | None) -> Findings:
    trials = read_run(path, reward_key=reward_key)
    keys = [(origin_of(trial.path or path), trial.model_name) for trial in trials]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    names = [", ".join(filter(None, [origin.agent, model])) or "Unnamed agent" for origin, model in numbers]
    candidates = [
        Contender(f"{name} #{number}" if names.count(name) > 1 else name, dict(origin.components))
        for number, (name, (origin, _)) in enumerate(zip(names, numbers, strict=True))
    ]
    return Findings(title, [Entry(t, numbers[key]) for t, key in zip(trials, keys, strict=True)], candidates)
