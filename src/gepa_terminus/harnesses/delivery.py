"""Puts the candidate's prompt before the model, and confirms that it arrived."""

from pathlib import Path

from gepa_terminus.errors import HarnessError
from gepa_terminus.redaction import redact

UNCONFIRMED = "%s logs no request, so nothing shows that the prompt reached the model."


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


def undelivered(trial_folder: Path, cure: str) -> HarnessError:
    return HarnessError(
        f"The prompt did not reach the model unchanged in {trial_folder}, so its score would say nothing "
        f"about it. {cure}"
    )
