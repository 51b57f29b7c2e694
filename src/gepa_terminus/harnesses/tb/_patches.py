"""What is changed in `tb`, in the process that runs it. Its files and formats stay its own."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import litellm
from docker.errors import DockerException
from docker.models.containers import Container
from terminal_bench.agents.base_agent import AgentResult, BaseAgent
from terminal_bench.agents.failure_mode import FailureMode
from terminal_bench.cli.tb import datasets, runs
from terminal_bench.cli.tb.main import app
from terminal_bench.handlers.asciinema_handler import AsciinemaHandler
from terminal_bench.handlers.trial_handler import TrialHandler
from terminal_bench.harness import harness
from terminal_bench.harness.models import TrialResults
from terminal_bench.llms.lite_llm import LiteLLM
from terminal_bench.parsers.base_parser import UnitTestStatus
from terminal_bench.terminal.docker_compose_manager import DockerComposeManager
from terminal_bench.terminal.terminal import Terminal, spin_up_terminal
from terminal_bench.terminal.tmux_session import TmuxSession
from terminal_bench.utils.logger import logger

from gepa_terminus._util.provider_errors import describe
from gepa_terminus._util.redaction import redact_known
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses._agent_run import AgentRecord
from gepa_terminus.harnesses._clock import ALLOWANCE_SECONDS
from gepa_terminus.harnesses._tampering import Inspection, files_below
from gepa_terminus.harnesses.docker._faults import SandboxMonitor
from gepa_terminus.harnesses.tb._agent import PromptedAgent
from gepa_terminus.harnesses.tb._custom_agents import supervised
from gepa_terminus.harnesses.tb._dataset import load_yaml
from gepa_terminus.harnesses.tb._logs import MODEL_ERROR

# Each module has a command named `list`, which hides the builtin from the module's deferred annotations.
# typer already holds the commands, so their names can go.
del datasets.list, runs.list

__all__ = ["app"]

_clean_for_debug_file = LiteLLM._clean_value
_copy_to_container = DockerComposeManager.copy_to_container

_SHELL_FILE = "/tmp/.tests-shell"
_DESCRIBE_SHELL = (
    f"{{ export -p; declare -f bash pytest python python3 uv uvx; alias bash; :; }} "
    f">{_SHELL_FILE}~ 2>/dev/null && mv {_SHELL_FILE}~ {_SHELL_FILE} && clear || :"
)
"""One list that ends in success, since the agent may have left `set -e` on."""
_RECORDING_SECONDS = 3
"""What `tb` sleeps as it starts to record a shell. A server may need that long to start."""


def apply() -> None:
    runs.Harness = SupervisingHarness
    harness.spin_up_terminal = _monitored_terminal
    DockerComposeManager.copy_to_container = staticmethod(_copy_for_any_user)
    # These two serve an agent that keeps `tb`'s model class where `_custom_agents.py` does not find it.
    LiteLLM._clean_value = _clean_and_redact
    litellm.failure_callback.append(_log_provider_error)


class SupervisingHarness(harness.Harness):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._markers: dict[str, list[tuple[float, str]]] = {}
        self._unfinished_tests: set[str] = set()
        self._blocked_shells: set[str] = set()
        self._inspections: dict[str, Inspection] = {}

    def _create_agent_for_task(self, task_id: str) -> BaseAgent:
        return supervised(super()._create_agent_for_task(task_id))

    async def _run_agent_with_timeout(self, *, timeout_sec: float, **call: Any) -> AgentResult | None:
        if type(call["agent"]).perform_task is PromptedAgent.perform_task:
            timeout_sec += ALLOWANCE_SECONDS
            # Stands only if the agent never gets to keep its own, and then shows that nothing was spent.
            lost = {"stopped_by": Cause.SANDBOX, "error": "it was lost before the agent's first call"}
            AgentRecord(model_name=self._model_name, **lost).save(call["logging_dir"].parent)
        return await super()._run_agent_with_timeout(timeout_sec=timeout_sec, **call)

    def _run_agent(self, *, trial_handler: TrialHandler, **call: Any) -> Any:
        inspection = self._inspections[trial_handler.trial_name] = Inspection(
            partial(_output_of, call["session"].container),
            trial_handler.instruction,
            trial_handler.trial_paths.task_output_path,
        )
        services = load_yaml(trial_handler.task_paths.input_path / "overrides.yaml")["services"]
        if trial_handler.task.disable_asciinema and (inspection.has_services or len(services) > 1):
            time.sleep(_RECORDING_SECONDS)
        result, failure_mode = super()._run_agent(trial_handler=trial_handler, **call)
        if result:
            self._markers[trial_handler.trial_name], result.timestamped_markers = (
                result.timestamped_markers,
                [],
            )
        return result, failure_mode

    def _run_tests(
        self, terminal: Terminal, session: TmuxSession, trial_handler: TrialHandler
    ) -> FailureMode:
        task, inspection = trial_handler.task, self._inspections.pop(trial_handler.trial_name)
        if task.run_tests_in_same_shell:
            is_free = self._wait_for_shell(session, trial_handler)
            # The verdict is read off this screen, where the agent's own runs of pytest would count too.
            session.send_keys("-R")
            session.clear_history()
            if not is_free:
                self._blocked_shells.add(trial_handler.trial_name)
                return FailureMode.NONE
        else:
            session.send_keys([_DESCRIBE_SHELL, "Enter"])
        inspection.before_tests(_SHELL_FILE)
        if inspection.left_processes and task.disable_asciinema and not task.run_tests_in_same_shell:
            time.sleep(_RECORDING_SECONDS)
        failure_mode = super()._run_tests(terminal, session, trial_handler)
        if failure_mode is FailureMode.TEST_TIMEOUT:
            self._unfinished_tests.add(trial_handler.trial_name)
        else:
            paths = trial_handler.task_paths
            script = {f"/tests/{paths.run_tests_path.name}": paths.run_tests_path}
            inspection.after_tests(script | files_below(paths.test_dir))
        return failure_mode

    def _wait_for_shell(self, session: TmuxSession, trial_handler: TrialHandler) -> bool:
        """Tells a shell that the agent left busy, which is its failure, from tests that are slow."""
        limit = trial_handler.task.max_test_timeout_sec * self._global_timeout_multiplier
        try:
            session.send_keys(
                [_DESCRIBE_SHELL, "Enter"], block=True, max_timeout_sec=self._global_test_timeout_sec or limit
            )
        except TimeoutError:
            return False
        return True

    def _parse_results(self, trial_handler: TrialHandler, post_test_pane: str) -> Any:
        if trial_handler.trial_name in self._blocked_shells:
            return {"agent_left_its_shell_free_for_the_tests": UnitTestStatus.FAILED}, FailureMode.NONE
        return super()._parse_results(trial_handler, post_test_pane)

    def _run_trial(self, trial_handler: TrialHandler) -> TrialResults:
        results, name = super()._run_trial(trial_handler), trial_handler.trial_name
        # After an agent that ended badly, `tb` grades whatever part of the tests had finished.
        if results.is_resolved and name in self._unfinished_tests:
            results.is_resolved, results.parser_results = None, None
            results.failure_mode = FailureMode.TEST_TIMEOUT
        if results.recording_path:
            _mark(trial_handler.trial_paths.sessions_path / "agent.cast", self._markers.pop(name, []))
        return results


def _output_of(container: Container, script: str) -> str:
    with suppress(DockerException, OSError):  # `tb` finds out for itself that a sandbox is lost.
        output = container.exec_run(["timeout", "60", "bash", "-c", script], user="root").output
        return output.decode(errors="replace") if isinstance(output, bytes) else ""
    return ""


def _mark(recording: Path, markers: list[tuple[float, str]]) -> None:
    """Only once the container is gone, since this would write through a link that it planted."""
    if recording.is_file() and not recording.is_symlink():
        with suppress(OSError, ValueError, TypeError):  # A spoilt recording must not cost the verdict.
            recording.with_suffix(".tmp").unlink(missing_ok=True)
            AsciinemaHandler(markers, recording).merge_markers()


@contextmanager
def _monitored_terminal(**options: Any) -> Iterator[Terminal]:
    name, trial_folder = options["client_container_name"], options["sessions_logs_path"].parent
    with spin_up_terminal(**options) as terminal, closing(SandboxMonitor(name, name, trial_folder)):
        if _user_of(terminal.container):  # It records its terminal into these mounts, which are the host's.
            for mount in ("sessions_logs_path", "agent_logs_path"):
                options[mount].chmod(0o1777)
        yield terminal


def _user_of(container: Container) -> str:
    """The user that an image or a Compose file names. Empty for root."""
    user = container.attrs["Config"].get("User", "")
    return "" if user.partition(":")[0] in ("root", "0") else user


def _copy_for_any_user(
    container: Container,
    paths: list[Path] | Path,
    container_dir: str | None = None,
    container_filename: str | None = None,
) -> None:
    """`tb` makes the target folder as the image's user, and only root may make /tests."""
    if container_dir and _user_of(container):
        make_folder = ["mkdir", "-p", container_dir]
        if container.exec_run(make_folder).exit_code:
            container.exec_run(make_folder, user="root")
    _copy_to_container(container, paths, container_dir, container_filename)


def _clean_and_redact(model: LiteLLM, value: Any) -> Any:
    """`tb` writes some providers' keys into debug.json, in a folder that the container mounts."""
    clean = _clean_for_debug_file(model, value)
    return redact_known(clean) if isinstance(clean, str) else clean


def _log_provider_error(call: dict[str, Any], *_: Any) -> None:
    """Put a failed call's error into the logs, where `tb` otherwise drops it."""
    if write_debug_file := call["litellm_params"].get("logger_fn"):
        error = describe(call["exception"])
        logger.debug(MODEL_ERROR + redact_known(error))
        write_debug_file({"model": call["model"], "input": call["messages"], "exception": error})
