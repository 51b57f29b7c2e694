"""What a study has found out about its models, kept in `Run.pins` and handed to child processes."""

import json
import logging
from pathlib import Path

from gepa_terminus._util.files import read_json
from gepa_terminus.harnesses import Run
from gepa_terminus.harnesses import _meter as meter
from gepa_terminus.harnesses._clock import untried_model

logger = logging.getLogger(__name__)

type Pins = dict[str, str]

FORMAT_REFUSED = "The server of %s refuses structured output, so the reply's format goes into the prompt."
_FILE_NAME = "context.json"


def has_answered(pins: Pins, model_name: str) -> bool:
    return f"answered/{model_name}" in pins


def pin_answered(pins: Pins, model_name: str) -> None:
    pins[f"answered/{model_name}"] = "yes"


def format_in_prompt(pins: Pins, model_name: str) -> bool | None:
    """Whether the model's server refuses structured output. None until a trial has found out."""
    place = pins.get(f"format/{model_name}")
    return None if place is None else place == "prompt"


def pin_format(pins: Pins, model_name: str, in_prompt: bool) -> None:
    """The first finding stands."""
    if format_in_prompt(pins, model_name) is None:
        pins[f"format/{model_name}"] = "prompt" if in_prompt else "request"
        if in_prompt:
            logger.warning(FORMAT_REFUSED, model_name)


def write_context(run: Run, scratch: Path) -> None:
    """Leave the run's pins and its meter for a trial's process."""
    context = {"pins": dict(run.pins), "meter": run.meter and run.meter.model_dump(mode="json")}
    (scratch / _FILE_NAME).write_text(json.dumps(context))


def adopt_context(scratch: Path, model_name: str) -> Pins:
    """Take those up, in the trial's process."""
    context = read_json(scratch, _FILE_NAME)
    meter.current = context["meter"] and meter.Meter.model_validate(context["meter"])
    if not has_answered(context["pins"], model_name):
        untried_model.set()
    return context["pins"]
