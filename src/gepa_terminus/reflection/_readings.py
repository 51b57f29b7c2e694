"""Has a model read a few trials of each pattern, within a cost limit, and stores each reply."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from statistics import mean
from typing import Any

import jinja2

from gepa_terminus._pricing import Prices, listing_of, price_of
from gepa_terminus._util.files import read_json, write_atomically
from gepa_terminus._util.hashing import hash_of
from gepa_terminus._util.provider_errors import describe
from gepa_terminus._util.text import one_line, plain
from gepa_terminus.causes import RULES, cause_of_provider_error
from gepa_terminus.errors import BudgetError, ReflectionError
from gepa_terminus.harnesses._conversation import action_of
from gepa_terminus.reflection._feedback import explain
from gepa_terminus.reflection._history import condense, cut_middle, turns_shown
from gepa_terminus.reflection._lm import ReflectionLM, Reflector
from gepa_terminus.reflection._patterns import Pattern, Reading
from gepa_terminus.reflection._records import RECORD_CHARS
from gepa_terminus.reflection._turns import exchanges_in, turns_of
from gepa_terminus.trial import Transcript, Trial
from gepa_terminus.usage import Usage, dollars

DEFAULT_MAX_COST = 1.0
MOST_READINGS = 30

_READINGS_OF_A_PATTERN = 3
_UNUSABLE_IN_A_ROW = 3
_SMALL_WINDOW = 8192
"""Assumed where a model's is not known."""
_MOST_REPLY_TOKENS = 8000
"""A reasoning model thinks within this limit too."""
_CHARS_PER_TOKEN = 2
"""Terminal output takes many more tokens than prose."""
_CAUSE_CHARS = 400
_QUOTE_CHARS = 100
_MOST_TURNS = 3
_LABEL = re.compile(
    r"""(?:^[^\w\n]{0,8}(?:\d[.)][^\w\n]{0,4})?|(?<=["{]))(?:root.)?(cause|turn|fixable)s?[*"' ]*:""",
    re.I | re.M,
)
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True)


class Readings:
    """One model's readings. `usage` is what the new ones cost, and `stop_reason` why there are no more."""

    def __init__(
        self,
        lm: ReflectionLM,
        options: Mapping[str, Any],
        prices: Prices,
        max_cost: float | None,
        folder: Path | None,
    ) -> None:
        model = Reflector(lm, prices, options)
        if max_cost is not None and not model.reports_cost:
            raise BudgetError(
                f"No price is known for {model.name or 'the function'}, so max_cost cannot be held to. "
                f"Give one, or leave out max_cost: at most {MOST_READINGS} trials are read in any case."
            )
        window = model.window or _SMALL_WINDOW
        longest = min(
            listing_of(model.name).get("max_output_tokens") or window, window // 4, _MOST_REPLY_TOKENS
        )
        self._reply_tokens = options.get("max_tokens") or longest
        self._room = min((window - longest) * _CHARS_PER_TOKEN, RECORD_CHARS)
        self._model = (
            Reflector(lm, prices, {**options, "max_tokens": self._reply_tokens}) if model.name else model
        )
        self._name = model.name or _name_of_function(lm)
        self._price = price_of(model.name, prices)
        self._max_cost = max_cost or DEFAULT_MAX_COST
        state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
        self._folder = folder or Path(state, "gepa-terminus", "readings")
        self._costs: list[float] = []
        self._unusable_in_a_row = 0
        self.usage = Usage()
        self.n_unusable = 0
        self.stop_reason = ""

    def add_to(self, patterns: Sequence[Pattern]) -> list[Pattern]:
        """Every pattern gets one reading before any gets a second."""
        found: dict[str, list[Reading]] = {pattern.name: [] for pattern in patterns}
        rounds = zip_longest(*map(_samples_of, patterns))
        for name, trial in islice((sample for row in rounds for sample in row if sample), MOST_READINGS):
            if reading := self._read(trial):
                found[name].append(reading)
        return [_with_readings(pattern, found[pattern.name]) for pattern in patterns]

    def _read(self, trial: Trial) -> Reading | None:
        transcript = trial.transcript
        file = f"{hash_of([self._name, trial.task_id, trial.cause, transcript.messages])}.json"
        stored = read_json(self._folder, file) or self._ask(trial, transcript, file)
        if not stored:
            return None
        reading = _parse(str(stored.get("reply")), stored.get("turns") or [], trial, transcript)
        self.n_unusable += not reading
        self._unusable_in_a_row = 0 if reading else self._unusable_in_a_row + 1
        if self._unusable_in_a_row == _UNUSABLE_IN_A_ROW:
            self.stop_reason = f"{_UNUSABLE_IN_A_ROW} replies in a row were unusable. Try a stronger model."
        return reading

    def _ask(self, trial: Trial, transcript: Transcript, file: str) -> dict[str, Any]:
        if self.stop_reason:
            return {}
        request, turns = _request_for(trial, transcript, self._room)
        if sum(self._costs) + self._most_cost_of(request) > self._max_cost:
            self.stop_reason = f"Another reading could pass the cost limit of {dollars(self._max_cost)}."
            return {}
        self._folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self._folder).close()  # A reply that cannot be stored must not be bought.
        try:
            reply = self._model(request)
        except Exception as error:
            rule = RULES[cause_of_provider_error(said := describe(error))]
            if rule.outcome == "failed":  # This trial was too long or was refused, and another may not be.
                return {"reply": ""}
            raise ReflectionError(
                f"{rule.words} (model {self._name}). {rule.cure or 'Check its address and the network.'} "
                f"Finished readings are kept. The error was: {one_line(said)[:400]}"
            ) from None
        self.usage += reply.usage
        self._costs.append(reply.usage.cost or 0)
        stored = {"reply": plain(reply.text), "turns": turns}
        write_atomically(self._folder / file, json.dumps(stored).encode())
        return stored

    def _most_cost_of(self, request: str) -> float:
        """A function's cost is only known afterwards, so its dearest call stands in."""
        most = Usage(input_tokens=len(request.encode()) // _CHARS_PER_TOKEN, output_tokens=self._reply_tokens)
        return max([self._price.of(most) if self._price else 0, *self._costs])


def _name_of_function(lm: Any) -> str:
    """gepa's and dspy's models are objects with a `model`."""
    named = lm if hasattr(lm, "__qualname__") else type(lm)
    return (
        model
        if isinstance(model := getattr(lm, "model", None), str)
        else f"{named.__module__}.{named.__qualname__}"
    )


def _samples_of(pattern: Pattern) -> Iterator[tuple[str, Trial]]:
    """A few trials of different tasks. One without a history would leave the model to guess."""
    tasks: set[str] = set()
    for trial in pattern.trials:
        if trial.task_id not in tasks and any(message["role"] == "assistant" for message in trial.messages):
            tasks.add(trial.task_id)
            yield pattern.name, trial
        if len(tasks) == _READINGS_OF_A_PATTERN:
            return


def _with_readings(pattern: Pattern, readings: list[Reading]) -> Pattern:
    """The estimate without a model counts as one vote."""
    votes = [float(reading.fixable) for reading in readings if reading.fixable is not None]
    return replace(pattern, readings=tuple(readings), fixable=mean([pattern.fixable, *votes]))


def _request_for(trial: Trial, transcript: Transcript, room: int) -> tuple[str, list[int]]:
    """A request of at most `room` characters, and the turns that it shows."""
    template = _TEMPLATES.get_template("diagnosis.md.j2")
    feedback = cut_middle(plain(explain(trial, transcript)), room // 8)
    room -= len(template.render(feedback=feedback)) + room // 20  # The rest is for the blank lines.
    turns = turns_of(transcript)
    history = condense(
        transcript.messages, task=trial.instruction, prompt="", budget=room, turns=turns, numbered=True
    )
    return plain(template.render(history=history, feedback=feedback)), turns_shown(history)


def _parse(reply: str, shown: Sequence[int], trial: Trial, transcript: Transcript) -> Reading | None:
    """Takes the three lines as Markdown or JSON too. Only a turn that the model was shown can be cited."""
    answer = re.sub(r"(?s)<think>.*?(</think>|\Z)", "", reply)
    _, *parts = _LABEL.split(answer)
    said = {key.lower(): text.strip(" \n*") for key, text in zip(parts[::2], parts[1::2], strict=True)}
    cause = one_line(said.get("cause", "").partition("\n")[0]).strip('*",}{ ')[:_CAUSE_CHARS]
    if not cause or cause.startswith("one sentence that"):  # A weak model may copy the format.
        return None
    pairs = zip(turns_of(transcript), exchanges_in(transcript.messages)[1], strict=True)
    sent = [action_of(turn["calls"]).strip() or exchange.reply for turn, exchange in pairs]
    numbers = map(int, re.findall(r"\b\d{1,9}\b", said.get("turn", "").partition("\n\n")[0]))
    cited = sorted([turn for turn in dict.fromkeys(numbers) if turn in shown][:_MOST_TURNS])
    verdict = re.match(r"(?i)\W*(?:(yes(?! if better)|true)|no|false)\b", said.get("fixable", ""))
    quotes = {turn: one_line(sent[turn - 1])[:_QUOTE_CHARS] for turn in cited}
    return Reading(trial, cause, bool(verdict[1]) if verdict else None, quotes)
