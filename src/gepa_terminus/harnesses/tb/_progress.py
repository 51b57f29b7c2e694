"""Follows a running `tb run`, and hands over each trial as it ends."""

import logging
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from gepa_terminus._util.files import read_json, read_text
from gepa_terminus.causes import RULES
from gepa_terminus.harnesses import Activity, Run
from gepa_terminus.harnesses._agent_run import AgentRecord
from gepa_terminus.harnesses._launcher import Child
from gepa_terminus.harnesses._pins import pin_format
from gepa_terminus.harnesses._prompt import UNCONFIRMED, undelivered, was_sent
from gepa_terminus.harnesses._test_output import telling_line
from gepa_terminus.harnesses.tb._episodes import Episodes
from gepa_terminus.harnesses.tb._reader import RunFolder, parse_result, read_trial, unfinished_trial
from gepa_terminus.trial import Trial

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


def follow(
    child: Child, run: Run, task_ids: list[str], patience: float, texts: Mapping[str, str]
) -> Iterator[Trial]:
    """Yield one trial for each task, unless cancelled. With no trial ending for `patience`, stop the run.

    `texts` are those of the candidate that must be seen to reach the model.
    """
    waiting = {task_id: trial_folder(run, task_id) for task_id in task_ids}
    last_news, list_size, any_fatal = time.monotonic(), 0, False
    while True:
        stalled = time.monotonic() - last_news > patience
        pointless = run.cancelled.is_set() or (any_fatal and not waiting)
        status = child.stop() if stalled or pointless else child.wait(_POLL_SECONDS)
        size = _size_of(run.folder / "results.json")
        finished = _finished(run, waiting, texts) if size != list_size or status is not None else []
        records = {
            task_id: record for task_id, folder in waiting.items() if (record := AgentRecord.load(folder))
        }
        for record in records.values():
            if record.format_in_prompt is not None:
                pin_format(run.pins, run.model_name, record.format_in_prompt)
        fatal = list(_fatal(waiting, records))
        any_fatal = any_fatal or bool(fatal)
        for trial in [*finished, *fatal]:
            if waiting.pop(trial.task_id, None):
                last_news = time.monotonic()
                yield trial
        list_size = size
        if status is not None:
            break
    said = telling_line(read_text(run.folder, "console.log"))
    evidence = f"tb hung for {patience:g} s" if stalled else f"tb exited with status {status}: {said}"
    for task_id, folder in waiting.items():
        # What a stopped trial cost still counts.
        if not run.cancelled.is_set() or AgentRecord.load(folder) or Episodes(folder):
            yield unfinished_trial(
                folder, task_id, "it was cancelled" if run.cancelled.is_set() else evidence
            )


def trial_folder(run: Run, task_id: str) -> Path:
    return run.folder / task_id / f"{task_id}.1-of-1.{run.folder.name}"


def _size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _finished(run: Run, waiting: dict[str, Path], texts: Mapping[str, str]) -> list[Trial]:
    folder = RunFolder(run.folder)
    # A trial's own file is written first, and survives a run that is killed while rewriting its list.
    own = filter(None, (parse_result(read_json(path, "results.json")) for path in waiting.values()))
    results = {
        result.task_id: result
        for result in [*filter(None, folder.listed.values()), *own]
        if result.task_id in waiting
    }
    trials = [read_trial(result, waiting[task_id], folder) for task_id, result in results.items()]
    for trial in trials:
        if trial.outcome != "ungraded":
            _confirm_delivery(texts, waiting[trial.task_id], run)
    return trials


def _fatal(waiting: dict[str, Path], records: dict[str, AgentRecord]) -> Iterator[Trial]:
    """Trials whose agent met a fault that ends the whole run. Their tests could take minutes more."""
    for task_id, record in records.items():
        if record.stopped_by and RULES[record.stopped_by].cure and not record.turns:
            trial = unfinished_trial(waiting[task_id], task_id)
            yield trial.replace(cause=record.stopped_by, evidence=record.error)


def _confirm_delivery(texts: Mapping[str, str], folder: Path, run: Run) -> None:
    """Raise unless these texts, given by their files, reached the model."""
    record = AgentRecord.load(folder) or AgentRecord()
    for file, text in texts.items():
        if record.opening and was_sent(text, record.opening):
            continue
        # An agent of the user's may make some other call before its first turn.
        if not (opening := Episodes(folder).opening or record.opening):
            logger.warning(UNCONFIRMED, folder)
            return
        if not was_sent(text, opening):
            cure = (
                "The agent must take an instruction_prompt_path or agent_folder argument, or read "
                f"{run.prompt_path}, and put that text and its whole task, unformatted, in its first request."
            )
            raise undelivered(file, folder, cure)


def activity_of(run: Run, task_id: str) -> Activity:
    folder = trial_folder(run, task_id)
    if not (folder / "panes/pre-agent.txt").exists():
        return Activity("starting")
    record = AgentRecord.load(folder) or AgentRecord(turns=len(Episodes(folder)))
    testing = (folder / "panes/post-agent.txt").exists()
    return Activity("testing" if testing else "working", record.turns, record.last_keys)
