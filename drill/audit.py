"""Judges a night from the outside: by what the model saw, the run folders, the engine and the processes."""

from collections import Counter
from collections.abc import Iterator

from drill import world
from drill.night import CTRL_C, Night
from gepa_terminus import Cause, read_run
from gepa_terminus.harnesses._agent_run import AgentRecord
from gepa_terminus.study._store import StudyReader
from tests.support.kits import eventually, files_holding, processes_in, sandboxes_of, still_on_engine
from tests.support.scripted import PLANTED_KEY

_MOST_SECONDS_TO_STOP = 15


class Audit:
    def __init__(self, night: Night) -> None:
        self.night = night
        self.study = StudyReader(night.folder / "study")
        self.stored = self.study.trials()
        self.finished = [trial for trial in read_run(night.folder / "runs") if trial.outcome != "ungraded"]

    def breaches(self) -> dict[str, list[str]]:
        """What went against each promise."""
        return {
            "No finished trial lost or stored twice": list(self._lost()),
            "No finished trial run again": list(self._repeated()),
            "No infrastructure fault scored as the agent's": list(self._misjudged()),
            "Nothing left running": list(self._left()),
            "Within budget": list(self._overspent()),
            "No planted key on disk or in the output": list(self._leaks()),
            "Each stop was prompt or explained, and the study finished": list(self._bad_stops()),
        }

    def _lost(self) -> Iterator[str]:
        for trial in self.finished:
            kept = [row.trial for row in self.stored if row.trial.path == trial.path]
            if len(kept) != 1 or kept[0].cause is not trial.cause:
                yield f"{trial.path} is {trial.outcome}, and the study has {[it.reason for it in kept]}"

    def _repeated(self) -> Iterator[str]:
        """The search may sample a training task again on purpose. The test repeats both sides alike."""
        runs = Counter(
            (world.manner_in(AgentRecord.load(trial.path).opening), trial.task_id) for trial in self.finished
        )
        for (manner, task_id), count in runs.items():
            others = sum(n for (other, task), n in runs.items() if task == task_id and other != manner)
            if count > {"val": 1, "test": others + 1}.get(task_id.partition("-")[0], count):
                yield f"{task_id} finished {count} times under {manner}"

    def _misjudged(self) -> Iterator[str]:
        prompts = self.study.candidates()
        for _, candidate, _, _, trial in self.stored:
            solved = world.is_solved(world.manner_in(*prompts[candidate].values()), trial.task_id)
            # A fault that is put down to the agent counts against it when it repeats.
            # Empty replies count against a prompt only if they repeat, and the drill strikes a trial once.
            suspect = trial.rule.after_agent and trial.cause is not Cause.EMPTY_REPLIES
            counts = trial.outcome != "ungraded" or suspect
            if counts and trial.cause is not (Cause.PASSED if solved else Cause.WRONG_ANSWER):
                yield f"{trial.path} is truly {'solved' if solved else 'failed'}, but: {trial.reason}"

    def _left(self) -> Iterator[str]:
        folder = self.night.folder
        eventually(lambda: not processes_in(folder), seconds=_MOST_SECONDS_TO_STOP)
        yield from (f"process {pid}" for pid in processes_in(folder))
        yield from sandboxes_of(folder) | still_on_engine(self.night.sandboxes)
        yield from map(str, folder.glob("tmp/*"))
        if self.night.machine:
            yield from self.night.machine.contents()

    def _overspent(self) -> Iterator[str]:
        counts = {
            "reached the model": len(self.night.model.visits),
            "have a run folder": len(list(self.night.folder.glob("runs/*"))),
            "are in the study": len(self.stored),
        }
        yield from (f"{count} trials {how}" for how, count in counts.items() if count > self.night.budget)
        for row in self.stored:
            if row.trial.usage.cost is None:
                yield f"{row.trial.path} has no cost: {row.trial.reason}"
        if len(self.stored) < len(self.night.model.visits):
            yield f"the study counts only {len(self.stored)} of {len(self.night.model.visits)} trials"

    def _leaks(self) -> Iterator[str]:
        yield from map(str, files_holding(PLANTED_KEY, self.night.folder))
        if PLANTED_KEY in self.night.output:
            yield "the script's output"
        # The study compresses its transcripts.
        yield from (
            f"the transcript of {r.trial.path}" for r in self.stored if PLANTED_KEY in str(r.trial.messages)
        )

    def _bad_stops(self) -> Iterator[str]:
        yield from self.night.surprises
        yield from (f"no kill came in the phase {phase}" for phase in self.night.kills_to_come)
        if (seconds := self.night.seconds_to_stop.get(CTRL_C, 0)) > _MOST_SECONDS_TO_STOP:
            yield f"Ctrl-C took {seconds:.0f} s"
