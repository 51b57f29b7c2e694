"""The local Docker engine."""

import subprocess

from tenacity import Retrying, stop_after_delay, wait_fixed

from gepa_terminus.errors import HarnessError

RESTART_SECONDS = 60
"""How long an engine that has answered before is given to come back."""


def require_engine(patience: float = 0) -> None:
    """Raise unless Docker answers, within `patience` seconds, and has Compose."""
    ask_again = Retrying(stop=stop_after_delay(patience), wait=wait_fixed(1), reraise=True)
    ask_again(_ask, "version", "Docker does not answer", "Install and start Docker, or set DOCKER_HOST.")
    _ask("compose version", "Docker Compose is missing", "Install Docker's Compose plugin, 2.20 or newer.")


def _ask(command: str, complaint: str, cure: str) -> None:
    try:
        subprocess.run(["docker", *command.split()], check=True, capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.SubprocessError) as error:
        said = str(getattr(error, "stderr", None) or error).strip().partition("\n")[0]
        raise HarnessError(f"{complaint} ({said}). {cure}") from None
