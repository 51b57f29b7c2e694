"""Trials packed for the page, which unpacks one when it is opened."""

import base64
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from pydantic_core import to_json

from gepa_terminus._util.text import all_plain, compact, duration
from gepa_terminus.reflection._history import notes_on
from gepa_terminus.report._conversation import Conversation, NumberedTurn
from gepa_terminus.trial import Trial

TRANSCRIPT_CHARS = 30_000_000
"""Of all of a page's transcripts together: about 15 MB of the file."""
_MOST_CHARS_OF_A_TRIAL = 2_000_000
_MOST_CHARS_OF_A_TASK = 20_000
_SHORTEST_TURN = 1200
"""Rather than cut turns to less, whole ones are left out."""
_LEFT_OUT = "characters left out …"
_MARGIN = 200
"""Redacted and then thrown away on each side of a cut, since half of a key no longer looks like one."""


class Packer:
    """Shares `chars` among some trials, as each is added in turn. What one does not use, the rest may."""

    def __init__(self, trials: Sequence[Trial], chars: int) -> None:
        self.packed: list[str] = []
        """Each trial as base64 of deflated JSON."""
        self.n_shortened = 0
        self._chars, self._weight = chars, sum(map(_weight, trials))

    def add(self, trial: Trial, conversation: Conversation) -> None:
        share = min(self._chars * _weight(trial) // self._weight, _MOST_CHARS_OF_A_TRIAL)
        said = len(conversation.opening) + sum(turn.size for turn in conversation.turns)
        whole = said + len(conversation.test_output)
        [output] = shortened([conversation.test_output], max(share // 4, share - said))
        opening, turns, size, cut = fitted(conversation, share - len(output))
        cut = whole > share and (cut or _LEFT_OUT in output)
        self.n_shortened += cut
        self._chars = max(self._chars - size - len(output), 0)
        self._weight -= _weight(trial)
        if trial.declared_done and turns and not any(turn["done"] for turn in turns):
            turns[-1]["done"] = True
        done = ["the agent said it was done"] * (trial.declared_done or bool(turns and turns[-1]["done"]))
        folder, flag, *texts = all_plain(
            [_folder(trial), trial.flag, *(text for it in trial.checks for text in (it.name, it.message))]
        )
        content = {
            "facts": [*_facts(trial), *done],
            "instruction": shortened([conversation.task], _MOST_CHARS_OF_A_TASK)[0],
            "opening": opening,
            "turns": turns,
            "length": len(conversation.turns),
            "checks": list(zip((it.passed for it in trial.checks), texts[::2], texts[1::2], strict=True)),
            "output": output,
            "flag": flag,
            "flagTurn": conversation.turn_that_sent(trial.flag) if flag else None,
            "cut": f"Shortened from {whole:,} characters." if cut else "",
            "folder": folder,
        }
        self.packed.append(base64.b64encode(zlib.compress(to_json(content), 2)).decode())


def _weight(trial: Trial) -> int:
    return 1 if trial.outcome == "solved" else 2


def _facts(trial: Trial) -> Iterator[str]:
    usage = trial.usage
    if trial.seconds is not None:
        yield duration(trial.seconds)
    yield "cost unknown" if usage.cost is None else usage.dollars
    if usage.total_input_tokens:
        yield f"{compact(usage.total_input_tokens)} tokens in, {compact(usage.output_tokens)} out"


def _folder(trial: Trial) -> str:
    """Enough to find the trial by, and not the home folder of whoever shares the page."""
    parts = trial.path.parts if trial.path else ()
    return "/".join(parts[-3:] if parts[1:] and parts[-2] == trial.task_id else parts[-2:])


def fitted(conversation: Conversation, chars: int) -> tuple[str, list[dict[str, Any]], int, bool]:
    """The opening, the turns, their size and whether any was cut. The longest texts lose their middles."""
    kept = _kept(conversation.turns, chars)
    parsed = [turn.parsed() for turn in kept]
    texts = [conversation.opening]
    for turn, (said, calls, _) in zip(kept, parsed, strict=True):
        texts += [said, *(call["text"] for call in calls), turn.output]
    texts = shortened(texts, chars)
    opening = next(clean := iter(texts))
    turns = [
        {
            "number": turn.number,
            "start": turn.start,
            "seconds": turn.seconds,
            "repeat": turn.repeat,
            "done": done,
            "said": next(clean),
            "calls": [
                {"text": next(clean), "tool": call.get("tool", False), "notes": notes_on(call)}
                for call in calls
            ],
            "failed": any(call.get("exit_status") for call in calls),
            "output": next(clean),
        }
        for turn, (_, calls, done) in zip(kept, parsed, strict=True)
    ]
    cut = len(kept) < len(conversation.turns) or any(_LEFT_OUT in text for text in texts)
    return opening, turns, sum(map(len, texts)), cut


def _kept(turns: list[NumberedTurn], chars: int) -> list[NumberedTurn]:
    """All the turns if there is room. Otherwise the repeats go first, and then the middle."""
    for some in (turns, [turn for turn in turns if not turn.repeat]):
        sizes = [min(turn.size, _SHORTEST_TURN) for turn in some]
        if sum(sizes) <= chars:
            return some
    # The end, where a trial is won or lost, gets twice the room of the start.
    start, end = _fitting(sizes, chars // 3), len(sizes) - _fitting(sizes[::-1], chars * 2 // 3)
    return some[:start] + some[end:]


def _fitting(sizes: Sequence[int], chars: int) -> int:
    return bisect_right(list(accumulate(sizes)), chars)


def _fair_limit(sizes: Sequence[int], chars: int) -> int:
    """The greatest length at which texts of these sizes can be cut so that they fit."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := chars // (len(sizes) - done)):
            return share
        chars -= size
    return max(sizes, default=0)


def shortened(texts: Sequence[str], chars: int) -> list[str]:
    sizes = [len(text) for text in texts]
    limit = _fair_limit(sizes, max(chars, 0))
    reach = limit // 2 + _MARGIN
    pieces = [
        [text] if len(text) <= max(limit, 2 * reach) else [text[:reach], text[-reach:]] for text in texts
    ]
    clean = iter(all_plain(piece for parts in pieces for piece in parts))
    return [
        next(clean)
        if len(parts) == 1
        else f"{next(clean)[:-_MARGIN]}\n[… {size - limit:,} {_LEFT_OUT}]\n{next(clean)[_MARGIN:]}"
        for parts, size in zip(pieces, sizes, strict=True)
    ]
