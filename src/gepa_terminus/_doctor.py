"""Checks of the machine and of a model, and the removal of what killed runs have left."""

import importlib.util
import ipaddress
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gepa_terminus._pricing import price_of
from gepa_terminus._util.files import parse_object
from gepa_terminus._util.provider_errors import describe
from gepa_terminus._util.text import count, one_line
from gepa_terminus.causes import NO_ANSWER_CURE, RULES, Cause, cause_of_provider_error
from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses import Harness
from gepa_terminus.harnesses._agent_run import Probe
from gepa_terminus.harnesses._pins import FORMAT_REFUSED
from gepa_terminus.harnesses._runner import Runner
from gepa_terminus.harnesses.docker import _leftovers as ledger
from gepa_terminus.harnesses.docker._engine import docker, require_engine

type Grade = Literal["ok", "skipped", "warning", "failed"]

_OLDEST_COMPOSE = (2, 20)
_DEFAULT_NETWORKS = 31
"""What Docker's built-in address pools hold, its own bridge included."""
_LEAST_GB, _AMPLE_GB = 2, 20
_USUAL_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY")
_CURES = {
    Cause.CONTEXT_OVERFLOW: "Even the first request does not fit. Give the server a larger context window.",
    Cause.OUTPUT_OVERFLOW: "Raise the limit on the reply's tokens, or lower the reasoning effort.",
    Cause.RATE_LIMIT: "Try again in a minute, and check the account's rate limits.",
}


class Finding(NamedTuple):
    """The result of one of `doctor`'s checks, with the cure unless it is ok."""

    check: str
    grade: Grade
    found: str
    cure: str = ""


def doctor(harness: Harness, models: Iterable[str] = (), *, n_concurrent: int = 6) -> list[Finding]:
    """Check Docker, its networks, the disk and your keys, and have the harness's agent call each model once.

    Use it before a long run, or when trials fail to start. It needs no dataset.
    """
    findings = [*_engine(n_concurrent), _disk("disk", Path.cwd(), "Free some space."), _harbor()]
    called = [finding for name in dict.fromkeys(models) for finding in _model(name, harness)]
    findings += called or [
        _any_key(),
        Finding("model", "skipped", "not called", "Give --model to try one call."),
    ]
    return [it._replace(found=one_line(it.found)[:300], cure=it.cure * (it.grade != "ok")) for it in findings]


def _engine(n_concurrent: int) -> Iterator[Finding]:
    info = parse_object(docker("info", "--format", "{{json .}}"))
    if not info.get("ServerVersion"):
        said = " ".join(info.get("ServerErrors") or ["Docker does not answer"])
        cure = "Install and start Docker, or set DOCKER_HOST. On Linux your user must be in the group docker."
        yield Finding("engine", "failed", said, cure)
        return
    size = f"{count(info['NCPU'], 'CPU')}, {info['MemTotal'] / 2**30:.0f} GB of memory"
    yield Finding("engine", "ok", f"Docker {info['ServerVersion']}, {size}")
    yield compose_finding(docker("compose", "version", "--short").strip())
    in_use = len(docker("network", "ls", "--quiet", "--filter=driver=bridge").split())
    yield networks_finding(info.get("DefaultAddressPools") or [], in_use, n_concurrent)
    if (images := Path(info["DockerRootDir"])).is_dir():  # Not so where the engine is in a VM, or remote.
        yield _disk("engine's disk", images, "Remove images that you no longer need: see docker system df.")
    left = len(ledger.find_leftovers())
    yield Finding("leftovers", "warning" if left else "ok", str(left or "none"), "Run: gepa-terminus clean")


def compose_finding(version: str) -> Finding:
    recent = tuple(map(int, re.findall(r"\d+", version)[:2])) >= _OLDEST_COMPOSE
    cure = "Install Docker's Compose plugin, {}.{} or newer.".format(*_OLDEST_COMPOSE)
    return Finding("Compose", "ok" if recent else "failed", version or "missing", cure)


def networks_finding(pools: list[dict[str, Any]], in_use: int, needed: int) -> Finding:
    ranges = [(ipaddress.ip_network(pool["Base"], strict=False), pool["Size"]) for pool in pools]
    room = sum(2 ** (size - base.prefixlen) for base, size in ranges if base.version == 4)
    free = max((room or _DEFAULT_NETWORKS) - in_use, 0)
    cure = (
        "Each running trial takes one. Lower --n-concurrent, run gepa-terminus clean, or put "
        '"default-address-pools": [{"base": "10.200.0.0/16", "size": 24}] into Docker\'s daemon.json.'
    )
    return Finding("networks", "ok" if free >= needed else "failed", f"{free} free, {needed} needed", cure)


def _disk(check: str, folder: Path, cure: str) -> Finding:
    free = shutil.disk_usage(folder).free / 2**30
    grade: Grade = "ok" if free >= _AMPLE_GB else "warning" if free >= _LEAST_GB else "failed"
    return Finding(check, grade, f"{free:,.0f} GB free in {folder}", cure)


def _harbor() -> Finding:
    if importlib.util.find_spec("harbor"):
        return Finding("Harbor", "ok", "installed")
    cure = "Only its datasets need it. In a clone, run: pip install '.[harbor]'"
    return Finding("Harbor", "skipped", "not installed", cure)


def _any_key() -> Finding:
    present = [name for name in _USUAL_KEYS if os.environ.get(name)]
    cure = f"Set your provider's, such as {_USUAL_KEYS[0]}. The demo needs none."
    return Finding("keys", "ok" if present else "warning", ", ".join(present) or "none of the usual", cure)


def _model(model_name: str, harness: Harness) -> Iterator[Finding]:
    import litellm  # Takes seconds, so only when it is needed.

    litellm.suppress_debug_info = True
    cure = f"A dollar limit needs --price {one_line(model_name)}=IN,OUT."
    price = price_of(model_name)
    rates = f"${price.input:g} in, ${price.output:g} out per million tokens" if price else "unknown"
    yield Finding("price", "ok" if price else "warning", f"{model_name}: {rates}", cure)
    probe = harness.probe(model_name) if isinstance(harness, Runner) else None
    request = "the agent's request"
    if probe is None:
        probe = _probe_plainly(model_name, getattr(harness, "agent_kwargs", {}).get("api_base"))
        request = "a plain request. The agent's own cannot be made without a task"
    if probe.cause:
        rule = RULES[probe.cause]
        # The call decides, since some providers find credentials elsewhere than in variables.
        if missing := ", ".join(litellm.validate_environment(model_name)["missing_keys"]):
            yield Finding("keys", "failed", f"{missing} not set", "Set it in the environment.")
        cure = rule.cure or _CURES.get(probe.cause, NO_ANSWER_CURE)
        yield Finding("model", "failed", f"{model_name}: {rule.words}. {probe.error}", cure)
        return
    yield Finding("keys", "ok", "accepted")
    yield Finding("model", "ok", f"{model_name} answers {request}")
    if probe.format_in_prompt:
        cure = "Nothing enforces it there, so a small model may break it more often."
        yield Finding("format", "warning", FORMAT_REFUSED % model_name, cure)


def _probe_plainly(model_name: str, api_base: str | None) -> Probe:
    import litellm

    messages = [{"role": "user", "content": "Reply with the word ok."}]
    try:
        litellm.completion(model=model_name, messages=messages, api_base=api_base, timeout=60, max_retries=0)
    except Exception as error:
        return Probe(cause=cause_of_provider_error(describe(error)), error=describe(error))
    return Probe()


def clean(*, dry_run: bool = False) -> list[ledger.Leftover]:
    """Remove the containers, networks and folders that your killed runs have left, and list them.

    It touches nothing of a run that is still going, of another user or of another program.
    """
    require_engine()
    found = ledger.find_leftovers()
    if not dry_run:
        for leftover in found:
            leftover.remove()
        ledger.forget_old_lists()
        if stuck := ", ".join(f"the {it.kind} {it.name}" for it in ledger.find_leftovers() if it in found):
            raise HarnessError(f"Could not remove {stuck}. Something else may be using it: see docker ps.")
    return found
