"""What `optimize` keeps in a study, beside the trials, so that the same call can carry on."""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from gepa_terminus.errors import StudyError
from gepa_terminus.harnesses.digests import is_uncheckable
from gepa_terminus.rollouts.identity import ADDRESS
from gepa_terminus.rollouts.keys import Stored, fingerprint
from gepa_terminus.rollouts.rekeying import AGENT_SOURCE
from gepa_terminus.rollouts.store import StudyReader
from gepa_terminus.rollouts.study import Study
from gepa_terminus.search.lineage import Lineage
from gepa_terminus.task import PROMPT, Candidate, TerminalBenchTask

logger = logging.getLogger(__name__)

BEST_PROMPT_FILE = "best_prompt.txt"
HELD_OUT = "held-out"


class Manifest(BaseModel):
    """What a study is about. None of it may change."""

    seed: dict[str, str]
    sets: dict[str, list[TerminalBenchTask]]
    task_digests: dict[str, str]
    settings: dict[str, Any]
    departures: dict[str, dict[str, str]] = {}
    """By model, what the study first found otherwise under these settings."""
    tuned: list[str] = []
    """The tasks that were given for the test, and left out because the seed had been tuned on them."""
    earlier_trials: int
    """How many trials the study held when the search began. Its budget is not charged for those."""

    def changes_in(self, new: Manifest) -> list[str]:
        changes = ["the seed candidate"] * (self.seed != new.seed)
        for name, tasks in self.sets.items():
            for field, label in (("task_id", "tasks"), ("model_name", "model")):
                before, now = ({getattr(task, field) for task in side} for side in (tasks, new.sets[name]))
                changes += [f"the {name}'s {label} ({', '.join(sorted(before ^ now)[:10])})"] * (
                    before != now
                )
        if not changes and self.sets != new.sets:
            changes.append("which model runs which task")
        edited = [t for t, digest in self.task_digests.items() if new.task_digests.get(t, digest) != digest]
        changes += [f"the files of {', '.join(edited[:10])}"] * bool(edited)
        names = sorted(self.settings.keys() | new.settings.keys())
        return changes + [
            f"the {n}" for n in names if fingerprint(self.settings.get(n)) != fingerprint(new.settings.get(n))
        ]

    def departures_in(self, new: Manifest) -> list[str]:
        sides = ((self.departures.get(model, {}), now) for model, now in new.departures.items())
        return sorted({name for before, now in sides for name, _ in before.items() ^ now.items()})


class Ending(BaseModel):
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


class Notes(BaseModel):
    manifest: Manifest
    lineage: Lineage
    leader: int = 0
    ending: Ending | None = None

    @classmethod
    def read(cls, study: StudyReader) -> Notes | None:
        stored = study.note("optimize")
        return stored and cls.model_validate(stored)


class Journal:
    """Without a study it remembers nothing."""

    def __init__(
        self,
        study: Study | None,
        lineage: Lineage,
        sets: Mapping[str, Sequence[TerminalBenchTask]],
        settings: Mapping[str, Any],
        tuned: Collection[str],
    ) -> None:
        self._study = study
        self._unchecked = False
        task_ids = sorted({task.task_id for tasks in sets.values() for task in tasks})
        manifest = Manifest(
            seed=lineage.proposals[0].candidate,
            sets={name: list(tasks) for name, tasks in sets.items()},
            task_digests={task_id: study.task_digest(task_id) for task_id in task_ids} if study else {},
            settings=dict(settings),
            tuned=sorted(tuned),
            earlier_trials=0,
        )
        if study:
            self._take_up(study, manifest)
            models = {task.model_name for tasks in sets.values() for task in tasks}
            manifest.departures = {model: study.departures(model) for model in sorted(models)}
        self.stored: list[Stored] = study.trials() if study else []
        manifest.earlier_trials = len(self.stored)
        self.notes = (study and Notes.read(study)) or Notes(manifest=manifest, lineage=lineage)
        if study:
            _require_none(self.notes.manifest.departures_in(manifest), study)

    def _take_up(self, study: Study, manifest: Manifest) -> None:
        """Raise unless the study's search is this one. A finished one is retold with its agent unchecked."""
        current = manifest.settings.get(AGENT_SOURCE, "")
        if notes := Notes.read(study):
            stored = notes.manifest.settings.get(AGENT_SOURCE, "")
            if uncheckable := is_uncheckable(stored, current):
                manifest = manifest.model_copy(
                    update={"settings": manifest.settings | {AGENT_SOURCE: stored}}
                )
            _require_none(notes.manifest.changes_in(manifest), study)
            if uncheckable and notes.ending and notes.ending.tested and not study.agent_unchanged:
                logger.warning("The study's result is for the agent as it was then, which cannot be checked.")
                study.view_as(notes.manifest.settings)
                self._unchecked = True
                return
        study.identify_agent()
        if (notes := Notes.read(study)) and notes.manifest.settings.get(AGENT_SOURCE, "") != current:
            _require_none([f"the {AGENT_SOURCE}"], study)

    def save(self, leader: int) -> None:
        if self._study and self._unchecked and not self.notes.ending:  # A larger budget reopened the search.
            raise self._study.uncheckable()
        self.notes.leader = leader
        if self._study:
            self._study.set_note("optimize", self.notes.model_dump(mode="json"))
            self._write_best(self._study, self.notes.lineage.proposals[leader].candidate)

    @staticmethod
    def _write_best(study: Study, candidate: Candidate) -> None:
        for component, text in candidate.items():
            path = study.folder / (BEST_PROMPT_FILE if component == PROMPT else f"best/{component}")
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{path.name}")
            draft.write_bytes(text.encode())
            draft.replace(path)


def _require_none(changes: list[str], study: Study) -> None:
    if changes:
        same = " If the same model has only moved, give agent_unchanged=True once." * (changes == [ADDRESS])
        raise StudyError(
            f"The study {study.folder} was begun differently, and its scores would not mix. Changed: "
            f"{'; '.join(changes)}. Restore that, or use a new study_dir.{same}"
        )
