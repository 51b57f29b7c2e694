"""Write small real studies to tests/recorded/e2aa08e/, for later releases to prove that they carry them on.

Run it from the project's root, with the Python 3.12 of an environment that has the release e2aa08e:

    /path/to/that/bin/python -m scripts.record_released_studies

It needs a Docker engine. The model is scripted.
"""

import json
import os
import sqlite3
import tempfile
from contextlib import chdir, closing
from pathlib import Path

from gepa_terminus import TerminalBench
from gepa_terminus.demo._base_image import ensure_base_image
from gepa_terminus.demo._endpoint import serve
from tests.support.kits import KITS, text_of
from tests.support.released_studies import (
    BETTER,
    HARNESSES,
    TASK_IDS,
    adapter_on,
    run_comparison,
    run_evaluation,
    run_search,
)
from tests.support.scripted import PLANTED_KEY, flag_task, give_up, solve

ROOT = Path.cwd()
RECORDED = ROOT / "tests/recorded/e2aa08e"


def save(name: str, text: str) -> None:
    (RECORDED / name).write_text(text.replace(f"{Path.cwd()}/", "").replace(f"{ROOT}/", "") + "\n")


def texts_of(*patterns: str) -> str:
    paths = sorted(path for pattern in patterns for path in Path().glob(pattern) if path.is_file())
    return json.dumps({str(path): path.read_text() for path in paths}, indent=1)


def dump(study: str, name: str = "") -> None:
    with closing(sqlite3.connect(Path(study, "study.sqlite3"))) as database:
        save(f"{name or study}.sql", "\n".join([*database.iterdump(), "PRAGMA user_version = 1;"]))


def reflect_midway(request: str) -> str:
    """Also keeps the study as a `kill -9` at this moment would leave it."""
    dump("host-search", "host-unfinished")
    return BETTER


def record() -> None:
    for name, kit in KITS.items():
        for task_id in TASK_IDS:
            kit.write_task(flag_task(task_id), Path(name))
    save("datasets.json", texts_of("**/*"))
    packaged = {name: HARNESSES[name]() for name in KITS} | {"tb-2": TerminalBench("tb", agent="terminus-2")}
    save("settings.json", json.dumps({name: it.settings() for name, it in packaged.items()}, indent=1))
    for name in sorted(HARNESSES, key=lambda name: name != "host"):
        with adapter_on(HARNESSES[name](), f"{name}-plain") as adapter:
            run_evaluation(adapter)
            if name == "host" or name in KITS:
                run_comparison(adapter)
        dump(f"{name}-plain")
        if name == "host":
            save("host-runs.json", texts_of("runs/*/*/config.json", "runs/*/*/result.json"))
    for name in ("host", *KITS):
        with adapter_on(HARNESSES[name](), f"{name}-search") as adapter:
            run_search(adapter, reflect=reflect_midway if name == "host" else lambda _: BETTER)
        dump(f"{name}-search")


RECORDED.mkdir(exist_ok=True)
ensure_base_image()
with (
    tempfile.TemporaryDirectory() as folder,
    chdir(folder),
    serve(lambda request: (solve if BETTER in text_of(request) else give_up)(request)) as url,
):
    os.environ.update(OPENAI_API_BASE=url, OPENAI_API_KEY=PLANTED_KEY, PYTHONPATH=str(ROOT))
    record()
