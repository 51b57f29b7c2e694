"""Keeps keys out of what is stored, shown and sent to the reflection model."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(r"(^|[_-])(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)($|[_-])", re.I)
_KEY_OPTION = re.compile(r"(api[_-]?key|access_key|token|secret|password|authorization)$", re.I)
_SHORTEST_SECRET = 8
_KEY_SHAPES = re.compile(
    r"\b(?:sk-[\w-]{16,}|[sr]k_live_\w{16,}|gsk_\w{20,}|xai-\w{20,}|hf_[A-Za-z]{30,}|gh[pousr]_\w{30,}"
    r"|github_pat_\w{30,}|xox[abprs]-[\w-]{10,}|AIza[\w-]{30,}|A[KS]IA[A-Z0-9]{16}\b)"
    r"|(?<=Bearer )[\w.~+/=-]{16,}"
    r"|(?<=://)[^\s/:@]{1,200}:[^\s/@]{1,200}(?=@)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]*(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
    re.ASCII,
)
_ASSIGNED = re.compile(
    r"((?:API_?KEY|ACCESS_KEY|SECRET_KEY|_TOKEN|_SECRET|PASSWORD)[\"']? ?[=:] ?[\"']?)[\w.~+/=-]{8,}"
)


def known_secrets() -> list[str]:
    """The values of this process's secret-named variables, longest first."""
    values = {os.environ.get(name, "") for name in os.environ if _SECRET_NAME.search(name)}
    secrets = (v for v in values if len(v) >= _SHORTEST_SECRET and not v.isdigit() and not v.startswith("/"))
    return sorted(secrets, key=len, reverse=True)


def redact_known(text: str) -> str:
    """Remove this process's own secrets, and leave a task's made-up ones alone."""
    for secret in known_secrets():
        if secret[:4] in text or secret[-4:] in text:
            # A terminal breaks a long line anywhere, and JSON spells that break with a backslash.
            text = re.sub(r"(?:\r?\n|\\n)?".join(map(re.escape, secret)), REDACTED, text)
    return text


def redact(text: str) -> str:
    """Remove this process's own secrets and anything that has the shape of one."""
    return _ASSIGNED.sub(rf"\1{REDACTED}", _KEY_SHAPES.sub(REDACTED, redact_known(text)))


def require_no_secrets(options: Mapping[str, Any]) -> None:
    """Harnesses copy an agent's options into their run folders and onto command lines."""
    for name, value in options.items():
        if isinstance(value, Mapping):
            require_no_secrets(value)
        elif isinstance(value, str) and (redact(value) != value or _KEY_OPTION.search(name)):
            raise ValueError(
                f"The option {name!r} holds a secret, which the harness would write to disk. "
                "Put it in an environment variable instead, such as OPENAI_API_KEY."
            )


def scrub_folder(folder: Path) -> None:
    """Remove this process's own secrets from every file below a folder, following no link."""
    if not known_secrets():
        return
    for parent, _, names in folder.walk():
        for path in (parent / name for name in names):
            if not path.is_symlink() and path.is_file() and os.access(path, os.R_OK | os.W_OK):
                text = path.read_bytes().decode(errors="surrogateescape")
                if (clean := redact_known(text)) != text:
                    path.write_bytes(clean.encode(errors="surrogateescape"))
