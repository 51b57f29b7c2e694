"""A study, or run folders, into findings."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path

from gepa_terminus._comparison import Comparison, verdict_on
from gepa_terminus._util.hashing import hash_of
from gepa_terminus._util.text import count
from gepa_terminus.harnesses._origin import Origin
from gepa_terminus.harnesses._reading import origin_of, read_run
from gepa_terminus.report._findings import Contender, Entry, Findings, Judgment, SearchState, Stage, Verdict
from gepa_terminus.report._tally import grouped
from gepa_terminus.study._checkpoint import SEED, Checkpoint, Decision
from gepa_terminus.study._looks import Looks
from gepa_terminus.study._rekeying import of_harness
from gepa_terminus.study._store import Purpose, StoredTrial, StudyReader, name_of_pair, trial_key
from gepa_terminus.task import TerminalBenchTask

_MIXED_SETTINGS = "Some tasks ran under several agents, settings or task files, which are counted together."
_UNFINISHED = "A comparison has no verdict yet: it is still running, or the same call will resume it."

_NO_MODEL = "Some runs do not name their model, so each folder of them has a solve rate of its own."


def read_study(folder: Path, title: str) -> Findings:
    reader = StudyReader(folder)
    # In this order, so that what a running search adds meanwhile never leaves one naming what the next lacks.
    checkpoint, owed, tests = Checkpoint.read(reader), reader.owed_attempts(), Looks.read_all(reader)
    held_out = tests.pop(Purpose.HELD_OUT, None)
    stored, texts = reader.trials(), reader.candidates()
    families = reader.families()
    candidates = {hash_of(c.components): c for c in _proposed(checkpoint)} if checkpoint else {}
    searched = [(candidate_id, "") for candidate_id in candidates]
    for row in stored:
        name = f"Candidate {len(candidates)}"
        candidates.setdefault(row.candidate_id, Contender(name, texts[row.candidate_id]))
    stages = _stages_in_search(checkpoint, stored, held_out) if checkpoint else {}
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
    rest = Stage.OTHER if checkpoint else Stage.RUN
    entries = [
        Entry(row.trial, numbers[keys[place]], stages.get(place, _comparing(row) or rest))
        for place, row in enumerate(stored)
    ]
    remarks = [_UNFINISHED] if owed else []
    if _mixes_settings([row for row, entry in zip(stored, entries, strict=True) if entry.stage is Stage.RUN]):
        remarks.append(_MIXED_SETTINGS)
    if any(entry.stage is Stage.EARLIER_HELD_OUT and entry.candidate != SEED for entry in entries):
        remarks.append("The held-out tasks have been used before, to test an earlier winner of this search.")
    verdicts = list(_held_out_verdict(checkpoint, entries, families, held_out.verdict if held_out else None))
    for ids, model, comparison in _comparisons(stored, by_model, owed, families, tests.values()):
        baseline, candidate = (numbers.setdefault((it, model), len(numbers)) for it in ids)
        verdicts.append(Verdict(Stage.COMPARISON, baseline, candidate, comparison))
    races, losses = _judgments(checkpoint, entries) if checkpoint else ({}, {})
    return Findings(
        title,
        entries,
        [_on_model(candidates[candidate_id], model) for candidate_id, model in numbers],
        in_study=True,
        search=_state(checkpoint, entries) if checkpoint else None,
        verdicts=verdicts,
        remarks=remarks,
        races=races,
        losses=losses,
    )


def _proposed(checkpoint: Checkpoint) -> Iterator[Contender]:
    for number, proposal in enumerate(checkpoint.lineage.proposals):
        name, status = ("Seed", "") if number == SEED else (f"Candidate {number}", str(proposal.status))
        if number == checkpoint.leader:
            status = "winner" if checkpoint.ending else "leader"
        yield Contender(
            name,
            proposal.candidate,
            proposal.parent,
            status,
            proposal.reason,
            proposal.reply,
            proposal.merged_with,
            proposal.is_alternative,
            proposal.pattern,
        )


def _judgments(
    checkpoint: Checkpoint, entries: list[Entry]
) -> tuple[dict[int, list[Judgment]], dict[int, Judgment]]:
    """The decisions of each candidate's races, and those between the winner and the other accepted ones."""
    train, validation, _ = checkpoint.manifest.sets.values()
    tasks = train + validation
    searched = [i for i, entry in enumerate(entries) if entry.stage in (Stage.TRAINING, Stage.VALIDATION)]
    # Faults come last, since they count only where a candidate is blamed for them.
    searched.sort(key=lambda i: entries[i].trial.outcome == "ungraded")
    cells = grouped(
        searched, lambda i: (entries[i].candidate, entries[i].trial.task_id, entries[i].trial.model_name)
    )

    def judged(number: int, decision: Decision) -> Judgment:
        trials: dict[str, tuple[list[int], list[int]]] = {}
        for place, counts in decision.trials.items():
            task = tasks[place]
            sides = trials.setdefault(task.task_id, ([], []))
            for side, candidate, n_trials in zip(sides, (number, decision.rival), counts, strict=True):
                side += cells.get((candidate, task.task_id, task.model_name), [])[:n_trials]
        return Judgment(decision, trials, {tasks[i].task_id: it for i, it in decision.chances.items()})

    proposals = list(enumerate(checkpoint.lineage.proposals))
    races = {number: [judged(number, it) for it in proposal.decisions] for number, proposal in proposals}
    lost = [(number, it.against_winner) for number, it in proposals if checkpoint.ending]
    return races, {number: judged(number, decision) for number, decision in lost if decision}


def _on_model(candidate: Contender, model: str) -> Contender:
    return Contender(f"{candidate.name}, {model}", candidate.components) if model else candidate


def _comparing(row: StoredTrial) -> Stage | None:
    return Stage.COMPARISON if row.purpose.startswith(Purpose.COMPARE) else None


def _mixes_settings(rows: list[StoredTrial]) -> bool:
    cells = grouped(
        rows, lambda row: (row.candidate_id, row.purpose, row.trial.task_id, row.trial.model_name)
    )
    return any(len({row.key for row in cell}) > 1 for cell in cells.values())


def _stages_in_search(
    checkpoint: Checkpoint, stored: list[StoredTrial], test: Looks | None
) -> dict[int, Stage]:
    """By place in the study, which may also hold trials of other tasks, agents and calls."""
    manifest, ending = checkpoint.manifest, checkpoint.ending
    settings = hash_of(of_harness(manifest.settings))
    texts = {hash_of(proposal.candidate): proposal.candidate for proposal in checkpoint.lineage.proposals}
    sets = zip((Stage.TRAINING, Stage.VALIDATION, Stage.HELD_OUT), manifest.sets.values(), strict=True)
    stage_of = {task: stage for stage, tasks in sets for task in tasks}
    tested = {SEED, ending.winner} if ending and ending.winner != SEED else set()
    tested_ids = {hash_of(checkpoint.lineage.proposals[number].candidate) for number in tested}
    winner = checkpoint.lineage.proposals[ending.winner if ending else SEED].candidate
    pair = f"{Purpose.HELD_OUT}/{name_of_pair((manifest.seed, winner))}"
    pair = pair if any(_pair_of(row.purpose) == pair for row in stored) else Purpose.HELD_OUT
    adaptive = test and ending and (test.verdict or not ending.tested)
    stages: dict[int, Stage] = {}
    graded: Counter[str] = Counter()
    for place, (key, candidate_id, purpose, _, trial) in enumerate(stored):
        task = TerminalBenchTask(task_id=trial.task_id, model_name=trial.model_name)
        stage, candidate = stage_of.get(task), texts.get(candidate_id, {})
        digest, differences = manifest.task_digests.get(task.task_id, ""), manifest.differences
        if not stage or key != trial_key(
            candidate, task, digest, settings, purpose, differences.get(task.model_name)
        ):
            continue
        if purpose == Purpose.SEARCH and stage is not Stage.HELD_OUT:
            stages[place] = stage
        elif purpose.startswith(Purpose.HELD_OUT):
            # A fixed test took only so many graded trials, where an earlier one left more, and their faults.
            due = ending and _pair_of(purpose) == pair and (adaptive or graded[key] < ending.test_attempts)
            graded[key] += trial.outcome != "ungraded"
            stages[place] = Stage.HELD_OUT if due and candidate_id in tested_ids else Stage.EARLIER_HELD_OUT
    return stages


def _pair_of(purpose: str) -> str:
    return purpose.rpartition("/")[0]


def _state(checkpoint: Checkpoint, entries: list[Entry]) -> SearchState:
    _, validation, test = checkpoint.manifest.sets.values()
    ending = checkpoint.ending
    if ending is None:
        progress = "The search has not finished: it is still running, or the same call will resume it."
    else:
        progress = f"The search ended because {ending.stop_reason}."
        if not test:
            progress += " It had no test set, so nothing shows whether the winner is better on new tasks."
        elif not ending.tested:
            done = sum(e.stage is Stage.HELD_OUT and e.trial.outcome != "ungraded" for e in entries)
            progress += f" The held-out test has not finished: it has {count(done, 'trial')} so far."
    return SearchState(
        leader=checkpoint.leader,
        finished=ending is not None,
        has_test_set=bool(test),
        progress=progress,
        validation_tasks=len({task.task_id for task in validation}),
        reflection_usage=checkpoint.lineage.reflection_usage,
    )


def _held_out_verdict(
    checkpoint: Checkpoint | None, entries: list[Entry], families: dict[str, str], kept: Comparison | None
) -> Iterator[Verdict]:
    """None before the test is over: one that is read off whenever it looks good is no test."""
    if not (checkpoint and (ending := checkpoint.ending) and ending.tested):
        return
    *_, test = checkpoint.manifest.sets.values()
    sides = [
        [entry.trial for entry in entries if entry.stage is Stage.HELD_OUT and entry.candidate == number]
        for number in (SEED, ending.winner)
    ]
    task_ids = [task.task_id for task in test]
    comparison = (
        Comparison() if ending.winner == SEED else kept or verdict_on(task_ids, sides[0], sides[1], families)
    )
    if test:
        yield Verdict(Stage.HELD_OUT, SEED, ending.winner, comparison)


def _comparisons(
    stored: list[StoredTrial],
    by_model: bool,
    owed: Counter[str],
    families: dict[str, str],
    tests: Collection[Looks],
) -> Iterator[tuple[tuple[str, str], str, Comparison]]:
    """Each pair's ids, the model if the report keeps models apart, and its verdict.

    A verdict that the study did not keep is worked out again. Up to 0.2.0, a study did not store its pairs of
    prompts either. They are plain if one side never changed.
    """
    compared = [row for row in stored if _comparing(row)]
    unshown = list(tests)
    for (_, model), rows in grouped(
        compared, lambda row: (_pair_of(row.purpose), row.trial.model_name * by_model)
    ).items():
        sides: list[dict[str, list[StoredTrial]]] = [{}, {}]
        for row in rows:
            sides[row.purpose.endswith("/candidate")].setdefault(row.candidate_id, []).append(row)
        for (baseline, before), (candidate, after) in product(*(side.items() for side in sides)):
            if any(row.key in owed for row in before + after):
                continue
            ids, shared = (
                (baseline, candidate),
                {r.trial.task_id for r in before} & {r.trial.task_id for r in after},
            )
            kept = [it for it in tests if it.candidate_ids == ids and (not model or model in it.models)]
            for test in kept:
                if test.verdict and test in unshown:
                    unshown.remove(test)
                    yield ids, model * (len(test.models) == 1), test.verdict
            if shared and not kept and min(map(len, sides)) == 1 and not _mixes_settings(rows):
                old, new = ([r.trial for r in side if r.trial.task_id in shared] for side in (before, after))
                yield ids, model, Comparison.of(old, new, families)


def read_runs(path: Path, title: str, reward_key: str | None) -> Findings:
    trials = read_run(path, reward_key=reward_key)
    origins = [origin_of(trial.path or path) for trial in trials]
    keys = [_key(origin, trial.model_name) for trial, origin in zip(trials, origins, strict=True)]
    jobs = _job_names({origin.run for origin in origins if origin.run})
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    split = len({origin.run for origin, _ in numbers if origin.run}) > 1
    names = [_name(origin, model, with_folder=split) for origin, model in numbers]
    candidates = [
        Contender(f"{name} #{number}" if names.count(name) > 1 else name, dict(origin.components))
        for number, (name, (origin, _)) in enumerate(zip(names, numbers, strict=True))
    ]
    entries = [
        Entry(trial, numbers[key], job=jobs[origin.run] if origin.run else "")
        for trial, key, origin in zip(trials, keys, origins, strict=True)
    ]
    return Findings(title, entries, candidates, remarks=[_NO_MODEL] if split else [])


def _job_names(folders: set[Path]) -> dict[Path, str]:
    """Each folder's name, with its parent's where two are named alike."""
    uses = Counter(folder.name for folder in folders)
    return {it: it.name if uses[it.name] == 1 else f"{it.parent.name}/{it.name}" for it in folders}


def _key(origin: Origin, model: str) -> tuple[Origin, str]:
    """Runs that name no model may each have had another, so their folders keep them apart."""
    return origin._replace(run=None) if model else origin, model


def _name(origin: Origin, model: str, *, with_folder: bool) -> str:
    name = ", ".join(filter(None, [origin.agent, model])) or "Unnamed agent"
    return f"{name} in {origin.run.name}" if with_folder and origin.run else name
