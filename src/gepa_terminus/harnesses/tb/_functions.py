"""One `tb run` and its results, for scripts that want no adapter."""

from contextlib import closing
from os import PathLike
from pathlib import Path

from gepa_terminus.errors import HarnessError
from gepa_terminus.harnesses import Run
from gepa_terminus.harnesses._reading import read_run
from gepa_terminus.harnesses.tb._dataset import require_runnable
from gepa_terminus.harnesses.tb._runner import TerminalBench
from gepa_terminus.task import PROMPT
from gepa_terminus.trial import Message


def run_agent_tb(
    task_ids: str | list[str],
    run_id: str,
    model_name: str,
    instruction_prompt: str,
    dataset_name: str | PathLike[str] = "terminal-bench-core",
    dataset_version: str = "0.1.1",
    agent_import_path: str | None = None,
    n_concurrent: int = 6,
    prompt_template_path: str | PathLike[str] = "prompt-templates/instruction_prompt.txt",
) -> int:
    """Run each task once, into runs/<run_id>, and return the exit status of `tb run`.

    `dataset_name` may be a local folder. `run_id` follows the rules for task ids, and must be new. Nothing
    is retried. A fault that would hit every trial raises `HarnessError`.
    """
    require_runnable([run_id], "run id")
    local = Path(dataset_name).expanduser().is_dir()
    harness = TerminalBench(
        dataset_name if local else f"{dataset_name}=={dataset_version}", agent=agent_import_path
    )
    run = Run(
        candidate={PROMPT: instruction_prompt},
        model_name=model_name,
        task_ids=(task_ids,) if isinstance(task_ids, str) else tuple(dict.fromkeys(task_ids)),
        slots=n_concurrent,
        folder=Path("runs", run_id).resolve(),
        prompt_path=Path(prompt_template_path).resolve(),
    )
    if run.folder.exists():
        raise HarnessError(
            f"{run.folder} exists, and its trials would pass for this prompt's. Use a new run id."
        )
    if not run.task_ids:
        return 0
    harness.check(run.candidate, run.task_ids)
    with closing(harness.run(run)) as trials:
        while True:
            try:
                next(trials).raise_if_fatal()
            except StopIteration as end:
                return end.value


def get_results(task_id: str, run_id: str) -> tuple[bool, int, str, list[Message]]:
    """A task's success, checks passed, reason for failing and messages, from runs/<run_id>.

    The reason starts with "Ungraded" where the trial says nothing about the prompt.
    """
    trials = read_run(Path("runs", run_id))
    trial = next((trial for trial in trials if trial.task_id == task_id), None)
    if trial is None:
        known = ", ".join(sorted({trial.task_id for trial in trials}))
        raise ValueError(f"The run {run_id} has no trial of {task_id!r}. It has: {known}.")
    reasons = {"solved": "", "failed": trial.reason, "ungraded": f"Ungraded. {trial.reason}"}
    checks_passed = 0 if trial.outcome == "ungraded" else trial.checks_passed
    return trial.outcome == "solved", checks_passed, reasons[trial.outcome], trial.messages
