"""The packaged agents: `tb`'s own Terminus 1 and 2, with the candidate in place of their advice."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tenacity import RetryError
from terminal_bench.agents.base_agent import AgentResult, BaseAgent
from terminal_bench.agents.failure_mode import FailureMode
from terminal_bench.agents.terminus_1 import Terminus
from terminal_bench.agents.terminus_2.terminus_2 import Terminus2
from terminal_bench.llms.base_llm import ContextLengthExceededError, OutputLengthExceededError, ParseError
from terminal_bench.terminal.tmux_session import TmuxSession

from gepa_terminus._util.provider_errors import describe
from gepa_terminus.causes import RULES, Cause
from gepa_terminus.harnesses._agent_run import AgentRecord, AgentRun
from gepa_terminus.harnesses._clock import AgentClock
from gepa_terminus.harnesses._prompt import terminus_template, without_advice
from gepa_terminus.harnesses.tb._model import SupervisedModel
from gepa_terminus.harnesses.tb._terminal import AgentTerminal, Stopped, TimedSession, time_limit_of

_ENDINGS: dict[type[BaseException], tuple[Cause, FailureMode]] = {
    ContextLengthExceededError: (Cause.CONTEXT_OVERFLOW, FailureMode.CONTEXT_LENGTH_EXCEEDED),
    OutputLengthExceededError: (Cause.OUTPUT_OVERFLOW, FailureMode.OUTPUT_LENGTH_EXCEEDED),
    ParseError: (Cause.INVALID_REPLIES, FailureMode.FATAL_LLM_PARSE_ERROR),
}
_FAILURE_MODES = dict(_ENDINGS.values()) | {Cause.TIMEOUT: FailureMode.AGENT_TIMEOUT}


class PromptedAgent(BaseAgent):
    """What both packaged agents add to Terminus.

    Args:
        model_name: The model's litellm name.
        max_episodes: The most turns. Left out, it is Terminus's own limit.
        instruction_prompt: The prompt. With neither this nor a file, Terminus keeps its own advice.
        instruction_prompt_path: A UTF-8 file that holds the prompt.
        patience: Seconds for which a failing model call is retried.
        llm_kwargs: More arguments for `litellm.completion`, such as `reasoning_effort`.
    """

    _prompt_template: str
    _max_episodes: int
    _timestamped_markers: list[tuple[float, str]]

    def __init__(
        self,
        model_name: str,
        max_episodes: int | None = None,
        api_base: str | None = None,
        temperature: float = 0.7,
        *,
        instruction_prompt: str | None = None,
        instruction_prompt_path: str | Path | None = None,
        patience: float | None = None,
        llm_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if max_episodes is not None:
            kwargs["max_episodes"] = max_episodes
        super().__init__(model_name=model_name, api_base=api_base, temperature=temperature, **kwargs)
        self._llm = SupervisedModel(model_name, temperature, api_base, **llm_kwargs or {})
        self._model_name = model_name
        self._patience = patience
        if instruction_prompt_path is not None:
            instruction_prompt = Path(instruction_prompt_path).read_bytes().decode()
        self.instruction_prompt = instruction_prompt
        if instruction_prompt is not None:
            self._prompt_template = terminus_template(instruction_prompt, self._frame())

    def _frame(self) -> str:
        """The part of the first message that is not optimized: the task, the reply format and the screen."""
        raise NotImplementedError

    def perform_task(
        self, instruction: str, session: TmuxSession, logging_dir: Path | None = None
    ) -> AgentResult:
        trial_folder = logging_dir.parent if logging_dir else None
        limit = time_limit_of(trial_folder) if trial_folder else None
        if limit:
            session = AgentTerminal(session)
            session.look_as_if_recorded()
        agent_run = AgentRun(
            AgentRecord(model_name=self._model_name), trial_folder, AgentClock(limit, self._patience), Stopped
        )
        self._llm.agent_run = agent_run
        record = agent_run.record
        try:
            with _out_of_reach(logging_dir) as private_logs:
                terminus: Any = super()
                terminus.perform_task(instruction, TimedSession(session, agent_run), private_logs)
            if not record.declared_done and record.turns >= self._max_episodes:
                agent_run.note_ending(Cause.TURN_LIMIT, f"all {record.turns} were used")
        except Exception as raised:
            error = raised.last_attempt.exception() if isinstance(raised, RetryError) else None
            error = error or raised
            agent_run.note_ending(_ENDINGS.get(type(error), [Cause.AGENT_CRASH])[0], describe(error))
        agent_run.save()
        return AgentResult(
            total_input_tokens=record.usage.total_input_tokens,
            total_output_tokens=record.usage.output_tokens,
            failure_mode=_failure_mode(record.stopped_by),
            timestamped_markers=self._timestamped_markers,
        )

    def _note_turn(self, declared_done: bool) -> None:
        self._llm.agent_run.record.turns += 1
        self._llm.agent_run.record.declared_done = declared_done


def _failure_mode(cause: Cause | None) -> FailureMode:
    if cause and RULES[cause].outcome == "ungraded":
        return FailureMode.UNKNOWN_AGENT_ERROR
    return _FAILURE_MODES.get(cause or Cause.PASSED, FailureMode.NONE)


@contextmanager
def _out_of_reach(logging_dir: Path | None) -> Iterator[Path | None]:
    """Log beside `logging_dir` and move in at the end.

    The container can write there, so a link that it planted would send our writes anywhere on the host.
    """
    if logging_dir is None:
        yield None
        return
    logging_dir.mkdir(parents=True, exist_ok=True)
    private = Path(tempfile.mkdtemp(prefix=".episodes-", dir=logging_dir.parent))
    try:
        yield private
    finally:
        try:
            for planted in list(logging_dir.glob("episode-*")):
                planted.rename(Path(tempfile.mktemp(prefix="planted-", dir=logging_dir)))
            for episode in list(private.iterdir()):
                episode.rename(logging_dir / episode.name)
        except OSError:
            pass  # The agent has spoilt its log folder. That costs the transcript, and not the verdict.
        shutil.rmtree(private)


class TerminusWrapper(PromptedAgent, Terminus):
    """`tb`'s Terminus 1 under a prompt of your choice. It is the default agent, and a base for your own."""

    @staticmethod
    def name() -> str:
        return (
            "gepa-terminus-1"  # Under Terminus's own name, `tb runs resume` would go on without the prompt.
        )

    def _frame(self) -> str:
        return Path(__file__).with_name("terminus-1-frame.txt").read_text().rstrip()

    def _handle_llm_interaction(self, *args: Any, **kwargs: Any) -> Any:
        reply = super()._handle_llm_interaction(*args, **kwargs)
        self._note_turn(reply.is_task_complete)
        return reply


class Terminus2Wrapper(PromptedAgent, Terminus2):
    """`tb`'s Terminus 2 under a prompt of your choice. `TerminalBench(agent="terminus-2")` runs it."""

    @staticmethod
    def name() -> str:
        return "gepa-terminus-2"

    def _frame(self) -> str:
        return without_advice(self._prompt_template)

    def _handle_llm_interaction(self, *args: Any, **kwargs: Any) -> Any:
        commands, is_task_complete, feedback = super()._handle_llm_interaction(*args, **kwargs)
        self._note_turn(is_task_complete and self._pending_completion)
        return commands, is_task_complete, feedback
