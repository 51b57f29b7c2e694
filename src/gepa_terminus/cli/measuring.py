"""The subcommands `evaluate`, `compare` and `report`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import typer

import gepa_terminus
from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.cli import inputs
from gepa_terminus.cli.session import Session, Status, shown
from gepa_terminus.cli.setup import Setup
from gepa_terminus.cli.verdicts import check_sample, exit_unless_improved, say_verdict
from gepa_terminus.progress.text import Spent, count, one_line
from gepa_terminus.report import Report, load_report
from gepa_terminus.search.budget import Budget
from gepa_terminus.search.comparison import Comparison, likely_detectable
from gepa_terminus.search.tuned import tuned_on, warn_or_refuse
from gepa_terminus.search.watch import estimate, hours_for, plan_of_trials
from gepa_terminus.task import SEED_PROMPT, Candidate, as_candidate
from gepa_terminus.trial import Trial


def evaluate(out: Session, setup: Setup, *, prompt: Path | None, html: Path | None, csv: Path | None) -> None:
    text = inputs.read_prompt(prompt) if prompt else SEED_PROMPT
    study, candidate = setup.study_for("evaluate", text), as_candidate(text)
    if seen := tuned_on(setup.task_ids, [candidate], files=[prompt] if prompt else []):
        out.warn(f"The prompt was tuned on {len(seen)} of these tasks, so its score overstates it.")
    with setup.adapter(study, reads=[prompt], writes=[html, csv]) as adapter:
        adapter.check(candidate, setup.tasks)
        if not _begin(out, setup, adapter, study, n_prompts=1):
            return
        assert adapter.study
        before = len(adapter.study.trials())
        outcome = gepa_terminus.evaluate(adapter, setup.tasks, text, **_options(out, setup))
        trials, paid = outcome.findings.total.trials, [row.trial for row in adapter.study.trials()[before:]]
        reused = _n_graded(trials) - _n_graded(paid)
        _show(out, outcome, html, csv, reused=reused, spent=adapter.usage.cost, study=study.absolute())
    if retries := len(paid) - (len(trials) - reused):
        out.say(
            f"With {count(retries, 'ungraded trial')} that ran again, this command spent {Spent.on(paid)}."
        )
    _say_reused(out, reused, study)
    if not _n_graded(trials):
        out.warn("No trial could be graded. Each one's reason says why.")
        raise typer.Exit(Status.HARNESS)


def _options(out: Session, setup: Setup) -> dict[str, Any]:
    trials, cost, _ = setup.limits
    return {
        "n_attempts": setup.attempts,
        "max_cost": cost,
        "max_metric_calls": trials,
        "progress": not out.quiet,
    }


def _n_graded(trials: Iterable[Trial]) -> int:
    return sum(trial.outcome != "ungraded" for trial in trials)


def compare(
    out: Session, setup: Setup, paths: list[Path], *, reward_key: str | None, require_gain: bool
) -> None:
    paths = [path.expanduser() for path in paths]
    comparison: Comparison | None
    if not any(path.is_dir() for path in paths):
        comparison = _compare_prompts(out, setup, paths, require_gain)
    elif any(path.is_file() for path in paths):
        raise ValueError("Give two prompt files to run, or two folders of finished runs, not one of each.")
    else:
        comparison = _compare_runs(out, setup, paths, reward_key)
    if comparison and require_gain:
        exit_unless_improved(comparison)


def _compare_runs(out: Session, setup: Setup, folders: list[Path], reward_key: str | None) -> Comparison:
    first, second = sides = [load_report(folder, reward_key=reward_key).findings for folder in folders]
    for folder, side in zip(folders, sides, strict=True):
        if side.several_prompts or (len(side.models) > 1 and {*first.models} != {*second.models}):
            mixed = "prompts" if side.several_prompts else "models"
            raise ValueError(
                f"{folder} holds trials of several {mixed}, which a verdict would mix. Give a folder inside "
                f"it, or see: gepa-terminus report {shown(folder)}"
            )
        if sum(bool(score.tally.graded) for score in side.scores) > max(len(side.models), 1):
            out.warn(f"{folder} holds trials of several agents or options, which are counted together.")
    chosen = setup.choose({*first.total.by_task, *second.total.by_task}, " or ".join(map(str, folders)))
    task_ids = set(_untuned(out, chosen, [c.components for side in sides for c in side.candidates], []))
    before, after = (side.total.on(task_ids).trials for side in sides)
    return _conclude(out, Comparison.of(before, after))


def _compare_prompts(out: Session, setup: Setup, files: list[Path], require_gain: bool) -> Comparison | None:
    """None after a dry run."""
    first, second = prompts = [inputs.read_prompt(file) for file in files]
    if not setup.model:
        raise ValueError("Give --model, on which to run the two prompts.")
    if first == second:
        return _conclude(out, Comparison(), reused=0, study=None)
    setup.task_ids = _untuned(out, setup.task_ids, list(map(as_candidate, prompts)), files)
    check_sample(out, len(setup.task_ids), require_gain=require_gain)
    study = setup.study_for("compare", prompts)
    with setup.adapter(study, reads=list(files), writes=[]) as adapter:
        for prompt in prompts:
            adapter.check(as_candidate(prompt), setup.tasks)
        if not _begin(out, setup, adapter, study, n_prompts=2):
            return None
        assert adapter.study
        before = len(adapter.study.trials())
        comparison = gepa_terminus.compare(adapter, setup.tasks, first, second, **_options(out, setup))
        trials = [stored.trial for stored in adapter.study.trials()]
    fresh = _n_graded(trials[before:])
    reused = sum(side.trials - side.ungraded for side in (comparison.baseline, comparison.candidate)) - fresh
    _conclude(out, comparison, reused=reused, study=study.absolute())
    _say_reused(out, reused, study)
    return comparison


def _untuned(out: Session, task_ids: list[str], candidates: list[Candidate], files: list[Path]) -> list[str]:
    warn_or_refuse(seen := tuned_on(task_ids, candidates, files=files), task_ids, out.warn)
    return [task_id for task_id in task_ids if task_id not in seen]


def _conclude(out: Session, comparison: Comparison, **more: object) -> Comparison:
    say_verdict(out, str(comparison), comparison)
    out.emit({"verdict": comparison.verdict, "comparison": comparison.model_dump(), **more})
    return comparison


def report(out: Session, path: Path, *, html: Path | None, csv: Path | None, reward_key: str | None) -> None:
    _show(out, load_report(path, reward_key=reward_key), html, csv)


def _show(out: Session, report: Report, html: Path | None, csv: Path | None, **more: object) -> None:
    if not out.as_json:
        report.show(out.console)
    for path, write in ((html, report.write_html), (csv, report.write_csv)):
        if path:
            write(path)
            out.say(f"Wrote {shown(path)}")
    if out.as_json:
        out.emit({**report.as_dict(), **more})


def _begin(out: Session, setup: Setup, adapter: TerminusAdapter, study: Path, *, n_prompts: int) -> bool:
    """Say what is about to run. False if that is all, as in a dry run."""
    setup.check_prices(out)
    preface = [setup.describe(), f"Study: {shown(study)}", *setup.limits.notices]
    if setup.dry_run:
        each = n_prompts * setup.attempts
        out.say("\n".join(map(one_line, preface)))
        budget = Budget(setup.limits.max_trials, setup.limits.max_cost)
        out.say(plan_of_trials(adapter.pool, setup.tasks, n_prompts, setup.attempts, budget))
        plan = {"trials": each * len(setup.tasks), "cost": estimate(adapter.pool, setup.tasks, each)}
        plan["hours"] = hours_for(adapter.pool, setup.tasks, each)
        plan["detectable"] = likely_detectable(len(setup.tasks), setup.attempts) if n_prompts > 1 else None
        out.emit({"plan": plan, "tasks": setup.task_ids, "study": study.absolute()})
        return False
    for sentence in preface:
        out.note(sentence)
    out.will_resume(study)
    return True


def _say_reused(out: Session, reused: int, study: Path) -> None:
    if reused:
        cure = "For fresh ones, raise --attempts or give a new --study."
        out.say(f"Reused {count(reused, 'trial')} from {shown(study)}. {cure}")
