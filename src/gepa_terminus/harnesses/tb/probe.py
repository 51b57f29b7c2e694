"""The first request of an agent on `tb`, made in a child process with no sandbox."""

import inspect
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from terminal_bench.agents.agent_factory import AgentFactory
from terminal_bench.agents.terminus_1 import CommandBatchResponse, Terminus
from terminal_bench.agents.terminus_2.terminus_2 import Terminus2
from terminal_bench.llms.base_llm import ContextLengthExceededError, OutputLengthExceededError

from gepa_terminus.causes import Cause
from gepa_terminus.harnesses.probe import INSTRUCTION, SCREEN, Probe, probe_clock, write_answer
from gepa_terminus.harnesses.tb.agent import PromptedAgent
from gepa_terminus.harnesses.tb.guests import supervised
from gepa_terminus.harnesses.tb.model import SupervisedModel
from gepa_terminus.harnesses.tb.supervision import Stopped, Supervision
from gepa_terminus.redaction import redact


class _Intercepted(BaseException):
    """Not an `Exception`, since Terminus retries those."""


class _IdleTerminal:
    def capture_pane(self, capture_entire: bool = False) -> str:
        return SCREEN

    get_incremental_output = capture_pane

    def is_session_alive(self) -> bool:
        return True


def main(answer_file: str, import_path: str, agent_kwargs: str, model_name: str) -> None:
    kind, options = AgentFactory.get_agent_from_import_path(import_path), json.loads(agent_kwargs)
    if not issubclass(kind, Terminus | Terminus2):
        write_answer(answer_file, None)
        return
    if "instruction_prompt_path" in inspect.signature(kind.__init__).parameters:
        prompt = Path(answer_file).with_name("prompt.txt")
        prompt.write_text("You work in a Linux terminal.")
        options["instruction_prompt_path"] = str(prompt)
    agent = kind(model_name=model_name, **options)
    ours = isinstance(supervised(agent), PromptedAgent)
    write_answer(answer_file, _send(agent._llm, _first_call(agent)) if ours else None)


def _first_call(agent: Any) -> dict[str, Any]:
    """The arguments with which the agent first calls its model."""
    # These stand for an agent of the user's that needs a real sandbox to get that far.
    call = {
        "prompt": INSTRUCTION,
        "response_format": CommandBatchResponse if isinstance(agent, Terminus) else None,
    }

    def intercept(prompt: str, **options: Any) -> NoReturn:
        call.update({"prompt": prompt, "response_format": None} | options)
        raise _Intercepted

    agent._llm.call = intercept
    with suppress(_Intercepted, Exception):
        agent.perform_task(INSTRUCTION, _IdleTerminal())
    del agent._llm.call
    return call


def _send(model: SupervisedModel, call: dict[str, Any]) -> Probe:
    model.supervision = Supervision("", probe_clock(), None)
    record = model.supervision.record
    try:
        model.call(**call)
    except Stopped:
        return Probe(cause=record.stopped_by, error=record.error)
    except ContextLengthExceededError as error:
        return Probe(cause=Cause.CONTEXT_OVERFLOW, error=redact(str(error)))
    except OutputLengthExceededError as error:
        return Probe(cause=Cause.OUTPUT_OVERFLOW, error=str(error))
    return Probe(format_in_prompt=bool(record.format_in_prompt))
