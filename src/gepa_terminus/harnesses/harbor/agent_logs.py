"""The faults that show only in an installed agent's own logs, and that Harbor scores as 0."""

import os
import re
from functools import cached_property
from pathlib import Path

from gepa_terminus.causes import Cause
from gepa_terminus.harnesses.files import read_json, read_text
from gepa_terminus.harnesses.harbor.trajectory import Json, field, steps_of, terminal_text
from gepa_terminus.harnesses.last_words import Ending, final_error_in, outage_in, provider_fault_in
from gepa_terminus.harnesses.verifier_output import telling_line

_COMMAND = re.compile(r"command-(\d{1,4})")
_EXIT_CODE = re.compile(r"Command failed \(exit (\d+)\)")
_NOT_RUNNABLE = ("126", "127")
_BRIEF_CHARS = 5000
"""An agent that printed more had probably been at work, whatever it counted."""


class AgentLogs:
    """The log folder of one run of an agent, with its `agent_result` and the message of its exception."""

    def __init__(self, trial: Path, logs: str, totals: Json | None, message: str = "") -> None:
        self._trial = trial
        self._logs = logs
        self._totals = totals
        self._message = message
        try:
            self._names = sorted(os.listdir(f"{trial}/{logs}"))  # noqa: PTH208
        except OSError, ValueError:
            self._names = []

    def provider_fault(self, *, exited_badly: bool) -> Ending | None:
        """The provider's error that the agent ended with. Words need an exit code or a record behind them."""
        for output in self._outputs:
            event = provider_fault_in(output, plain=False)
            fault = event or provider_fault_in(output) or final_error_in(output)
            backed = fault and (event or exited_badly or self._gave_up or self._had_no_reply)
            if fault and backed and not self.is_quoted(fault[1]):
                return fault
        if not self._gave_up:
            return None
        said = str(self._exit_record.get("submission")).partition("\n")[0]
        return final_error_in(said) or final_error_in(f"{self._exit_record['exit_status']}: {said}")

    def outage(self, seconds: float | None) -> Ending | None:
        """An agent that waits out a failing provider on its own time seems merely to have been slow."""
        return next(filter(None, (outage_in(text, seconds, self.is_quoted) for text in self._outputs)), None)

    def never_started(self) -> bool:
        """Whether an agent that exited with an error is known to have had no reply from its model."""
        code = _EXIT_CODE.match(self._message)
        return self._is_blank and (self._had_no_reply or bool(code and code[1] in _NOT_RUNNABLE))

    def unraised_exit(self) -> Ending | None:
        """A non-zero exit, of which old versions of Harbor raise nothing and keep only the code."""
        for command in self._commands[-1:]:
            code = self._read(f"{command}/return-code.txt").strip()
            if code not in ("", "0"):
                said = telling_line(self._read(f"{command}/stdout.txt") + self._read(f"{command}/stderr.txt"))
                return Cause.AGENT_CRASH if self._is_blank else Cause.AGENT_GAVE_ERROR, f"exit {code}: {said}"
        return None

    def is_quoted(self, words: str) -> bool:
        """Whether the trajectory shows these words in a command, or in what one printed."""
        return " ".join(words.split())[:100] in self._terminal

    def _read(self, name: str) -> str:
        return read_text(self._trial, f"{self._logs}/{name}")

    @cached_property
    def _commands(self) -> list[str]:
        numbers = sorted(int(match[1]) for match in map(_COMMAND.fullmatch, self._names) if match)
        return [f"command-{number}" for number in numbers]

    @cached_property
    def _outputs(self) -> list[str]:
        """What the agent's program printed, from each place where it is kept."""
        _, quoted, streams = self._message.rpartition("\nstdout: ")
        files = [name for name in self._names if name.endswith(".txt") and name != "instruction.txt"]
        files += [f"{command}/{name}.txt" for command in self._commands[-1:] for name in ("stdout", "stderr")]
        return list(
            filter(
                None, [*(streams.rpartition("\nstderr: ")[::2] if quoted else ()), *map(self._read, files)]
            )
        )

    @cached_property
    def _steps(self) -> list[Json]:
        return steps_of(self._trial, self._logs)

    @cached_property
    def _terminal(self) -> str:
        return " ".join(terminal_text(self._steps).split())

    @property
    def _did_work(self) -> bool:
        counted = any(field(self._totals, key) for key in ("n_input_tokens", "n_output_tokens", "cost_usd"))
        return counted or any(step.get("source") == "agent" for step in self._steps)

    @property
    def _had_no_reply(self) -> bool:
        """Some agents keep neither counts nor a trajectory, which shows nothing."""
        return bool(field(self._totals, "n_input_tokens") == 0 or self._steps) and not self._did_work

    @property
    def _is_blank(self) -> bool:
        return not self._did_work and all(len(output) < _BRIEF_CHARS for output in self._outputs)

    @cached_property
    def _exit_record(self) -> Json:
        """How mini-swe-agent and SWE-agent say that they ended, since they exit with 0 either way."""
        names = [name for name in self._names if name.endswith((".trajectory.json", ".traj.json", ".traj"))]
        info = read_json(self._trial, f"{self._logs}/{names[0]}").get("info") if names else None
        return info if isinstance(info, dict) else {}

    @property
    def _gave_up(self) -> bool:
        return str(self._exit_record.get("exit_status")).endswith(("Error", "Timeout"))
