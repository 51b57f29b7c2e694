"""What a study has found out about its models, kept in `Run.pins` and handed to child processes."""

import json
import logging
from pathlib import Path

from gepa_terminus.harnesses.files import read_json

logger = logging.getLogger(__name__)

type Pins = dict[str, str]

FORMAT_REFUSED = "The server of %s refuses structured output, so the reply's format goes into the prompt."
_FILE_NAME = "pins.json"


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


def write_pins(pins: Pins, scratch: Path) -> None:
    (scratch / _FILE_NAME).write_text(json.dumps(dict(pins)))


def read_pins(scratch: Path) -> Pins:
    return read_json(scratch, _FILE_NAME)
