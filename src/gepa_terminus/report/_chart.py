"""The points of score against spend. The page draws them."""

from itertools import accumulate, pairwise
from typing import Any

from gepa_terminus._util.text import count, duration, percent, plain
from gepa_terminus.report._findings import ALL_ITS_TASKS, Findings, Stage
from gepa_terminus.report._tally import Tally
from gepa_terminus.trial import Trial

_MOST_CURVES = 6


def chart_of(findings: Findings) -> dict[str, Any] | None:
    several = len(findings.stages.get(Stage.RUN, ())) > 1
    if findings.search or (findings.in_study and several and findings.ranking_tasks):
        return _progress(findings)
    return _allowance(findings)


def _progress(findings: Findings) -> dict[str, Any] | None:
    """Each candidate at what the search had spent when the candidate had run its tasks."""
    entries = [e for e in findings.entries if e.stage in (findings.ranking_stage, Stage.TRAINING)]
    in_dollars = bool(Tally(entry.trial for entry in entries).usage.cost)
    spent = accumulate((entry.trial.usage.cost or 0) if in_dollars else 1 for entry in entries)
    reached: dict[int, float] = {}
    begun: dict[int, float] = {}
    seen = set()
    for (trial, number, *_), total in zip(entries, spent, strict=True):
        begun.setdefault(number, total)
        counts = not findings.standings[number].rate or trial.task_id in findings.ranking_tasks
        if counts and trial.outcome != "ungraded" and (number, trial.task_id) not in seen:
            seen.add((number, trial.task_id))
            reached[number] = total
    for child, parent in pairwise(number for number in findings.trunk if number in reached):
        # An ancestor may run on after its child has begun, and the line must not turn back.
        reached[parent] = min(reached[parent], begun[child], reached[child])
    points = [_point(findings, number) | {"x": total} for number, total in reached.items()]
    if findings.search:
        caption = (
            "Solve rate on the validation tasks, with its 95% interval. The search chose by these tasks, so "
        )
        caption += "only the held-out test can show a gain."
    else:
        shared = count(len(findings.ranking_tasks), "task")
        caption = f"Solve rate, with its 95% interval, on the {shared} that these candidates have in common."
    if any(point["estimate"] is not None for point in points):
        caption += " A ring is an estimate: for each task that it did not run, its nearest ancestor's result."
    if any(not point["rate"] and point["estimate"] is None for point in points):
        caption += " A tick at the bottom ran only some of the tasks, and has no score."
    axis = "Spent on trials" if in_dollars else "Trials run"
    chart = {"kind": "progress", "caption": caption, "axis": axis, "dollars": in_dollars, "points": points}
    return chart if points else None


def _point(findings: Findings, number: int) -> dict[str, Any]:
    candidate, (_, rate, coverage) = findings.candidates[number], findings.standings[number]
    name, on_trunk = plain(candidate.name), number in findings.trunk
    estimate = _estimate(findings, number) if on_trunk and not rate else None
    about = "" if estimate is None else f"about {percent(estimate)}, "
    return {
        "number": number,
        "name": name.replace("Candidate ", "#"),
        "status": candidate.status,
        "label": f"{name}: {rate or f'{about}ran only {coverage}'}",
        "trunk": on_trunk,
        "rate": rate and rate._asdict(),
        "estimate": estimate,
    }


def _estimate(findings: Findings, number: int) -> float | None:
    """A partly validated candidate's solve rate, with each gap filled by its nearest ancestor's trials."""
    nearest: dict[str, Tally] = {}
    for ancestor in reversed(findings.line_of(number)):
        by_task = findings.standings[ancestor].tally.by_task
        nearest |= {task_id: tally for task_id, tally in by_task.items() if tally.graded}
    rate = Tally(trial for tally in nearest.values() for trial in tally.graded).rate
    return rate.value if rate and findings.standings[0].rate else None


def _allowance(findings: Findings) -> dict[str, Any] | None:
    """The solve rate if each trial had been stopped at some cost, or where that is unknown, at some time."""
    tallies = [
        (findings.candidates[score.candidate].name, score.tally)
        for score in findings.scores
        if score.scope != ALL_ITS_TASKS
    ]
    tallies = sorted((pair for pair in tallies if pair[1].graded), key=lambda pair: -len(pair[1].graded))[
        :_MOST_CURVES
    ]
    graded = Tally(trial for _, tally in tallies for trial in tally.graded)
    in_dollars = bool(graded.usage.cost)
    if len(graded.trials) < 2 or not graded.solved:
        return None
    if not in_dollars and any(trial.seconds is None for trial in graded.trials):
        return None
    curves = [{"name": plain(name), "points": _curve(tally, in_dollars)} for name, tally in tallies]
    unit = "cost" if in_dollars else "time"
    return {
        "kind": "allowance",
        "caption": f"The solve rate of graded trials if each had been stopped at this {unit}. Where the "
        "line is flat, spending more solved nothing more.",
        "axis": "Spent on one trial" if in_dollars else "Minutes spent on one trial",
        "dollars": in_dollars,
        "curves": curves,
    }


def _curve(tally: Tally, in_dollars: bool) -> list[dict[str, Any]]:
    def spend(trial: Trial) -> float:
        return (trial.usage.cost or 0) if in_dollars else (trial.seconds or 0) / 60

    points, rate = [{"x": 0.0, "y": 0.0, "label": "Nothing spent"}], 0.0
    for trial in sorted(tally.graded, key=spend):
        weight = 1 / len(tally.by_task[trial.task_id].graded) / len(tally.graded_tasks)
        rate += weight * (trial.outcome == "solved")
        spent = trial.usage.dollars if in_dollars else duration(trial.seconds)
        points.append({"x": spend(trial), "y": rate, "label": f"{percent(rate)} within {spent}"})
    return points
