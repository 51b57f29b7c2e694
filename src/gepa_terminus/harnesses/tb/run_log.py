"""What a run's run.log says of faults that the results leave out."""

import re
from functools import cached_property
from pathlib import Path

from gepa_terminus.harnesses.files import read_text
from gepa_terminus.harnesses.verifier_output import telling_line

MODEL_ERROR = "Error in LLM interaction: "
_NEXT_ENTRY = r"(?=\nRunning docker compose command|\nHarness execution failed|\nSending keys|\Z)"


class RunLog:
    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder

    @cached_property
    def _text(self) -> str:
        return read_text(self._folder, "run.log")

    def _last(self, pattern: str) -> str:
        return next(reversed(re.findall(pattern, self._text, re.M)), "")

    def harness_error(self, task_id: str, trial_name: str) -> str:
        project = re.escape(trial_name.replace(".", "-"))
        compose = self._last(rf"^Command: docker compose -p {project} .*\n((?s:.*?)){_NEXT_ENTRY}")
        compose = re.sub(r"^STD(OUT|ERR): ", "", compose, flags=re.M)
        return telling_line(compose) or self._last(
            rf"^Harness execution failed for .*\b{re.escape(task_id)}: (.*)"
        )

    def agent_error(self, task_id: str) -> str | None:
        """What the agent raised, which may be an empty text; None if nothing was logged."""
        found = re.findall(rf"^Error running agent for task {re.escape(task_id)}: ?(.*)", self._text, re.M)
        return found[-1] if found else None

    def tests_timed_out(self, task_id: str) -> bool:
        """The result hides this where the agent, too, ended badly."""
        return bool(self._last(rf"^Test command timed out after \S+ for task {re.escape(task_id)}\.$"))

    @cached_property
    def provider_error(self) -> str:
        """The last failed model call. The log does not say whose it was."""
        return self._last(rf"{MODEL_ERROR}(litellm\..*)") or self._last(rf"{MODEL_ERROR}(RetryError.*)")

    @property
    def rules_out_provider_error(self) -> bool:
        return bool(self._text) and not self.provider_error
