"""A search within a budget, ending in a verdict on held-out tasks."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, overload

from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.reflection.lm import ReflectionLM
from gepa_terminus.search.bridge import require_passable
from gepa_terminus.search.plan import Plan
from gepa_terminus.search.result import Result
from gepa_terminus.search.search import Search
from gepa_terminus.search.watch import TalliedBudget, watch_search
from gepa_terminus.task import Candidate, TerminalBenchTask, as_candidate


@overload
def optimize(*arguments: Any, dry_run: Literal[True], **options: Any) -> Plan: ...
@overload
def optimize(
    seed_candidate: Candidate | str,
    trainset: Iterable[TerminalBenchTask],
    valset: Iterable[TerminalBenchTask],
    testset: Iterable[TerminalBenchTask] | None = None,
    *,
    adapter: TerminusAdapter,
    reflection_lm: ReflectionLM,
    dry_run: Literal[False] = False,
    **options: Any,
) -> Result: ...
def optimize(  # type: ignore[misc]
    seed_candidate: Candidate | str,
    trainset: Iterable[TerminalBenchTask],
    valset: Iterable[TerminalBenchTask],
    testset: Iterable[TerminalBenchTask] | None = None,
    *,
    adapter: TerminusAdapter,
    reflection_lm: ReflectionLM,
    reflection_kwargs: Mapping[str, Any] | None = None,
    max_metric_calls: int | None = None,
    max_cost: float | None = None,
    max_prompt_chars: int | None = None,
    seed: int = 0,
    progress: bool = True,
    dry_run: bool = False,
    **gepa_options: Any,
) -> Result | Plan:
    """Search for a better prompt, then compare it with the seed on tasks that the search never saw.

    With the adapter's `study_dir` set, the same call carries on after an interruption, returns a finished
    study's result at no cost, and continues it if the budget is larger.

    Args:
        trainset: The tasks whose failures the reflection model reads.
        valset: The tasks that a winner must have run in full.
        testset: The held-out tasks.
        reflection_lm: A litellm model name, or a function from text to text. Several calls may run at once.
        reflection_kwargs: Options for `litellm.completion`, such as `api_base`, and the model's context
            window as `max_input_tokens`. Without an `api_base` here, the agent's settings hold too.
        max_metric_calls: The most trials in all, retries and the held-out test included.
        max_cost: The most dollars in all. A trial whose next model call would pass it is stopped, ungraded.
        max_prompt_chars: The longest proposal. By default 4,000, or a quarter more than the seed.
        seed: For the search's random choices.
        progress: Show the plan, and then each trial as it runs, on standard error.
        dry_run: Return the `Plan`, and call no model.
        gepa_options: gepa's `callbacks`, `stop_callbacks`, `logger`, and its W&B and MLflow options.
    """
    require_passable(gepa_options)
    budget = TalliedBudget(max_metric_calls, max_cost)
    search = Search(
        as_candidate(seed_candidate),
        {"trainset": trainset, "valset": valset, "testset": testset or []},
        adapter=adapter,
        reflection_lm=reflection_lm,
        reflection_kwargs=reflection_kwargs,
        budget=budget,
        max_prompt_chars=max_prompt_chars,
        seed=seed,
    )
    if dry_run:
        return search.plan
    with watch_search(search, budget, shown=progress):
        return search.run(gepa_options)
