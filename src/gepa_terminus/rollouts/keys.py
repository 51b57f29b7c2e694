"""The key under which a study stores a trial."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from gepa_terminus.task import Candidate, TerminalBenchTask
from gepa_terminus.trial import Trial


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def trial_key(
    candidate: Candidate,
    task: TerminalBenchTask,
    task_digest: str,
    settings: str,
    purpose: str,
    departures: Mapping[str, str] | None = None,
) -> str:
    """Trials with one key are interchangeable. For `departures`, see `identity.py`."""
    parts = [dict(candidate), task.task_id, task_digest, task.model_name, settings, purpose]
    return fingerprint([*parts, departures] if departures else parts)


class Stored(NamedTuple):
    key: str
    candidate_id: str
    purpose: str
    ended_at: float
    trial: Trial
