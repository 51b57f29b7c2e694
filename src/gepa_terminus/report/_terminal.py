"""Findings in a terminal."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Literal

from rich import box
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from gepa_terminus._util.text import compact, count, duration, percent, plain
from gepa_terminus.causes import RULES
from gepa_terminus.report._findings import Findings, Stage
from gepa_terminus.report._tally import Tally

_COLOURS = {"solved": "green", "improved": "green", "failed": "red", "worse": "red"}
_MOST_TASK_ROWS = 200


def show(findings: Findings, console: Console) -> None:
    """The longest part comes first, so that the verdict is what stays on the screen."""
    tasks = _task_tables(findings, reason_chars=max(console.width - 25, 50))
    for part in (*tasks, *_candidates(findings), *_causes(findings), *_rates(findings)):
        console.print(part)
        console.print()
    for line in _summary(findings):
        console.print(line)


def _text(words: object, style: str = "") -> Text:
    """Never a bare string, in which rich would look for markup and emoji."""
    return Text(plain(str(words)), style=style)


def _table(title: str, *columns: Column) -> Table:
    heading = _text(title, "bold")
    return Table(
        *columns, title=heading, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False
    )


def _column(name: str, justify: Literal["left", "right"] = "left", *, short: bool = False) -> Column:
    return Column(_text(name), justify=justify, overflow="fold", no_wrap=short or justify == "right")


def _outcome(tally: Tally | None) -> Text:
    if tally is None:
        return _text("not run", "dim")
    words = tally.outcome.replace(" of ", "/")
    return _text(words, "yellow" if tally.solved and tally.failed else _colour(tally.telling_trial.outcome))


def _colour(word: str) -> str:
    return _COLOURS.get(word, "yellow")


def _task_tables(findings: Findings, reason_chars: int) -> Iterator[RenderableType]:
    stages, search = findings.stages, findings.search
    scored = dict.fromkeys((score.stage, score.candidate) for score in findings.scores)
    shown = [(stage, number) for stage, number in scored if stage is Stage.COMPARISON or not search]
    shown.sort(key=lambda key: -len(stages[key[0]][key[1]].by_task))
    rows = list(accumulate(len(stages[stage][number].by_task) for stage, number in shown))
    fitting = max(bisect_right(rows, _MOST_TASK_ROWS), 1)
    shown, hidden = shown[:fitting], shown[fitting:]
    if search:
        own = (Stage.TRAINING, Stage.VALIDATION, Stage.HELD_OUT)
        shown = [(stage, search.leader) for stage in own if search.leader in stages.get(stage, ())] + shown
    for stage, number in shown:
        seed = stages[stage].get(0) if search and number and stage is not Stage.COMPARISON else None
        title = findings.candidates[number].name + ("" if stage is Stage.RUN else f", {stage} tasks")
        yield _tasks(title, stages[stage][number], seed, reason_chars)
    if hidden:
        yield _text(
            f"The tasks of {count(len(hidden), 'more candidate')} are in the HTML and the CSV.", "dim"
        )


def _tasks(title: str, tally: Tally, seed: Tally | None, reason_chars: int) -> Table:
    outcomes = [_column(name, short=True) for name in ["Seed"] * bool(seed) + ["Outcome"]]
    figures = _column("Time", "right"), _column("Cost", "right")
    table = _table(title, _column("Task"), *outcomes, _column("Reason"), *figures)
    for task_id, attempts in tally.by_task.items():
        trial = attempts.telling_trial
        terse = "" if trial.outcome == "solved" else trial.cause.replace("_", " ")
        reason = _text(": ".join(filter(None, [terse, trial.evidence])), "" if terse else "dim")
        reason.truncate(reason_chars, overflow="ellipsis")
        table.add_row(
            _text(task_id),
            *([_outcome(seed.by_task.get(task_id))] if seed else []),
            _outcome(attempts),
            reason,
            _text(duration(attempts.mean_seconds)),
            _text(attempts.mean_dollars),
        )
    if len(tally.trials) > len(tally.by_task):
        table.caption, table.caption_justify = _text("Time and cost are means over a task's trials."), "left"
    return table


def _candidates(findings: Findings) -> Iterator[Table]:
    if not findings.search:
        return
    dropped = sum(candidate.status == "dropped" for candidate in findings.candidates)
    names = ("Candidate", "Parent", "Status", "Validation solve rate")
    table = _table("Candidates" + (f", less {dropped} dropped" if dropped else ""), *map(_column, names))
    for candidate, standing in zip(findings.candidates, findings.standings, strict=True):
        if candidate.status != "dropped":
            table.add_row(
                _text(candidate.name),
                _text("" if candidate.parent is None else findings.candidates[candidate.parent].name),
                _text(candidate.status),
                _text(standing.rate) if standing.rate else _text(f"ran only {standing.coverage}", "dim"),
            )
    yield table


def _causes(findings: Findings) -> Iterator[Table]:
    if findings.causes:
        table = _table("Failures by cause", _column("Trials", "right"), _column("Outcome"), _column("Cause"))
        for cause, entries in findings.causes.items():
            rule = RULES[cause]
            table.add_row(_text(len(entries)), _text(rule.outcome, _colour(rule.outcome)), _text(rule.words))
        yield table


def _rates(findings: Findings) -> Iterator[Table]:
    if not findings.scores:
        return
    rates = (_column(name, short=True) for name in ("Graded trials", "Ungraded as failed"))
    table = _table("Solve rate, with its 95% interval", _column(""), _column("Tasks", "right"), *rates)
    for _, number, tally, scope in findings.scores:
        table.add_row(
            _text(", ".join(filter(None, [findings.candidates[number].name, scope]))),
            _text(len(tally.by_task)),
            _text(tally.rate or "none was graded", "bold"),
            _text(tally.rate_with_ungraded),
        )
    yield table


def _summary(findings: Findings) -> Iterator[Text]:
    total, usage, search = findings.total, findings.total.usage, findings.search
    outcomes = f"{total.solved:,} solved, {total.failed:,} failed, {total.ungraded:,} ungraded"
    yield _text(f"Trials: {len(total.trials):,} ({outcomes}).")
    reflection = f" Reflection: {search.reflection_usage.dollars}." if search else ""
    yield _text(f"Cost of trials: {total.spent.amount} ({total.cost_detail}).{reflection}")
    if usage.total_input_tokens or usage.output_tokens:
        cached = "unknown" if total.cache_hit_rate is None else percent(total.cache_hit_rate)
        tokens = f"{compact(usage.total_input_tokens)} in, {compact(usage.output_tokens)} out"
        yield _text(f"Tokens: {tokens}. Cache hit rate: {cached}.")
    for remark in findings.caveats:
        yield _text(remark, "yellow")
    if search:
        yield _text(search.progress)
    for stage, baseline, candidate, comparison in findings.verdicts:
        pair = " against ".join(findings.candidates[number].name for number in (candidate, baseline))
        line = _text(f"\n{'Held-out verdict' if stage is Stage.HELD_OUT else pair}, {comparison}")
        line.highlight_words([f"{comparison.verdict}:"], f"bold {_colour(comparison.verdict)}")
        yield line
