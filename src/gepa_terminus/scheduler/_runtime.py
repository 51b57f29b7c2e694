"""The pool's threads and lock. The benchmarks put a virtual clock in their place."""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import closing
from typing import Any

from gepa_terminus.trial import Trial


class Runtime:
    """Runs work in the background, and calls back under its lock."""

    def __init__(self) -> None:
        self.lock = threading.Condition()

    def wait(self, ready: Callable[[], Any]) -> None:
        """Block until `ready()`, which is called under the lock after each trial, run and call ends."""
        with self.lock:
            self.lock.wait_for(ready)

    def call[T](self, function: Callable[[], T], then: Callable[[Future[T]], None]) -> None:
        """Call `function`, and `then` with how it went."""

        def work() -> None:
            future: Future[T] = Future()
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)
            self._call_back(then, future)

        # A daemon, so that a script can always exit: the harness cleans up after a dead process.
        threading.Thread(target=work, daemon=True).start()

    def run(
        self, trials: Generator[Trial], each: Callable[[Trial], None], then: Callable[[Future[None]], None]
    ) -> None:
        """Call `each` with each of the trials as it ends, and `then` with how the whole run went."""

        def follow() -> None:
            with closing(trials):
                for trial in trials:
                    self._call_back(each, trial)

        self.call(follow, then)

    def _call_back[T](self, callback: Callable[[T], None], value: T) -> None:
        with self.lock:
            self.lock.notify_all()
            callback(value)
