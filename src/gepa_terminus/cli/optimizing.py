"""The subcommands `optimize` and `demo`."""

import shlex
import shutil
import sysconfig
import time
from pathlib import Path
from typing import Any

from gepa_terminus.cli import inputs
from gepa_terminus.cli.session import Session, shown
from gepa_terminus.cli.setup import Setup
from gepa_terminus.cli.verdicts import check_sample, exit_unless_improved, say_verdict
from gepa_terminus.demo.base_image import ensure_base_image
from gepa_terminus.demo.local.run import LOCAL_NOTICE, run_local_demo
from gepa_terminus.demo.local.server import require_extra
from gepa_terminus.demo.run import STAND_IN_NOTICE, run_demo
from gepa_terminus.errors import BudgetError
from gepa_terminus.harnesses import Harness, HasCommand
from gepa_terminus.harnesses.authoring import HarnessName
from gepa_terminus.progress.text import one_line
from gepa_terminus.search.journal import BEST_PROMPT_FILE
from gepa_terminus.search.plan import Plan
from gepa_terminus.search.result import Result
from gepa_terminus.search.search import Search
from gepa_terminus.search.splits import split_tasks
from gepa_terminus.search.watch import TalliedBudget, watch_search
from gepa_terminus.task import PROMPT, SEED_PROMPT, as_candidate


def optimize(
    out: Session,
    setup: Setup,
    *,
    prompt: Path | None,
    reflection_model: str | None,
    reflection_kwargs: dict[str, Any],
    split: str,
    seed: int,
    scoring: str,
    require_gain: bool,
) -> None:
    seed_prompt, shares = inputs.read_prompt(prompt) if prompt else SEED_PROMPT, inputs.parse_split(split)
    sets = split_tasks(setup.runner, setup.model, task_ids=setup.task_ids, shares=shares, seed=seed)
    study = setup.study_for("optimize", seed_prompt, shares, seed, scoring, setup.attempts)
    best_file, reflection_model = study / BEST_PROMPT_FILE, reflection_model or setup.model
    setup.check_prices(out, reflection_model)
    with setup.adapter(study, reads=[prompt], writes=[best_file], scoring=scoring) as adapter:
        budget = TalliedBudget(setup.limits.max_trials, setup.limits.max_cost)
        search = Search(
            as_candidate(seed_prompt),
            {"trainset": sets.train, "valset": sets.val, "testset": sets.test},
            adapter=adapter,
            reflection_lm=reflection_model,
            reflection_kwargs=reflection_kwargs,
            budget=budget,
            seed=seed,
            seed_file=prompt,
        )
        test = search.journal.notes.manifest.sets["testset"]
        check_sample(out, len(test), require_gain=require_gain)
        preface = [
            setup.describe(),
            f"{reflection_model} rewrites {shown(prompt) if prompt else 'the built-in prompt'}.",
            f"Study: {shown(study)}",
            *setup.limits.notices,
        ]
        if setup.dry_run:
            out.say("\n".join([*map(one_line, preface), str(search.plan)]))
            chosen = sets._replace(test=test)._asdict()
            task_ids = {name: [task.task_id for task in tasks] for name, tasks in chosen.items()}
            plan = search.plan.model_dump() | {"max_trials": budget.max_trials}
            out.emit({"plan": plan, "tasks": task_ids, "study": study.absolute()})
            return
        if setup.max_cost is None and setup.max_trials is None:
            _require_enough(search.plan)
        for sentence in preface:
            out.note(sentence)
        out.will_resume(study)
        with watch_search(search, budget, shown=not out.quiet):
            result = search.run({})
        _conclude(out, result, study, _command(setup.runner, setup.model, best_file))
    if require_gain:
        exit_unless_improved(result.comparison)


def _require_enough(plan: Plan) -> None:
    """Nobody chose the default limit, so it is not spent on a run that would probably end with nothing."""
    if plan.trials is not None and plan.trials < plan.fewest_trials and not plan.trials_done:
        raise BudgetError(
            f"With no budget given, the limit is about {plan.trials} trials, and one proposal takes "
            f"{plan.fewest_trials}, about ${plan.fewest_trials * (plan.trial_cost or 0):,.0f}. "
            "Set --max-cost or --max-trials well above that, or choose fewer tasks."
        )


def _command(harness: Harness, model_name: str, prompt_file: Path) -> str | None:
    if not isinstance(harness, HasCommand):
        return None
    try:
        command = harness.command(model_name, prompt_file)
    except ValueError:
        return None
    # An environment may not be activated, and `uv tool` puts no dependency's command on the PATH.
    for program, words in (("gepa-terminus", "tb run --"), ("harbor", "run --")):
        ours = shutil.which(program, path=sysconfig.get_path("scripts"))
        if ours and ours != shutil.which(program):
            command = command.replace(f"{program} {words}", f"{shlex.quote(ours)} {words}", 1)
    return command


def demo(
    out: Session, *, model: str | None, harness: HarnessName | None, seed: int, folder: Path | None
) -> None:
    folder = folder or Path("runs", time.strftime("demo-%Y%m%d-%H%M%S"))
    if model is None:
        out.note(STAND_IN_NOTICE)
    elif model == "local":
        if harness == "tb":
            raise ValueError(
                "The local model's agent is a host agent, which Harbor runs. Leave out --harness."
            )
        require_extra()
        out.note(LOCAL_NOTICE)
    out.note("Preparing the tasks. The first demo also builds an image, which takes a minute or two.")
    ensure_base_image()
    out.will_resume(folder, f"Add --folder {shown(folder)} to carry on.")
    if model == "local":
        result = run_local_demo(folder, seed=seed, progress=not out.quiet)
    else:
        result = run_demo(folder, model=model, harness=harness or "tb", seed=seed, progress=not out.quiet)
    out.say("\nThe best prompt", "bold")
    for line in result.best_candidate[PROMPT].splitlines():
        out.say(f"  {one_line(line)}")
    _conclude(out, result, folder / "study", None, scripted_model=model is None)
    if model is None:
        out.say(f"\n{STAND_IN_NOTICE}", "yellow", prose=True)


def _conclude(out: Session, result: Result, study: Path, command: str | None, **more: Any) -> None:
    comparison = result.comparison
    out.say()
    say_verdict(out, str(result), comparison)
    out.say(f"\nThe prompt:  {shown(study / BEST_PROMPT_FILE)}")
    out.say(f"The report:  gepa-terminus report {shown(study)} --html report.html")
    if comparison and comparison.verdict == "worse":
        out.say("Keep the prompt that you began with: it did better on the held-out tasks.", "bold")
    elif command:
        out.say(f"Run with it: {command}")
    out.emit(
        {
            "verdict": comparison and comparison.verdict,
            "comparison": comparison and comparison.model_dump(),
            "best_score": result.best_score,
            "prompt": result.best_candidate[PROMPT],
            "prompt_path": (study / BEST_PROMPT_FILE).absolute(),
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
