"""Refuses a prompt that by itself is more than its model can read."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from gepa_terminus.pricing import listing_of

_WINDOW = "max_input_tokens"
_PIECE_CHARS = 5000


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
