"""Optimize a terminal agent's prompt with GEPA on Terminal-Bench."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gepa_terminus.adapter import TerminusAdapter as TerminusAdapter
    from gepa_terminus.blueprint import TaskBlueprint as TaskBlueprint
    from gepa_terminus.causes import Cause as Cause
    from gepa_terminus.checking.check import check_tasks as check_tasks
    from gepa_terminus.checking.verdict import TaskVerdict as TaskVerdict
    from gepa_terminus.demo.base_image import BASE_IMAGE as BASE_IMAGE
    from gepa_terminus.demo.base_image import ensure_base_image as ensure_base_image
    from gepa_terminus.errors import BudgetError as BudgetError
    from gepa_terminus.errors import HarnessError as HarnessError
    from gepa_terminus.errors import ReflectionError as ReflectionError
    from gepa_terminus.errors import StudyError as StudyError
    from gepa_terminus.evaluation import evaluate as evaluate
    from gepa_terminus.harnesses.authoring import write_task as write_task
    from gepa_terminus.harnesses.harbor.host.agent import HostAgent as HostAgent
    from gepa_terminus.harnesses.harbor.host.sandbox import Sandbox as Sandbox
    from gepa_terminus.harnesses.harbor.runner import Harbor as Harbor
    from gepa_terminus.harnesses.reading import read_run as read_run
    from gepa_terminus.harnesses.replay import RecordedRuns as RecordedRuns
    from gepa_terminus.harnesses.tb.agent import Terminus2Wrapper as Terminus2Wrapper
    from gepa_terminus.harnesses.tb.agent import TerminusWrapper as TerminusWrapper
    from gepa_terminus.harnesses.tb.functions import get_results as get_results
    from gepa_terminus.harnesses.tb.functions import run_agent_tb as run_agent_tb
    from gepa_terminus.harnesses.tb.runner import TerminalBench as TerminalBench
    from gepa_terminus.pricing import Price as Price
    from gepa_terminus.search.compare import compare as compare
    from gepa_terminus.search.comparison import Comparison as Comparison
    from gepa_terminus.search.optimize import optimize as optimize
    from gepa_terminus.search.plan import Plan as Plan
    from gepa_terminus.search.result import Result as Result
    from gepa_terminus.search.splits import split_tasks as split_tasks
    from gepa_terminus.skills import read_skills as read_skills
    from gepa_terminus.skills import write_skills as write_skills
    from gepa_terminus.task import TerminalBenchTask as TerminalBenchTask
    from gepa_terminus.trial import Check as Check
    from gepa_terminus.trial import Trial as Trial
    from gepa_terminus.usage import Usage as Usage

# Each name is imported on first use, since the agents alone take seconds to load.
_HOMES = {
    "BASE_IMAGE": "demo.base_image",
    "BudgetError": "errors",
    "Cause": "causes",
    "Check": "trial",
    "Comparison": "search.comparison",
    "Harbor": "harnesses.harbor.runner",
    "HarnessError": "errors",
    "HostAgent": "harnesses.harbor.host.agent",
    "Plan": "search.plan",
    "Price": "pricing",
    "RecordedRuns": "harnesses.replay",
    "ReflectionError": "errors",
    "Result": "search.result",
    "Sandbox": "harnesses.harbor.host.sandbox",
    "StudyError": "errors",
    "TaskBlueprint": "blueprint",
    "TaskVerdict": "checking.verdict",
    "TerminalBench": "harnesses.tb.runner",
    "TerminalBenchTask": "task",
    "Terminus2Wrapper": "harnesses.tb.agent",
    "TerminusAdapter": "adapter",
    "TerminusWrapper": "harnesses.tb.agent",
    "Trial": "trial",
    "Usage": "usage",
    "check_tasks": "checking.check",
    "compare": "search.compare",
    "ensure_base_image": "demo.base_image",
    "evaluate": "evaluation",
    "get_results": "harnesses.tb.functions",
    "optimize": "search.optimize",
    "read_run": "harnesses.reading",
    "read_skills": "skills",
    "run_agent_tb": "harnesses.tb.functions",
    "split_tasks": "search.splits",
    "write_skills": "skills",
    "write_task": "harnesses.authoring",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
