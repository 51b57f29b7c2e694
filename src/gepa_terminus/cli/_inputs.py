"""Prompt files, task lists and option values, as people write them."""

import json
import math
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import gepa_terminus as gt
from gepa_terminus._util.arguments import require_known
from gepa_terminus._util.files import read_users_file
from gepa_terminus._util.redaction import remember_secrets
from gepa_terminus.errors import HarnessError
from gepa_terminus.task import PROMPT, CandidateLike, as_candidate


def read_task_list(path: Path) -> list[str]:
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in read_users_file(path).split("\n"))
    if not (patterns := [line for line in lines if line]):
        raise ValueError(f"{path} names no task. Put an id or a pattern on each line.")
    return patterns


def identity_of(candidate: CandidateLike) -> object:
    """What a default study is named after: a prompt's text, or all the files of a folder."""
    components = as_candidate(candidate)
    return (
        components if isinstance(candidate, Path) and candidate.expanduser().is_dir() else components[PROMPT]
    )


def matching(patterns: Iterable[str], known: Collection[str], dataset: str) -> set[str]:
    """A pattern that matches nothing is a mistake, which would otherwise change the tasks in silence."""
    found: set[str] = set()
    unknown = []
    for pattern in map(str.strip, patterns):
        matches = [pattern] if pattern in known else [name for name in known if fnmatchcase(name, pattern)]
        found.update(matches)
        unknown += [] if matches else [pattern]
    try:
        require_known(unknown, known, dataset)
    except HarnessError as error:
        raise ValueError(str(error)) from None
    return found


def parse_kwargs(pairs: Iterable[str], api_base: str | None = None) -> dict[str, Any]:
    """A value is JSON where it can be, and otherwise text. A malformed one may be a key, so is not quoted."""
    if api_base and not re.match(r"https?://[^/\s]+|\$\{\w+\}", api_base):
        raise ValueError(
            "--api-base and --reflection-api-base take a server's address, such as http://localhost:8000/v1."
        )
    options: dict[str, Any] = {"api_base": api_base} if api_base else {}
    for number, pair in enumerate(pairs, start=1):
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise ValueError(
                "--agent-kwarg and --reflection-kwarg take KEY=VALUE, such as temperature=1. "
                f"Number {number} of those given is not of that form."
            )
        try:  # Python's spellings too, since the text "False" would count as true.
            options[name] = json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
        except ValueError:
            options[name] = value
    remember_secrets(options)
    return options


def parse_prices(given: Iterable[str]) -> dict[str, gt.Price]:
    prices = {}
    for text in given:
        model_name, _, rates = text.rpartition("=")
        numbers = _amounts(rates.split(","))
        if not model_name or not 2 <= len(numbers) <= len(gt.Price.model_fields):
            raise ValueError(
                "--price takes MODEL=IN,OUT or MODEL=IN,OUT,CACHE_READ,CACHE_WRITE in dollars per million "
                f"tokens, such as openai/my-model=0.25,2, not {text!r}."
            )
        prices[model_name] = gt.Price(**dict(zip(gt.Price.model_fields, numbers, strict=False)))
    return prices


def parse_split(text: str) -> tuple[float, float, float]:
    match _amounts(text.split("/")):
        case [train, val, test] if train and val:
            total = train + val + test
            if not (train / total and val / total):  # The sum overflowed, or a share vanishes beside it.
                raise ValueError(
                    f"The shares of --split {text} are too large or too far apart to divide tasks by. "
                    "Give percentages, such as 30/30/40."
                )
            return train / total, val / total, test / total
    raise ValueError(
        f"--split takes three shares, such as 30/30/40, and only the last may be 0, not {text!r}."
    )


def _amounts(words: list[str]) -> list[float]:
    """Empty unless each is a finite number of at least 0."""
    try:
        numbers = [float(word) for word in words]
    except ValueError:
        return []
    return numbers if all(0 <= number < math.inf for number in numbers) else []


def require_spared(own_files: Iterable[Path | None], written: Iterable[Path | None]) -> None:
    """Raise if the command would write over one of the user's files, under whatever name."""
    targets = [path.expanduser() for path in written if path and path.expanduser().exists()]
    for own in filter(None, own_files):
        if any(own.expanduser().samefile(target) for target in targets):
            raise ValueError(
                f"This command would write over {own}, which it also reads. Copy that file to another "
                "place, and give the copy."
            )
