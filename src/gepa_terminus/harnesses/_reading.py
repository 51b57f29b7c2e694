"""Finds the trials in a folder, whichever harness wrote them."""

from collections import Counter
from os import PathLike
from pathlib import Path

from gepa_terminus.harnesses._origin import Origin
from gepa_terminus.harnesses.harbor import _options as harbor_origin
from gepa_terminus.harnesses.harbor import _reader as harbor_reader
from gepa_terminus.harnesses.tb import _logs as tb_origin
from gepa_terminus.harnesses.tb import _reader as tb_reader
from gepa_terminus.trial import Trial

_FOLDER_READERS = (harbor_reader,)
"""Each has `is_trial` and `read_trial`. tb's leads the walk, as some of its trials have no folder."""


def read_run(path: str | PathLike[str], *, reward_key: str | None = None) -> list[Trial]:
    """Read a `tb` run, a Harbor job, one trial, or any folder that holds some.

    Folders may have been renamed, nested or thinned out, and a trial that was copied counts once.
    A `tb` run's list is found under any name like `*results*.json`, or any at all if you give the file.
    A result that is half written or contradicts itself gives an ungraded trial.
    No Docker is needed, and nothing is written.
    `reward_key` names the reward that counts, where Harbor trials have several and none is called `reward`.
    """
    folder = Path(path).expanduser().resolve()
    if not folder.exists():
        raise FileNotFoundError(f"{path} does not exist. Give the folder of a run, a job or a trial.")
    others: list[Trial] = []

    def take(found: Path, subfolders: list[str], files: list[str]) -> bool:
        for reader in _FOLDER_READERS:
            if reader.is_trial(found, subfolders, files):
                others.append(reader.read_trial(found, reward_key))
                return True
        return False

    # One walk serves all, so that none looks for verdicts in a folder that another's agent could write.
    on_tb = tb_reader.read_trials(folder, take)
    trials = on_tb + sorted(_without_copies(others), key=lambda trial: str(trial.path))
    if not trials:
        raise ValueError(f"{path} holds no trials. Give the folder of a run, a job or a trial.")
    return trials


def _without_copies(trials: list[Trial]) -> list[Trial]:
    """Of trials with one id, the one with the shortest path. Ids are read only where the times agree."""
    alike = Counter((trial.task_id, trial.seconds) for trial in trials)
    kept: dict[object, Trial] = {}
    for trial in sorted(trials, key=lambda trial: len(str(trial.path))):
        suspect = alike[trial.task_id, trial.seconds] > 1
        trial_id = harbor_reader.id_of(trial.path) if suspect and trial.path else ""
        kept.setdefault((trial.task_id, trial_id or trial.path), trial)
    return list(kept.values())


def origin_of(folder: Path) -> Origin:
    """What is known of the agent and the candidate behind the trial in a folder."""
    return (
        tb_origin.origin_of(folder) or harbor_origin.origin_of(folder) or Origin(run=tb_origin.run_of(folder))
    )
