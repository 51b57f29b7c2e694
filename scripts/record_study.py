"""Write a small study in today's format to tests/recorded/, for later releases to prove that they open it.

Run it once for each new format, from the project's root: python -m scripts.record_study
The trials are made up, since only the format matters.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from gepa_terminus.study._store import FILE_NAME, FORMAT_VERSION
from tests.support.stored_study import run_stored_study

with tempfile.TemporaryDirectory() as folder:
    run_stored_study(Path(folder))
    with closing(sqlite3.connect(Path(folder, FILE_NAME))) as database:
        statements = [*database.iterdump(), f"PRAGMA user_version = {FORMAT_VERSION};\n"]
with Path(f"tests/recorded/study-format-{FORMAT_VERSION}.sql").open("x") as file:
    file.write("\n".join(statements))
