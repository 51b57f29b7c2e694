"""The subcommands `optimize` and `demo`."""

import math
import shlex
import shutil
import sysconfig
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import gepa_terminus as gt
from gepa_terminus import demo as demos
from gepa_terminus._util.text import one_line
from gepa_terminus.cli import _inputs as inputs
from gepa_terminus.cli import _options as o
from gepa_terminus.cli._arguments import Arguments
from gepa_terminus.cli._session import (
    Session,
    check_sample,
    exit_unless_improved,
    say_verdict,
    session,
    shown,
)
from gepa_terminus.errors import BudgetError
from gepa_terminus.harnesses import HasCommand
from gepa_terminus.task import PROMPT, SEED_PROMPT

_BEST_PROMPT = "best_prompt.txt"
_BEST = "best"


@o.spread
def optimize(
    *,
    chosen: o.TaskOptions,
    split: o.Split = o.DEFAULT_SPLIT,
    seed: o.Seed = 0,
    model: o.Model,
    reflection_model: Annotated[
        str | None, o.option(o.AGENT, metavar="NAME", help="Rewrites the prompt. Left out, --model does.")
    ] = None,
    reflection_api_base: Annotated[
        str | None,
        o.option(o.AGENT, metavar="URL", help="Its server. Left out, the agent's, for one provider."),
    ] = None,
    reflection_kwarg: Annotated[
        list[str] | None, o.option(o.AGENT, metavar="KEY=VALUE", help="A litellm option for it. Repeatable.")
    ] = None,
    prompt: o.Prompt = None,
    keep: Annotated[
        list[str] | None, o.option(o.AGENT, metavar="TEXT", help="A passage that must stay. Repeatable.")
    ] = None,
    edit: Annotated[
        list[str] | None, o.option(o.AGENT, metavar="PATTERN", help="Files that may change. Repeatable.")
    ] = None,
    alternative: Annotated[
        list[Path] | None,
        o.option(o.AGENT, metavar="PATH", help="A prompt or folder of yours, to race first. Repeatable."),
    ] = None,
    prior_runs: Annotated[
        list[Path] | None, o.option(o.AGENT, metavar="PATH", help="A run or study to learn from. Repeatable.")
    ] = None,
    scoring: Annotated[
        Literal["partial", "resolved", "checks"], o.option(o.AGENT, help="What the search maximizes.")
    ] = "partial",
    strategy: Annotated[
        Literal["race", "gepa"], o.option(o.AGENT, help="This library's own search, or gepa's engine.")
    ] = "race",
    attempts: o.Attempts = 1,
    running: o.RunOptions,
    require_gain: o.RequireGain = False,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Search for a better prompt or agent's folder, and test it on held-out tasks.

    The same command carries on after an interruption, and goes further if you raise the budget.
    """
    with session(as_json=as_json, quiet=quiet) as out:
        given = Arguments.of(chosen, running, model, attempts)
        reflection_kwargs = inputs.parse_kwargs(reflection_kwarg or [], reflection_api_base)
        start, shares = prompt or SEED_PROMPT, inputs.parse_split(split)
        identity = [inputs.identity_of(start), shares, seed, scoring, given.attempts]
        ideas = alternative or []
        identity += [[keep, edit, [*map(inputs.identity_of, ideas)]]] if keep or edit or ideas else []
        sets = gt.split_tasks(given.runner, given.model, task_ids=given.task_ids, shares=shares, seed=seed)
        study = given.study_for("optimize", *identity, *[strategy] * (strategy != "race"))
        best_file, reflection_model = study / _BEST_PROMPT, reflection_model or given.model
        given.check_prices(out, reflection_model)
        with given.adapter(
            study, reads=[prompt, *ideas], writes=[best_file, study / _BEST], scoring=scoring
        ) as adapter:
            search = partial(
                gt.optimize,
                start,
                *sets,
                adapter=adapter,
                reflection_lm=reflection_model,
                reflection_kwargs=reflection_kwargs,
                strategy=strategy,
                keep=keep or (),
                edit=edit,
                alternatives=ideas,
                prior_runs=prior_runs or (),
                seed=seed,
                **given.limits_and_progress(out),
            )
            plan: Any = search(dry_run=True)
            check_sample(out, plan, require_gain=require_gain)
            if not (given.dry_run or given.max_cost or given.max_trials):
                _require_enough(plan)
            task_ids = {name: [task.task_id for task in tasks] for name, tasks in sets._asdict().items()}
            planned = {"plan": plan.model_dump(), "tasks": task_ids | {"test": list(plan.test_ids)}}
            remark = f"{reflection_model} rewrites {shown(prompt) if prompt else 'the built-in prompt'}."
            if not given.begin(out, plan, study, [remark], planned):
                return
            result: Any = search()
            conclude(out, result, study, given, is_folder=bool(prompt and prompt.expanduser().is_dir()))
        if require_gain:
            exit_unless_improved(result.comparison)


def conclude(out: Session, result: gt.Result, study: Path, given: Arguments, *, is_folder: bool) -> None:
    """Give the result, the command that runs its winner, and the one that would settle its verdict."""
    whole = is_folder or set(result.best_candidate) != {PROMPT}
    # An agent that takes only folders has no command for a file.
    commands = (_command(given.runner, given.model, study / it) for it in (_BEST_PROMPT, _BEST)[whole:])
    settle = None
    if (comparison := result.comparison) and comparison.trials_to_settle:
        dollars = comparison.cost_to_settle
        limit = (
            f"--max-cost {math.ceil(dollars)}" if dollars else f"--max-trials {comparison.trials_to_settle}"
        )
        settle = (
            f"gepa-terminus confirm --study {shown(study)} {limit} {shlex.join(given.agent_flags)}".strip()
        )
    _conclude(out, result, study, next(filter(None, commands), None), is_folder=whole, confirm=settle)
    if settle:
        out.say(f"To settle:   {settle}")


def _require_enough(plan: gt.Plan) -> None:
    """Nobody chose the default limit, so it is not spent on a run that would probably end with nothing."""
    if plan.trials is not None and plan.trials < plan.fewest_trials and not plan.trials_done:
        raise BudgetError(
            f"With no budget given, the limit is about {plan.trials} trials, and one proposal takes "
            f"{plan.fewest_trials}, about ${plan.fewest_trials * (plan.trial_cost or 0):,.0f}. "
            "Set --max-cost or --max-trials well above that, or choose fewer tasks."
        )


def _command(harness: gt.Harness, model_name: str, winner: Path) -> str | None:
    if not isinstance(harness, HasCommand):
        return None
    try:
        command = harness.command(model_name, winner)
    except ValueError:
        return None
    # An environment may not be activated, and `uv tool` puts no dependency's command on the PATH.
    for program, words in (("gepa-terminus", "tb run --"), ("harbor", "run --")):
        ours = shutil.which(program, path=sysconfig.get_path("scripts"))
        if ours and ours != shutil.which(program):
            command = command.replace(f"{program} {words}", f"{shlex.quote(ours)} {words}", 1)
    return command


def demo(
    model: Annotated[
        str | None, o.option(o.AGENT, "--model", "-m", metavar="NAME", help="A litellm name, or local.")
    ] = None,
    harness: Annotated[
        Literal["tb", "harbor"] | None, o.option(o.TASKS, help="What runs the tasks. Left out, tb.")
    ] = None,
    seed: o.Seed = 0,
    folder: Annotated[
        Path | None,
        o.option(o.OUTPUT, metavar="DIR", help="Where it all goes. Left out, a new one in runs/."),
    ] = None,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Optimize a prompt on small built-in tasks. Needs Docker, and no key.

    Without --model, a scripted stand-in plays the model. With --model local, small open models are
    downloaded and run on this machine.
    """
    with session(as_json=as_json, quiet=quiet) as out:
        folder = folder or Path("runs", time.strftime("demo-%Y%m%d-%H%M%S"))
        if notice := demos.notice_for(model, harness):
            out.note(notice)
        out.note("Preparing the tasks. The first demo also builds an image, which takes a minute or two.")
        gt.ensure_base_image()
        out.will_resume(folder, f"Add --folder {shown(folder)} to carry on.")
        result = demos.run_demo(folder, model=model, harness=harness, seed=seed, progress=not out.quiet)
        out.say("\nThe best prompt", "bold")
        for line in result.best_candidate[PROMPT].splitlines():
            out.say(f"  {one_line(line)}")
        _conclude(out, result, folder / "study", None, scripted_model=model is None)
        if model is None:
            out.say(f"\n{notice}", "yellow", prose=True)


def _conclude(
    out: Session, result: gt.Result, study: Path, command: str | None, *, is_folder: bool = False, **more: Any
) -> None:
    comparison = result.comparison
    out.say()
    say_verdict(out, str(result), comparison)
    if is_folder:
        out.say(f"\nThe folder:  {shown(study / _BEST)}")
        out.say(f"The changes: {shown(study / f'{_BEST}.diff')}")
    else:
        out.say(f"\nThe prompt:  {shown(study / _BEST_PROMPT)}")
    out.say(f"The report:  gepa-terminus report {shown(study)} --html report.html")
    if comparison and comparison.verdict == "worse":
        out.say("Keep what you began with: it did better on the held-out tasks.", "bold")
    elif command:
        out.say(f"Run with it: {command}")
    out.emit(
        {
            "verdict": comparison and comparison.verdict,
            "comparison": comparison and comparison.model_dump(),
            "best_score": result.best_score,
            "prompt": result.best_candidate.get(PROMPT),
            "prompt_path": (study / _BEST_PROMPT).absolute() if PROMPT in result.best_candidate else None,
            "folder": (study / _BEST).absolute(),
            "command": command,
            "usage": result.usage.model_dump(),
            "reflection_usage": result.reflection_usage.model_dump(),
            **{
                name: getattr(result, name)
                for name in ("n_trials", "n_ungraded", "n_proposals", "stop_reason")
            },
            "flagged": [{"task_id": t.task_id, "command": t.flag, "path": t.path} for t in result.flagged],
            "study": study.absolute(),
            **more,
        }
    )
