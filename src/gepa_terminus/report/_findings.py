"""What a report is about: trials, each under a candidate and in a stage."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gepa_terminus._util.text import count, percent
from gepa_terminus.causes import Cause
from gepa_terminus.report._tally import Rate, Tally, grouped
from gepa_terminus.trial import Trial, say_flagged
from gepa_terminus.usage import Usage

if TYPE_CHECKING:
    from gepa_terminus._comparison import Comparison
    from gepa_terminus.study._checkpoint import Decision

ALL_ITS_TASKS = "all its tasks"
_STAND_IN = "openai/stand-in"


class Stage(StrEnum):
    """Why a trial was run. No rate ever spans two stages."""

    HELD_OUT = "held-out"
    VALIDATION = "validation"
    TRAINING = "training"
    COMPARISON = "comparison"
    RUN = "run"
    EARLIER_HELD_OUT = "earlier held-out"
    OTHER = "other"


class Entry(NamedTuple):
    trial: Trial
    candidate: int = 0
    stage: Stage = Stage.RUN
    job: str = ""
    """The Harbor job or `tb` run that holds it. Empty in a study."""


class Judgment(NamedTuple):
    """A stored decision, with the trials that it rested on."""

    decision: Decision
    trials: dict[str, tuple[list[int], list[int]]]
    """By task, the places among the entries of the candidate's trials and of its rival's."""
    chances: dict[str, float]
    """The decision's own, by the tasks' names."""


@dataclass(frozen=True)
class Contender:
    """A candidate, or in other people's runs an agent and model."""

    name: str
    components: dict[str, str] = field(default_factory=dict)
    parent: int | None = None
    status: str = ""
    reason: str = ""
    reply: str = ""
    merged_with: int | None = None
    is_alternative: bool = False
    """The user wrote it, and no reflection model."""
    pattern: str = ""
    """What the failures that it was written for had in common."""


class Verdict(NamedTuple):
    stage: Stage
    baseline: int
    candidate: int
    comparison: Comparison


@dataclass(frozen=True)
class SearchState:
    leader: int
    finished: bool
    has_test_set: bool
    progress: str
    validation_tasks: int
    reflection_usage: Usage


class Score(NamedTuple):
    stage: Stage
    candidate: int
    tally: Tally
    scope: str
    """Which of the candidate's trials these are. Empty for all."""


class Standing(NamedTuple):
    """A candidate on the tasks that rank candidates. It has a rate only if it was graded on them all."""

    tally: Tally
    rate: Rate | None
    coverage: str


@dataclass(frozen=True)
class Findings:
    title: str
    entries: list[Entry]
    candidates: list[Contender]
    in_study: bool = False
    """Then the entries are in the order in which they ended."""
    search: SearchState | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    races: dict[int, list[Judgment]] = field(default_factory=dict)
    """By candidate, why it was accepted or dropped."""
    losses: dict[int, Judgment] = field(default_factory=dict)
    """By accepted candidate, why it is not the winner."""

    @cached_property
    def total(self) -> Tally:
        return Tally(entry.trial for entry in self.entries)

    @cached_property
    def stages(self) -> dict[Stage, dict[int, Tally]]:
        """Each candidate's trials in each stage."""
        cells = grouped(self.entries, lambda entry: (entry.stage, entry.candidate))
        return {
            stage: {number: Tally(entry.trial for entry in cells[stage, number]) for number in numbers}
            for stage in Stage
            if (numbers := sorted(number for own, number in cells if own is stage))
        }

    @cached_property
    def cells(self) -> dict[tuple[Stage, int, str], list[int]]:
        """By stage, candidate and task, the places of the trials among the entries."""
        keys = [(entry.stage, entry.candidate, entry.trial.task_id) for entry in self.entries]
        return grouped(range(len(keys)), keys.__getitem__)

    @property
    def ranking_stage(self) -> Stage:
        return Stage.VALIDATION if self.search else Stage.RUN

    @cached_property
    def ranking_tasks(self) -> set[str]:
        """The validation tasks that can be graded. Without a search, the tasks that most have in common."""
        tallies = self.stages.get(self.ranking_stage, {}).values()
        covered = sorted((tally.graded_tasks for tally in tallies), key=len, reverse=True)
        if self.search or len(covered) < 2:
            return set().union(*covered)
        blocks, shared = [], covered[0]
        for others, tasks in enumerate(covered[1:], start=1):
            shared = shared & tasks
            # Squared, so that a minibatch that many candidates ran does not outweigh the validation set.
            blocks.append((others * len(shared) ** 2, shared))
        return max(blocks, key=lambda block: block[0])[1]

    @cached_property
    def standings(self) -> list[Standing]:
        return [self._standing(number) for number in range(len(self.candidates))]

    def _standing(self, number: int) -> Standing:
        tasks, search = self.ranking_tasks, self.search
        tally = self.stages.get(self.ranking_stage, {}).get(number, Tally([]))
        tally = tally if search else tally.on(tasks)
        complete = tally.graded_tasks == tasks
        if search:
            seen = {
                task_id for own in self.stages.get(Stage.VALIDATION, {}).values() for task_id in own.by_task
            }
            # A winner has tried every task, though one may have stayed ungraded under it alone.
            won = search.finished and number == search.leader
            complete = won or (complete and len(seen) >= search.validation_tasks)
        size = search.validation_tasks if search else len(tasks)
        coverage = f"{len(tally.graded_tasks)} of {count(size, 'task')}"
        return Standing(tally, tally.rate if complete else None, coverage)

    @cached_property
    def several_prompts(self) -> bool:
        return len({tuple(c.components.items()) for c in self.candidates if c.components}) > 1

    def line_of(self, number: int) -> list[int]:
        """This candidate, its parent, and so on back to the seed."""
        line = [number]
        while (parent := self.candidates[line[-1]].parent) is not None:
            line.append(parent)
        return line

    @cached_property
    def trunk(self) -> list[int]:
        """The leader and then its ancestors."""
        return self.line_of(self.search.leader) if self.search else []

    @cached_property
    def _uneven(self) -> bool:
        return len({frozenset(tally.by_task) for tally in self.stages.get(Stage.RUN, {}).values()}) > 1

    @property
    def _by_shared_tasks(self) -> bool:
        return self._uneven and self.several_prompts and bool(self.ranking_tasks)

    @cached_property
    def scores(self) -> list[Score]:
        """The solve rates worth a line. None is of a candidate that ran only a part of what the rest ran."""
        pair = (0, self.search.leader) if self.search else ()
        scores = []
        for stage, tallies in self.stages.items():
            for number, tally in tallies.items():
                standing = self.standings[number]
                if stage is Stage.RUN and not self._by_shared_tasks:
                    scores.append(Score(stage, number, tally, ""))
                elif stage is Stage.RUN and standing.rate:
                    scores.append(Score(stage, number, standing.tally, "shared tasks"))
                elif stage is Stage.COMPARISON or (
                    number in pair
                    and (stage is Stage.HELD_OUT or (stage is Stage.VALIDATION and standing.rate))
                ):
                    scores.append(Score(stage, number, tally, stage.value))
        if self._by_shared_tasks:
            number, widest = max(self.stages[Stage.RUN].items(), key=lambda item: len(item[1].by_task))
            scores.append(Score(Stage.RUN, number, widest, ALL_ITS_TASKS))
        return scores

    @cached_property
    def causes(self) -> dict[Cause, list[Entry]]:
        """The trials that were not solved: failures before faults, and the commonest first."""
        unsolved = [entry for entry in self.entries if entry.trial.outcome != "solved"]
        groups = grouped(unsolved, lambda entry: entry.trial.cause).items()
        return dict(sorted(groups, key=lambda group: (group[1][0].trial.outcome, -len(group[1]))))

    @property
    def models(self) -> list[str]:
        names = Counter(trial.model_name for trial in self.total.trials if trial.model_name)
        return [name for name, _ in names.most_common()]

    @property
    def caveats(self) -> list[str]:
        caveats = [*self.remarks, *filter(None, [say_flagged(self.total.trials)])]
        if _STAND_IN in self.models:
            caveats.append(
                "This is the demo. The containers and tests are real, but the model is a scripted stand-in, "
                "so these results say nothing of a real model."
            )
        if self._by_shared_tasks:
            caveats.append(
                "The candidates ran different tasks, so they are scored on those that they share. "
                "If a search chose them by these tasks, only a test on others can show a gain."
            )
        elif self._uneven:
            caveats.append("They did not all run the same tasks, so these solve rates do not rank them.")
        if any(map(self._departs_from_scores, self.verdicts)):
            caveats.append(
                "The verdict's rates differ from the table's. It leaves out a task that only one side was "
                "graded on, and counts a fault that repeats under one side alone as that side's failure."
            )
        return caveats

    def _departs_from_scores(self, verdict: Verdict) -> bool:
        stage, baseline, candidate, comparison = verdict
        return bool(comparison.n_tasks) and any(
            (rate := self.stages.get(stage, {}).get(number, Tally([])).rate)
            and percent(rate.value) != percent(side.solve_rate)
            for number, side in ((baseline, comparison.baseline), (candidate, comparison.candidate))
        )
