"""The image that the starter tasks build on. It holds all they need, so they run with no network."""

import logging
import subprocess
from pathlib import Path

from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses.docker._engine import require_engine

BASE_IMAGE = "gepa-terminus-base:1"
"""Debian with bash, tmux and pytest, for tasks of your own. `ensure_base_image` builds it."""
DOCKERFILE = Path(__file__).with_name("Dockerfile")

logger = logging.getLogger(__name__)


def ensure_base_image() -> None:
    """Build `BASE_IMAGE` unless the engine has it. Call it before you run tasks that build on that image.

    Only the build needs a network.
    """
    require_engine()
    if _docker("images", "--quiet", BASE_IMAGE).stdout.strip():
        return

    logger.info("Building the base image %s. This happens once.", BASE_IMAGE)
    build = _docker("build", "--force-rm", "--tag", BASE_IMAGE, "-", stdin=DOCKERFILE.read_text())
    if build.returncode != 0:
        ending = "\n".join((build.stdout + build.stderr).splitlines()[-20:])
        raise HarnessError(
            f"Could not build the base image {BASE_IMAGE}:\n{ending}\n"
            "The build pulls Debian's image and installs packages in it. "
            "Check that Docker has network access and free disk space, then try again."
        )


def _docker(*arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["docker", *arguments], input=stdin, capture_output=True, encoding="utf-8", errors="replace"
    )
