"""Harbor's Terminus-2, with the candidate in place of its advice. Commands and studies hold this path."""

from pathlib import Path
from typing import Any

from harbor.agents.terminus_2.terminus_2 import Terminus2, Terminus2Options
from harbor.environments.base import BaseEnvironment
from harbor.llms.base import LLMResponse, OutputLengthExceededError
from harbor.llms.lite_llm import LiteLLM
from harbor.models.agent.context import AgentContext
from pydantic import Field

from gepa_terminus._util.redaction import redact_known
from gepa_terminus.causes import Cause
from gepa_terminus.harnesses._agent_run import AgentRun
from gepa_terminus.harnesses._prompt import terminus_template, without_advice
from gepa_terminus.harnesses._variables import fill_in_model_calls
from gepa_terminus.harnesses.harbor._agent import SupervisedAgent, call_model

_INVALID_REPLIES_TO_BLAME = 3


class SupervisedModel(LiteLLM):
    agent_run: AgentRun

    async def call(self, *args: Any, **kwargs: Any) -> LLMResponse:
        options = self.agent_run.clock.call_options
        options = {name: value for name, value in options.items() if name not in self._llm_kwargs} | kwargs

        async def attempt() -> LLMResponse | OutputLengthExceededError:
            self._choice = None
            try:  # Past Harbor's own retries, which would count against the agent's time.
                response = await LiteLLM.call.__wrapped__(self, *args, **options)
            except OutputLengthExceededError as cut_off:
                return cut_off
            self.agent_run.stop_at_refusal(self._choice)
            self.agent_run.require_content(response.content)
            return response

        response = await call_model(self.agent_run, attempt, (args, kwargs))
        if isinstance(response, OutputLengthExceededError):
            raise response  # Terminus asks for a shorter reply.
        return response

    def _extract_usage_info(self, response: Any) -> Any:
        """The one place that sees cache writes, and the cost of a reply that was cut off."""
        self.agent_run.note_reply(response)
        self._choice = next(iter(response.choices), None)
        return super()._extract_usage_info(response)

    def _extract_responses_usage_info(self, response: Any) -> Any:
        if counts := response.model_dump(warnings=False).get("usage"):
            names = {"input_tokens": "prompt_tokens", "output_tokens": "completion_tokens"}
            names["input_tokens_details"] = "prompt_tokens_details"
            self.agent_run.note_reply(response, {ours: counts.get(theirs) for theirs, ours in names.items()})
        return super()._extract_responses_usage_info(response)


class TerminusOptions(Terminus2Options):
    instruction_prompt_path: str | None = Field(
        default=None, description="A UTF-8 file whose text replaces Terminus's advice."
    )
    patience: float | None = Field(default=None, description="Seconds for which a failing call is retried.")


class Terminus(SupervisedAgent, Terminus2):
    """Takes Terminus-2's options, with recording off, and those of `TerminusOptions`."""

    options_model = TerminusOptions
    options: TerminusOptions

    def __init__(self, *args: Any, **options: Any) -> None:
        defaults = {"record_terminal_session": False, "suppress_max_turns_warning": True}
        super().__init__(*args, **defaults | options)
        fill_in_model_calls()  # Harbor's own program runs no other code of ours before this.
        self.patience = self.options.patience
        if self.options.instruction_prompt_path:
            prompt = Path(self.options.instruction_prompt_path).read_bytes().decode()
            self._prompt_template: str = terminus_template(prompt, without_advice(self._prompt_template))

    def _init_llm(
        self, llm_backend: Any, llm_kwargs: dict[str, Any] | None, **options: Any
    ) -> SupervisedModel:
        if llm_backend != "litellm":
            raise ValueError("Only llm_backend='litellm' is supported.")
        given = {name: value for name, value in options.items() if value is not None}
        return SupervisedModel(**(llm_kwargs or {}) | given)

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        async def work() -> None:
            agent_run = self._llm.agent_run = self.agent_run
            agent_run.record.metered = True
            await Terminus2.run(self, instruction, environment, context)
            if not agent_run.record.declared_done and self._n_episodes >= self._max_episodes:
                agent_run.note_ending(Cause.TURN_LIMIT, f"all {self._n_episodes} were used")

        self._invalid_replies = 0
        try:
            await self.run_supervised(work, context)
        finally:
            self._blame_invalid_replies()

    def _blame_invalid_replies(self) -> None:
        """Terminus goes on asking for a valid reply until its time or its turns are used up."""
        record = self.agent_run.record
        used_up = record.stopped_by in (Cause.TIMEOUT, Cause.TURN_LIMIT)
        if used_up and self._invalid_replies >= _INVALID_REPLIES_TO_BLAME:
            record.stopped_by = Cause.INVALID_REPLIES
            record.error = f"the last {self._invalid_replies} could not be parsed"
            self.agent_run.save()

    async def _handle_llm_interaction(self, chat: Any, prompt: str, *args: Any, **kwargs: Any) -> Any:
        record = self.agent_run.record
        record.opening = record.opening or redact_known(prompt)
        turn = await super()._handle_llm_interaction(chat, prompt, *args, **kwargs)
        _commands, is_task_complete, feedback, *_ = turn
        self._invalid_replies = self._invalid_replies + 1 if "ERROR:" in feedback else 0
        record.turns += 1
        record.declared_done = is_task_complete and self._pending_completion
        self.agent_run.save()
        return turn

    async def _execute_commands(self, commands: list[Any], session: Any) -> Any:
        if commands:
            self.agent_run.check()
            self.agent_run.note_action("".join(command.keystrokes for command in commands) or "(waiting)")
        return await super()._execute_commands(commands, session)
