"""Optimize a terminal agent's prompt with GEPA on Terminal-Bench."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gepa_terminus.adapter import TerminusAdapter as TerminusAdapter
    from gepa_terminus.causes import Cause as Cause
    from gepa_terminus.errors import HarnessError as HarnessError
    from gepa_terminus.errors import ReflectionError as ReflectionError
    from gepa_terminus.errors import StudyError as StudyError
    from gepa_terminus.harnesses.reading import read_run as read_run
    from gepa_terminus.harnesses.tb.agent import Terminus2Wrapper as Terminus2Wrapper
    from gepa_terminus.harnesses.tb.agent import TerminusWrapper as TerminusWrapper
    from gepa_terminus.harnesses.tb.functions import get_results as get_results
    from gepa_terminus.harnesses.tb.functions import run_agent_tb as run_agent_tb
    from gepa_terminus.harnesses.tb.runner import TerminalBench as TerminalBench
    from gepa_terminus.pricing import Price as Price
    from gepa_terminus.task import TerminalBenchTask as TerminalBenchTask
    from gepa_terminus.trial import Check as Check
    from gepa_terminus.trial import Trial as Trial
    from gepa_terminus.usage import Usage as Usage

# Each name is imported on first use, since the agents alone take seconds to load.
_HOMES = {
    "Cause": "causes",
    "Check": "trial",
    "HarnessError": "errors",
    "Price": "pricing",
    "ReflectionError": "errors",
    "StudyError": "errors",
    "TerminalBench": "harnesses.tb.runner",
    "TerminalBenchTask": "task",
    "Terminus2Wrapper": "harnesses.tb.agent",
    "TerminusAdapter": "adapter",
    "TerminusWrapper": "harnesses.tb.agent",
    "Trial": "trial",
    "Usage": "usage",
    "get_results": "harnesses.tb.functions",
    "read_run": "harnesses.reading",
    "run_agent_tb": "harnesses.tb.functions",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
