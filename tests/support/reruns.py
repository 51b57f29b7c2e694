"""Copies of recorded runs that count as other runs. A plain copy keeps its ids, and so counts once."""

import re
import shutil
import uuid
from pathlib import Path

_ID = re.compile(r'(?<="id": ")[0-9a-f-]{36}(?=")')


def rerun(source: Path, target: Path, copy_function=shutil.copy2) -> Path:
    """Copy a run or a trial, and give its trials new ids."""
    shutil.copytree(source, target, copy_function=copy_function)
    namespace = uuid.uuid4()
    for file in target.rglob("result*.json"):
        text = _ID.sub(lambda match: str(uuid.uuid5(namespace, match[0])), file.read_text())
        file.unlink()  # It may be a hard link to the source's.
        file.write_text(text)
    return target
