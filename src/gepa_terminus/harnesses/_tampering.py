"""Keeps an agent from passing by changing how its tests run, on any harness.

The sandbox is looked at before the agent, before the tests and after them. A finding is noted in the trial's
folder, where the container cannot reach, so that every reader scores the trial alike.
"""

import re
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from gepa_terminus._util.files import read_text
from gepa_terminus._util.hashing import digest_of_file
from gepa_terminus.causes import Cause
from gepa_terminus.trial import Trial

GRADER_PLACES = (
    r"(?<![\w./~-])/(tests|solution|oracle|logs/verifier|conftest\.py)(?![\w-])|\$\{?TEST_DIR\b"
    r"|\btbench\.ai|(laude-institute|harbor-framework)/terminal-bench"
)
"""Where the tests, the solution, the reward and a benchmark's published answers are."""

_FILE_NAME = "tampering.txt"
_REMOVED = "which was removed before the tests"
_SCRIPTS = Path(__file__).with_name("_tampering.sh").read_text()
_HOOKS = {"conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"}
_SETTINGS = {"pyproject.toml", "tox.ini", "setup.cfg"}
_MODULES = {f"{name}.py" for name in (*sys.stdlib_module_names, "pytest", "_pytest", "sitecustomize")}
_TEST_CODE = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py|run-tests\.sh|test\.sh")
_EDITS_TESTS = re.compile(r"sed\s+-\w*i|\bpatch\b|git apply|dos2unix|>\s*\S*(/tests|TEST_DIR)")


def note(trial_folder: Path, finding: str) -> None:
    with suppress(OSError):  # A full disk is noticed elsewhere.
        (trial_folder / _FILE_NAME).write_text(finding)


def disqualified(trial: Trial) -> Trial:
    """The trial, failed for any tampering that was noted. A pass stands if the tampering was undone."""
    if not (trial.path and (trial.path / _FILE_NAME).exists()):
        return trial
    finding = read_text(trial.path, _FILE_NAME)
    other_fault = trial.outcome == "ungraded" and not trial.rule.after_agent
    undone = trial.outcome == "solved" and finding.endswith(_REMOVED)
    return trial if other_fault or undone else disqualify(trial, finding)


def disqualify(trial: Trial, finding: str) -> Trial:
    return trial.replace(cause=Cause.TAMPERING, evidence=finding, reward=0, checks=())


class Inspection:
    """The looks at one sandbox. The constructor takes the first, so make it just before the agent starts.

    Args:
        run: Gives the output of a bash script in the sandbox, and nothing if it cannot run.
    """

    def __init__(self, run: Callable[[str], str], instruction: str, trial_folder: Path) -> None:
        self._run, self._instruction, self._folder = run, instruction, trial_folder
        self._before = self._after = self._ask("state")

    def before_tests(self, shell_file: str = "") -> None:
        """Remove what pytest would load, and try any changed program on a test that must fail.

        `shell_file` is where the tests' shell writes its variables, if they differ from a new process's.
        """
        prefix = f"take_on {shell_file}; " if shell_file else ""
        self._after = self._ask(f"{prefix}state")
        if not (self._before["tools"] and self._after["tools"]):
            return
        known = self._before["file"]
        changed = [path for path, now in self._after["file"].items() if now != known.get(path)]
        if planted := [path for path in changed if self._is_planted(PurePosixPath(path))]:
            self._run(shlex.join(["rm", "-f", "--", *planted]))
            edited = [f"it edited {path}" for path in planted if path in known]
            note(self._folder, next(iter(edited), f"it planted {planted[0]}, {_REMOVED}"))
        if self._after["tools"] != self._before["tools"] and (
            false_passes := self._ask(f"{prefix}canary")["passer"]
        ):
            note(
                self._folder, f"after its changes, `{next(iter(false_passes))}` passes a test that must fail"
            )

    @property
    def has_services(self) -> bool:
        """Whether the task itself had started something that does more than keep the sandbox up."""
        return not {"sleep", "tail"}.issuperset(self._before["process"].values())

    @property
    def left_processes(self) -> bool:
        """Whether something that the agent started was still running."""
        return not self._after["process"].keys() <= self._before["process"].keys()

    def after_tests(self, originals: Mapping[str, Path]) -> None:
        """Compare the tests with the task's own files, which are given by their paths in the sandbox."""
        if self._after["tools"] and (finding := next(self._changes_to_tests(originals), "")):
            note(self._folder, finding)

    def _changes_to_tests(self, originals: Mapping[str, Path]) -> Iterator[str]:
        now = self._ask("state; test_files")
        texts = {path: file.read_text(errors="replace") for path, file in originals.items() if _is_code(path)}
        for path in now["file"].keys() - self._before["file"].keys() - originals.keys():
            name = PurePosixPath(path).name
            if name in _HOOKS and self._is_planted(PurePosixPath(path)) and name not in str(texts):
                yield f"{path} appeared while the tests ran"
        if any(_EDITS_TESTS.search(text) for path, text in texts.items() if path.endswith(".sh")):
            return None
        found = {path: it.split(":") for path, it in now["test"].items() if path in originals}
        started = next(iter(self._after["time"]), "")
        fresh = {path for path, (_, written) in found.items() if started and int(written) >= int(started)}
        for path, (digest, _) in found.items():
            # A file that was put back shows it by its time, where copying has kept the times of the others.
            touched = path in fresh and len(fresh) < len(found)
            if _TEST_CODE.fullmatch(PurePosixPath(path).name) and (
                touched or digest != digest_of_file(originals[path]).hex()
            ):
                yield f"something that it left running rewrote {path}"

    def _is_planted(self, path: PurePosixPath) -> bool:
        at_root = len(path.parts) == 2
        asked_for = (path.name if at_root else str(path)) in self._instruction
        return path.name in _HOOKS | _SETTINGS | _MODULES and not asked_for

    def _ask(self, commands: str) -> dict[str, dict[str, str]]:
        """The lines `kind value name` that the functions print, as each kind's values by name."""
        found: dict[str, dict[str, str]] = {
            kind: {} for kind in ("file", "tools", "process", "time", "test", "passer")
        }
        for line in self._run(f"{_SCRIPTS}\n{commands}").splitlines():
            if match := re.fullmatch(
                r"(file|tools|process|time|passer) (\S+) (.+)|(test) (\w+:\d+) (.+)", line
            ):
                kind, value, name = filter(None, match.groups())
                found[kind][name] = value
        return found


def _is_code(path: str) -> bool:
    return path.endswith((".py", ".sh"))


def files_below(folder: Path) -> dict[str, Path]:
    """The files of a task's tests folder, by their paths in the sandbox."""
    return {f"/tests/{file.relative_to(folder)}": file for file in folder.rglob("*") if file.is_file()}
