"""A search within a budget, ending in a verdict on held-out tasks."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, overload

from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.evaluation._evaluate import announced
from gepa_terminus.evaluation._plan import Plan
from gepa_terminus.reflection._lm import ReflectionLM
from gepa_terminus.search._gepa_reporter import stoppers_in
from gepa_terminus.search._optimization import STRATEGIES, Optimization
from gepa_terminus.search._prior_runs import Paths
from gepa_terminus.search._result import Result
from gepa_terminus.task import CandidateLike, TerminalBenchTask


@overload
def optimize(*arguments: Any, dry_run: Literal[True], **options: Any) -> Plan: ...
@overload
def optimize(*arguments: Any, **options: Any) -> Result: ...
def optimize(  # type: ignore[misc]
    seed_candidate: CandidateLike,
    trainset: Iterable[TerminalBenchTask],
    valset: Iterable[TerminalBenchTask],
    testset: Iterable[TerminalBenchTask] | None = None,
    *,
    adapter: TerminusAdapter,
    reflection_lm: ReflectionLM,
    reflection_kwargs: Mapping[str, Any] | None = None,
    strategy: str = "race",
    keep: Iterable[str] = (),
    edit: Iterable[str] | None = None,
    alternatives: Iterable[CandidateLike] = (),
    prior_runs: Paths = (),
    max_metric_calls: int | None = None,
    max_cost: float | None = None,
    max_prompt_chars: int | None = None,
    seed: int = 0,
    progress: bool = True,
    dry_run: bool = False,
    **gepa_options: Any,
) -> Result | Plan:
    """Search for a better prompt or agent's folder, then compare it with the seed on held-out tasks.

    With the adapter's `study_dir` set, the same call carries on after an interruption, returns a finished
    study's result at no cost, and continues it if the budget is larger.

    Args:
        seed_candidate: Where the search starts: a prompt, the `Path` of its file or of an agent's
            folder, or components by name.
        trainset: The tasks whose failures the reflection model reads.
        valset: The tasks that a winner must have run in full.
        testset: The held-out tasks.
        reflection_lm: A litellm model name, or a function from text to text. Several calls may run at once.
        reflection_kwargs: Options for `litellm.completion`, such as `api_base`, and the model's context
            window as `max_input_tokens`. Without an `api_base` here, the agent's settings hold too.
        strategy: `"race"`, this library's own search, or `"gepa"`, gepa's engine with its Pareto selection.
        keep: Passages of the seed that every candidate must hold, character for character.
        edit: Patterns of the files that may change, such as `"CLAUDE.md"` or `"bin/*"`. None is all.
        alternatives: Ideas of your own, which are raced before any reflection. Each is laid over the seed,
            so it needs only the files that it adds or replaces.
        prior_runs: Run folders and studies to learn from. Their trials are hints, and never scores.
        max_metric_calls: The most trials in all, retries and the held-out test included.
        max_cost: The most dollars in all. A trial whose next model call would pass it is stopped, ungraded.
        max_prompt_chars: The longest text of a proposal. By default 4,000, or a quarter more than the seed.
        seed: For the search's random choices.
        progress: Show the plan, and then each trial as it runs, on standard error.
        dry_run: Return the `Plan`, and call no model.
        gepa_options: gepa's `callbacks`, `stop_callbacks`, `logger`, and its W&B and MLflow options. The
            strategy `"gepa"` also takes those that steer its engine, such as `use_merge`.
    """
    _require_options(strategy, gepa_options)
    optimization = Optimization(
        seed_candidate,
        {"trainset": trainset, "valset": valset, "testset": testset or []},
        adapter=adapter,
        strategy=strategy,
        reflection_lm=reflection_lm,
        reflection_kwargs=reflection_kwargs or {},
        limits=(max_metric_calls, max_cost),
        max_prompt_chars=max_prompt_chars,
        keep=keep,
        edit=edit,
        alternatives=alternatives,
        prior_runs=prior_runs,
    )
    if dry_run:
        return optimization.plan()
    with announced("Searching", optimization.plan(), progress=progress) as events:
        return optimization.run(events, seed, gepa_options)


def _require_options(strategy: str, options: Mapping[str, Any]) -> None:
    if strategy not in STRATEGIES:
        raise ValueError(f"Unknown strategy {strategy!r}. Use {' or '.join(map(repr, STRATEGIES))}.")
    for name in options.keys() - STRATEGIES[strategy].options:
        raise TypeError(
            f"optimize() has no argument {name!r} under the strategy {strategy!r}. Of gepa's options it "
            f"takes only {', '.join(STRATEGIES[strategy].options)}. For others, call "
            "gepa.optimize(adapter=...)."
        )
    if not all(map(callable, stoppers_in(options))):
        raise TypeError("stop_callbacks must be a function of gepa's state, or a list of them.")
