"""What is changed in Harbor's Terminus, in a trial's process, so that an overflow is handled as one."""

from typing import Any, NoReturn

from harbor.agents.terminus_2.terminus_2 import Terminus2
from harbor.llms.base import ContextLengthExceededError, LLMResponse
from harbor.llms.lite_llm import LiteLLM

from gepa_terminus._util.provider_errors import describe
from gepa_terminus.causes import Cause, cause_of_provider_error
from gepa_terminus.harnesses._agent_run import MOST_CUT_OFFS
from gepa_terminus.harnesses.harbor.terminus import Terminus

STAND_IN_REPLY = "Technical difficulties."
"""How the reply starts that Terminus makes up when not even a summary fits the context window."""
_MOST_STAND_INS = 3

_handle_error = LiteLLM._handle_litellm_error
_query = Terminus2._query_llm


def apply() -> None:
    LiteLLM._handle_litellm_error = _raise_any_overflow
    Terminus2._query_llm = _query_until_hopeless


def _raise_any_overflow(model: LiteLLM, error: Exception) -> NoReturn:
    """Terminus summarizes only after an overflow that Harbor recognizes, and crashes on the others."""
    if cause_of_provider_error(said := describe(error)) is Cause.CONTEXT_OVERFLOW:
        model.last_overflow = said
        raise ContextLengthExceededError(said) from error
    _handle_error(model, error)
    raise error


async def _query_until_hopeless(agent: Any, *args: Any, **kwargs: Any) -> LLMResponse:
    """Terminus would go on after overflows until its time was up, and so hide why it failed."""
    if not isinstance(agent, Terminus):
        return await _query(agent, *args, **kwargs)
    state: Any = vars(agent)
    depth = state.get("_cut_offs", 0)  # It calls itself after each reply that was cut off.
    if depth >= MOST_CUT_OFFS:
        agent.agent_run.stop(Cause.OUTPUT_OVERFLOW, f"the last {depth} were cut off")
    state["_cut_offs"] = depth + 1
    try:
        reply = await _query(agent, *args, **kwargs)
    finally:
        state["_cut_offs"] = depth
    # A reply that it salvaged is a plain string.
    made_up = (
        isinstance(reply, LLMResponse) and reply.usage is None and reply.content.startswith(STAND_IN_REPLY)
    )
    state["_stand_ins"] = state.get("_stand_ins", 0) + 1 if made_up else 0
    if made_up and (state["_stand_ins"] >= _MOST_STAND_INS or agent._n_episodes >= agent._max_episodes):
        agent.agent_run.stop(Cause.CONTEXT_OVERFLOW, getattr(agent._llm, "last_overflow", ""))
    return reply
