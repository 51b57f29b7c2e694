"""What `optimize` keeps in a study, beside the trials, so that the same call can carry on."""

import logging
from typing import Any, Literal

from pydantic import BaseModel

from gepa_terminus import _events as events
from gepa_terminus._folder import diff, path_of, write_files
from gepa_terminus._util.files import write_atomically
from gepa_terminus._util.hashing import hash_of
from gepa_terminus.errors import StudyError
from gepa_terminus.harnesses._agent_source import is_uncheckable
from gepa_terminus.study._identity import ADDRESS
from gepa_terminus.study._rekeying import AGENT_SOURCE
from gepa_terminus.study._store import StudyReader
from gepa_terminus.study._study import Study
from gepa_terminus.task import PROMPT, Candidate, TerminalBenchTask
from gepa_terminus.usage import Usage

logger = logging.getLogger(__name__)

SEED = 0
BEST = "best"
"""In a study: the leader, as an agent's folder."""


class Decision(BaseModel):
    """A candidate set against a rival, with what the search knew at that moment."""

    won: bool
    rival: int
    why: str
    lead: float | None = None
    """The candidate's score less the rival's, by the measure that decided."""
    interval: tuple[float, float] | None = None
    """95%, if the strategy has a measure of doubt."""
    trials: dict[int, tuple[int, int]] = {}
    """How many graded trials each side had, by the task's place in the training and validation sets."""
    chances: dict[int, float] = {}
    """By the same places, the rival's estimated chance of a pass, against which a trial is weighed."""

    @property
    def reason(self) -> str:
        if self.lead is None:
            return self.why
        low, high = (100 * end for end in self.interval or (0, 0))
        doubt = f", 95% interval {low:+.1f} to {high:+.1f}" if self.interval else ""
        return f"{self.why} ({100 * self.lead:+.1f} points{doubt})"


class Proposal(BaseModel):
    """A candidate and where it came from. Its number is its place in the lineage."""

    candidate: dict[str, str]
    parent: int | None = None
    merged_with: int | None = None
    shown: list[int] = []
    """The training tasks that it was written from, by their place in the training set."""
    pattern: str = ""
    """The name of what those failures had in common."""
    reply: str = ""
    status: Literal["racing", "accepted", "dropped"] = "racing"
    reason: str = ""
    trials_spent: int = 0
    """By the whole search, when this was accepted or dropped."""
    reopened_after: int | None = None
    """How many trials it had had when, dropped, it was proposed again and given its second race."""
    decisions: list[Decision] = []
    """One for each of its races. Releases up to 0.3.0 stored only the `reason`."""
    against_winner: Decision | None = None
    """Why it did not win, if it was accepted and the search is over."""

    @property
    def is_alternative(self) -> bool:
        """Whether it is an idea of the user's, and came of no reflection or merge."""
        return self.parents == [SEED] and not self.shown

    @property
    def parents(self) -> list[int]:
        return [number for number in (self.parent, self.merged_with) if number is not None]


class Lineage(BaseModel):
    """The candidates of a search, from the seed on, and what has been decided about them."""

    proposals: list[Proposal]
    decided: list[int] = []
    """The proposals that are no longer racing, in the order settled. One that raced twice is in twice."""
    reflection_usage: Usage = Usage()

    def line_of(self, number: int) -> list[int]:
        """This proposal, its parent, and so on back to the seed."""
        line = [number]
        while (parent := self.proposals[line[-1]].parent) is not None:
            line.append(parent)
        return line

    def with_status(self, status: str) -> list[int]:
        return [number for number, proposal in enumerate(self.proposals) if proposal.status == status]

    def accepted(self) -> list[int]:
        """The seed, and then the others in the order in which they were accepted."""
        last_decided = list(dict.fromkeys(reversed(self.decided)))[::-1]
        return [SEED, *(number for number in last_decided if self.proposals[number].status == "accepted")]

    def number_of(self, candidate: Candidate) -> int | None:
        return next((number for number, it in enumerate(self.proposals) if it.candidate == candidate), None)

    def decide(self, number: int, decision: Decision, trials_spent: int) -> None:
        proposal = self.proposals[number]
        proposal.status = "accepted" if decision.won else "dropped"
        proposal.reason, proposal.trials_spent = decision.reason, trials_spent
        proposal.decisions.append(decision)
        self.decided.append(number)

    def reopen(self, number: int, shown: list[int], n_trials: int) -> None:
        proposal = self.proposals[number]
        proposal.status, proposal.reopened_after = "racing", n_trials
        proposal.shown = list(dict.fromkeys(shown + proposal.shown))

    def charge(self, usage: Usage) -> None:
        self.reflection_usage += usage


class Manifest(BaseModel):
    """What a study's search is about. None of it may change."""

    seed: dict[str, str]
    sets: dict[str, list[TerminalBenchTask]]
    settings: dict[str, Any]
    strategy: str = "race"
    tuned: list[str] = []
    """The tasks that were given for the test, and left out because the seed had been tuned on them."""
    task_digests: dict[str, str] = {}
    differences: dict[str, dict[str, str]] = {}
    """By model, what the study first found otherwise under these settings."""
    earlier_trials: int = 0
    """How many trials the study held when the search began. Its budget is not charged for those."""

    def changes_in(self, new: Manifest) -> list[str]:
        changes = ["the seed candidate"] * (self.seed != new.seed)
        for name, tasks in self.sets.items():
            for field, label in (("task_id", "tasks"), ("model_name", "model")):
                before, now = ({getattr(task, field) for task in side} for side in (tasks, new.sets[name]))
                if before != now:
                    changes.append(f"the {name}'s {label} ({', '.join(sorted(before ^ now)[:10])})")
        if not changes and self.sets != new.sets:
            changes.append("which model runs which task")
        if edited := [
            t for t, digest in self.task_digests.items() if new.task_digests.get(t, digest) != digest
        ]:
            changes.append(f"the files of {', '.join(edited[:10])}")
        old_settings, settings = (it.settings | {"strategy": it.strategy} for it in (self, new))
        names = sorted(old_settings.keys() | settings.keys())
        return changes + [
            f"the {n}" for n in names if hash_of(old_settings.get(n)) != hash_of(settings.get(n))
        ]

    def differences_in(self, new: Manifest) -> list[str]:
        sides = ((self.differences.get(model, {}), now) for model, now in new.differences.items())
        return sorted({name for before, now in sides for name, _ in before.items() ^ now.items()})


class SearchEnding(BaseModel):
    """The search's decision, fixed before the held-out test starts."""

    winner: int
    stop_reason: str
    test_attempts: int
    max_metric_calls: int | None
    max_cost: float | None
    tested: bool = False
    cut_short: bool = False
    """Something other than its budget stopped the search, so the same call carries on with it."""

    def stands(self, max_metric_calls: int | None, max_cost: float | None) -> bool:
        limits = (self.max_metric_calls, max_metric_calls), (self.max_cost, max_cost)
        raised = any(old is not None and (new is None or new > old) for old, new in limits)
        return not raised and not (self.cut_short and self.tested)


class Checkpoint(BaseModel):
    """All that a search knows beyond its trials. It is the study's note `optimize`."""

    manifest: Manifest
    lineage: Lineage
    leader: int = SEED
    ending: SearchEnding | None = None

    @classmethod
    def read(cls, study: StudyReader) -> Checkpoint | None:
        stored = study.note("optimize")
        return stored and cls.model_validate(stored)


class Checkpointer:
    """A subscriber that keeps a search's checkpoint current, and saves it if there is a study.

    The constructor takes up the study's checkpoint, and raises if that is of another search.
    """

    def __init__(
        self,
        study: Study | None,
        manifest: Manifest,
        max_trials: int | None,
        max_cost: float | None,
        *,
        keep_ending: bool = False,
    ) -> None:
        self._study, self._limits = study, {"max_metric_calls": max_trials, "max_cost": max_cost}
        self._agent_unchecked = self._saved = False
        if study:
            tasks = [task for tasks in manifest.sets.values() for task in tasks]
            manifest.task_digests = {
                name: study.task_digest(name) for name in sorted({t.task_id for t in tasks})
            }
            self._require_same_search(study, manifest)
            manifest.differences = {
                name: study.differences(name) for name in sorted({t.model_name for t in tasks})
            }
        self.stored = study.trials() if study else []
        manifest.earlier_trials = len(self.stored)
        lineage = Lineage(proposals=[Proposal(candidate=manifest.seed, status="accepted")])
        self.checkpoint = (study and Checkpoint.read(study)) or Checkpoint(manifest=manifest, lineage=lineage)
        if study:
            _require_none(self.checkpoint.manifest.differences_in(manifest), study)
        if self.checkpoint.ending and not (
            keep_ending or self.checkpoint.ending.stands(max_trials, max_cost)
        ):
            self.checkpoint.ending = None
            if study and self._agent_unchecked:
                raise study.uncheckable()

    def _require_same_search(self, study: Study, manifest: Manifest) -> None:
        """A finished search is retold even if its agent cannot be checked."""
        current = manifest.settings.get(AGENT_SOURCE, "")
        if begun := Checkpoint.read(study):
            stored = begun.manifest.settings.get(AGENT_SOURCE, "")
            if uncheckable := is_uncheckable(stored, current):
                manifest = manifest.model_copy(
                    update={"settings": manifest.settings | {AGENT_SOURCE: stored}}
                )
            _require_none(begun.manifest.changes_in(manifest), study)
            if uncheckable and begun.ending and begun.ending.tested and not study.agent_unchanged:
                logger.warning("The study's result is for the agent as it was then, which cannot be checked.")
                study.view_as(begun.manifest.settings)
                self._agent_unchecked = True
                return
        study.identify_agent()
        if (begun := Checkpoint.read(study)) and begun.manifest.settings.get(AGENT_SOURCE, "") != current:
            _require_none([f"the {AGENT_SOURCE}"], study)

    def __call__(self, event: events.Event) -> None:
        checkpoint = self.checkpoint
        match event:
            case events.StandingsChanged(leader) if leader != checkpoint.leader or not self._saved:
                checkpoint.leader = leader
                self._write_leader()
            case events.SearchEnded() if not checkpoint.ending:
                checkpoint.ending = SearchEnding.model_validate(vars(event) | self._limits)
            case events.HeldOutTestEnded(final) if checkpoint.ending:
                checkpoint.ending.tested = final
            case events.Reflected() | events.Proposed() | events.Decided():
                pass
            case _:
                return
        self._saved = True
        if self._study:
            self._study.set_note("optimize", checkpoint.model_dump(mode="json"))

    def _write_leader(self) -> None:
        if not self._study:
            return
        folder, proposals = self._study.folder, self.checkpoint.lineage.proposals
        leader = proposals[self.checkpoint.leader].candidate
        if PROMPT in leader:
            write_atomically(folder / "best_prompt.txt", leader[PROMPT].encode())
        else:
            (folder / "best_prompt.txt").unlink(missing_ok=True)
        (folder / BEST).mkdir(exist_ok=True)
        # Only what a leader may have left is removed. Format 1 named each file after its component.
        names = {name for it in proposals if it.status == "accepted" for name in it.candidate}
        for path in {*names, *map(path_of, names)}:
            (folder / BEST / path).unlink(missing_ok=True)
        write_files(leader, folder / BEST)
        write_atomically(folder / f"{BEST}.diff", diff(proposals[SEED].candidate, leader).encode())


def _require_none(changes: list[str], study: Study) -> None:
    if changes:
        same = " If the same model has only moved, give agent_unchanged=True once." * (changes == [ADDRESS])
        raise StudyError(
            f"The study {study.folder} was begun differently, and its scores would not mix. Changed: "
            f"{'; '.join(changes)}. Restore that, or use a new study_dir.{same}"
        )
