"""The trajectories that gepa carries around, and the reflective records made from them."""

from collections.abc import Iterable
from typing import Any, NotRequired, TypedDict

from gepa_terminus.reflection.feedback import FAILED, SOLVED, explain
from gepa_terminus.reflection.history import condense
from gepa_terminus.reflection.skills import describe_use
from gepa_terminus.skills import skill_name
from gepa_terminus.task import PROMPT, Candidate
from gepa_terminus.trial import Message, Trial

RECORD_CHARS = 30_000

type Record = dict[str, Any]


class Trajectory(TypedDict):
    messages: list[Message]
    instruction_prompt: str
    failed_reason: str
    success: bool
    task_id: NotRequired[str]
    instruction: NotRequired[str]
    outcome: NotRequired[str]


def trajectory_of(trial: Trial, candidate: Candidate) -> Trajectory:
    transcript = trial.transcript
    return Trajectory(
        messages=transcript.messages,
        instruction_prompt=candidate.get(PROMPT, ""),
        failed_reason=explain(trial, transcript),
        success=trial.outcome == "solved",
        task_id=trial.task_id,
        instruction=trial.instruction,
        outcome=trial.outcome,
    )


def records_for(
    component: str, candidate: Candidate, trajectories: Iterable[Trajectory], budget: int = RECORD_CHARS
) -> list[Record]:
    """One record for each graded trajectory, to improve one component of the candidate by."""
    if component not in candidate:
        raise ValueError(f"The candidate has no component {component!r}. It has {sorted(candidate)}.")
    graded = (trajectory for trajectory in trajectories if trajectory.get("outcome") != "ungraded")
    return [_record(trajectory, component, candidate, budget) for trajectory in graded]


def _record(trajectory: Trajectory, component: str, candidate: Candidate, budget: int) -> Record:
    prompt, skill = candidate.get(PROMPT, ""), skill_name(component)
    use = describe_use(skill, candidate[component], trajectory["messages"]) if skill else ""
    feedback = SOLVED if trajectory["success"] else FAILED + trajectory["failed_reason"]
    room = max(budget - len(feedback) - len(prompt) - len(use), budget // 2)
    history = condense(
        trajectory["messages"], task=trajectory.get("instruction", ""), prompt=prompt, budget=room
    )
    record = {"Message History": history, "Instruction Prompt": prompt, "Feedback": feedback}
    return record | {"Skill Use": use} if use else record
