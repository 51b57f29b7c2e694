"""The subcommands' options and help. The work is in the modules that each imports once it runs."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import typer

from gepa_terminus.cli import options as o
from gepa_terminus.cli.session import session

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # They can show local variables, and so keys.
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("gepa-terminus"))
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Optimize a terminal agent's prompt with GEPA on Terminal-Bench. New here? Try doctor, then demo."""


@app.command()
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
    scoring: Annotated[
        Literal["partial", "resolved", "checks"], o.option(o.AGENT, help="What the search maximizes.")
    ] = "partial",
    attempts: o.Attempts = 1,
    running: o.RunOptions,
    require_gain: o.RequireGain = False,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Search for a better prompt, and test it on held-out tasks.

    The same command carries on after an interruption, and goes further if you raise the budget.
    """
    with session(as_json=as_json, quiet=quiet) as out:
        from gepa_terminus.cli import inputs, optimizing, setup

        optimizing.optimize(
            out,
            setup.Setup.of(chosen, running, model, attempts),
            prompt=prompt,
            reflection_model=reflection_model,
            reflection_kwargs=inputs.parse_kwargs(reflection_kwarg or [], reflection_api_base),
            split=split,
            seed=seed,
            scoring=scoring,
            require_gain=require_gain,
        )


@app.command()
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
        from gepa_terminus.cli import measuring, setup

        measuring.evaluate(
            out, setup.Setup.of(chosen, running, model, attempts), prompt=prompt, html=html, csv=csv
        )


@app.command()
@o.spread
def compare(
    *,
    baseline: Annotated[Path, typer.Argument(help="A prompt file, or the folder of a finished run.")],
    candidate: Annotated[Path, typer.Argument(help="Another of the same kind.")],
    chosen: o.TaskOptions,
    reward_key: o.RewardKey = None,
    model: o.OptionalModel = None,
    attempts: o.Attempts = 3,
    running: o.RunOptions,
    require_gain: o.RequireGain = False,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Say whether one prompt, or one finished run, solves more than another."""
    with session(as_json=as_json, quiet=quiet) as out:
        from gepa_terminus.cli import measuring, setup

        given = setup.Setup.of(chosen, running, model or "", attempts)
        measuring.compare(out, given, [baseline, candidate], reward_key=reward_key, require_gain=require_gain)


@app.command()
def report(
    path: Annotated[Path, typer.Argument(help="A study, a tb run, a Harbor job, or a folder of them.")],
    reward_key: o.RewardKey = None,
    html: o.Html = None,
    csv: o.Csv = None,
    as_json: o.Json = False,
) -> None:
    """Report on a study, finished or running, or on any run of tb or Harbor."""
    with session(as_json=as_json) as out:
        from gepa_terminus.cli import measuring

        measuring.report(out, path, html=html, csv=csv, reward_key=reward_key)


@app.command()
@o.spread
def tasks(
    *,
    chosen: o.TaskOptions,
    split: o.Split = o.DEFAULT_SPLIT,
    seed: o.Seed = 0,
    ids: Annotated[bool, o.flag(o.OUTPUT, "--ids", help="Only the ids, as --task-file takes them.")] = False,
    check: Annotated[
        bool, o.flag(o.CHECK, "--check", help="Run each task's solution, and an agent that does nothing.")
    ] = False,
    attempts: Annotated[int, o.option(o.CHECK, min=1, metavar="N", help="Trials of each of the two.")] = 2,
    n_concurrent: o.Concurrency = 6,
    environment: o.Environment = "docker",
    output: Annotated[
        Path, o.option(o.CHECK, metavar="FILE", help="Where the sound tasks are listed, for --task-file.")
    ] = Path("sound-tasks.txt"),
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """List a dataset's tasks, and the set that optimize would put each in.

    With --check, find the tasks that are broken. That needs Docker, and no model.
    """
    with session(as_json=as_json, quiet=quiet) as out:
        from gepa_terminus.cli import listing, setup

        given = setup.Setup(
            **vars(chosen), attempts=attempts, n_concurrent=n_concurrent, environment=environment
        )
        if check:
            listing.check(out, given, output=output)
        else:
            listing.tasks(out, given, split=split, seed=seed, ids=ids)


@app.command()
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
        from gepa_terminus.cli import optimizing

        optimizing.demo(out, model=model, harness=harness, seed=seed, folder=folder)


@app.command()
@o.spread
def doctor(
    *,
    model: Annotated[
        list[str] | None,
        o.option(o.AGENT, "--model", "-m", metavar="NAME", help="A model to call once. Repeatable."),
    ] = None,
    harness: Annotated[Literal["tb", "harbor"], o.option(o.AGENT, help="Whose agent makes the call.")] = "tb",
    agent: o.AgentOptions,
    n_concurrent: o.Concurrency = 6,
    as_json: o.Json = False,
) -> None:
    """Check Docker, its networks, the disk, your keys and a model, with a cure for each fault."""
    with session(as_json=as_json) as out:
        from gepa_terminus.cli import machine, setup

        given = setup.Setup(**vars(agent), harness=harness, n_concurrent=n_concurrent)
        machine.doctor(out, given, models=model or [])


@app.command()
def clean(
    dry_run: Annotated[bool, o.flag(o.OUTPUT, "--dry-run", help="List them, and remove nothing.")] = False,
    as_json: o.Json = False,
) -> None:
    """Remove the containers, networks and volumes that your killed runs have left.

    It touches nothing of a run that is still going, of another user or of another program, and no study.
    """
    with session(as_json=as_json) as out:
        from gepa_terminus.cli import machine

        machine.clean(out, dry_run=dry_run)


@app.command(
    add_help_option=False, context_settings={"allow_extra_args": True, "ignore_unknown_options": True}
)
def tb(context: typer.Context) -> None:
    """Run Terminal-Bench's own tb program, which does not start by itself on Python 3.14."""
    from gepa_terminus.harnesses.tb import program
    from gepa_terminus.harnesses.variables import fill_in_model_calls

    fill_in_model_calls()
    program.app(context.args, prog_name="gepa-terminus tb")
