"""The first request of Terminus on Harbor, made in a child process with no sandbox."""

import asyncio
import json
from pathlib import Path

from harbor.llms.base import ContextLengthExceededError, OutputLengthExceededError
from harbor.llms.chat import Chat

from gepa_terminus.causes import Cause
from gepa_terminus.harnesses.harbor import patches
from gepa_terminus.harnesses.harbor.episode import Episode, Stopped
from gepa_terminus.harnesses.harbor.record import TrialRecord
from gepa_terminus.harnesses.harbor.terminus import Terminus
from gepa_terminus.harnesses.probe import INSTRUCTION, SCREEN, Probe, probe_clock, write_answer
from gepa_terminus.redaction import redact


def main(answer_file: str, agent_name: str, agent_kwargs: str, model_name: str) -> None:
    if agent_name != "terminus-2":
        write_answer(answer_file, None)
        return
    patches.apply()
    folder = Path(answer_file).parent
    agent = Terminus(logs_dir=folder, model_name=model_name, **json.loads(agent_kwargs))
    agent._llm.episode = Episode(TrialRecord(model_name=model_name), folder, probe_clock())
    write_answer(answer_file, asyncio.run(_send(agent)))


async def _send(agent: Terminus) -> Probe:
    prompt = agent._prompt_template.format(instruction=INSTRUCTION, terminal_state=SCREEN)
    record = agent._llm.episode.record
    try:
        await Chat(agent._llm).chat(prompt, **agent._llm_call_kwargs)
    except Stopped:
        return Probe(cause=record.stopped_by, error=record.error)
    except ContextLengthExceededError as error:
        return Probe(cause=Cause.CONTEXT_OVERFLOW, error=redact(str(error)))
    except OutputLengthExceededError as error:
        return Probe(cause=Cause.OUTPUT_OVERFLOW, error=str(error))
    return Probe()
