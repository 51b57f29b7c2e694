"""Asks for a better candidate, and lets through only what is worth a trial."""

import math
from collections.abc import Callable, Sequence

from gepa_terminus._folder import FILE, changed, files_of, is_code, path_of, require_contained
from gepa_terminus._util.provider_errors import describe
from gepa_terminus._util.redaction import redact, redact_known
from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses._scripts import syntax_error
from gepa_terminus.reflection._edits import LONG_FILE_CHARS, FileEdit, edited, edits_in
from gepa_terminus.reflection._guards import LeakScreen, cheating_in, cheating_in_script, require_original
from gepa_terminus.reflection._lm import Reflector, Reply
from gepa_terminus.reflection._reply import (
    Broken,
    Malformed,
    Rejected,
    answer_in,
    extract_example,
    extract_prompt,
    fenced_text,
)
from gepa_terminus.reflection._request import ReflectionInput, Request, full_request, short_request
from gepa_terminus.reflection._scope import Scope
from gepa_terminus.task import Candidate

_CHARS_PER_TOKEN = 3
"""Fewer than in prose, as suits terminal output."""
_REPLY_TOKENS = 8000
_TEXT_CHARS = 4000
_SMALL_WINDOW = 8192
_MALFORMED_TO_SIMPLIFY = 4
"""Of a model with a small window, one is enough."""

_LOST = "it changed or dropped a passage that must stay"

MOST_FRUITLESS_REFLECTIONS = 5


class Proposer:
    """Turns failures into a candidate, with requests that suit the reflection model.

    A request is cut to the model's context window. A model whose replies are mostly malformed is asked for
    less: one worked example, which is added to the text.
    """

    def __init__(
        self,
        reflector: Reflector,
        screen: LeakScreen,
        scope: Scope,
        *,
        max_chars: int | None,
        record_chars: int,
        check: Callable[[Candidate], None],
    ) -> None:
        """`check` raises `ValueError` for a candidate that the harness could not run."""
        self._reflector, self._screen, self._check = reflector, screen, check
        self.scope = scope
        self._max_chars, self._record_chars = max_chars, record_chars
        window = reflector.window
        self._room = _CHARS_PER_TOKEN * max(window * 3 / 4, window - _REPLY_TOKENS) if window else math.inf
        self._malformed = self._well_formed = 0
        """Replies to the full request."""

    def asks_for_example(self, given: ReflectionInput) -> bool:
        small = (self._reflector.window or math.inf) <= _SMALL_WINDOW
        weak = self._malformed >= max(1 if small else _MALFORMED_TO_SIMPLIFY, self._well_formed)
        return weak and bool(given.component)

    def request(self, given: ReflectionInput) -> Request:
        if self.asks_for_example(given):
            return short_request(given)
        return full_request(
            given,
            self.scope,
            max_chars=self._limit("" if self.scope.is_folder else given.component),
            record_chars=self._record_chars,
            room=self._room,
        )

    def _limit(self, component: str) -> int:
        return self._max_chars or max(_TEXT_CHARS, self.scope.length_of(component) * 5 // 4)

    def ask(self, given: ReflectionInput) -> tuple[Request, Reply]:
        """Call the model, with ever shorter requests while they overflow. Several threads may be in here."""
        request = self.request(given)
        while True:
            try:
                return request, self._reflector(request.text)
            except Exception as error:
                refused = len(request.text)
                if cause_of_provider_error(describe(error)) is Cause.CONTEXT_OVERFLOW:
                    self._room = min(self._room, refused / 2)
                    request = self.request(given)
                if len(request.text) >= refused:
                    said = redact(describe(error))[:400].rstrip(".")
                    raise Rejected(f"the reflection model failed: {said}") from error

    def candidate_from(
        self, given: ReflectionInput, request: Request, reply: Reply, tried: Sequence[Candidate]
    ) -> dict[str, str]:
        """The parent with the reply's changes, repaired if need be. Raises `Rejected` otherwise."""
        for shown in given.examples:
            self._screen.learn(shown.failure)
        parent = given.candidate
        if request.for_example and (example := extract_example(reply.text)):
            candidate = {
                **parent,
                given.component: self._extended(parent.get(given.component, ""), request, example),
            }
        else:
            candidate = self._without_leaks(parent, self._as_replied(given, request, reply))
        candidate = self._with_kept(candidate, given.complaint)
        if all(
            parent.get(name, "").split() == candidate.get(name, "").split()
            for name in changed(parent, candidate)
        ):
            raise Rejected("the text was unchanged")
        if overreach := self.scope.overreach(parent, candidate):
            raise Malformed(overreach)
        for name in candidate.keys() & changed(parent, candidate):
            self._require_sound(name, candidate[name], parent.get(name, ""))
        if candidate in tried:
            raise Rejected("the same text had been tried already")
        try:
            require_contained(files_of(candidate))
            self._check(candidate)
        except (ValueError, HarnessError) as error:
            kind = Malformed if self.scope.is_folder else Rejected
            raise kind(f"the harness cannot use the text: {error}".rstrip(".")) from error
        return candidate

    def _as_replied(self, given: ReflectionInput, request: Request, reply: Reply) -> dict[str, str]:
        parent = given.candidate
        try:
            if self.scope.is_folder and (edits := self._edits(given, reply)):
                candidate = edited(parent, edits)
            else:
                candidate = {**parent, given.component: extract_prompt(reply.text, cut_off=reply.cut_off)}
            for name in candidate.keys() & changed(parent, candidate):
                candidate[name] = redact_known(candidate[name])
                if _is_prose(name, candidate[name]):  # A script may well take a transcript's commands.
                    require_original(candidate[name], parent.get(name, ""), request.off_limits)
        except Malformed:
            self._malformed += 1
            raise
        self._well_formed += not request.for_example
        return candidate

    def _edits(self, given: ReflectionInput, reply: Reply) -> list[FileEdit]:
        """Empty if the reply is one fenced text instead, which then stands for a short file of advice."""
        answer = answer_in(reply.text, cut_off=reply.cut_off)
        if edits := edits_in(answer):
            return edits
        advice, text = given.candidate.get(given.component), fenced_text(answer)
        if advice is None or len(advice) > LONG_FILE_CHARS or not text or text.lstrip().startswith("#!"):
            raise Malformed("the reply had no heading such as WRITE or APPEND, to say which file it is for")
        return []

    def _without_leaks(self, parent: Candidate, candidate: dict[str, str]) -> dict[str, str]:
        """Prose loses the sentences that leak. A script would not work with lines missing."""
        for name in candidate.keys() & changed(parent, candidate):
            old = parent.get(name, "")
            if _is_prose(name, candidate[name]) and (leaks := self._screen.leaks(candidate[name], old)):
                candidate[name] = self._screen.repair(candidate[name], old)
                # A repair that leaves nothing new has only deleted.
                if not set(candidate[name].split()) - set(old.split()):
                    raise Rejected(f"all that it added was particular to one task: {', '.join(leaks[:5])}")
            new_path = "" if name in parent else path_of(name)
            if leaks := self._screen.leaks(f"{new_path}\n{candidate[name]}", old):
                raise Malformed(
                    f"{path_of(name)} named what is particular to one task: {', '.join(leaks[:5])}"
                )
        return candidate

    def _with_kept(self, candidate: dict[str, str], complaint: str) -> dict[str, str]:
        """The model is told of a lost passage. If it loses one again, that is put back."""
        for name, passage in self.scope.lost(candidate):
            if not (complaint.startswith(_LOST) and name in candidate and _is_prose(name, candidate[name])):
                raise Malformed(f"{_LOST}: {passage[:200]!r}")
            candidate[name] = f"{candidate[name].rstrip()}\n\n{passage}"
        return candidate

    def _require_sound(self, name: str, text: str, old: str) -> None:
        # A script's comments and output are shown to the agent, so they may hold advice too.
        if clause := cheating_in(text, old) or (
            "" if _is_prose(name, text) else cheating_in_script(text, old)
        ):
            raise Rejected(f"it sent the agent to the tests, the reward or the answers: {clause[:100]!r}")
        if len(text) > (limit := self._limit(name)):
            raise Malformed(f"the text had {len(text)} characters, over the limit of {limit}")
        if (error := name.startswith(FILE) and syntax_error(name, text)) and not (
            old and syntax_error(name, old)
        ):
            raise Broken(error)

    def _extended(self, old: str, request: Request, example: str) -> str:
        require_original(example, old, request.off_limits)
        if self._screen.leaks(example, old):  # Half an example would teach the wrong thing.
            raise Malformed("it used the file names or values of a real task")
        if example in old:
            raise Rejected("the text was unchanged")
        return redact_known(f"{old.rstrip()}\n\n{example}" if old else example)


def _is_prose(component: str, text: str) -> bool:
    """Whether a model reads it. Any other file is run or parsed."""
    named_so = not component.startswith(FILE) or component.endswith((".md", ".txt", ".j2", ".jinja"))
    return named_so and not is_code(component) and not (component.startswith(FILE) and text.startswith("#!"))
