"""Asks for a better prompt, and lets through only what is worth a trial."""

import math
from collections.abc import Callable, Sequence

from gepa_terminus._util.provider_errors import describe
from gepa_terminus._util.redaction import redact, redact_known
from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.reflection._guards import LeakScreen, cheating_in, require_original
from gepa_terminus.reflection._lm import Reflector, Reply
from gepa_terminus.reflection._reply import Malformed, Rejected, extract_example, extract_prompt
from gepa_terminus.reflection._request import ReflectionInput, Request, full_request, short_request
from gepa_terminus.task import Candidate

_CHARS_PER_TOKEN = 3
"""Fewer than in prose, as suits terminal output."""
_REPLY_TOKENS = 8000
_SMALL_WINDOW = 8192
_MALFORMED_TO_SIMPLIFY = 4
"""Of a model with a small window, one is enough."""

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
        *,
        max_chars: int,
        record_chars: int,
        check: Callable[[Candidate], None],
    ) -> None:
        """`check` raises `ValueError` for a candidate that the harness could not run."""
        self._reflector, self._screen, self._check = reflector, screen, check
        self._max_chars, self._record_chars = max_chars, record_chars
        window = reflector.window
        self._room = _CHARS_PER_TOKEN * max(window * 3 / 4, window - _REPLY_TOKENS) if window else math.inf
        self._malformed = self._well_formed = 0
        """Replies to the full request."""

    @property
    def asks_for_examples(self) -> bool:
        small = (self._reflector.window or math.inf) <= _SMALL_WINDOW
        return self._malformed >= max(1 if small else _MALFORMED_TO_SIMPLIFY, self._well_formed)

    def request(self, given: ReflectionInput) -> Request:
        if self.asks_for_examples:
            return short_request(given)
        return full_request(
            given, max_chars=self._max_chars, record_chars=self._record_chars, room=self._room
        )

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
        """The parent with the reply's text in it, repaired if need be. Raises `Rejected` otherwise."""
        for shown in given.examples:
            self._screen.learn(shown.failure)
        old = given.candidate[given.component]
        example = extract_example(reply.text) if request.for_example else None
        text = self._extended(old, request, example) if example else self._rewritten(old, request, reply)
        if clause := cheating_in(text, old):
            raise Rejected(f"it sent the agent to the tests, the reward or the answers: {clause[:100]!r}")
        if len(text) > self._max_chars:
            raise Malformed(f"the text had {len(text)} characters, over the limit of {self._max_chars}")
        candidate = {**given.candidate, given.component: text}
        if candidate in tried:
            raise Rejected("the same text had been tried already")
        try:
            self._check(candidate)
        except ValueError as error:
            raise Rejected(f"the harness cannot use the text: {error}".rstrip(".")) from error
        return candidate

    def _rewritten(self, old: str, request: Request, reply: Reply) -> str:
        try:
            text = redact_known(extract_prompt(reply.text, cut_off=reply.cut_off))
            require_original(text, old, request.off_limits)
        except Malformed:
            self._malformed += 1
            raise
        self._well_formed += not request.for_example
        if leaks := self._screen.leaks(text, old):
            text = self._screen.repair(text, old)
            # A repair that leaves nothing new has only deleted.
            if not set(text.split()) - set(old.split()):
                raise Rejected(f"all that it added was particular to one task: {', '.join(leaks[:5])}")
        if text.split() == old.split():
            raise Rejected("the text was unchanged")
        return text

    def _extended(self, old: str, request: Request, example: str) -> str:
        require_original(example, old, request.off_limits)
        if self._screen.leaks(example, old):  # Half an example would teach the wrong thing.
            raise Malformed("it used the file names or values of a real task")
        if example in old:
            raise Rejected("the text was unchanged")
        return redact_known(f"{old.rstrip()}\n\n{example}")
