"""The options that several subcommands share."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

DEFAULT_MAX_COST = 50
DEFAULT_MAX_TRIALS = 400
DEFAULT_MAX_UNPRICED_TRIALS = 200
DEFAULT_SPLIT = "30/30/40"


def option(panel: str, *names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel=panel, **settings)


def flag(panel: str, name: str, *short: str, help: str) -> Any:
    return option(panel, name, *short, help=help, metavar=" ")  # Or the help would offer it a <bool>.


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """Lets a subcommand take a dataclass of options as one argument. typer is shown its fields."""
    own = signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    flat = [
        parameter.replace(kind=Parameter.KEYWORD_ONLY)
        for name in own
        for parameter in (signature(groups[name]).parameters.values() if name in groups else [own[name]])
    ]

    @wraps(command)
    def gather(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        command(**given)

    gather.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    gather.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gather


TASKS, AGENT, BUDGET, CHECK, OUTPUT = "Tasks", "Agent", "Budget", "Check", "Output"


@dataclass
class DatasetOptions:
    dataset: Annotated[
        str,
        option(
            TASKS,
            "--dataset",
            "-d",
            metavar="NAME|DIR",
            help="A folder of tasks, tb's name==version, or Harbor's name@version or owner/name.",
        ),
    ] = "terminal-bench-core==0.1.1"
    harness: Annotated[
        Literal["tb", "harbor"] | None, option(TASKS, help="Only needed if the dataset does not tell.")
    ] = None


@dataclass
class TaskOptions(DatasetOptions):
    task: Annotated[
        list[str] | None,
        option(TASKS, "--task", "-t", metavar="ID", help="An id, or a pattern such as 'git-*'. Repeatable."),
    ] = None
    task_file: Annotated[
        Path | None, option(TASKS, metavar="FILE", help="An id or a pattern on each line.")
    ] = None
    exclude: Annotated[
        list[str] | None, option(TASKS, metavar="ID", help="An id or a pattern to leave out. Repeatable.")
    ] = None


Concurrency = Annotated[
    int, option(BUDGET, "--n-concurrent", "-n", min=1, metavar="N", help="Trials that run at once.")
]
Environment = Annotated[
    str, option(AGENT, metavar="NAME", help="Where Harbor runs sandboxes, such as modal.")
]


@dataclass
class AgentOptions:
    agent: Annotated[
        str | None,
        option(AGENT, metavar="NAME", help="terminus-1, terminus-2, one of Harbor's, or module:Class."),
    ] = None
    agent_kwarg: Annotated[
        list[str] | None,
        option(AGENT, "--agent-kwarg", "-k", metavar="KEY=VALUE", help="An option of the agent. Repeatable."),
    ] = None
    api_base: Annotated[
        str | None, option(AGENT, metavar="URL", help="The model's server, such as http://localhost:8000/v1.")
    ] = None


@dataclass
class BudgetOptions:
    max_cost: Annotated[
        float | None,
        option(BUDGET, metavar="DOLLARS", help=f"The most to spend. With neither limit, {DEFAULT_MAX_COST}."),
    ] = None
    max_trials: Annotated[
        int | None,
        option(
            BUDGET, min=1, metavar="N", help=f"The most trials. With neither limit, {DEFAULT_MAX_TRIALS}."
        ),
    ] = None


@dataclass
class RunOptions(BudgetOptions, AgentOptions):
    agent_reads: Annotated[
        Path | None,
        option(
            AGENT,
            metavar="FILE",
            help="The fixed file that your own agent reads its prompt from. Overwritten.",
        ),
    ] = None
    agent_unchanged: Annotated[
        bool, flag(AGENT, "--agent-unchanged", help="Carry on with a study whose agent cannot be checked.")
    ] = False
    environment: Environment = "docker"
    n_concurrent: Concurrency = 6
    price: Annotated[
        list[str] | None,
        option(
            BUDGET, metavar="MODEL=IN,OUT", help="Dollars per million input and output tokens. Repeatable."
        ),
    ] = None
    dry_run: Annotated[
        bool, flag(BUDGET, "--dry-run", help="Show the plan and its cost, and run nothing.")
    ] = False
    study: Annotated[
        Path | None,
        option(
            OUTPUT,
            metavar="DIR",
            help="Where trials are kept. Left out, a folder in studies/ for this command.",
        ),
    ] = None


RewardKey = Annotated[
    str | None,
    option(TASKS, metavar="NAME", help="Which reward of a finished run counts, if it has several."),
]
Split = Annotated[str, option(TASKS, metavar="A/B/C", help="Shares for training, validation and the test.")]
Seed = Annotated[int, option(TASKS, metavar="N", help="For the split and the search's random choices.")]

_MODEL = option(AGENT, "--model", "-m", metavar="NAME", help="A litellm name, such as openai/gpt-5-mini.")
Model = Annotated[str, _MODEL]
OptionalModel = Annotated[str | None, _MODEL]
Prompt = Annotated[
    Path | None,
    option(AGENT, metavar="PATH", help="Your prompt or agent's folder. Left out, a short prompt."),
]
Attempts = Annotated[int, option(BUDGET, min=1, metavar="N", help="Trials of each task under each prompt.")]
Goal = Annotated[
    Literal["solve", "cost", "time"], option(AGENT, help="Solve more, or as much for less money or time.")
]

Json = Annotated[bool, flag(OUTPUT, "--json", help="Print one JSON object, and all else on standard error.")]
Quiet = Annotated[bool, flag(OUTPUT, "--quiet", "-q", help="Show no plan and no progress.")]
RequireGain = Annotated[
    bool, flag(OUTPUT, "--require-gain", help="Exit with 7 unless the verdict is 'improved'.")
]
Html = Annotated[Path | None, option(OUTPUT, metavar="FILE", help="Write the report as one offline page.")]
Csv = Annotated[Path | None, option(OUTPUT, metavar="FILE", help="Write a row for each trial.")]
