"""What a stored trial depends on beside its settings: its task's files, the agent's modules and the address.

Keys of format 1 hold less than this. So a study notes what it first finds under each such key. That goes on
using the key, and anything else gets another.
"""

import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel

from gepa_terminus._pricing import listing_of
from gepa_terminus._util.hashing import digest_of, digest_of_file, first_digest_of, hash_of
from gepa_terminus._util.redaction import VARIABLE, variables_of_harness
from gepa_terminus.harnesses import Harness, HasModules
from gepa_terminus.study._store import StudyReader, write_note

MODULES, ADDRESS = "the agent's modules", "the API address"
_NOTE = "first seen"
_ADDRESS_NAME = re.compile(r"API_BASE|BASE_URL|ENDPOINT")


class FirstSeen(BaseModel):
    """What a study first found under each key of format 1."""

    tasks: dict[str, str] = {}
    """By a task's digest of format 1, its whole digest."""
    modules: dict[str, str] = {}
    """By the hash of the settings."""
    addresses: dict[str, list[str]] = {}
    """By that hash and the model. Any after the first are those that the user has called the same."""


def keys_agree(one: StudyReader, other: StudyReader) -> bool:
    """Whether a key stands for the same in two studies. Each key is relative to what its study first saw."""
    ours, theirs = (study.note(_NOTE) or {} for study in (one, other))
    return bool(ours and theirs) and all(
        theirs[part].get(name, value) == value for part in ours for name, value in ours[part].items()
    )


class Identity:
    """Reads a task's files and the agent's once, and again at each `refresh`."""

    def __init__(self, harness: Harness, study_folder: Path) -> None:
        self._harness, self._folder = harness, study_folder
        self._lock = threading.RLock()
        self._digests: dict[str, str] = {}
        self._states: dict[str, str] = {}
        self._modules = ""
        self._differences: dict[tuple[str, str, bool], dict[str, str]] = {}

    def state_of(self, task_id: str) -> dict[str, str]:
        """What a trial of the task would read now, by the words for it."""
        return {f"the files of {task_id}": self._read_task(task_id), MODULES: self._read_modules()}

    def changes(self, task_id: str, state: Mapping[str, str]) -> list[str]:
        """What in a state is not as it was at the last `refresh`."""
        known = self._states.get(task_id), self._modules
        return [name for (name, now), then in zip(state.items(), known, strict=True) if then and now != then]

    def refresh(self, task_ids: Iterable[str]) -> None:
        with self._first_seen() as first:
            self._modules, self._differences = self._read_modules(), {}
            for task_id in task_ids:
                folder, whole = self._harness.tasks()[task_id].folder, self._read_task(task_id)
                if self._states.get(task_id) != whole:
                    former = first_digest_of(folder) if folder else whole
                    is_first = not folder or first.tasks.setdefault(former, whole) == whole
                    self._digests[task_id], self._states[task_id] = former if is_first else whole, whole

    def task_digest(self, task_id: str) -> str:
        if task_id not in self._digests:
            self.refresh([task_id])
        return self._digests[task_id]

    def differences(self, settings: str, model_name: str, *, same_address: bool) -> dict[str, str]:
        """What is not as the study first found it under these settings."""
        if (found := self._differences.get((settings, model_name, same_address))) is None:
            with self._first_seen() as first:
                self._modules = modules = self._modules or self._read_modules()
                found = {} if first.modules.setdefault(settings, modules) == modules else {MODULES: modules}
                address = _address_of(model_name, self._harness.settings())
                accepted = first.addresses.setdefault(f"{settings}/{model_name}", [address])
                if address not in accepted and same_address:
                    accepted.append(address)
                elif address not in accepted:
                    found[ADDRESS] = address
                self._differences[settings, model_name, same_address] = found
        return found

    @contextmanager
    def _first_seen(self) -> Iterator[FirstSeen]:
        with self._lock:
            stored = StudyReader(self._folder).note(_NOTE) or FirstSeen().model_dump()
            yield (first := FirstSeen.model_validate(stored))
            if first.model_dump() != stored:
                write_note(self._folder, _NOTE, first.model_dump())

    def _read_task(self, task_id: str) -> str:
        info = self._harness.tasks()[task_id]
        return digest_of(info.folder) if info.folder else hash_of(info.model_dump())

    def _read_modules(self) -> str:
        files = self._harness.modules() if isinstance(self._harness, HasModules) else []
        return hash_of(sorted(digest_of_file(file).hex() for file in files if file.is_file()))


def _address_of(model_name: str, settings: Mapping[str, Any]) -> str:
    """A hash of the addresses that variables give a model's calls, less any password or query."""
    variables, options = variables_of_harness() | os.environ, json.dumps(settings, default=str)
    provider, slash, _ = model_name.partition("/")
    provider = provider if slash else listing_of(model_name).get("litellm_provider", "openai")
    names = VARIABLE.findall(options)
    if '"api_base": "' not in options:
        word = provider.upper().partition("_")[0]
        names += [
            name
            for name in variables
            if _ADDRESS_NAME.search(name) and re.match(f"(AWS_|GOOGLE_)?{re.escape(word)}", name)
        ]
    values = [value.strip() for name in names if "://" in (value := variables.get(name, ""))]
    urls = [urlsplit(value.replace("[", "").replace("]", "")) for value in values]
    return hash_of(sorted({url.netloc.rpartition("@")[2] + url.path.rstrip("/") for url in urls}))
