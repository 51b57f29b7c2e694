"""The subcommands `evaluate`, `compare` and `report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gepa_terminus as gt
from gepa_terminus._util.text import count
from gepa_terminus.cli import _options as o
from gepa_terminus.cli._arguments import Arguments
from gepa_terminus.cli._inputs import identity_of
from gepa_terminus.cli._session import (
    Session,
    Status,
    check_sample,
    exit_unless_improved,
    say_verdict,
    session,
    shown,
)
from gepa_terminus.report import Report, load_report
from gepa_terminus.task import SEED_PROMPT, as_candidate


@o.spread
def evaluate(
    *,
    chosen: o.TaskOptions,
    model: o.Model,
    prompt: o.Prompt = None,
    attempts: o.Attempts = 1,
    running: o.RunOptions,
    html: o.Html = None,
    csv: o.Csv = None,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Run one prompt on the tasks, and report its solve rate.

    The same command runs only the trials that are still missing.
    """
    with session(as_json=as_json, quiet=quiet) as out:
        given = Arguments.of(chosen, running, model, attempts)
        candidate = prompt or SEED_PROMPT
        study = given.study_for("evaluate", identity_of(candidate))
        with given.adapter(study, reads=[prompt], writes=[html, csv]) as adapter:
            call = adapter, given.tasks, candidate
            options = given.limits_and_progress(out) | {"n_attempts": given.attempts}
            if not _begin(out, given, gt.evaluate(*call, dry_run=True, **options), study):
                return
            outcome = gt.evaluate(*call, **options)
        paid, graded = adapter.totals, sum(trial.outcome != "ungraded" for trial in outcome.trials)
        reused = graded - paid.graded
        _show(out, outcome, html, csv, reused=reused, spent=paid.usage.cost, study=study.absolute())
        if retries := paid.trials - (len(outcome.trials) - reused):
            out.say(
                f"With {count(retries, 'ungraded trial')} that ran again, this command spent {paid.spent}."
            )
        _say_reused(out, reused, study)
        if not graded:
            out.warn("No trial could be graded. Each one's reason says why.")
            raise typer.Exit(Status.HARNESS)


@o.spread
def compare(
    *,
    baseline: Annotated[Path, typer.Argument(help="A prompt file, an agent's folder or a finished run.")],
    candidate: Annotated[Path, typer.Argument(help="Another of the same kind.")],
    chosen: o.TaskOptions,
    reward_key: o.RewardKey = None,
    model: o.OptionalModel = None,
    attempts: Annotated[
        int | None,
        o.option(
            o.BUDGET, min=1, metavar="N", help="For each task and side. Left out, 3, or as --max-cost buys."
        ),
    ] = None,
    goal: o.Goal = "solve",
    running: o.RunOptions,
    require_gain: o.RequireGain = False,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Say whether one prompt, or one finished run, solves more than another."""
    with session(as_json=as_json, quiet=quiet) as out:
        given = Arguments.of(chosen, running, model or "", attempts or 3)
        # The default limit is no sum that anyone chose to spend.
        design = {"n_attempts": attempts if running.max_cost else given.attempts, "goal": goal}
        paths = [path.expanduser() for path in (baseline, candidate)]
        are_runs = [_is_run(path, bool(model)) for path in paths]
        if not any(are_runs):
            comparison = _compare_prompts(out, given, paths, design, require_gain)
        elif any(path.exists() and not is_run for path, is_run in zip(paths, are_runs, strict=True)):
            raise ValueError(
                "Give two prompts or agents' folders with --model, or two finished runs, not one of each."
            )
        else:
            first, second = (load_report(folder, reward_key=reward_key) for folder in paths)
            task_ids = given.choose({*first.task_ids, *second.task_ids}, " or ".join(map(str, paths)))
            with out.relaying_warnings():
                comparison = _conclude(out, gt.compare_runs(first, second, task_ids, goal=goal))
        if comparison and require_gain:
            exit_unless_improved(comparison)


def _is_run(path: Path, has_model: bool) -> bool:
    """Whether it is a folder of results, and not an agent's. Only an agent needs a model."""
    marks = ("study.sqlite3", "result.json", "results.json", "tb.lock", "trial.log", "run_metadata.json")
    marked = (file for file in path.rglob("*") if file.name in marks)
    outside_parts = (file.relative_to(path).parts[0] not in ("skills", "bin") for file in marked)
    return path.is_dir() and (not has_model or any(outside_parts))


def _compare_prompts(
    out: Session, given: Arguments, files: list[Path], design: dict[str, Any], require_gain: bool
) -> gt.Comparison | None:
    """None after a dry run."""
    prompts = [identity_of(file) for file in files]
    if not given.model:
        raise ValueError("Give --model, on which to run the two prompts.")
    if as_candidate(files[0]) == as_candidate(files[1]):
        return _conclude(out, gt.Comparison(), reused=0, study=None)
    study = given.study_for("compare", prompts)
    with given.adapter(study, reads=list(files), writes=[]) as adapter:
        call = adapter, given.tasks, *files
        options = given.limits_and_progress(out) | design
        plan = gt.compare(*call, dry_run=True, **options)
        check_sample(out, plan, require_gain=require_gain)
        if not _begin(out, given, plan, study):
            return None
        comparison = gt.compare(*call, **options)
    graded = sum(side.trials - side.ungraded for side in (comparison.baseline, comparison.candidate))
    _conclude(out, comparison, reused=graded - adapter.totals.graded, study=study.absolute())
    _say_reused(out, graded - adapter.totals.graded, study)
    return comparison


def _conclude(out: Session, comparison: gt.Comparison, **more: object) -> gt.Comparison:
    say_verdict(out, str(comparison), comparison)
    out.emit({"verdict": comparison.verdict, "comparison": comparison.model_dump(), **more})
    return comparison


def report(
    path: Annotated[Path, typer.Argument(help="A study, a tb run, a Harbor job, or a folder of them.")],
    reward_key: o.RewardKey = None,
    html: o.Html = None,
    csv: o.Csv = None,
    as_json: o.Json = False,
) -> None:
    """Report on a study, finished or running, or on any run of tb or Harbor."""
    with session(as_json=as_json) as out:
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


def _begin(out: Session, given: Arguments, plan: gt.Plan, study: Path) -> bool:
    given.check_prices(out)
    figures: dict[str, Any] = plan.model_dump(include={"trials", "cost", "hours", "detectable"})
    return given.begin(out, plan, study, [], {"plan": figures, "tasks": plan.test_ids})


def _say_reused(out: Session, reused: int, study: Path) -> None:
    if reused:
        cure = "For fresh ones, raise --attempts or give a new --study."
        out.say(f"Reused {count(reused, 'trial')} from {shown(study)}. {cure}")
