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

    def missed_agent_limit(self, task_id: str) -> float | None:
        """The agent's time limit, if `tb` says that an attempt at the task ran into it."""
        return self._missed_limit("Agent", task_id)

    def missed_test_limit(self, task_id: str) -> float | None:
        """The same for the tests. The result hides their timeout where the agent, too, ended badly."""
        return self._missed_limit("Test command", task_id)

    def _missed_limit(self, who: str, task_id: str) -> float | None:
        limit = self._last(rf"^{who} timed out after (\d+(?:\.\d+)?)s for task {re.escape(task_id)}\.$")
        return float(limit) if limit else None

    @cached_property
    def provider_error(self) -> str:
        """The last failed model call. The log does not say whose it was."""
        return self._last(rf"{MODEL_ERROR}(litellm\..*)") or self._last(rf"{MODEL_ERROR}(RetryError.*)")

    @property
    def rules_out_provider_error(self) -> bool:
        return bool(self._text) and not self.provider_error
