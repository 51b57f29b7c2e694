"""`tb` run folders into trials."""

import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, Field, ValidationError, model_validator

from gepa_terminus._util.files import read_json, read_text, seconds_between
from gepa_terminus._util.redaction import redact
from gepa_terminus.causes import RULES, Cause, cause_of_provider_error
from gepa_terminus.harnesses._agent_output import TrialEnding
from gepa_terminus.harnesses._agent_run import AgentRecord
from gepa_terminus.harnesses._tampering import disqualified
from gepa_terminus.harnesses._test_output import (
    cause_of_late_tests,
    checks_with_messages,
    first_failure,
    telling_line,
)
from gepa_terminus.harnesses.docker._faults import excused
from gepa_terminus.harnesses.tb._episodes import Episodes
from gepa_terminus.harnesses.tb._logs import FAILURE_MODES, RunLog, fault_on_screen
from gepa_terminus.harnesses.tb._transcript import episode_transcript, read_test_output, read_transcript
from gepa_terminus.trial import Check, Trial
from gepa_terminus.usage import Usage

_FOLDER_NAME = re.compile(r"[^./\0][^/\0]{0,250}")
_TRIAL_FOLDERS = {"panes", "sessions", "agent-logs"}
_NAME_AND_MESSAGE = re.compile(r"([^\[ ]+(?:\[.*?\])?) - ")
_RENAMED_LIST = re.compile(r"(?!results\.json$).*results.*\.json")
_CLOCK_SLACK_SECONDS = 1

type Listed = dict[str, Result | None]
type Taken = Callable[[Path, list[str], list[str]], bool]
"""Whether a folder, with these subfolders and files, is another harness's trial."""


class Result(BaseModel):
    """The part of `tb`'s result that we use, which all its versions have in common."""

    id: str | int | None = Field(default=None, validation_alias=AliasChoices("id", "uuid"))
    task_id: str = Field(pattern=r"^[^./\x00][^/\x00]{0,199}$")
    trial_name: str = ""
    instruction: str | None = None
    is_resolved: bool | None
    failure_mode: str | None = None
    parser_results: dict[str, str] | None = None
    total_input_tokens: int | None = Field(default=None, ge=0)
    total_output_tokens: int | None = Field(default=None, ge=0)
    trial_started_at: str | None = None
    trial_ended_at: str | None = None
    agent_started_at: str | None = None
    agent_ended_at: str | None = None
    test_started_at: str | None = None
    test_ended_at: str | None = None

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.is_resolved and "failed" in (self.parser_results or {}).values():
            raise ValueError("it is resolved, and has a failed check")
        return self

    @property
    def agent_seconds(self) -> float | None:
        return seconds_between(self.agent_started_at, self.agent_ended_at)

    @property
    def verdicts(self) -> dict[str, bool]:
        verdicts: dict[str, bool] = {}
        for name, status in (self.parser_results or {}).items():
            if status == "passed" and name.startswith("["):  # tb takes "SKIPPED [1] ..." for a passed test.
                continue
            # tb leaves a part of the message in the name of an error, or where the message has a dash.
            if status != "passed" and (match := _NAME_AND_MESSAGE.match(name)):
                name = match[1]
            verdicts[name] = verdicts.get(name, True) and status == "passed"
        return verdicts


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

    @cached_property
    def listed(self) -> Listed:
        """The run's own list, by trial name. It alone has the trials whose container never started."""
        return _listed_in(read_json(self.path, "results.json"))


def _listed_in(*contents: dict[str, Any]) -> Listed:
    listed = {}
    lists = [content["results"] for content in contents if isinstance(content.get("results"), list)]
    for number, entry in enumerate(chain.from_iterable(lists)):
        if isinstance(entry, dict) and entry.keys() & {"trial_name", "is_resolved"}:
            name = entry.get("trial_name")
            usable = isinstance(name, str) and _FOLDER_NAME.fullmatch(name) and name not in listed
            listed[str(name) if usable else f"entry-{number}"] = parse_result(entry)
    return listed


def read_trials(root: Path, taken: Taken = lambda *_: False) -> list[Trial]:
    """Every trial below `root`, each once, though its folder, its run's list and their copies tell of it.

    `root` may be a file: a run's list under another name is read alone, and any other stands for its folder.
    """
    run_at = cache(lambda path: RunFolder(Path(path)))
    folders, listed = _find_from_file(root, taken) if root.is_file() else _find(root, taken)
    found = []
    for folder, result in sorted(folders.items(), key=lambda item: len(str(item[0]))):
        name = result.trial_name if result else folder.name
        # Old trial names repeat from run to run, so a folder belongs to the nearest list above it.
        owner = next((run for run in _above(folder) if name in listed.get(run, ())), None)
        entry = listed[owner].pop(name) if owner else None
        run = run_at(owner or str(folder).rsplit("/", 2)[0] or "/")
        found.append((result or entry or run.listed.get(name), folder, run))
    for path in sorted(listed, key=len):
        run = run_at(path)
        for name, result in listed[path].items():
            found.append((result, run.path.joinpath(result.task_id if result else "", name), run))
    trials: dict[object, Trial] = {}
    # Of copies the first stands: one with a folder before one without, and then the shortest path.
    for result, folder, run in found:
        key = (result.id, result.task_id) if result and result.id else folder
        if key not in trials:
            trials[key] = read_trial(result, folder, run) if result else unfinished_trial(folder)
    return sorted(trials.values(), key=lambda trial: (str(trial.path), trial.task_id))


def _above(folder: Path) -> Iterator[str]:
    path = str(folder)
    while path := path.rpartition("/")[0]:
        yield path


def _find(root: Path, taken: Taken) -> tuple[dict[Path, Result | None], dict[str, Listed]]:
    """The trial folders with their results, and the lists of the run folders."""
    folders, listed = {}, {}
    for folder, subfolders, files in root.walk():
        content = read_json(folder, "results.json") if "results.json" in files else {}
        if "is_resolved" in content or len(_TRIAL_FOLDERS.intersection(subfolders + files)) > 1:
            folders[folder] = parse_result(content)
            subfolders.clear()  # The agent could write below here, so nothing there is a verdict.
        elif "results" not in content and taken(folder, subfolders, files):
            subfolders.clear()
        else:
            renamed = [read_json(folder, name) for name in sorted(filter(_RENAMED_LIST.fullmatch, files))]
            if results := _listed_in(content, *renamed):
                listed[str(folder)] = results
    return folders, listed


def _find_from_file(file: Path, taken: Taken) -> tuple[dict[Path, Result | None], dict[str, Listed]]:
    results = file.name != "results.json" and _listed_in(read_json(file.parent, file.name))
    return ({}, {str(file.parent): results}) if results else _find(file.parent, taken)


def _record_in(folder: Path) -> AgentRecord | None:
    """None too where the agent worked and no call came through us, since it has a way of its own."""
    record = AgentRecord.load(folder)
    unseen = record and not record.opening and (record.last_keys or Episodes(folder))
    return None if unseen else record


def unfinished_trial(folder: Path, task_id: str = "", evidence: str = "") -> Trial:
    record = _record_in(folder)
    return Trial(
        task_id=task_id or redact(re.sub(r"\.\d+-of-\d+.*", "", folder.name)),
        cause=Cause.UNFINISHED,
        evidence=evidence or "results.json is missing or malformed",
        path=folder,
        model_name=record.model_name if record else "",
        usage=record.usage if record else partial(_logged_usage, folder, "", Usage()),
        transcript=partial(read_transcript, folder),
    )


def read_trial(result: Result, folder: Path, run: RunFolder) -> Trial:
    record = _record_in(folder)
    verdicts = result.verdicts
    output = "" if result.is_resolved and verdicts else read_test_output(folder)
    checks = checks_with_messages(verdicts, output)
    cause, evidence = _judge(result, checks, output, folder, run, record)
    started = result.is_resolved is not None or _sandbox_started(result, folder)
    estimate = Usage(
        input_tokens=result.total_input_tokens or 0,
        # No call is without input, so output alone is some total, which must not be priced.
        output_tokens=(result.total_input_tokens and result.total_output_tokens) or 0,
        cost=None if started else 0,
    )
    trial = Trial(
        task_id=result.task_id,
        cause=cause,
        evidence=evidence,
        checks=checks,
        seconds=seconds_between(result.trial_started_at, result.trial_ended_at),
        path=folder if folder.is_dir() else run.path,
        model_name=record.model_name if record else run.model_name,
        instruction=redact(result.instruction or ""),
        rate_limits=record.rate_limits if record else 0,
        declared_done=(record or Episodes(folder)).declared_done,
        usage=record.usage if record else partial(_logged_usage, folder, run.model_name, estimate),
        transcript=partial(read_transcript, folder, result.agent_seconds),
    )
    return excused(disqualified(trial))


def _sandbox_started(result: Result, folder: Path) -> bool:
    return bool(result.trial_started_at) or bool(read_text(folder, "panes/pre-agent.txt"))


def _logged_usage(folder: Path, model_name: str, estimate: Usage) -> Usage:
    return Episodes(folder).usage(model_name, estimate)


def _judge(
    result: Result,
    checks: tuple[Check, ...],
    output: str,
    folder: Path,
    run: RunFolder,
    record: AgentRecord | None,
) -> TrialEnding:
    if result.is_resolved and result.parser_results != {}:  # To tb, all of no tests have passed.
        return Cause.PASSED, f"{len(checks)} of {len(checks)} checks" if checks else ""
    if record:
        cause, evidence = record.stopped_by or Cause.WRONG_ANSWER, record.error
    else:
        episodes = Episodes(folder)
        reported = None if episodes else _reported_on_screen(result, folder)
        cause, evidence = reported or _infer_ending(result, episodes, run.log)
    if RULES[cause].outcome == "ungraded" and cause is not Cause.AGENT_CRASH:
        return cause, evidence
    if result.failure_mode == "unknown_agent_error" and result.is_resolved is None:
        agent_ran = record or _sandbox_started(result, folder)
        error = run.log.harness_error(result.task_id, result.trial_name)
        return Cause.AGENT_CRASH if agent_ran else Cause.SANDBOX, error or "tb kept no result for the trial"
    if result.is_resolved is not False:
        if _tests_timed_out(result, run.log):
            return cause_of_late_tests(cause, output, partial(episode_transcript, folder)), telling_line(
                output
            )
        return Cause.TESTS_UNREADABLE, telling_line(output)
    return cause, evidence or first_failure(checks)


def _tests_timed_out(result: Result, log: RunLog) -> bool:
    if result.failure_mode == "test_timeout":
        return True
    limit = log.missed_test_limit(result.task_id)
    used = seconds_between(result.test_started_at, result.test_ended_at)
    # The log may speak of another attempt at the task.
    return limit is not None and (used is None or used >= limit - _CLOCK_SLACK_SECONDS)


def _reported_on_screen(result: Result, folder: Path) -> TrialEnding | None:
    timed_out = result.failure_mode == "agent_timeout"
    return fault_on_screen(folder, timed_out=timed_out, counted_tokens=bool(result.total_output_tokens))


def _infer_ending(result: Result, episodes: Episodes, log: RunLog) -> TrialEnding:
    """How an agent that keeps no record of ours ended. `tb` books a provider's fault as the agent's."""
    cause = FAILURE_MODES.get(result.failure_mode or "", Cause.WRONG_ANSWER)
    raised = log.agent_error(result.task_id) if cause is Cause.AGENT_CRASH else None
    if raised and "hit max_tokens limit" in raised:
        return Cause.OUTPUT_OVERFLOW, raised
    # The agent can write to its episodes, but not to the result or the log, so one of those must agree.
    may_be_provider = cause is Cause.AGENT_CRASH or (
        cause in (Cause.TIMEOUT, Cause.WRONG_ANSWER) and not log.rules_out_provider_error
    )
    if may_be_provider and episodes.unanswered:
        if error := episodes.last_error:
            return cause_of_provider_error(error), error
        if episodes.cut_off:
            return Cause.OUTPUT_OVERFLOW, ""
        if raised == "":  # The one error that Terminus raises without a text.
            return Cause.CONTEXT_OVERFLOW, ""
        if error := raised if raised and raised.startswith("litellm.") else log.provider_error:
            return cause_of_provider_error(error), error
        if cause is Cause.AGENT_CRASH and not raised:
            return Cause.PROVIDER, "the last model call got no reply"
    if cause is Cause.WRONG_ANSWER and len(episodes) == 50 and not episodes.declared_done:
        return Cause.TURN_LIMIT, "all 50 were used"  # Terminus 1's default, which tb does not report.
    if cause is Cause.TIMEOUT and (limit := log.missed_agent_limit(result.task_id)):
        # tb gives one command's own limit, 180 s by default, the label of the agent's.
        used = result.agent_seconds
        if used is not None and used < limit - _CLOCK_SLACK_SECONDS:
            return (
                Cause.AGENT_GAVE_ERROR,
                f"a command hit its own limit, {used:.0f} s into the agent's {limit:g} s",
            )
    return cause, raised or ""
