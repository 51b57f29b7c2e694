"""Getting the candidate's prompt to the model: its template, its shared file, and proof that it arrived."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gepa_terminus._pricing import listing_of
from gepa_terminus._util.redaction import redact
from gepa_terminus.errors import HarnessError, raise_if_out_of_room

UNCONFIRMED = "%s logs no request, so nothing shows that the prompt reached the model."

_WINDOW = "max_input_tokens"
_PIECE_CHARS = 5000

_POLL_SECONDS = 0.05
_guard = threading.Lock()
_locks: dict[Path, FileLock] = {}
_readers: Counter[tuple[Path, str]] = Counter()


def terminus_template(prompt: str, frame: str) -> str:
    """The prompt as plain text, followed by the part of Terminus's template that is not optimized."""
    literal = prompt.replace("{", "{{").replace("}", "}}")  # Terminus calls str.format.
    return "\n\n".join(filter(None, [literal, frame]))


def without_advice(template: str) -> str:
    """Terminus 2's template less its first paragraph: the reply format, the task and the screen."""
    return template.partition("\n\n")[2]


def was_sent(text: str, request: str) -> bool:
    return _comparable(text) in _comparable(request)


def _comparable(text: str) -> str:
    # An agent may read the prompt in text mode, and trim it.
    return redact("\n".join(text.strip().splitlines()))


def undelivered(file: str, trial_folder: Path, cure: str) -> HarnessError:
    what = "The prompt" if file == "prompt.md" else file
    return HarnessError(
        f"{what} did not reach the model unchanged in {trial_folder}, "
        f"so its score would say nothing about it. {cure}"
    )


def require_fit(prompt: str, model_name: str, agent_kwargs: Mapping[str, Any]) -> None:
    """The window is that of the agent's `model_info`, or else litellm's. With neither, any prompt passes."""
    window = (agent_kwargs.get("model_info") or {}).get(_WINDOW) or listing_of(model_name).get(_WINDOW)
    if not window or len(prompt.encode(errors="replace")) <= window:  # No token is shorter than a byte.
        return
    import litellm  # Takes seconds, so only when it is needed.

    # In pieces, so that counting stops at the window however long the prompt is.
    pieces = (prompt[start : start + _PIECE_CHARS] for start in range(0, len(prompt), _PIECE_CHARS))
    counts = (litellm.token_counter(model=model_name, text=piece) for piece in pieces)
    if any(total > window for total in accumulate(counts)):
        raise ValueError(
            f"The prompt, of {len(prompt):,} characters, is larger than the context window of {model_name}, "
            f"which is {window:,} tokens. Shorten it, or choose a model with a larger window."
        )


def show(path: Path, prompt: str) -> None:
    """Write the prompt for people to look at, unless some agent is relying on what the file holds now."""
    if _enter(path, prompt):
        _leave(path, prompt)


@contextmanager
def hold(path: Path, prompt: str, cancelled: threading.Event) -> Iterator[bool]:
    """Keep this prompt in the file. Runs of the same prompt share it; any other waits.

    Gives False if the wait was cancelled.
    """
    while not _enter(path, prompt):
        if cancelled.wait(_POLL_SECONDS):
            yield False
            return
    try:
        yield True
    finally:
        _leave(path, prompt)


def _enter(path: Path, prompt: str) -> bool:
    with _guard, suppress(Timeout):
        if not _readers[path, prompt]:
            _locks[path] = _lock_and_write(path, prompt)
        _readers[path, prompt] += 1
        return True
    return False


def _lock_and_write(path: Path, prompt: str) -> FileLock:
    lock = FileLock(f"{path}.lock", thread_local=False, blocking=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
        path.write_bytes(prompt.encode())
    except Timeout:
        raise
    except OSError as error:
        lock.release()
        raise_if_out_of_room(error)
        raise HarnessError(
            f"Cannot write the prompt ({error}). Choose another instruction_prompt_path."
        ) from None
    return lock


def _leave(path: Path, prompt: str) -> None:
    with _guard:
        _readers[path, prompt] -= 1
        if not _readers[path, prompt]:
            del _readers[path, prompt]
            _locks.pop(path).release()
