"""Keeps a screen up to date from a thread of its own, so that a stalled terminal never holds up a trial."""

import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Protocol, TextIO

from rich.console import Console
from rich.live import Live
from rich.text import Text

from gepa_terminus._events import Events
from gepa_terminus._util.text import one_line
from gepa_terminus.progress._panel import Snapshot, line, panel, status_lines
from gepa_terminus.progress._progress import Progress

REFRESH_SECONDS = 0.5

STATUS_SECONDS = 60
_NOTEBOOK_SIZE = (100, 42)
_terminal_in_use = threading.Lock()


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.waiting: deque[str] = deque()

    def emit(self, record: logging.LogRecord) -> None:
        self.waiting.append(record.getMessage())


@contextmanager
def display(plan: str, take_snapshot: Callable[[], Snapshot], *, transient: bool = False) -> Iterator[None]:
    """Print the plan, and show progress until the block ends. A `transient` display leaves no summary."""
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
        screen = stack.enter_context(_open_screen(transient))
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
            refresh(screen, last=not transient)


@contextmanager
def displayed(progress: Progress | None, plan: str = "", *, transient: bool = False) -> Iterator[Events]:
    """Give the events for a run, and show them until the block ends. Without `progress`, nothing is shown."""
    with display(plan, progress.snapshot, transient=transient) if progress else nullcontext():
        yield Events(progress) if progress else Events()


class Screen(Protocol):
    def say(self, text: Text, *, whole: bool = True) -> None:
        """Add a line that stays. Unless it must be `whole`, it may be cut to the screen's width."""

    def show(self, now: Snapshot, *, last: bool) -> None: ...


class Log:
    """Plain lines with the time of day, and the status once a minute."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream
        self._shown = time.monotonic()

    def say(self, text: Text, *, whole: bool = True) -> None:
        print(time.strftime("%H:%M:%S"), text.plain, file=self._stream or sys.stderr, flush=True)

    def show(self, now: Snapshot, *, last: bool) -> None:
        if last or time.monotonic() - self._shown >= STATUS_SECONDS:
            self._shown = time.monotonic()
            for status in status_lines(now):
                self.say(Text(status))


class Notebook(Log):
    """rich's own live display would need ipywidgets."""

    def __init__(self) -> None:
        from IPython.display import display

        super().__init__(sys.stdout)  # A notebook paints standard error red.
        self._output = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, now: Snapshot, *, last: bool) -> None:
        self._output.update(panel(now, *_NOTEBOOK_SIZE))


class Terminal:
    def __init__(self, live: Live) -> None:
        self._live = live

    def say(self, text: Text, *, whole: bool = True) -> None:
        self._live.console.print(text, no_wrap=not whole, overflow="fold" if whole else "ellipsis")

    def show(self, now: Snapshot, *, last: bool) -> None:
        self._live.update(panel(now, *self._live.console.size), refresh=True)


@contextmanager
def _open_screen(transient: bool) -> Iterator[Screen]:
    console = Console(stderr=True, highlight=False)
    if console.is_jupyter:
        yield Notebook()
    # FORCE_COLOR makes rich take a log file for a terminal. Two panels would draw over each other.
    elif console.is_interactive and sys.stderr.isatty() and _terminal_in_use.acquire(blocking=False):
        with ExitStack() as stack:
            stack.callback(_terminal_in_use.release)
            handlers = _handlers_on_terminal()
            live = Live(
                console=console, transient=transient, auto_refresh=False, redirect_stdout=sys.stdout.isatty()
            )
            stack.enter_context(live)
            for handler in handlers:  # What goes to the new sys.stderr is printed above the panel.
                stack.callback(handler.setStream, handler.stream)
                handler.setStream(sys.stderr)
            yield Terminal(live)
    else:
        yield Log()


def _handlers_on_terminal() -> list[logging.StreamHandler]:
    terminals = [stream for stream in (sys.stderr, sys.stdout) if stream.isatty()]
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = {handler for logger in loggers for handler in getattr(logger, "handlers", ())}
    return [
        h for h in handlers if isinstance(h, logging.StreamHandler) and vars(h).get("stream") in terminals
    ]
