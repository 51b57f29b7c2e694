"""A study into findings."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from gepa_terminus.progress.text import count
from gepa_terminus.report.findings import Contender, Entry, Findings, SearchState, Stage, Verdict
from gepa_terminus.report.tally import grouped
from gepa_terminus.rollouts.job import SEARCH
from gepa_terminus.rollouts.keys import Stored, fingerprint, trial_key
from gepa_terminus.rollouts.store import StudyReader
from gepa_terminus.search.compare import name_of_pair, owed_attempts, verdict_on
from gepa_terminus.search.comparison import Comparison
from gepa_terminus.search.families import stored_families
from gepa_terminus.search.journal import HELD_OUT, Notes
from gepa_terminus.search.lineage import SEED
from gepa_terminus.task import TerminalBenchTask

_SETTINGS_OF_THE_SEARCH = ("scoring", "n_attempts")
_MIXED_SETTINGS = "Some tasks ran under several agents, settings or task files, which are counted together."
_UNFINISHED = "A comparison has no verdict yet: it is still running, or the same call will resume it."


def read_study(folder: Path, title: str) -> Findings:
    reader = StudyReader(folder)
    # In this order, so that what a running search adds meanwhile never leaves one naming what the next lacks.
    notes, owed = Notes.read(reader), owed_attempts(reader)
    stored, texts = reader.trials(), reader.candidates()
    families = stored_families(reader)
    candidates = {fingerprint(c.components): c for c in _proposed(notes)} if notes else {}
    searched = [(candidate_id, "") for candidate_id in candidates]
    for row in stored:
        name = f"Candidate {len(candidates)}"
        candidates.setdefault(row.candidate_id, Contender(name, texts[row.candidate_id]))
    stages = _stages_in_search(notes, stored) if notes else {}
    # A search pools its models on purpose. Elsewhere, a rate over two would be the rate of neither.
    others = grouped(
        (row.trial for place, row in enumerate(stored) if place not in stages), lambda t: t.task_id
    )
    by_model = any(len({trial.model_name for trial in trials}) > 1 for trials in others.values())
    keys = [
        (row.candidate_id, row.trial.model_name if by_model and place not in stages else "")
        for place, row in enumerate(stored)
    ]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(searched + keys))}
    rest = Stage.OTHER if notes else Stage.RUN
    entries = [
        Entry(row.trial, numbers[keys[place]], stages.get(place, _comparing(row) or rest))
        for place, row in enumerate(stored)
    ]
    remarks = [_UNFINISHED] if owed else []
    if _mixes_settings([row for row, entry in zip(stored, entries, strict=True) if entry.stage is Stage.RUN]):
        remarks.append(_MIXED_SETTINGS)
    if any(entry.stage is Stage.EARLIER_HELD_OUT and entry.candidate != SEED for entry in entries):
        remarks.append("The held-out tasks have been used before, to test an earlier winner of this search.")
    return Findings(
        title,
        entries,
        [_on_model(candidates[candidate_id], model) for candidate_id, model in numbers],
        in_study=True,
        search=_state(notes, entries) if notes else None,
        verdicts=[
            *_held_out_verdict(notes, entries, families),
            *_comparisons(stored, entries, by_model, owed, families),
        ],
        remarks=remarks,
    )


def _proposed(notes: Notes) -> Iterator[Contender]:
    for number, proposal in enumerate(notes.lineage.proposals):
        name, status = ("Seed", "") if number == SEED else (f"Candidate {number}", str(proposal.status))
        if number == notes.leader:
            status = "winner" if notes.ending else "leader"
        yield Contender(name, proposal.candidate, proposal.parent, status, proposal.reason, proposal.reply)


def _on_model(candidate: Contender, model: str) -> Contender:
    return Contender(f"{candidate.name}, {model}", candidate.components) if model else candidate


def _comparing(row: Stored) -> Stage | None:
    return Stage.COMPARISON if row.purpose.startswith("compare/") else None


def _mixes_settings(rows: list[Stored]) -> bool:
    cells = grouped(
        rows, lambda row: (row.candidate_id, row.purpose, row.trial.task_id, row.trial.model_name)
    )
    return any(len({row.key for row in cell}) > 1 for cell in cells.values())


def _stages_in_search(notes: Notes, stored: list[Stored]) -> dict[int, Stage]:
    """By place in the study, which may also hold trials of other tasks, agents and calls."""
    manifest, ending = notes.manifest, notes.ending
    settings = fingerprint({n: v for n, v in manifest.settings.items() if n not in _SETTINGS_OF_THE_SEARCH})
    texts = {fingerprint(proposal.candidate): proposal.candidate for proposal in notes.lineage.proposals}
    sets = zip((Stage.TRAINING, Stage.VALIDATION, Stage.HELD_OUT), manifest.sets.values(), strict=True)
    stage_of = {task: stage for stage, tasks in sets for task in tasks}
    tested = {SEED, ending.winner} if ending and ending.winner != SEED else set()
    tested_ids = {fingerprint(notes.lineage.proposals[number].candidate) for number in tested}
    winner = notes.lineage.proposals[ending.winner if ending else SEED].candidate
    pair = f"{HELD_OUT}/{name_of_pair((manifest.seed, winner))}"
    pair = pair if any(_pair_of(row.purpose) == pair for row in stored) else HELD_OUT
    stages: dict[int, Stage] = {}
    graded: Counter[str] = Counter()
    for place, (key, candidate_id, purpose, _, trial) in enumerate(stored):
        task = TerminalBenchTask(task_id=trial.task_id, model_name=trial.model_name)
        stage, candidate = stage_of.get(task), texts.get(candidate_id, {})
        digest, departures = manifest.task_digests.get(task.task_id, ""), manifest.departures
        if not stage or key != trial_key(
            candidate, task, digest, settings, purpose, departures.get(task.model_name)
        ):
            continue
        if purpose == SEARCH and stage is not Stage.HELD_OUT:
            stages[place] = stage
        elif purpose.startswith(HELD_OUT):
            # The test takes only so many graded trials, where an earlier test left more, and their faults.
            due = ending and _pair_of(purpose) == pair and graded[key] < ending.test_attempts
            graded[key] += trial.outcome != "ungraded"
            stages[place] = Stage.HELD_OUT if due and candidate_id in tested_ids else Stage.EARLIER_HELD_OUT
    return stages


def _pair_of(purpose: str) -> str:
    return purpose.rpartition("/")[0]


def _state(notes: Notes, entries: list[Entry]) -> SearchState:
    _, validation, test = notes.manifest.sets.values()
    ending = notes.ending
    if ending is None:
        progress = "The search has not finished: it is still running, or the same call will resume it."
    else:
        progress = f"The search ended because {ending.stop_reason}."
        if not test:
            progress += " It had no test set, so nothing shows whether the winner is better on new tasks."
        elif not ending.tested:
            done = sum(e.stage is Stage.HELD_OUT and e.trial.outcome != "ungraded" for e in entries)
            planned = count(2 * ending.test_attempts * len(test), "trial")
            progress += f" The held-out test has not finished: it has {done} of {planned}."
    return SearchState(
        leader=notes.leader,
        finished=ending is not None,
        has_test_set=bool(test),
        progress=progress,
        validation_tasks=len({task.task_id for task in validation}),
        reflection_usage=notes.lineage.reflection_usage,
    )


def _held_out_verdict(
    notes: Notes | None, entries: list[Entry], families: dict[str, str]
) -> Iterator[Verdict]:
    """None before the test is over: one that is read off whenever it looks good is no test."""
    if not (notes and (ending := notes.ending) and ending.tested):
        return
    *_, test = notes.manifest.sets.values()
    sides = [
        [entry.trial for entry in entries if entry.stage is Stage.HELD_OUT and entry.candidate == number]
        for number in (SEED, ending.winner)
    ]
    comparison = Comparison() if ending.winner == SEED else verdict_on(test, sides[0], sides[1], families)
    if test:
        yield Verdict(Stage.HELD_OUT, SEED, ending.winner, comparison)


def _comparisons(
    stored: list[Stored], entries: list[Entry], by_model: bool, owed: Counter[str], families: dict[str, str]
) -> Iterator[Verdict]:
    """Up to 0.2.0, a study did not store its pairs of prompts. They are plain if one side never changed."""
    compared = [(row, entry) for row, entry in zip(stored, entries, strict=True) if _comparing(row)]
    pairs = grouped(compared, lambda it: (_pair_of(it[0].purpose), by_model and it[0].trial.model_name))
    for rows in pairs.values():
        sides: list[dict[int, list[Stored]]] = [{}, {}]
        for row, entry in rows:
            sides[row.purpose.endswith("/candidate")].setdefault(entry.candidate, []).append(row)
        if min(map(len, sides)) != 1 or _mixes_settings([row for row, _ in rows]):
            continue
        for (baseline, before), (candidate, after) in product(*(side.items() for side in sides)):
            shared = {row.trial.task_id for row in before} & {row.trial.task_id for row in after}
            if shared and not any(row.key in owed for row in before + after):
                old, new = ([r.trial for r in side if r.trial.task_id in shared] for side in (before, after))
                yield Verdict(Stage.COMPARISON, baseline, candidate, Comparison.of(old, new, families))
