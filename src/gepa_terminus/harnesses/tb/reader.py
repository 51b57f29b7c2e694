"""`tb` run folders into trials."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from gepa_terminus.causes import RULES, Cause, cause_of_provider_error
from gepa_terminus.harnesses.files import read_json, seconds_between
from gepa_terminus.harnesses.tb.episodes import Episodes, read_test_output, read_transcript
from gepa_terminus.harnesses.tb.record import AgentRecord
from gepa_terminus.harnesses.tb.run_log import RunLog
from gepa_terminus.harnesses.verifier_output import checks_with_messages, first_failure, telling_line
from gepa_terminus.redaction import redact
from gepa_terminus.trial import Check, Trial
from gepa_terminus.usage import Usage

_FAILURE_MODES = {
    "agent_timeout": Cause.TIMEOUT,
    "fatal_llm_parse_error": Cause.INVALID_REPLIES,
    "context_length_exceeded": Cause.CONTEXT_OVERFLOW,
    "output_length_exceeded": Cause.OUTPUT_OVERFLOW,
    "agent_installation_failed": Cause.SANDBOX,
    "unknown_agent_error": Cause.AGENT_CRASH,
    "unknown": Cause.AGENT_CRASH,
}

type Ending = tuple[Cause, str]
type Taken = Callable[[Path, list[str], list[str]], bool]
"""Whether a folder, with these subfolders and files, is another harness's trial."""


class Result(BaseModel):
    """The part of `tb`'s result that we use, which all its versions have in common."""

    task_id: str
    trial_name: str = ""
    instruction: str | None = None
    is_resolved: bool | None
    failure_mode: str | None = None
    parser_results: dict[str, str] | None = None
    total_input_tokens: int | None = None
    total_output_tokens: int | None = None
    trial_started_at: str | None = None
    trial_ended_at: str | None = None


def parse_result(entry: Any) -> Result | None:
    try:
        return Result.model_validate(entry)
    except ValidationError:
        return None


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = RunLog(path)
        self.model_name = str(read_json(path, "run_metadata.json").get("model_name") or "")

    def listed_results(self) -> list[Result]:
        """The run's own list, which alone has the trials whose container never started."""
        entries = read_json(self.path, "results.json").get("results")
        return list(filter(None, map(parse_result, entries))) if isinstance(entries, list) else []


def read_trials(root: Path, taken: Taken = lambda *_: False) -> list[Trial]:
    """Every trial below `root`, each once, though both its folder and its run's list tell of it."""
    runs: dict[Path, RunFolder] = {}
    folders, listed = _find(root, taken)
    trials = []
    for folder in folders:
        result = parse_result(read_json(folder, "results.json"))
        name = result.trial_name if result else folder.name
        # Old trial names repeat from run to run, so a folder belongs to the nearest list above it.
        owner = next((run for run in folder.parents if name in listed.get(run, ())), None)
        entry = listed[owner].pop(name) if owner else None
        run_path = owner or folder.parent.parent
        run = runs.get(run_path) or runs.setdefault(run_path, RunFolder(run_path))
        result = result or entry or next((r for r in run.listed_results() if r.trial_name == name), None)
        trials.append(read_trial(result, folder, run) if result else unfinished_trial(folder))
    for run_path, results in listed.items():
        run = RunFolder(run_path)
        trials += [
            read_trial(result, run_path / result.task_id / name, run) for name, result in results.items()
        ]
    return sorted(trials, key=lambda trial: (str(trial.path), trial.task_id))


def _find(root: Path, taken: Taken) -> tuple[list[Path], dict[Path, dict[str, Result]]]:
    folders, listed = [], {}
    for parent, subfolders, files in os.walk(root):
        folder = Path(parent)
        content = read_json(folder, "results.json") if "results.json" in files else {}
        if "results" in content:
            listed[folder] = {result.trial_name: result for result in RunFolder(folder).listed_results()}
        elif "is_resolved" in content or {"panes", "agent-logs"} <= set(subfolders):
            folders.append(folder)
            subfolders.clear()  # The agent could write below here, so nothing there is a verdict.
        elif taken(folder, subfolders, files):
            subfolders.clear()
    return folders, listed


def unfinished_trial(folder: Path, task_id: str = "", evidence: str = "") -> Trial:
    record = AgentRecord.load(folder)
    return Trial(
        task_id=task_id or folder.name.partition("-of-")[0].rpartition(".")[0] or folder.name,
        cause=Cause.UNFINISHED,
        evidence=evidence or "results.json is missing or malformed",
        path=folder,
        usage=record.usage if record else partial(_logged_usage, folder, "", Usage()),
        transcript=partial(read_transcript, folder),
    )


def read_trial(result: Result, folder: Path, run: RunFolder) -> Trial:
    record = AgentRecord.load(folder)
    verdicts = {
        name: status == "passed"
        for name, status in (result.parser_results or {}).items()
        if not (status == "passed" and name.startswith("["))  # tb takes "SKIPPED [1] ..." for a passed test.
    }
    output = "" if result.is_resolved and verdicts else read_test_output(folder)
    checks = checks_with_messages(verdicts, output)
    cause, evidence = _judge(result, checks, output, folder, run, record)
    started = (
        result.trial_started_at or result.is_resolved is not None or (folder / "panes/pre-agent.txt").exists()
    )
    estimate = Usage(
        input_tokens=result.total_input_tokens or 0,
        output_tokens=result.total_output_tokens or 0,
        cost=None if started else 0,
    )
    return Trial(
        task_id=result.task_id,
        cause=cause,
        evidence=evidence,
        checks=checks,
        seconds=seconds_between(result.trial_started_at, result.trial_ended_at),
        path=folder if folder.is_dir() else run.path,
        model_name=record.model_name if record else run.model_name,
        instruction=redact(result.instruction or ""),
        declared_done=(record or Episodes(folder)).declared_done,
        usage=record.usage if record else partial(_logged_usage, folder, run.model_name, estimate),
        transcript=partial(read_transcript, folder),
    )


def _logged_usage(folder: Path, model_name: str, estimate: Usage) -> Usage:
    return Episodes(folder).usage(model_name, estimate)


def _judge(
    result: Result,
    checks: tuple[Check, ...],
    output: str,
    folder: Path,
    run: RunFolder,
    record: AgentRecord | None,
) -> Ending:
    if result.is_resolved and result.parser_results != {}:  # To tb, all of no tests have passed.
        return Cause.PASSED, f"{len(checks)} of {len(checks)} checks" if checks else ""
    if record:
        cause, evidence = record.stopped_by or Cause.WRONG_ANSWER, record.error
    else:
        cause, evidence = _infer_ending(result, folder, run.log)
    if RULES[cause].outcome == "ungraded" and cause is not Cause.AGENT_CRASH:
        return cause, evidence
    if result.failure_mode == "unknown_agent_error" and result.is_resolved is None:
        agent_ran = record or result.trial_started_at or (folder / "panes/post-agent.txt").exists()
        error = run.log.harness_error(result.task_id, result.trial_name)
        return Cause.AGENT_CRASH if agent_ran else Cause.SANDBOX, error or "tb kept no result for the trial"
    if result.is_resolved is not False:
        late = result.failure_mode == "test_timeout"
        return Cause.TESTS_TIMEOUT if late else Cause.TESTS_UNREADABLE, telling_line(output)
    return cause, evidence or first_failure(checks)


def _infer_ending(result: Result, folder: Path, log: RunLog) -> Ending:
    """How an agent that keeps no record of ours ended. `tb` books a provider's fault as the agent's."""
    cause = _FAILURE_MODES.get(result.failure_mode or "", Cause.WRONG_ANSWER)
    episodes = Episodes(folder)
    raised = log.agent_error(result.task_id) if cause is Cause.AGENT_CRASH else None
    if raised and "hit max_tokens limit" in raised:
        return Cause.OUTPUT_OVERFLOW, raised
    if episodes.unanswered and cause is not Cause.INVALID_REPLIES:
        if error := episodes.last_error:
            return cause_of_provider_error(error), error
        if raised == "":  # The one error that Terminus raises without a text.
            return Cause.CONTEXT_OVERFLOW, ""
        if RULES[cause].outcome == "ungraded" or cause in (Cause.TIMEOUT, Cause.WRONG_ANSWER):
            if log.provider_error:
                return cause_of_provider_error(log.provider_error), log.provider_error
            if cause is Cause.AGENT_CRASH:
                return Cause.PROVIDER, "the last model call got no reply"
    if cause is Cause.WRONG_ANSWER and len(episodes) == 50 and not episodes.declared_done:
        return Cause.TURN_LIMIT, "all 50 were used"  # Terminus 1's default, which tb does not report.
    return cause, raised or ""
