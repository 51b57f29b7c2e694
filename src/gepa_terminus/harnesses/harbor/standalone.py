"""The Terminus that a `harbor run` command names when its options hold `${NAME}`."""

from gepa_terminus.harnesses.harbor.terminus import Terminus
from gepa_terminus.harnesses.variables import fill_in_model_calls

# Harbor's own program runs no other code of ours before it builds the agent.
fill_in_model_calls()

__all__ = ["Terminus"]
