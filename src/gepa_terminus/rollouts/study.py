"""A folder that keeps every finished trial, so that none is paid for twice."""

import json
import sqlite3
import threading
import time
import weakref
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gepa_terminus.causes import Cause
from gepa_terminus.errors import StudyError
from gepa_terminus.harnesses import Harness
from gepa_terminus.harnesses.digests import digest_of, is_uncheckable, method_of
from gepa_terminus.harnesses.machine import ledger
from gepa_terminus.harnesses.reading import read_run
from gepa_terminus.pricing import Prices, repriced
from gepa_terminus.rollouts.job import Job
from gepa_terminus.rollouts.keys import Stored as Stored
from gepa_terminus.rollouts.keys import fingerprint as fingerprint
from gepa_terminus.rollouts.keys import trial_key as trial_key
from gepa_terminus.rollouts.rekeying import AGENT_SOURCE, Agents, Rekeying, of_harness, plan_rekeying
from gepa_terminus.task import Candidate, TerminalBenchTask
from gepa_terminus.trial import Transcript, Trial
from gepa_terminus.usage import Usage

FORMAT_VERSION = 1
FILE_NAME = "study.sqlite3"

_SCHEMA = f"""
BEGIN;
CREATE TABLE candidates (id TEXT PRIMARY KEY, components TEXT NOT NULL);
CREATE TABLE trials (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL, candidate TEXT NOT NULL REFERENCES candidates,
    purpose TEXT NOT NULL, graded INTEGER NOT NULL, ended_at REAL NOT NULL, summary TEXT NOT NULL
);
CREATE INDEX trials_by_key ON trials (key, graded, id);
CREATE TABLE transcripts (trial INTEGER PRIMARY KEY REFERENCES trials, zlib_json BLOB NOT NULL);
CREATE TABLE launches (
    folder TEXT, task_id TEXT, key TEXT NOT NULL, candidate TEXT NOT NULL, purpose TEXT NOT NULL,
    model_name TEXT NOT NULL, PRIMARY KEY (folder, task_id)
);
CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class StudyReader:
    """Reads a study, even while another process is adding to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _query(self, sql: str, *values: Any) -> list[Any]:
        if not (self.folder / FILE_NAME).is_file():
            raise StudyError(f"{self.folder} holds no study. Give the folder that was the run's study_dir.")
        with _connect(self.folder) as database:
            return database.execute(sql, values).fetchall()

    def candidates(self) -> dict[str, dict[str, str]]:
        return {name: json.loads(text) for name, text in self._query("SELECT id, components FROM candidates")}

    def trials(self) -> list[Stored]:
        rows = self._query("SELECT key, candidate, purpose, ended_at, id, summary FROM trials ORDER BY id")
        return [Stored._make([*row[:4], self._trial(*row[4:])]) for row in rows]

    def note(self, name: str) -> Any:
        rows = self._query("SELECT json FROM notes WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def _trial(self, row: int, summary: str) -> Trial:
        return Trial(**json.loads(summary), transcript=partial(_read_transcript, self.folder, row))


def _read_transcript(folder: Path, row: int) -> Transcript:
    [(packed,)] = StudyReader(folder)._query("SELECT zlib_json FROM transcripts WHERE trial = ?", row)
    return Transcript.model_validate_json(zlib.decompress(packed))


@contextmanager
def _connect(folder: Path) -> Iterator[sqlite3.Connection]:
    """One transaction."""
    try:
        with closing(sqlite3.connect(folder / FILE_NAME, timeout=60)) as database, database:
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise StudyError(
                    f"The study {folder} has format {version}. Upgrade gepa-terminus to open it."
                )
            yield database
    except sqlite3.DatabaseError as error:
        raise StudyError(
            f"Cannot use the study {folder}: {error}. Check that the disk has room, and that {FILE_NAME} is "
            "writable and whole. Finished trials stay in the run folders, and the next start takes them in."
        ) from None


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
        self._guard = threading.Lock()
        self._unlock: weakref.finalize | None = None
        self._digest_of = cache(digest_of)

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
            with _connect(self.folder) as database:
                if not database.execute("PRAGMA user_version").fetchone()[0]:
                    database.executescript(_SCHEMA)
            if lock.lock_counter == 1:
                self._take_in_orphans()

    def close(self) -> None:
        with self._guard:
            if self._unlock:
                self._unlock()
                self._unlock = None

    def task_digest(self, task_id: str) -> str:
        info = self._harness.tasks()[task_id]
        return self._digest_of(info.folder) if info.folder else fingerprint(info.model_dump())

    @property
    def _settings(self) -> str:
        return self._viewed_settings or self._own_settings or self.identify_agent()

    def view_as(self, settings: Mapping[str, Any]) -> None:
        """Until the next `open`, find the trials of a search's stored settings, and let no trial start."""
        self._viewed_settings = fingerprint(of_harness(settings))

    def identify_agent(self) -> str:
        """Give the harness's agent its stored trials, or raise if only the user can tell which they are.

        Returns the hash of the settings under which they are now stored.
        """
        settings = self._harness.settings()
        with self._guard:
            if not self._own_settings and method_of(settings.get(AGENT_SOURCE, "")):
                self._take_over_trials(dict(settings))
            self._own_settings = fingerprint(settings)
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
            pins = self.note(f"pins/{fingerprint(former)}")
            if pins and not self.note(name := f"pins/{fingerprint(settings)}"):
                notes[name] = pins
            if former not in agents.settings:
                agents.settings.append(dict(former))
            if search and of_harness(search["manifest"]["settings"]) == former:
                search["manifest"]["settings"][AGENT_SOURCE] = settings[AGENT_SOURCE]
                notes["optimize"] = search
        if plan.keys and (owed := self.note("compare")):
            notes["compare"] = plan.owed(owed, self.trials())
        if fingerprint(settings) not in map(fingerprint, agents.settings):
            agents.settings.append(json.loads(json.dumps(settings, default=str)))
        agents.new_keys |= plan.keys
        notes["agents"] = agents.model_dump()
        with _connect(self.folder) as database:
            pairs = [(new, old) for old, new in plan.keys.items()]
            database.executemany("UPDATE trials SET key = ? WHERE key = ?", pairs)
            rows = [(name, json.dumps(note)) for name, note in notes.items()]
            database.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", rows)

    def key(self, candidate: Candidate, task: TerminalBenchTask, purpose: str) -> str:
        return trial_key(candidate, task, self.task_digest(task.task_id), self._settings, purpose)

    def key_of(self, job: Job) -> str:
        return self.key(job.candidate, job.task, job.purpose)

    def graded(self, key: str, index: int) -> Trial | None:
        sql = "SELECT id, summary FROM trials WHERE key = ? AND graded = 1 ORDER BY id LIMIT 1 OFFSET ?"
        rows = self._query(sql, key, index)
        return self._trial(*rows[0]) if rows else None

    def ungraded(self, key: str, attempts: int) -> list[Trial]:
        """The faults that were met on the way to the first `attempts` graded trials."""
        faults = []
        for graded, *row in self._query(
            "SELECT graded, id, summary FROM trials WHERE key = ? ORDER BY id", key
        ):
            attempts -= graded
            if attempts > 0 and not graded:
                faults.append(self._trial(*row))
        return faults

    def set_note(self, name: str, value: Any) -> None:
        with _connect(self.folder) as database:
            database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def pins(self) -> dict[str, str]:
        return self.note(f"pins/{self._settings}") or {}

    def keep_pins(self, pins: dict[str, str]) -> None:
        if pins:
            self.set_note(f"pins/{self._settings}", pins)

    def note_launch(self, folder: Path, jobs: Sequence[Job]) -> None:
        """Remember where trials will appear, in case this process dies before it has stored them."""
        if self._viewed_settings:
            raise self.uncheckable()
        candidate = dict(jobs[0].candidate)
        name = fingerprint(candidate)
        rows = [
            (str(folder), j.task.task_id, self.key_of(j), name, j.purpose, j.task.model_name) for j in jobs
        ]
        with _connect(self.folder) as database:
            database.execute("INSERT OR IGNORE INTO candidates VALUES (?, ?)", (name, json.dumps(candidate)))
            database.executemany("INSERT INTO launches VALUES (?, ?, ?, ?, ?, ?)", rows)

    def add(self, folder: Path, trial: Trial) -> Trial:
        """Store a launched trial, and return it with its transcript now read from the study."""
        packed = zlib.compress(trial.transcript.model_dump_json().encode(), 3)
        where = (str(folder), trial.task_id)
        with _connect(self.folder) as database:
            row = database.execute(
                "INSERT INTO trials (key, candidate, purpose, graded, ended_at, summary) "
                "SELECT key, candidate, purpose, ?, ?, ? FROM launches WHERE folder = ? AND task_id = ?",
                (trial.outcome != "ungraded", time.time(), json.dumps(trial.summary()), *where),
            ).lastrowid
            assert row
            database.execute("INSERT INTO transcripts VALUES (?, ?)", (row, packed))
            database.execute("DELETE FROM launches WHERE folder = ? AND task_id = ?", where)
        return trial.replace(transcript=partial(_read_transcript, self.folder, row))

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
                trials = read_run(folder)
            for trial in trials:
                if model_name := models.pop(trial.task_id, None):
                    # What ended that process, such as a reboot or a full disk, may have caused this fault.
                    cause = Cause.UNFINISHED if trial.rule.after_agent else trial.cause
                    usage = repriced(trial.usage, model_name, self._prices)
                    self.add(folder, trial.replace(model_name=model_name, cause=cause, usage=usage))
            self.close_launch(folder)
