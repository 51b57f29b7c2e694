"""The subcommands `evaluate`, `compare` and `report`."""

from pathlib import Path

import typer

import gepa_terminus
from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.cli import inputs
from gepa_terminus.cli.optimizing import exit_unless_improved, say_verdict
from gepa_terminus.cli.session import Session, Status, shown
from gepa_terminus.cli.setup import Setup
from gepa_terminus.progress.text import count, one_line
from gepa_terminus.report import Report, load_report
from gepa_terminus.rollouts.job import Job
from gepa_terminus.rollouts.study import FILE_NAME, StudyReader
from gepa_terminus.search.comparison import Comparison
from gepa_terminus.search.journal import Notes
from gepa_terminus.search.watch import estimate, plan_of_trials, watch_trials
from gepa_terminus.task import SEED_PROMPT, as_candidate, family_of
from gepa_terminus.trial import Trial

_PURPOSE = "evaluate"
"""Not the search's, whose trials chose the prompt and so flatter it."""


def evaluate(out: Session, setup: Setup, *, prompt: Path | None, html: Path | None, csv: Path | None) -> None:
    text = inputs.read_prompt(prompt) if prompt else SEED_PROMPT
    study, candidate = setup.study_for("evaluate", text), as_candidate(text)
    if seen := _tuned_on(prompt, setup.task_ids):
        out.warn(f"The prompt was tuned on {len(seen)} of these tasks, so its score overstates it.")
    with setup.adapter(study, reads=[prompt], writes=[html, csv]) as adapter:
        adapter.check(candidate, setup.tasks)
        if not _begin(out, setup, adapter, study, n_prompts=1):
            return
        pool = adapter.pool
        jobs = [
            Job(candidate, task, _PURPOSE, turn) for turn in range(setup.attempts) for task in setup.tasks
        ]
        plan = plan_of_trials(pool, setup.tasks, 1, setup.attempts)
        watching = watch_trials(pool, "Evaluating", plan, lambda _: "", shown=not out.quiet)
        with watching as tally, pool.order(tally) as order:
            pool.submit(order, ([job] for job in jobs))
            pool.wait(order)
        trials = [job.tries[-1] for job in jobs]
        reused, spent = sum(job.reused for job in jobs), adapter.usage
        _show(
            out,
            Report.of(trials, prompt=text),
            html,
            csv,
            reused=reused,
            spent=spent.cost,
            study=study.absolute(),
        )
    if retries := sum(len(job.tries) - 1 for job in jobs):
        out.say(
            f"With {count(retries, 'ungraded trial')} that ran again, this command spent {spent.dollars}."
        )
    _say_reused(out, reused, study)
    if all(trial.outcome == "ungraded" for trial in trials):
        out.warn("No trial could be graded. Each one's reason says why.")
        raise typer.Exit(Status.HARNESS)


def compare(out: Session, setup: Setup, *, baseline: Path, candidate: Path, require_gain: bool) -> None:
    if baseline.is_dir() != candidate.is_dir() and baseline.exists() and candidate.exists():
        raise ValueError("Give two prompt files to run, or two folders of finished runs, not one of each.")
    if baseline.is_dir() or candidate.is_dir():
        comparison = Comparison.of(_trials_in(baseline), _trials_in(candidate))
        _conclude(out, comparison)
    elif (ran := _compare_prompts(out, setup, [baseline, candidate])) is None:
        return
    else:
        comparison = ran
    if require_gain:
        exit_unless_improved(comparison)


def _compare_prompts(out: Session, setup: Setup, files: list[Path]) -> Comparison | None:
    """None after a dry run."""
    first, second = prompts = [inputs.read_prompt(file) for file in files]
    if not setup.model:
        raise ValueError("Give --model, on which to run the two prompts.")
    if seen := {task_id for file in files for task_id in _tuned_on(file, setup.task_ids)}:
        setup.task_ids = [task_id for task_id in setup.task_ids if task_id not in seen]
        if not setup.task_ids:
            raise ValueError(
                "A prompt was tuned on all of these tasks, so a gain would be false. Choose others."
            )
        out.warn(f"A prompt was tuned on {count(len(seen), 'task')}, which the comparison leaves out.")
    study = setup.study_for("compare", prompts)
    with setup.adapter(study, reads=list(files), writes=[]) as adapter:
        for prompt in prompts:
            adapter.check(as_candidate(prompt), setup.tasks)
        if not _begin(out, setup, adapter, study, n_prompts=2):
            return None
        assert adapter.study
        before = len(adapter.study.trials())
        comparison = gepa_terminus.compare(
            adapter, setup.tasks, first, second, n_attempts=setup.attempts, progress=not out.quiet
        )
        fresh = sum(stored.trial.outcome != "ungraded" for stored in adapter.study.trials()[before:])
    reused = sum(side.trials - side.ungraded for side in (comparison.baseline, comparison.candidate)) - fresh
    _conclude(out, comparison, reused=reused, study=study.absolute())
    _say_reused(out, reused, study)
    return comparison


def _conclude(out: Session, comparison: Comparison, **more: object) -> None:
    say_verdict(out, str(comparison), comparison)
    out.emit({"verdict": comparison.verdict, "comparison": comparison.model_dump(), **more})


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
    preface = [setup.describe(), f"Study: {shown(study)}"]
    if setup.dry_run:
        each = n_prompts * setup.attempts
        out.say("\n".join(map(one_line, preface)))
        out.say(plan_of_trials(adapter.pool, setup.tasks, n_prompts, setup.attempts))
        plan = {"trials": each * len(setup.tasks), "cost": estimate(adapter.pool, setup.tasks, each)}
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


def _tuned_on(prompt: Path | None, task_ids: list[str]) -> list[str]:
    """For a prompt that lies in a study: the tasks that its search saw, and their variants."""
    folder = prompt and prompt.expanduser().resolve().parent
    notes = Notes.read(StudyReader(folder)) if folder and (folder / FILE_NAME).is_file() else None
    sets = notes.manifest.sets if notes else {}
    seen = {family_of(task.task_id) for name in ("trainset", "valset") for task in sets.get(name, [])}
    return [task_id for task_id in task_ids if family_of(task_id) in seen]


def _trials_in(folder: Path) -> list[Trial]:
    if not (folder / FILE_NAME).is_file():
        return gepa_terminus.read_run(folder)
    study = StudyReader(folder)
    if len(study.candidates()) > 1:
        raise ValueError(
            f"{folder} holds trials of several prompts. See: gepa-terminus report {shown(folder)}"
        )
    return [stored.trial for stored in study.trials()]
