"""An audit of each finished trial: for checks that did not run, and commands that went to the grader."""

import ast
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from gepa_terminus.harnesses import Harness
from gepa_terminus.harnesses import _tampering as tampering
from gepa_terminus.trial import Trial

_PLACES = re.compile(tampering.GRADER_PLACES)
_SKIPS_ITSELF = re.compile(
    r"(pytest|mark|unittest)\.(skip|importorskip|xfail)|[sS]kipTest|@skip|import .*\bskip|\.[sS]kip\w*\("
    r"|async def test|__test__|collect_ignore|modifyitems|addopts|deselect|pytest.*(\\\n.*)*(\s-[km]\s|::)"
)
_SUMMARY = re.compile(r"^=* ?(\d+ \w+(?:, \d+ \w+)*) in [\d.]+s", re.M)
_LEFT_OUT = re.compile(r"\d+ (skipped|deselected|xfailed)")
_CUT_NAME_CHARS = 80
"""A longer name may have lost its end at the terminal's edge."""
_MOST_TEST_BYTES = 1_000_000


class CheckAudit:
    """A task is known to have the tests that its pytest files define, or else those of its earlier trials."""

    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._seen: dict[str, set[str]] = defaultdict(set)

    def audit(self, trial: Trial, run_folder: Path) -> Trial:
        """The trial with its `flag`, and failed if it passed with fewer checks than its task has."""
        transcript, task = trial.transcript, self._harness.tasks().get(trial.task_id)
        names = {re.split(r"::|: ", check.name.partition("[")[0])[-1] for check in trial.checks}
        if trial.outcome == "solved" and task:
            finding = _missing_checks(names, transcript.test_output, task.folder, self._seen[trial.task_id])
            if finding and trial.path and trial.path.is_relative_to(run_folder):
                tampering.note(trial.path, finding)
            trial = tampering.disqualify(trial, finding) if finding else trial
        if trial.checks_passed:  # Some scripts name a check only when it stops them.
            self._seen[trial.task_id] = self._seen[trial.task_id] | set(filter(_is_test, names))
        for line in (line for action in transcript.actions for line in action.splitlines()):
            if any(place[0] not in trial.instruction for place in _PLACES.finditer(line)):
                return trial.replace(flag=" ".join(line.split())[:200])
        return trial


def _is_test(name: str) -> bool:
    return name.lower().startswith("test") and not name.endswith(".py")


def _missing_checks(names: set[str], output: str, folder: Path | None, seen: set[str]) -> str:
    files = _test_files(folder) if folder else {}
    if any(map(_SKIPS_ITSELF.search, files.values())):
        return ""
    defined = [tests for file, text in files.items() if file.match("test*.py") and (tests := _tests_in(text))]
    if defined:  # A script may run only some of its files.
        telling = {name for name in names if sum(name in tests for tests in defined) == 1}
        known = {name for tests in defined if tests & telling for name in tests}
        summary = ", ".join(_SUMMARY.findall(output)[-1:])
        only_these = names <= known if names else "passed" not in summary
        if only_these and (left_out := _LEFT_OUT.search(summary)):
            return f"its tests ended with {left_out[0]}, and the task itself leaves out none"
    else:  # An agent may add tests of its own.
        known = {name for name in seen if names and (not folder or any(name in t for t in files.values()))}
    cut = tuple(name for name in names if len(name) > _CUT_NAME_CHARS)
    missing = sorted(name for name in known - names if not name.startswith(cut))
    return f"it passed without the check {missing[0]}" if missing else ""


def _test_files(folder: Path) -> dict[Path, str]:
    files = [folder / "run-tests.sh", *folder.glob("tests/**/*"), *folder.glob("steps/*/tests/**/*")]
    small = (file for file in files if file.is_file() and file.stat().st_size < _MOST_TEST_BYTES)
    return {file: file.read_text(errors="replace") for file in small}


def _tests_in(source: str) -> set[str]:
    with suppress(SyntaxError, ValueError):
        body = ast.parse(source).body
        suites = [node for node in body if isinstance(node, ast.ClassDef) and node.name.startswith("Test")]
        return {
            node.name
            for node in [*body, *(member for suite in suites for member in suite.body)]
            if isinstance(node, ast.FunctionDef)
            and node.name.startswith("test")
            and not any("fixture" in ast.unparse(decorator) for decorator in node.decorator_list)
        }
    return set()
