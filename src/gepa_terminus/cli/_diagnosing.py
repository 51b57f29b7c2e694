"""The subcommand `diagnose`."""

from pathlib import Path
from typing import Annotated

import typer

import gepa_terminus as gt
from gepa_terminus.cli import _inputs as inputs
from gepa_terminus.cli import _options as o
from gepa_terminus.cli._session import session
from gepa_terminus.report import load_report

_MODEL = "Model"


def diagnose(
    path: Annotated[Path, typer.Argument(help="A study, a tb run, a Harbor job, or a folder of them.")],
    model: Annotated[
        str | None,
        o.option(_MODEL, "--model", "-m", metavar="NAME", help="A litellm model that names the root causes."),
    ] = None,
    api_base: Annotated[str | None, o.option(_MODEL, metavar="URL", help="The model's server.")] = None,
    max_cost: Annotated[
        float | None, o.option(_MODEL, metavar="DOLLARS", help="The most to pay the model. Left out, 1.")
    ] = None,
    price: Annotated[
        list[str] | None,
        o.option(_MODEL, metavar="MODEL=IN,OUT", help="Dollars per million input and output tokens."),
    ] = None,
    reward_key: o.RewardKey = None,
    as_json: o.Json = False,
) -> None:
    """Group the failures of a study or any run into patterns. It is free without --model."""
    with session(as_json=as_json) as out:
        if not model and (api_base or price or max_cost is not None):
            raise ValueError("--api-base, --max-cost and --price are for a model. Give one with --model.")
        options, prices = inputs.parse_kwargs([], api_base), inputs.parse_prices(price or [])
        if others := prices.keys() - {model}:
            raise ValueError(f"--price is for {min(others)}, which is not used. Spell it as in --model.")
        trials = load_report(path, reward_key=reward_key).trials
        if model:
            out.note(f"{model} reads a few trials of each pattern. Each reading is stored for reuse.")
        diagnosis = gt.diagnose(trials, lm=model or None, max_cost=max_cost, lm_kwargs=options, prices=prices)
        if as_json:
            out.emit(diagnosis.as_dict())
        else:
            out.say(str(diagnosis))
