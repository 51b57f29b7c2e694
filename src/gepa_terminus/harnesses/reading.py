"""Finds the trials in a folder, whichever harness wrote them."""

from os import PathLike
from pathlib import Path

from gepa_terminus.harnesses.tb import reader as tb_reader
from gepa_terminus.trial import Trial


def read_run(path: str | PathLike[str]) -> list[Trial]:
    """Read a `tb` run, a Harbor job, one trial, or any folder that holds some.

    Folders may have been renamed, nested or thinned out. No Docker is needed, and nothing is written.
    """
    folder = Path(path).expanduser().resolve()
    if not folder.exists():
        raise FileNotFoundError(f"{path} does not exist. Give the folder of a run, a job or a trial.")
    trials = tb_reader.read_trials(folder.parent if folder.is_file() else folder)
    if not trials:
        raise ValueError(f"{path} holds no trials. Give the folder of a run, a job or a trial.")
    return trials
