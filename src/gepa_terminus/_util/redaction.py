"""Keeps keys out of what is stored, shown and sent to the reflection model."""

import mmap
import os
import re
import sysconfig
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dotenv import dotenv_values

REDACTED = "[redacted]"
VARIABLE = re.compile(r"\$\{(\w+)\}")
"""How an option names an environment variable in place of a key."""
MARKED = "GEPA_TERMINUS_REDACT"
"""Lists the variables that are secret whatever their names. It is one itself, so that children inherit it."""

_SECRET_NAME = re.compile(
    r"(^|[_-])((API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)($|[_-])|(AUTH(ORIZATION)?|PASS)$)",
    re.I,
)
_KEY_OPTION = re.compile(r"(api[_-]?key|access_key|token|secret|password|authorization)$", re.I)
# In a header or a query these names mean a key. Elsewhere the value must look like one too.
_KEY_FIELD = re.compile(
    r"(key|token|secret|passw(or)?d|passphrase|credentials?|auth(entication|orization)?|cookie|signature|jwt"
    r"|(^|[_-])(sig|pass|pwd))$",
    re.I,
)
_NO_KEY_FIELD = re.compile(r"(cache|idempotency|public|routing|partition)[_-]?key$", re.I)
_IDENTIFIER_FIELD = re.compile(r"id$|org|project|trace|session|version|commit|sha|hash|user|name|tag", re.I)
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{24,}={0,2}")
_TOKEN = re.compile(r"(?=.*\d)[\w+/=-]{16,}")
_HEADERS = re.compile(r"(headers?|extra_query|default_query)$", re.I)
_SCHEME = re.compile(r"^(Bearer|Basic|Token)( +|$)", re.I)
_USER_INFO = re.compile(r"://([^\s/?#]+)@")
_QUERY_FIELD = re.compile(r"[?&]([\w.-]+)=([^\s&#\"']+)")
_QUOTED_FIELD = re.compile(r"""(["'])([\w.-]+)\1\s*:\s*(["'])(.*?)\3""")
_HEADER_LINE = re.compile(r"(?:^|[\n,])\s*([\w-]+)\s*[:=] *([^\n,]+)")
# A short plain word, such as "password" or "postgres", is also a part of task ids and commands.
_SECRET_VALUE = re.compile(r".{16,}|(?=.*\d).{8,}", re.S)
# Each shape follows a cue that every match holds. A cue starts with a fixed character, which `re` finds
# ten times faster than it can rule out the shape.
_KEY_SHAPES = {
    re.compile(cue): re.compile(shape, re.ASCII)
    for cue, shape in {
        "-BEGIN ": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]*"
        r"(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
        "://": r"(?<=://)[^\s/:@]{1,200}:[^\s/@]{1,200}(?=@)",
        "Bearer ": r"(?<=Bearer )[\w.~+/=-]{16,}",
        "-(?:(?<=sk-)|(?<=xai-)|(?<=xox.-))": r"\b(?:sk-[\w-]{16,}|xai-\w{20,}|xox[abprs]-[\w-]{10,})",
        "_(?:live_|pat_|(?<=gsk_|gh._)|(?<=hf_))": r"\b(?:[sr]k_live_\w{16,}|github_pat_\w{30,}|gsk_\w{20,}"
        r"|gh[pousr]_\w{30,}|hf_[A-Za-z]{30,})",
        "A(?:Iza|[KS]IA)": r"\b(?:AIza[\w-]{30,}|A[KS]IA[A-Z0-9]{16}\b)",
    }.items()
}
_ASSIGNED = re.compile(
    r"((?:API_?KEY|ACCESS_KEY|SECRET_KEY|_TOKEN|_SECRET|PASSWORD)[\"']? ?[=:] ?[\"']?)[\w.~+/=-]{8,}"
)
_ASSIGNED_CUES = ("KEY", "_TOKEN", "_SECRET", "PASSWORD")

_remembered: set[str] = set()
"""Secrets that are in no variable of this process: those of options and of .env files."""


def known_secrets() -> list[str]:
    """The secrets in this process's variables, and those that it has remembered, longest first."""
    # Decoding the whole environment on each call would take a quarter of the time of reading a run.
    return _secrets_in(tuple(getattr(os.environ, "_data", os.environ).items()), len(_remembered))


@lru_cache(maxsize=1)
def _secrets_in(environment: tuple[tuple[str | bytes, str | bytes], ...], _n_remembered: int) -> list[str]:
    remember_env_files()
    variables = {os.fsdecode(name): os.fsdecode(value) for name, value in environment}
    return sorted({*_secrets_of_variables(variables)} | _remembered, key=len, reverse=True)


def remember_env_files() -> None:
    """Redact from now on the secrets in the .env files that a harness's process may load.

    `tb`, Harbor and litellm load the nearest one above where they are installed. A user's agent may load the
    nearest one above the working folder.
    """
    for variables in (variables_of_harness(), _env_file_above(".")):
        _remembered.update(_secrets_of_variables(variables))


def variables_of_harness() -> dict[str, str]:
    """Those of the .env file that `tb`, Harbor and litellm load."""
    return _env_file_above(sysconfig.get_path("purelib"))


def _env_file_above(start: str) -> dict[str, str]:
    with suppress(OSError, ValueError):  # What cannot be read here is not loaded there either.
        folder = Path(start).absolute()
        if file := next(
            filter(Path.is_file, (parent / ".env" for parent in (folder, *folder.parents))), None
        ):
            return {name: value for name, value in dotenv_values(file).items() if value}
    return {}


def remember_secrets(options: Mapping[str, Any]) -> None:
    """Redact from now on the keys in options that are used and never stored, such as reflection's."""
    for option in _texts_in("", options):
        _remembered.update(_distinctive(_secrets_of_option(*option)))


def _secrets_of_variables(variables: Mapping[str, str | None]) -> Iterator[str]:
    marked = os.environ.get(MARKED, "").split(",")
    for name, value in variables.items():
        text = (value or "").strip()
        yield from _distinctive(_secrets_inside(text, headers=bool(_HEADERS.search(name))))
        if _SECRET_NAME.search(name) or (name in marked and "://" not in text):
            yield from _distinctive([_SCHEME.sub("", text)])


def _texts_in(name: str, value: Any, *, header: bool = False) -> Iterator[tuple[str, str, bool]]:
    """Each text in an option, less its variables: its name, itself, and whether it is a header's value."""
    headers = header or bool(_HEADERS.search(name))
    match value:
        case Mapping():
            for inner, item in value.items():
                yield from _texts_in(str(inner), item, header=headers)
        case [str(inner), str(item)] if headers and re.fullmatch(r"[\w-]+", inner):
            yield from _texts_in(inner, item, header=True)
        case list() | tuple():
            for item in value:
                yield from _texts_in(name, item, header=header)
        case str():
            yield name, VARIABLE.sub("", value), header


def _secrets_of_option(name: str, text: str, header: bool) -> list[str]:
    secrets = list(_secrets_inside(text, headers=bool(_HEADERS.search(name))))
    bare = _SCHEME.sub("", text)
    return [*secrets, bare] if bare and _is_key(name, text, header=header) else secrets


def _is_key(name: str, value: str, *, header: bool) -> bool:
    if _NO_KEY_FIELD.search(name):
        return False
    if _KEY_OPTION.search(name):
        return True
    if header:
        unexplained = _RANDOM.fullmatch(value) and not _IDENTIFIER_FIELD.search(name)
        return bool(_KEY_FIELD.search(name) or re.fullmatch(r"(Bearer|Basic) \S{8,}", value) or unexplained)
    return bool(_KEY_FIELD.search(name) and _TOKEN.fullmatch(_SCHEME.sub("", value)) and _is_secret(value))


def _secrets_inside(text: str, *, headers: bool) -> Iterator[str]:
    """The secrets that are parts of a text: of a URL, of JSON, or of lines of headers."""
    fields = []
    if "://" in text:
        for user_info in _USER_INFO.findall(text):
            user, _, password = user_info.partition(":")
            if password or _TOKEN.fullmatch(user):
                secret, basic = password or user, b64encode(os.fsencode(unquote(f"{user}:{password}")))
                # With its user and the @, even a short password is found. HTTP sends the two in Base64.
                yield from (f"{user_info}@", secret, unquote(secret), basic.decode())
        # Azure Functions calls its key `code`.
        fields += [("key" if n == "code" else n, value, True) for n, value in _QUERY_FIELD.findall(text)]
    if text.lstrip().startswith(("{", "[")):  # JSON, or a near miss that is passed on as text.
        in_headers = headers or "header" in text.lower()
        fields += [(name, value, in_headers) for _, name, _, value in _QUOTED_FIELD.findall(text)]
    elif headers:
        fields += [(name, value.strip(), True) for name, value in _HEADER_LINE.findall(text)]
    for name, value, header in fields:
        if (bare := _SCHEME.sub("", value)) and _is_key(name, value, header=header):
            yield from (bare, unquote(bare))


def _distinctive(secrets: Iterable[str]) -> Iterator[str]:
    """Those that can be removed wherever they appear, without harm to other text."""
    return (secret for secret in secrets if _is_secret(secret) or re.fullmatch(".*:.+@", secret))


def _is_secret(value: str) -> bool:
    names_file = value.startswith("/") and os.path.exists(value)  # noqa: PTH110
    return bool(_SECRET_VALUE.fullmatch(value)) and not value.isdigit() and not names_file


@cache
def _pattern_of(secret: str) -> str:
    # A terminal breaks a long line anywhere, and JSON spells that break with a backslash.
    pattern = r"(?:\r?\n|(?:\\r)?\\n)?".join(map(re.escape, secret))
    return pattern.removesuffix("@") + "(?=@)" if re.fullmatch(".*:.+@", secret) else pattern


def redact_known(text: str) -> str:
    """Remove this process's own secrets, and leave a task's made-up ones alone."""
    for secret in known_secrets():
        if secret[:4] in text or secret[-4:] in text:
            text = re.sub(_pattern_of(secret), REDACTED, text)
    return text


def redact(text: str) -> str:
    """Remove this process's own secrets and anything that has the shape of one."""
    text = text.encode(errors="replace").decode()  # JSON can spell half a character, which nothing can store.
    text = redact_known(text)
    for cue, shape in _KEY_SHAPES.items():
        if cue.search(text):
            text = shape.sub(REDACTED, text)
    if not any(word in text for word in _ASSIGNED_CUES):
        return text
    return _ASSIGNED.sub(lambda match: match[1] + REDACTED, text)


def require_no_secrets(options: Mapping[str, Any]) -> None:
    """Raise if an option holds a key: harnesses copy options into run folders and onto command lines."""
    for name, text, header in _texts_in("", options):
        if _secrets_of_option(name, text, header) or redact(text) != text:
            raise ValueError(
                f"The option {name!r} holds a secret, which the harness would write to disk. Put the secret "
                "in an environment variable, such as GATEWAY_KEY, and write ${GATEWAY_KEY} in its place, "
                "within single quotes in a shell. It is filled in when litellm is called. An agent that does "
                "not call litellm must read the variable itself."
            )


def scrub_folder(folder: Path) -> None:
    """Remove this process's own secrets from every file below a folder, following no link."""
    patterns = [re.compile(os.fsencode(_pattern_of(secret))) for secret in known_secrets()]
    for parent, _, names in folder.walk() if patterns else ():
        for path in (parent / name for name in names):
            with suppress(OSError):  # The container's root may own it.
                if not path.is_symlink() and path.is_file() and path.stat().st_size:
                    _scrub_file(path, patterns)


def _scrub_file(path: Path, patterns: list[re.Pattern[bytes]]) -> None:
    for pattern in patterns:
        # Mapped and not read, since a terminal's log can run to gigabytes.
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            clean = pattern.sub(REDACTED.encode(), content) if pattern.search(content) else None
        if clean is not None:
            path.write_bytes(clean)
