"""Harbor's trial folders into trials."""

from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat, ValidationError

from gepa_terminus._util.files import read_json, read_text, seconds_between
from gepa_terminus.causes import RULES, Cause
from gepa_terminus.harnesses._agent_output import TrialEnding
from gepa_terminus.harnesses._tampering import disqualified
from gepa_terminus.harnesses._test_output import cause_of_late_tests, first_failure, telling_line
from gepa_terminus.harnesses.docker._faults import excused
from gepa_terminus.harnesses.harbor._checks import failure_to_start, read_checks, read_output
from gepa_terminus.harnesses.harbor._endings import (
    AgentLogs,
    ending_of,
    logged_late_tests,
    logged_outage,
    setup_failure,
)
from gepa_terminus.harnesses.harbor._options import TrialRecord
from gepa_terminus.harnesses.harbor._trajectory import ends_with_done, field, reported_usage
from gepa_terminus.harnesses.harbor._transcript import read_transcript
from gepa_terminus.trial import Check, Trial

_ROUNDING = 1e-6


class RewardKeyError(ValueError):
    """A trial has several rewards, and nothing says which of them counts."""


class Raised(BaseModel):
    exception_type: str
    exception_message: str = ""
    occurred_at: str | None = None


class Graded(BaseModel):
    rewards: dict[str, FiniteFloat] | None = None


class Stage(BaseModel):
    """One run of the agent and the tests: a whole trial, or one step of a multi-step trial."""

    step_name: str = ""
    agent_result: dict[str, Any] | None = None
    verifier_result: Graded | None
    exception_info: Raised | None = None
    agent_execution: dict[str, Any] | None = None
    verifier: dict[str, Any] | None = None

    @property
    def prefix(self) -> str:
        """Of its folders' paths. Building `Path` objects would take longer than reading the files."""
        return self.step_name and f"steps/{self.step_name}/"

    @property
    def rewards(self) -> dict[str, float]:
        return (self.verifier_result and self.verifier_result.rewards) or {}


class Result(Stage):
    """The part of Harbor's result that we use, which all its versions have in common."""

    task_name: str
    config: dict[str, Any] | None = None
    agent_info: dict[str, Any] | None = None
    started_at: str | None = None
    finished_at: str | None = None
    step_results: list[Stage] | None = None

    @property
    def stages(self) -> list[Stage]:
        return self.step_results or [self]

    @property
    def executions(self) -> dict[str, Any]:
        """When the agent started and finished, by the prefix of each stage."""
        return {stage.prefix: stage.agent_execution for stage in self.stages}

    @property
    def stuck_step(self) -> Stage | None:
        """The step that could not be set up, after others that were all graded."""
        *earlier, last = self.stages
        return last if earlier and all(stage.rewards for stage in earlier) and not _agent_ran(last) else None


def is_trial(folder: Path, subfolders: list[str], files: list[str]) -> bool:
    """A job's folder has a config.json and a result.json too."""
    present = [name for name in ("config.json", "result.json") if name in files]
    if "trial.log" in files or (present and "verifier" in subfolders + files):
        return True
    return any("trial_name" in read_json(folder, name) for name in present)


def id_of(folder: Path) -> str:
    """The id that Harbor gave a trial, which its copies share; empty if it has none."""
    return str(read_json(folder, "result.json").get("id") or "")


def read_trial(folder: Path, reward_key: str | None = None) -> Trial:
    record = TrialRecord.load(folder) or TrialRecord()
    try:
        result = Result.model_validate(read_json(folder, "result.json"))
    except ValidationError:
        return _unfinished(folder, record)
    reward = _reward(result, reward_key or record.reward_key, folder)
    stray = _stray_reward(result, reward_key or record.reward_key)
    solved = reward is not None and reward >= 1
    checks: list[Check] = []
    outputs = []
    for stage in result.stages:
        outputs.append("" if solved else read_output(folder, stage.prefix + "verifier"))
        found = read_checks(folder, stage.prefix + "verifier", None if solved else outputs[-1])
        step = stage.step_name
        checks += [c.model_copy(update={"name": f"{step}: {c.name}"}) for c in found] if step else found
    cause, evidence = _judge(result, reward, tuple(checks), outputs, folder, record)
    if stray is not None and RULES[cause].outcome != "ungraded":
        cause, evidence = Cause.TESTS_UNREADABLE, f"the reward was {stray:g}, and a score is from 0 to 1"
    if cause is Cause.TESTS_HUNG:
        reward, checks = 0, []  # The checks that finished are no share of them all.
    model_name = record.model_name or _model_name(result.config, result.agent_info)
    runs = [(s.prefix + "agent", s.agent_result) for s in result.stages if _agent_ran(s)]
    trial = Trial(
        task_id=record.task_id or _task_id(result.config, result.task_name),
        cause=cause,
        evidence=evidence,
        reward=None if RULES[cause].outcome == "ungraded" else reward,
        checks=checks,
        seconds=seconds_between(result.started_at, result.finished_at),
        path=folder,
        model_name=model_name,
        instruction=record.instruction,
        rate_limits=record.rate_limits,
        declared_done=record.declared_done or (not record.metered and _said_done(result, cause, folder)),
        usage=record.usage if record.metered else partial(reported_usage, folder, runs, model_name),
        transcript=partial(read_transcript, folder, result.executions, field(result.agent_info, "name")),
    )
    return excused(disqualified(trial))


def _unfinished(folder: Path, record: TrialRecord) -> Trial:
    """reward.txt may be there, but only result.json says that the tests wrote it."""
    config = read_json(folder, "config.json")
    model_name = record.model_name or _model_name(config, None)
    done = sorted(f"steps/{step.name}/" for step in folder.glob("steps/*"))
    runs = [(part + "agent", None) for part in done or [""]]
    never_ran = record.task_id and record.phase in ("", "start", "environment-start")
    stopped = (
        record.stopped_by if record.stopped_by and RULES[record.stopped_by].outcome == "ungraded" else None
    )
    return Trial(
        task_id=record.task_id or _task_id(config, folder.name.rpartition("__")[0] or folder.name),
        cause=stopped or Cause.UNFINISHED,
        evidence=record.error if stopped else "result.json is missing or malformed",
        path=folder,
        model_name=model_name,
        instruction=record.instruction,
        usage=record.usage
        if record.metered or never_ran
        else partial(reported_usage, folder, runs, model_name),
        transcript=partial(
            read_transcript, folder, dict.fromkeys(done or [""]), field(config, "agent", "name")
        ),
    )


def _task_id(config: Any, task_name: str) -> str:
    """The task's folder. A trial's own name cuts it short, and a package's has an owner in front."""
    name = field(config, "task", "path") or field(config, "task", "name") or task_name
    return str(name).replace("\\", "/").rstrip("/").rpartition("/")[2] or task_name


def _model_name(config: Any, agent_info: Any) -> str:
    parts = (field(agent_info, "model_info", key) for key in ("provider", "name"))
    return str(field(config, "agent", "model_name") or "/".join(map(str, filter(None, parts))))


def _agent_ran(stage: Stage) -> bool:
    return bool(stage.agent_execution or stage.agent_result or stage.rewards or not stage.exception_info)


def _said_done(result: Result, cause: Cause, folder: Path) -> bool:
    # Only Terminus says so, and only a wrong answer makes it worth reading the trajectory.
    if cause is not Cause.WRONG_ANSWER or field(result.agent_info, "name") != "terminus-2":
        return False
    return ends_with_done(folder, result.stages[-1].prefix + "agent")


def _reward(result: Result, key: str | None, folder: Path) -> float | None:
    if result.stuck_step:
        # A step's set-up may need the work of those before. If they fell short, the step is forfeit.
        earned = [_counted(stage.rewards, key, folder) for stage in result.stages[:-1]]
        return sum(earned) / len(result.stages) if min(earned) < 1 else None
    # Harbor's mean leaves out a step that was never graded, which would pass half a task for a whole one.
    if not result.rewards or not all(stage.rewards for stage in result.stages):
        return None
    return _counted(result.rewards, key, folder)


def _default_key(rewards: dict[str, float]) -> str:
    return next(iter(rewards)) if len(rewards) == 1 else "reward"


def _counted(rewards: dict[str, float], key: str | None, folder: Path) -> float:
    key = key or _default_key(rewards)
    if key not in rewards:
        raise RewardKeyError(
            f"{folder} has the rewards {', '.join(sorted(rewards))}, and none called {key!r}. "
            "Name the one that counts with reward_key."
        )
    return min(max(rewards[key], 0), 1)


def _stray_reward(result: Result, key: str | None) -> float | None:
    """A reward outside 0 to 1, which is on some other scale. A mean may hide one step's."""
    for stage in [result, *(result.step_results or [])]:
        rewards = stage.rewards
        reward = rewards.get(key or _default_key(rewards), 0)
        if not -_ROUNDING <= reward <= 1 + _ROUNDING:
            return reward
    return None


def _judge(
    result: Result,
    reward: float | None,
    checks: tuple[Check, ...],
    outputs: list[str],
    folder: Path,
    record: TrialRecord,
) -> TrialEnding:
    if reward is not None and reward >= 1:
        if first_failure(checks) and read_text(folder, "verifier/reward.txt").strip() == "0":
            return Cause.TESTS_UNREADABLE, "a check failed and reward.txt says 0, yet reward.json says solved"
        return Cause.PASSED, f"the reward was {reward:g}"
    endings = _endings(result, folder, record)
    if reward is None and (late := _late_tests(endings, result, outputs[-1], folder)):
        return late
    cause, evidence = _gravest(endings)
    if cause is Cause.SANDBOX and result.stuck_step:
        cause, evidence = (Cause.AGENT_CRASH, evidence) if reward is None else (Cause.WRONG_ANSWER, "")
    if cause is Cause.TESTS_UNREADABLE:
        return cause, failure_to_start(outputs[-1]) or f"{telling_line(outputs[-1])} {evidence}"
    if RULES[cause].outcome == "ungraded":
        return cause, evidence
    if reward is None:
        return Cause.TESTS_UNREADABLE, telling_line(outputs[-1]) or "the result has no reward"
    for stage, output in zip(result.stages, outputs, strict=True):
        unrewarded = not any(stage.rewards.values()) and (stage.step_name or not checks)
        if unrewarded and (line := failure_to_start(output)):
            return Cause.TESTS_UNREADABLE, line
    all_green = checks and f"every reported check passed, but the reward was {reward:g}"
    bare = f"the reward was {reward:g}. {telling_line(outputs[-1])}"
    return cause, evidence or first_failure(checks) or all_green or bare


def _late_tests(endings: list[TrialEnding], result: Result, output: str, folder: Path) -> TrialEnding | None:
    """The ending of a trial whose tests ran out of time, unless a fault had spoilt it before."""
    late = next((ending for ending in endings if ending[0] is Cause.TESTS_TIMEOUT), None)
    before, _ = _gravest([ending for ending in endings if ending[0] is not Cause.TESTS_TIMEOUT])
    if RULES[before].outcome == "ungraded" or not (late := late or logged_late_tests(folder)):
        return None
    transcript = partial(read_transcript, folder, result.executions, native=False)
    return cause_of_late_tests(before, output, transcript), late[1]


def _gravest(endings: list[TrialEnding]) -> TrialEnding:
    """Any fault outweighs an ending that is the agent's own."""
    faults = [ending for ending in endings if RULES[ending[0]].outcome == "ungraded"]
    return (faults or endings or [(Cause.WRONG_ANSWER, "")])[0]


def _endings(result: Result, folder: Path, record: TrialRecord) -> list[TrialEnding]:
    """All that our record, the agent's logs and Harbor's exceptions say of how the trial ended."""
    endings = [(record.stopped_by, record.error)] if record.stopped_by else []
    for stage in [result, *(result.step_results or [])]:
        raised = _raised_in(stage, result, folder, record)
        agent_returned = not raised or raised[0] in (Cause.TESTS_TIMEOUT, Cause.TESTS_UNREADABLE)
        if agent_returned and not record.metered and (unraised := _unraised_in(stage, folder, record)):
            endings.append(_given_replies(unraised, stage))
        if raised:
            endings.append(_given_replies(raised, stage))
    return endings


def _given_replies(ending: TrialEnding, stage: Stage) -> TrialEnding:
    """A model that had answered has a key and a name, so such an error must not end the run."""
    if ending[0] in (Cause.BAD_KEY, Cause.UNKNOWN_MODEL) and field(stage.agent_result, "n_output_tokens"):
        return Cause.PROVIDER, ending[1]
    return ending


def _unraised_in(stage: Stage, folder: Path, record: TrialRecord) -> TrialEnding | None:
    logs = AgentLogs(folder, stage.prefix + "agent", stage.agent_result)
    # Our own trials run on a Harbor that raises, so there only the agent could have left an exit code.
    exited = None if record.task_id else logs.unraised_exit()
    return logs.provider_fault(exited_badly=bool(exited)) or exited


def _raised_in(stage: Stage, result: Result, folder: Path, record: TrialRecord) -> TrialEnding | None:
    raised = stage.exception_info
    if raised is None:
        return None
    name, message = raised.exception_type, raised.exception_message
    if not (_agent_ran(stage) or (stage is result and result.step_results)):
        return setup_failure(name, message)
    graded_at = field(result.stages[-1].verifier, "finished_at")
    if result.rewards and (seconds_between(graded_at, raised.occurred_at) or 0) > 0:
        return None  # Only taking the sandbox down went wrong.
    cause, evidence = ending_of(name, message)
    logs = AgentLogs(folder, stage.prefix + "agent", stage.agent_result, message)
    by_last_line = name == "NonZeroAgentExitCodeError" and cause is not Cause.AGENT_GAVE_ERROR
    if by_last_line and logs.is_quoted(evidence.partition("): ")[2] or evidence):
        cause = Cause.AGENT_GAVE_ERROR
    unexplained = cause in (Cause.AGENT_GAVE_ERROR, Cause.TIMEOUT, Cause.PROVIDER, Cause.RATE_LIMIT)
    if unexplained and not record.metered:
        fault = logs.provider_fault(exited_badly=cause is not Cause.TIMEOUT)
        # Harbor does not know most wordings of a usage limit.
        if fault and (fault[0] is Cause.NO_CREDIT or cause is Cause.AGENT_GAVE_ERROR):
            return fault
        if cause is Cause.AGENT_GAVE_ERROR and logs.never_started():
            return Cause.AGENT_CRASH, evidence
    if cause is Cause.TIMEOUT and not record.stopped_by:
        if record.rate_limits:
            return Cause.RATE_LIMIT, f"{record.rate_limits} calls were refused before the time ran out"
        seconds = seconds_between(
            *(field(stage.agent_execution, key) for key in ("started_at", "finished_at"))
        )
        return logged_outage(folder, seconds) or logs.outage(seconds) or (cause, evidence)
    return cause, evidence
