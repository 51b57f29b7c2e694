"""Takes out of a conversation's screens what its reader has already seen."""

import re
from collections.abc import Iterable

_RUN_LINES = 3
"""This many lines in a row, seen before, are a repeat and not a coincidence."""
_SHORTEST_QUOTE = 40
_SCHEMA_BLOCK = re.compile(r'```json\n\{\n  "\$defs"[^`]*?\n\}\n```', re.S)
_REMINDER = re.compile(r"<system-reminder>[^<]{0,2000}</system-reminder>")
"""Claude Code adds the same ones to many results."""
_TB_SUFFIX = "; tmux wait -S done"


def without(text: str, quoted: str) -> str:
    text = _SCHEMA_BLOCK.sub("[reply format]", text)
    return text.replace(quoted.strip(), "[as above]") if len(quoted.strip()) >= _SHORTEST_QUOTE else text


class Screens:
    """What is new on each of a conversation's screens, which are given in order."""

    def __init__(self, opening: str, task: str, prompt: str) -> None:
        # The opening's last lines are a screen, but the rest is the prompt, the task and the reply format.
        self._boilerplate = _runs(opening.splitlines())
        self._task, self._prompt = task, prompt
        self._previous = ""

    def news(self, screen: str, commands: str) -> str:
        """The screen without the lines that have only scrolled, or that echo a here-document."""
        screen = without(without(_REMINDER.sub("", screen), self._prompt), self._task).strip()
        previous, self._previous = self._previous, screen
        if screen == previous:
            return "[unchanged]"
        seen = _runs(previous.splitlines())
        echoes = {f"> {line}".rstrip() for line in commands.splitlines()[1:]}
        lines = [line.rstrip() for line in screen.splitlines() if line.strip()]
        old = {i for i, line in enumerate(lines) if line.removesuffix(_TB_SUFFIX) in echoes}
        for i in range(len(lines) - _RUN_LINES + 1):
            if (run := tuple(lines[i : i + _RUN_LINES])) in seen or run in self._boilerplate:
                old.update(range(i, i + _RUN_LINES))
        kept = [line if i not in old else "[...]" for i, line in enumerate(lines) if not {i - 1, i} <= old]
        return "\n".join(kept).replace(_TB_SUFFIX, "")


def _runs(lines: Iterable[str]) -> set[tuple[str, ...]]:
    filled = [line.rstrip() for line in lines if line.strip()]
    return {tuple(filled[i : i + _RUN_LINES]) for i in range(len(filled) - _RUN_LINES + 1)}
