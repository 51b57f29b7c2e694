"""A scripted stand-in for a language model. Its results say nothing of a real model's.

It lets the whole loop run with no key. As the agent it knows only the starter tasks, and makes typical
mistakes on them unless the prompt warns of those. As the reflection model it adds a warning for each kind
of mistake that the feedback describes. It keeps no state: the same request always gets the same reply.
"""

import re

from gepa_terminus.demo.endpoint import Request
from gepa_terminus.demo.stand_in_agent import next_turn, requested_format
from gepa_terminus.demo.stand_in_reflection import reflect

# A request for reflection quotes an agent's conversation, format and all. Its feedback tells it apart.
_FEEDBACK = re.compile(
    r"Failed to solve the task\. Reason:|Successfully solved the task!|^#+ Feedback$", re.M
)


def respond(request: Request) -> str:
    """Reply as the agent to a Terminus conversation, and as the reflection model to anything else."""
    messages = request.messages
    first_reply = next(
        (i for i, message in enumerate(messages) if message["role"] == "assistant"), len(messages)
    )
    opening = "\n\n".join(message["content"] for message in messages[:first_reply])
    reply_format = requested_format(opening)
    if reply_format is None or _FEEDBACK.search(opening):
        return reflect(opening)
    screens = [message["content"] for message in messages[first_reply:] if message["role"] == "user"]
    return reply_format(next_turn(opening, screens))
