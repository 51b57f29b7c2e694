"""Where the pool's concurrency comes from. The benchmarks put a virtual clock in its place."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from typing import Any

from gepa_terminus.harnesses import Harness, Run
from gepa_terminus.trial import Trial


class Runtime:
    def __init__(self) -> None:
        self.lock = threading.Condition()

    def now(self) -> float:
        return time.time()

    def wait(self, ready: Callable[[], Any]) -> None:
        """Block until `ready()`, which is called under the lock after each trial, run and call ends."""
        with self.lock:
            self.lock.wait_for(ready)

    def wake(self) -> None:
        with self.lock:
            self.lock.notify_all()

    def call[T](self, function: Callable[[], T], then: Callable[[Future[T]], None]) -> None:
        """Call `function` in the background, and `then` with how it went."""

        def work() -> None:
            future: Future[T] = Future()
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)
            with self.lock:
                self.lock.notify_all()
                then(future)

        # A daemon, so that a script can always exit: the harness cleans up after a dead process.
        threading.Thread(target=work, daemon=True).start()

    def run(
        self,
        harness: Harness,
        run: Run,
        on_trial: Callable[[Trial], None],
        then: Callable[[Future[None]], None],
    ) -> None:
        def follow() -> None:
            with closing(harness.run(run)) as trials:
                for trial in trials:
                    on_trial(trial)
                    self.wake()

        self.call(follow, then)
