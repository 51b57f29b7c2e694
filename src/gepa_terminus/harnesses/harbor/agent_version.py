"""Holds an installed agent to one version. Left alone, Harbor installs the latest in every trial."""

import re

from harbor.agents.base import BaseAgent
from harbor.agents.installed.base import BaseInstalledAgent

# Others report a version in another form than their installers take: goose says 1.2.3, and wants v1.2.3.
REINSTALLABLE = {"claude-code", "codex", "gemini-cli", "mini-swe-agent", "opencode", "qwen-coder"}
_PLAIN_VERSION = re.compile(r"\d+(\.\d+)+[\w.+-]*")  # It comes from a container, and goes into a command.


def installed_version(agent: BaseAgent) -> str:
    """After its set-up. Empty unless an installed agent has given a plain one."""
    version = agent.version() or ""
    installed = agent.name() in REINSTALLABLE or isinstance(agent, BaseInstalledAgent)
    return version if installed and _PLAIN_VERSION.fullmatch(version) else ""


def ask_for_version(agent: BaseAgent, version: str) -> None:
    """Before its set-up. Not through its options, by which reports tell one agent from another."""
    if version and agent.name() in REINSTALLABLE and not agent.version():
        agent._version = version
