"""The three places where progress is shown."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol, TextIO

from rich.console import Console
from rich.live import Live
from rich.text import Text

from gepa_terminus.progress.panel import panel, status_lines
from gepa_terminus.progress.snapshot import Snapshot

STATUS_SECONDS = 60
_NOTEBOOK_SIZE = (100, 42)
_terminal_in_use = threading.Lock()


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
def open_screen() -> Iterator[Screen]:
    console = Console(stderr=True, highlight=False)
    if console.is_jupyter:
        yield Notebook()
    # FORCE_COLOR makes rich take a log file for a terminal. Two panels would draw over each other.
    elif console.is_interactive and sys.stderr.isatty() and _terminal_in_use.acquire(blocking=False):
        with ExitStack() as stack:
            stack.callback(_terminal_in_use.release)
            handlers = _handlers_on_terminal()
            live = Live(console=console, auto_refresh=False, redirect_stdout=sys.stdout.isatty())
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
