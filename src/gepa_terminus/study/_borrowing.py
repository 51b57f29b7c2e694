"""Copies into a study the trials that another has of the very same candidate, task, model and agent."""

import json
from collections.abc import Iterable
from pathlib import Path

from gepa_terminus._util.hashing import hash_of
from gepa_terminus.study._identity import keys_agree
from gepa_terminus.study._store import FILE_NAME, Purpose, StudyReader, connect
from gepa_terminus.study._study import Study
from gepa_terminus.task import Candidate, TerminalBenchTask


def borrow_trials(
    study: Study, folder: Path, candidate: Candidate, tasks: Iterable[TerminalBenchTask]
) -> None:
    """Store them as trials of the search, for each task that has none yet.

    Only those of `evaluate` are taken. A search's own were chosen among, and a verdict's stay with it.
    """
    lender = StudyReader(folder)
    if not (folder / FILE_NAME).is_file():
        return
    keys = {
        study.key(candidate, task, Purpose.EVALUATE): key
        for task in tasks
        if not study.graded(key := study.key(candidate, task, Purpose.SEARCH), 0)
    }
    sql = "SELECT key, ended_at, summary, zlib_json FROM trials JOIN transcripts ON trial = id WHERE graded"
    with connect(folder) as database:
        rows = [row for row in database.execute(sql) if row[0] in keys]
    pins = {name: it for name, it in (lender.note(study.pins_note) or {}).items() if "/" not in name}
    if not (
        rows and keys_agree(study, lender) and all(study.pins().get(n, it) == it for n, it in pins.items())
    ):
        return
    study.keep_pins(pins | study.pins())  # So that an installed agent stays at that version.
    name = hash_of(dict(candidate))
    with connect(study.folder) as database:
        database.execute(
            "INSERT OR IGNORE INTO candidates VALUES (?, ?)", (name, json.dumps(dict(candidate)))
        )
        for key, ended_at, summary, transcript in rows:
            row = database.execute(
                "INSERT INTO trials (key, candidate, purpose, graded, ended_at, summary) "
                "VALUES (?, ?, ?, 1, ?, ?)",
                (keys[key], name, Purpose.SEARCH, ended_at, summary),
            ).lastrowid
            database.execute("INSERT INTO transcripts VALUES (?, ?)", (row, transcript))
