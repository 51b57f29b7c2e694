"""More trials for the held-out test of a search that has ended."""

from functools import partial
from typing import Any, Literal, NoReturn, overload

from gepa_terminus._events import Events
from gepa_terminus.adapter import TerminusAdapter
from gepa_terminus.errors import StudyError
from gepa_terminus.evaluation._evaluate import announced
from gepa_terminus.evaluation._plan import Plan
from gepa_terminus.scheduler._budget import Budget
from gepa_terminus.search._optimization import Optimization
from gepa_terminus.search._result import Result
from gepa_terminus.study._checkpoint import Checkpoint
from gepa_terminus.study._store import StudyReader


@overload
def confirm(*arguments: Any, dry_run: Literal[True], **options: Any) -> Plan: ...
@overload
def confirm(*arguments: Any, **options: Any) -> Result: ...
def confirm(  # type: ignore[misc]
    adapter: TerminusAdapter,
    *,
    max_cost: float | None = None,
    max_metric_calls: int | None = None,
    progress: bool = True,
    dry_run: bool = False,
) -> Result | Plan:
    """Spend more on the held-out test of the adapter's study alone. Use it after an inconclusive `optimize`.

    The verdict rests on the earlier trials too. However often it is called, a winner that is no better than
    the seed has at most a 5% chance of ever being called improved. So each call is stricter than the last,
    and one large call shows more than many small ones. Once the verdict is clear, it repeats no task.

    Args:
        max_cost: The most further dollars. After an interruption, the same call spends only the rest.
        max_metric_calls: The most further trials, counted likewise.
        progress: Show the plan, and then each trial as it runs, on standard error.
        dry_run: Return the `Plan`, and call no model.
    """
    if max_cost is None and max_metric_calls is None:
        raise ValueError("Give max_metric_calls, max_cost or both: the most to add to the held-out test.")
    if not adapter.study:
        raise ValueError("There is no study to confirm. Give the adapter the study_dir of a search.")
    checkpoint = Checkpoint.read(StudyReader(adapter.study.folder))
    if not (checkpoint and checkpoint.ending):
        raise StudyError(
            f"The study {adapter.study.folder} has no search that has ended. Run optimize to its end first."
        )
    manifest = checkpoint.manifest
    if not (tasks := manifest.sets["testset"]):
        raise StudyError(
            f"The study {adapter.study.folder} has no held-out tasks. Use compare, on unseen tasks."
        )
    reopen = partial(
        Optimization,
        manifest.seed,
        manifest.sets,
        adapter=adapter,
        strategy=manifest.strategy,
        reflection_lm=_no_reflection,
        reflection_kwargs={},
        limits=(max_metric_calls, max_cost),
        max_prompt_chars=None,
        ended=manifest,
    )
    optimization, models = reopen(), {task.model_name for task in tasks}
    budget = Budget(max_metric_calls, max_cost, adapter.harness, models, adapter.pool.prices)
    plan, run = optimization.confirmation(budget)
    if dry_run:
        return plan
    with announced("Confirming", plan, progress=progress) as events:
        run(events)
    return reopen().run(Events(), 0, {})  # It retells the search, with all that is now stored.


def _no_reflection(_request: str) -> NoReturn:
    raise AssertionError("A search that has ended asks for no proposal.")
