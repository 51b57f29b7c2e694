"""Run folders into findings. Trials are pooled only if agent, options, model, prompt and skills agree."""

from pathlib import Path

from gepa_terminus.harnesses.origin import Origin
from gepa_terminus.harnesses.reading import origin_of, read_run
from gepa_terminus.report.findings import Contender, Entry, Findings

_NO_MODEL = "Some runs do not name their model, so each folder of them has a solve rate of its own."


def read_runs(path: Path, title: str, reward_key: str | None) -> Findings:
    trials = read_run(path, reward_key=reward_key)
    keys = [_key(origin_of(trial.path or path), trial.model_name) for trial in trials]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    split = len({origin.run for origin, _ in numbers if origin.run}) > 1
    names = [_name(origin, model, with_folder=split) for origin, model in numbers]
    candidates = [
        Contender(f"{name} #{number}" if names.count(name) > 1 else name, dict(origin.components))
        for number, (name, (origin, _)) in enumerate(zip(names, numbers, strict=True))
    ]
    entries = [Entry(trial, numbers[key]) for trial, key in zip(trials, keys, strict=True)]
    return Findings(title, entries, candidates, remarks=[_NO_MODEL] if split else [])


def _key(origin: Origin, model: str) -> tuple[Origin, str]:
    """Runs that name no model may each have had another, so their folders keep them apart."""
    return origin._replace(run=None) if model else origin, model


def _name(origin: Origin, model: str, *, with_folder: bool) -> str:
    name = ", ".join(filter(None, [origin.agent, model])) or "Unnamed agent"
    return f"{name} in {origin.run.name}" if with_folder and origin.run else name
