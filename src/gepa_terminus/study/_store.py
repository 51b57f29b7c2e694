"""The SQLite file of a study: its format, its keys, and reading it."""

import json
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gepa_terminus._util.hashing import hash_of
from gepa_terminus.errors import StudyError
from gepa_terminus.task import Candidate, TerminalBenchTask
from gepa_terminus.trial import Transcript, Trial

FORMAT_VERSION = 2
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

SIDES = ("baseline", "candidate")


def trial_key(
    candidate: Candidate,
    task: TerminalBenchTask,
    task_digest: str,
    settings: str,
    purpose: str,
    differences: Mapping[str, str] | None = None,
) -> str:
    """Trials with one key are interchangeable. For `differences`, see `_identity.py`."""
    parts = [dict(candidate), task.task_id, task_digest, task.model_name, settings, purpose]
    return hash_of([*parts, differences] if differences else parts)


class StoredTrial(NamedTuple):
    key: str
    candidate_id: str
    purpose: str
    ended_at: float
    trial: Trial


class Purpose(StrEnum):
    """Why a trial is run. A stored one is reused only for the same purpose."""

    SEARCH = "search"
    """Any trial that may steer a search, and so flatters its winner."""
    EVALUATE = "evaluate"
    COMPARE = "compare"
    HELD_OUT = "held-out"


class StudyReader:
    """Reads a study, even while another process is adding to it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _query(self, sql: str, *values: Any) -> list[Any]:
        if not (self.folder / FILE_NAME).is_file():
            raise StudyError(f"{self.folder} holds no study. Give the folder that was the run's study_dir.")
        with connect(self.folder) as database:
            return database.execute(sql, values).fetchall()

    def candidates(self) -> dict[str, dict[str, str]]:
        return {name: json.loads(text) for name, text in self._query("SELECT id, components FROM candidates")}

    def trials(self) -> list[StoredTrial]:
        rows = self._query("SELECT key, candidate, purpose, ended_at, id, summary FROM trials ORDER BY id")
        read = _Transcripts(self.folder).read
        return [
            StoredTrial._make([*first, Trial(**json.loads(summary), transcript=partial(read, row))])
            for *first, row, summary in rows
        ]

    def note(self, name: str) -> Any:
        rows = self._query("SELECT json FROM notes WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def notes(self, prefix: str) -> list[Any]:
        rows = self._query("SELECT json FROM notes WHERE name LIKE ? ORDER BY name", f"{prefix}%")
        return [json.loads(text) for (text,) in rows]

    def families(self) -> dict[str, str]:
        """The tasks that are copies of another, each with its family's name."""
        return self.note("families") or {}

    def owed_attempts(self) -> Counter[str]:
        """By trial key, the attempts that comparisons have set out to make and not yet finished."""
        return Counter(self.note("compare"))

    def _trial(self, row: int, summary: str) -> Trial:
        return Trial(**json.loads(summary), transcript=partial(read_transcript, self.folder, row))


class _Transcripts:
    """Fetches a batch at a time, since a connection costs more than a row and most readers go in order."""

    def __init__(self, folder: Path, batch_size: int = 16) -> None:
        self._reader, self._batch_size = StudyReader(folder), batch_size
        self._batch: dict[int, bytes] = {}

    def read(self, row: int) -> Transcript:
        if row not in (batch := self._batch):
            sql = "SELECT trial, zlib_json FROM transcripts WHERE trial >= ? ORDER BY trial LIMIT ?"
            batch = self._batch = dict(self._reader._query(sql, row, self._batch_size))
        # With room for it all, zlib needs the GIL only once.
        return Transcript.model_validate_json(zlib.decompress(batch[row], bufsize=8 * len(batch[row])))


def read_transcript(folder: Path, row: int) -> Transcript:
    return _Transcripts(folder, batch_size=1).read(row)


def write_note(folder: Path, name: str, value: Any) -> None:
    with connect(folder) as database:
        database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))


@contextmanager
def connect(folder: Path) -> Iterator[sqlite3.Connection]:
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


def create_or_upgrade(folder: Path) -> None:
    with connect(folder) as database:
        if not (version := database.execute("PRAGMA user_version").fetchone()[0]):
            database.executescript(_SCHEMA)
        elif version == 1:  # The same tables, whose rows may now hold what format 1 cannot read.
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def name_of_pair(sides: tuple[Candidate, Candidate]) -> str:
    return hash_of([dict(side) for side in sides])[:12]
