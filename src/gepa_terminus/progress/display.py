"""Keeps a screen up to date from a thread of its own, so that a stalled terminal never holds up a trial."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from rich.text import Text

from gepa_terminus.progress.panel import line
from gepa_terminus.progress.screens import Screen, open_screen
from gepa_terminus.progress.snapshot import Snapshot
from gepa_terminus.progress.text import one_line

REFRESH_SECONDS = 0.5


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.waiting: deque[str] = deque()

    def emit(self, record: logging.LogRecord) -> None:
        self.waiting.append(record.getMessage())


@contextmanager
def display(plan: str, take_snapshot: Callable[[], Snapshot]) -> Iterator[None]:
    """Print the plan, and show progress until the block ends."""
    logger, warnings, over = logging.getLogger("gepa_terminus"), _Warnings(), threading.Event()

    def refresh(screen: Screen, *, last: bool = False) -> None:
        now = take_snapshot()
        with suppress(OSError):  # Nobody is watching any more, which is no reason to lose the run.
            for news in now.news:
                screen.say(line(news), whole=isinstance(news, str))
            while warnings.waiting:
                screen.say(Text(f"{'warning':9}{one_line(warnings.waiting.popleft())}", "yellow"))
            screen.show(replace(now, idle="", seconds_left=None) if last else now, last=last)

    def keep_refreshing(screen: Screen) -> None:
        while not over.wait(REFRESH_SECONDS):
            refresh(screen)

    with ExitStack() as stack:
        screen = stack.enter_context(open_screen())
        for sentence in plan.splitlines():
            screen.say(Text(one_line(sentence)))
        if not logger.hasHandlers():  # Otherwise the user has said where warnings go.
            logger.addHandler(warnings)
            stack.callback(logger.removeHandler, warnings)
        refresh(screen)
        thread = threading.Thread(target=keep_refreshing, args=(screen,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            refresh(screen, last=True)
