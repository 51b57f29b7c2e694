"""A folder that keeps every finished trial, so that none is paid for twice."""

import json
import threading
import time
import weakref
import zlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gepa_terminus._pricing import Prices, repriced
from gepa_terminus._util.hashing import hash_of
from gepa_terminus._util.redaction import scrub_folder
from gepa_terminus.causes import Cause
from gepa_terminus.errors import StudyError
from gepa_terminus.harnesses import Harness
from gepa_terminus.harnesses._agent_source import is_uncheckable, method_of
from gepa_terminus.harnesses._audit import CheckAudit
from gepa_terminus.harnesses._reading import read_run
from gepa_terminus.harnesses.docker import _leftovers as ledger
from gepa_terminus.study._identity import Identity
from gepa_terminus.study._rekeying import AGENT_SOURCE, Agents, Rekeying, of_harness, plan_rekeying
from gepa_terminus.study._store import (
    StudyReader,
    connect,
    create_or_upgrade,
    read_transcript,
    trial_key,
    write_note,
)
from gepa_terminus.task import Candidate, TerminalBenchTask, family_of
from gepa_terminus.trial import Trial
from gepa_terminus.usage import Usage


class Study(StudyReader):
    """A study that this process has locked, from first use until `close`."""

    def __init__(
        self,
        folder: Path,
        harness: Harness,
        prices: Prices | None = None,
        agent_unchanged: bool | str = False,
    ) -> None:
        super().__init__(folder)
        self.agent_unchanged = agent_unchanged
        self._own_settings = self._viewed_settings = ""
        self._harness, self._prices = harness, prices or {}
        self.audit, self.identity = CheckAudit(harness), Identity(harness, folder)
        self._guard = threading.Lock()
        self._write_lock = threading.Lock()  # SQLite would have the threads take turns by sleeping.
        self._unlock: weakref.finalize | None = None
        self._launch_states: dict[tuple[Path, str], dict[str, str]] = {}

    def open(self) -> None:
        with self._guard:
            self._viewed_settings = ""
            if self._unlock:
                return
            self.folder.mkdir(parents=True, exist_ok=True)
            # One lock object for each path, which counts its holders: this process may open a study again.
            lock = FileLock(self.folder / "lock", blocking=False, thread_local=False, is_singleton=True)
            try:
                lock.acquire()
            except Timeout:
                raise StudyError(
                    f"Another process is using the study {self.folder}. Wait, or use another study_dir."
                ) from None
            self._unlock = weakref.finalize(self, lock.release)
            create_or_upgrade(self.folder)
            if lock.lock_counter == 1:
                self._take_in_orphans()

    def close(self) -> None:
        with self._guard:
            if self._unlock:
                self._unlock()
                self._unlock = None

    def task_digest(self, task_id: str) -> str:
        return self.identity.task_digest(task_id)

    def differences(self, model_name: str) -> dict[str, str]:
        return self.identity.differences(
            self._settings, model_name, same_address=self.agent_unchanged is True
        )

    @property
    def _settings(self) -> str:
        return self._viewed_settings or self._own_settings or self.identify_agent()

    def view_as(self, settings: Mapping[str, Any]) -> None:
        """Until the next `open`, find the trials of a search's stored settings, and let no trial start."""
        self._viewed_settings = hash_of(of_harness(settings))

    def identify_agent(self) -> str:
        """Give the harness's agent its stored trials, or raise if only the user can tell which they are.

        Returns the hash of the settings under which they are now stored.
        """
        settings = self._harness.settings()
        with self._guard:
            if not self._own_settings and method_of(settings.get(AGENT_SOURCE, "")):
                self._take_over_trials(dict(settings))
            self._own_settings = hash_of(settings)
            return self._own_settings

    def _take_over_trials(self, settings: dict[str, Any]) -> None:
        trials, search, word = self.trials(), self.note("optimize"), self.agent_unchanged
        agents = Agents.model_validate(self.note("agents") or {"unlisted_trials": len(trials)})
        named = word if isinstance(word, str) and word not in agents.successors else ""
        if named and is_uncheckable(named, settings[AGENT_SOURCE]):
            agents.settings.append(settings | {AGENT_SOURCE: named})
            agents.confirm(named, settings[AGENT_SOURCE])
        manifest = search and search["manifest"]
        plan = plan_rekeying(self._harness, agents, manifest, trials, self.candidates(), self.task_digest)
        if named and not plan.keys:
            raise StudyError(
                f"The study {self.folder} has no trial of the agent source {named!r} that these settings and "
                "task files could reuse. Check agent_unchanged, or use a new study_dir."
            )
        if plan.unconfirmed and word is not True:
            raise self.uncheckable()
        if plan.unconfirmed and plan.is_ambiguous:
            raise StudyError(
                f"The study {self.folder} has trials of several agents, or of several versions of one. To "
                'say which this is, print adapter.harness.settings()["agent source"] in the environment '
                "that ran it, and give that text as agent_unchanged. Or use a new study_dir."
            )
        for source in plan.unconfirmed:
            agents.confirm(source, settings[AGENT_SOURCE])
        self._rekey(plan, settings, agents, search)

    def uncheckable(self) -> StudyError:
        return StudyError(
            f"The study {self.folder} cannot check that the agent is the one that ran its trials, since its "
            "fingerprint was made by an earlier release, another version of Python or from a file that has "
            "since been edited. If the agent, its options and the tasks are as they were, give "
            "TerminusAdapter(..., agent_unchanged=True) once, and the study carries on with all its trials. "
            "Otherwise use a new study_dir."
        )

    def _rekey(self, plan: Rekeying, settings: dict[str, Any], agents: Agents, search: Any) -> None:
        """Store a plan in one transaction, along with every note that names a key or a fingerprint."""
        notes: dict[str, Any] = {}
        for former in plan.settings:
            pins = self.note(f"pins/{hash_of(former)}")
            if pins and not self.note(name := f"pins/{hash_of(settings)}"):
                notes[name] = pins
            if former not in agents.settings:
                agents.settings.append(dict(former))
            if search and of_harness(search["manifest"]["settings"]) == former:
                search["manifest"]["settings"][AGENT_SOURCE] = settings[AGENT_SOURCE]
                notes["optimize"] = search
        if plan.keys and (owed := self.note("compare")):
            notes["compare"] = plan.owed(owed, self.trials())
        if hash_of(settings) not in map(hash_of, agents.settings):
            agents.settings.append(json.loads(json.dumps(settings, default=str)))
        agents.new_keys |= plan.keys
        notes["agents"] = agents.model_dump()
        with connect(self.folder) as database:
            pairs = [(new, old) for old, new in plan.keys.items()]
            database.executemany("UPDATE trials SET key = ? WHERE key = ?", pairs)
            rows = [(name, json.dumps(note)) for name, note in notes.items()]
            database.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", rows)

    def key(self, candidate: Candidate, task: TerminalBenchTask, purpose: str) -> str:
        digest, differences = self.task_digest(task.task_id), self.differences(task.model_name)
        return trial_key(candidate, task, digest, self._settings, purpose, differences)

    def graded(self, key: str, index: int) -> Trial | None:
        sql = "SELECT id, summary FROM trials WHERE key = ? AND graded = 1 ORDER BY id LIMIT 1 OFFSET ?"
        rows = self._query(sql, key, index)
        return self._trial(*rows[0]) if rows else None

    def tries(self, key: str, attempts: float) -> list[Trial]:
        """The first `attempts` graded trials, and the faults that were met on the way to them."""
        tries: list[Trial] = []
        for graded, *row in self._query(
            "SELECT graded, id, summary FROM trials WHERE key = ? ORDER BY id", key
        ):
            if attempts > 0:
                tries.append(self._trial(*row))
            attempts -= graded
        return tries

    def set_note(self, name: str, value: Any) -> None:
        write_note(self.folder, name, value)

    def keep_families(self, families: Mapping[str, str]) -> None:
        """Store what the ids do not tell, so that a report reaches the same verdict without the tasks."""
        if copies := {task: name for task, name in families.items() if name != family_of(task)}:
            self.set_note("families", self.families() | copies)

    def owe(self, keys: Collection[str], attempts: int) -> None:
        """Note what a comparison has yet to run, so that no report gives its verdict early."""
        lacking = Counter({key: attempts for key in keys if not self.graded(key, attempts - 1)})
        with self._write_lock:
            self.set_note("compare", self.owed_attempts() | lacking)

    def settle_owed(self, keys: Collection[str], attempts: int) -> None:
        with self._write_lock:
            owed = self.owed_attempts().items()
            self.set_note("compare", {key: n for key, n in owed if key not in keys or n > attempts})

    @property
    def pins_note(self) -> str:
        return f"pins/{self._settings}"

    def pins(self) -> dict[str, str]:
        return self.note(self.pins_note) or {}

    def keep_pins(self, pins: dict[str, str]) -> None:
        if pins:
            self.set_note(self.pins_note, pins)

    def note_launch(
        self,
        folder: Path,
        candidate: Candidate,
        tasks: Sequence[TerminalBenchTask],
        purpose: str,
        allow_edits: bool,
    ) -> None:
        """Remember where trials will appear, in case this process dies before it has stored them.

        Without `allow_edits`, it raises if a task or the agent has been edited since it was last checked.
        """
        if self._viewed_settings:
            raise self.uncheckable()
        for task in tasks:
            state = self._launch_states[folder, task.task_id] = self.identity.state_of(task.task_id)
            if (changes := self.identity.changes(task.task_id, state)) and not allow_edits:
                raise StudyError(
                    f"Something was edited during the run, and the scores would not mix: {changes[0]}. "
                    "Restore that and run again, or use a new study_dir."
                )
            if changes:
                self.identity.refresh([task.task_id])
        candidate = dict(candidate)
        name = hash_of(candidate)
        rows = [
            (str(folder), t.task_id, self.key(candidate, t, purpose), name, purpose, t.model_name)
            for t in tasks
        ]
        with self._write_lock, connect(self.folder) as database:
            database.execute("INSERT OR IGNORE INTO candidates VALUES (?, ?)", (name, json.dumps(candidate)))
            database.executemany("INSERT INTO launches VALUES (?, ?, ?, ?, ?, ?)", rows)

    def add(self, folder: Path, trial: Trial) -> Trial:
        """Store a launched trial, and return it with its transcript now read from the study."""
        then = self._launch_states.pop((folder, trial.task_id), None)
        if then and trial.outcome != "ungraded" and then != self.identity.state_of(trial.task_id):
            evidence = "the task's files or the agent's were edited while it ran"
            trial = trial.replace(cause=Cause.UNFINISHED, evidence=evidence, reward=None, checks=())
        packed = zlib.compress(trial.transcript.model_dump_json().encode(), 3)
        where = (str(folder), trial.task_id)
        with self._write_lock, connect(self.folder) as database:
            row = database.execute(
                "INSERT INTO trials (key, candidate, purpose, graded, ended_at, summary) "
                "SELECT key, candidate, purpose, ?, ?, ? FROM launches WHERE folder = ? AND task_id = ?",
                (trial.outcome != "ungraded", time.time(), json.dumps(trial.summary()), *where),
            ).lastrowid
            assert row
            database.execute("INSERT INTO transcripts VALUES (?, ?)", (row, packed))
            database.execute("DELETE FROM launches WHERE folder = ? AND task_id = ?", where)
        return trial.replace(transcript=partial(read_transcript, self.folder, row))

    def amend(self, stored: Trial, trial: Trial) -> None:
        """Put a graded trial in the place of a stored one."""
        with connect(self.folder) as database:
            summaries = [json.dumps(it.summary()) for it in (trial, stored)]
            database.execute("UPDATE trials SET summary = ? WHERE summary = ?", summaries)

    def _launched(self, folder: Path) -> dict[str, str]:
        return dict(self._query("SELECT task_id, model_name FROM launches WHERE folder = ?", str(folder)))

    def close_launch(self, folder: Path) -> None:
        """Store the trials that left no trace as unfinished, so that a resumed budget still counts them."""
        for task_id, model_name in self._launched(folder).items():
            fields = {"cause": Cause.UNFINISHED, "evidence": "it was interrupted", "usage": Usage()}
            self.add(folder, Trial.model_validate({"task_id": task_id, "model_name": model_name} | fields))

    def _take_in_orphans(self) -> None:
        """Store what a dead process's runs had finished, and what the unfinished trials had cost."""
        folders = [Path(folder) for (folder,) in self._query("SELECT DISTINCT folder FROM launches")]
        if folders:
            ledger.remove_orphans(folders)  # First, so that no trial ends after its folder has been read.
        for folder in folders:
            models = self._launched(folder)
            trials: list[Trial] = []
            with suppress(FileNotFoundError, ValueError):  # The run had not got as far as a trial.
                if (place := _present_place(folder, self.folder)) != folder:
                    scrub_folder(place)
                trials = read_run(place)
            for trial in trials:
                if model_name := models.pop(trial.task_id, None):
                    # What ended that process, such as a reboot or a full disk, may have caused this fault.
                    cause = Cause.UNFINISHED if trial.rule.after_agent else trial.cause
                    usage = repriced(trial.usage, model_name, self._prices)
                    trial = trial.replace(model_name=model_name, cause=cause, usage=usage)
                    self.add(folder, self.audit.audit(trial, place))
            self.close_launch(folder)


def _present_place(run_folder: Path, study_folder: Path) -> Path:
    """Where a run's folder is, which may have moved along with the study. Its name is unique."""
    ends = [Path(*run_folder.parts[start:]) for start in range(1, len(run_folder.parts))]
    places = (above / end for above in (study_folder, *study_folder.parents) for end in ends)
    return next(filter(Path.is_dir, chain([run_folder], places)), run_folder)
