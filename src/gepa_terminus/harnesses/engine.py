"""The local Docker engine."""

import subprocess

from gepa_terminus.errors import HarnessError


def require_engine() -> None:
    """Raise unless Docker answers and has Compose."""
    needs = {
        "version": "Docker does not answer ({}). Install and start Docker, or point DOCKER_HOST at an engine.",
        "compose version": "Docker Compose is missing ({}). Install Docker's Compose plugin, 2.20 or newer.",
    }
    for command, complaint in needs.items():
        try:
            subprocess.run(
                ["docker", *command.split()], check=True, capture_output=True, text=True, timeout=30
            )
        except subprocess.CalledProcessError as error:
            raise HarnessError(complaint.format(error.stderr.strip().partition("\n")[0])) from None
        except (OSError, subprocess.TimeoutExpired) as error:
            raise HarnessError(complaint.format(error)) from None
