"""What our own agents make of one of litellm's replies, on any harness."""

from contextlib import suppress
from typing import Any

from gepa_terminus.pricing import priced, usage_of_reply
from gepa_terminus.usage import Usage

EMPTY_REPLY = "the model sent an empty reply"
MOST_CUT_OFFS = 10
"""Terminus 2 asks again after each reply that is cut off, and each is paid for at the output limit."""
_MOST_EMPTY_REPLIES = 3


class EmptyReplyError(Exception):
    """Retried like an outage at first. Empty replies are paid for, so a run of them is final."""

    def __init__(self, count: int) -> None:
        super().__init__(EMPTY_REPLY)
        self.status_code = 422 if count >= _MOST_EMPTY_REPLIES else None


def billed_usage(reply: Any, model_name: str, counts: dict[str, Any] | None = None) -> Usage:
    """`counts` stands in for the reply's own token counts, where those go by other names."""
    usage = usage_of_reply({"usage": counts} if counts else reply.model_dump(warnings=False), model_name)
    if usage == Usage(cost=None) and _is_empty(reply):
        return Usage()  # An unknown cost would end a study that has a max_cost.
    # litellm's own figure knows of price tiers and of what a router charged.
    return usage.model_copy(update={"cost": reply._hidden_params.get("response_cost") or usage.cost})


def priced_call(usage: Usage, model_name: str) -> Usage:
    """One call's tokens with their cost, at the rate for a request of that size."""
    import litellm  # Takes seconds, so only when it is needed.

    flat = priced(usage, model_name)
    with suppress(Exception):  # litellm raises a bare one for a model that it does not know.
        costs = litellm.cost_per_token(
            model_name,
            prompt_tokens=usage.total_input_tokens,
            completion_tokens=usage.output_tokens,
            cache_read_input_tokens=usage.cache_read_tokens,
            cache_creation_input_tokens=usage.cache_write_tokens,
        )
        return flat.model_copy(update={"cost": sum(costs) or flat.cost})
    return flat


def _is_empty(reply: Any) -> bool:
    choices = getattr(reply, "choices", None)
    return choices is not None and not any(c.message.content or c.message.tool_calls for c in choices)


def refusal_of(choice: Any) -> str:
    """Why the model would not answer; empty if it did."""
    refusal = (getattr(choice.message, "provider_specific_fields", None) or {}).get("refusal")
    return refusal or ("finish_reason was content_filter" if choice.finish_reason == "content_filter" else "")
