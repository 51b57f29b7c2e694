"""Trials packed for the page, which unpacks one when it is opened."""

import base64
import json
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from gepa_terminus._util.text import all_plain, compact, duration, plain
from gepa_terminus.report._findings import Findings
from gepa_terminus.trial import Message, Trial

TRANSCRIPT_CHARS = 30_000_000
"""Of all of a page's transcripts together: about 15 MB of the file."""
_MOST_CHARS_OF_A_TRIAL = 2_000_000
_SHORTEST_MESSAGE = 600
"""Rather than cut messages to less, whole ones are left out."""
_MARGIN = 200
"""Redacted and then thrown away on each side of a cut, since half of a key no longer looks like one."""


def packed_trials(findings: Findings, chars: int) -> Iterator[tuple[str, bool]]:
    """Each trial as base64 of deflated JSON, and whether it was cut. What one does not use, the rest may."""
    weights = [1 if entry.trial.outcome == "solved" else 2 for entry in findings.entries]
    weight_left = sum(weights)
    for (trial, candidate, stage), weight in zip(findings.entries, weights, strict=True):
        share = min(chars * weight // weight_left, _MOST_CHARS_OF_A_TRIAL)
        transcript = trial.transcript
        said = _size(transcript.messages)
        [output] = _shortened([transcript.test_output], max(share // 4, share - said))
        messages = fitted(transcript.messages, share - len(output))
        kept, whole = _size(messages) + len(output), said + len(transcript.test_output)
        cut = whole > max(share, kept)
        chars, weight_left = max(chars - kept, 0), weight_left - weight
        facts = [findings.candidates[candidate].name, stage.replace("run", ""), *_facts(trial)]
        task, reason, instruction, folder, *facts = all_plain(
            [trial.task_id, trial.reason, trial.instruction, _folder(trial), *filter(None, facts)]
        )
        names, details = (all_plain(getattr(c, part) for c in trial.checks) for part in ("name", "message"))
        content = {
            "task": task,
            "outcome": trial.outcome,
            "reason": reason,
            "facts": facts,
            "instruction": instruction,
            "checks": list(zip((check.passed for check in trial.checks), names, details, strict=True)),
            "messages": messages,
            "output": output,
            "cut": f"Shortened from {whole:,} characters." if cut else "",
            "folder": folder,
        }
        packed = zlib.compress(json.dumps(content, ensure_ascii=False).encode(), 3)
        yield base64.b64encode(packed).decode(), cut


def _size(messages: Sequence[Message]) -> int:
    return sum(len(message["content"]) for message in messages)


def _facts(trial: Trial) -> Iterator[str]:
    usage = trial.usage
    if trial.seconds is not None:
        yield duration(trial.seconds)
    yield "cost unknown" if usage.cost is None else usage.dollars
    if usage.total_input_tokens:
        yield f"{compact(usage.total_input_tokens)} tokens in, {compact(usage.output_tokens)} out"
    if trial.declared_done and trial.outcome == "failed":
        yield "the agent said it was done"


def _folder(trial: Trial) -> str:
    """Enough to find the trial by, and not the home folder of whoever shares the page."""
    parts = trial.path.parts if trial.path else ()
    return "/".join(parts[-3:] if parts[1:] and parts[-2] == trial.task_id else parts[-2:])


def fitted(messages: Sequence[Message], chars: int) -> list[Message]:
    """The longest messages lose their middles. If that is not enough, so does the conversation."""
    sizes = [min(len(message["content"]), _SHORTEST_MESSAGE) for message in messages]
    start = end = len(messages)
    if sum(sizes) > chars:
        # The end, where a trial is won or lost, gets twice the room of the start.
        start, end = _fitting(sizes, chars // 3), len(sizes) - _fitting(sizes[::-1], chars * 2 // 3)
    kept = [*messages[:start], *messages[end:]]
    roles = {role: plain(role) for role in {message["role"] for message in kept}}
    texts = _shortened([message["content"] for message in kept], chars)
    result = [Message(role=roles[m["role"]], content=text) for m, text in zip(kept, texts, strict=True)]
    if start < end:
        result.insert(start, Message(role="gap", content=f"Messages left out: {end - start:,}"))
    return result


def _fitting(sizes: Sequence[int], chars: int) -> int:
    return bisect_right(list(accumulate(sizes)), chars)


def _fair_limit(sizes: Sequence[int], chars: int) -> int:
    """The greatest length at which texts of these sizes can be cut so that they fit."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := chars // (len(sizes) - done)):
            return share
        chars -= size
    return max(sizes, default=0)


def _shortened(texts: Sequence[str], chars: int) -> list[str]:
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
        else f"{next(clean)[:-_MARGIN]}\n[… {size - limit:,} characters left out …]\n{next(clean)[_MARGIN:]}"
        for parts, size in zip(pieces, sizes, strict=True)
    ]
