"""Keeps what an agent leaves in its sandbox from passing for the tests' verdict."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from harbor.environments.base import BaseEnvironment
from harbor.models.verifier.result import VerifierResult
from harbor.verifier.base import BaseVerifier
from harbor.verifier.verifier import Verifier

from gepa_terminus.harnesses import _tampering as tampering
from gepa_terminus.harnesses.harbor._checks import read_checks, read_output

# Harbor removes planted reward files, but not a report, a folder in their place, or a link that the host
# would later write through.
_REMOVE_PLANTED = """\
for path in /logs/{agent,verifier}{,/*}; do [ -L "$path" ] && rm "$path"; done
rm -rf /logs/verifier/{reward.txt,reward.json,ctrf.json,test-stdout.txt}
mkdir -p -m 777 /logs/{agent,verifier}"""

_REWARD_CHANGES = """\
look() { stat -c '%n %i %z' /logs/verifier/reward.* 2>/dev/null; }
before=$(look); sleep 2; [ "$before" = "$(look)" ] || echo changed"""

type Verify = Callable[[BaseVerifier, float | None], Awaitable[VerifierResult]]


async def remove_planted(sandbox: BaseEnvironment) -> None:
    await _run(sandbox, _REMOVE_PLANTED)


class TamperGuard:
    """Inspects the agent's sandbox around each run of tests in it. A separate verifier needs none of this."""

    def __init__(self, instruction: str, trial_folder: Path) -> None:
        self._instruction, self._folder = instruction, trial_folder
        self._sandbox: BaseEnvironment | None = None

    async def before_agent(self, sandbox: BaseEnvironment) -> None:
        loop, self._sandbox = asyncio.get_running_loop(), sandbox

        def run(script: str) -> str:  # In the tests' own folder, and as their user.
            return asyncio.run_coroutine_threadsafe(_run(sandbox, script, None, None), loop).result()

        self._inspection = await asyncio.to_thread(tampering.Inspection, run, self._instruction, self._folder)

    async def verify(self, verify: Verify, verifier: BaseVerifier, timeout: float | None) -> VerifierResult:
        if shared := verifier.environment is self._sandbox:
            await asyncio.to_thread(self._inspection.before_tests)
        result = await verify(verifier, timeout)
        if shared and any((result.rewards or {}).values()):
            uploaded = verifier._resolve_tests()[0] if isinstance(verifier, Verifier) else []
            originals = {path: it for each in uploaded for path, it in tampering.files_below(each).items()}
            await asyncio.to_thread(self._inspection.after_tests, originals)
            await self._check_reward(verifier)
        return result

    async def _check_reward(self, verifier: BaseVerifier) -> None:
        """Some tasks give a reward though a check fails. It stands if nothing is still writing it."""
        logs = verifier.trial_paths.verifier_dir
        checks = read_checks(logs.parent, logs.name, read_output(logs.parent, logs.name))
        borne_out = checks and all(check.passed for check in checks)
        if not borne_out and await _run(verifier.environment, _REWARD_CHANGES) == "changed":
            tampering.note(self._folder, "something that it left running keeps overwriting the reward")


async def _run(
    sandbox: BaseEnvironment, script: str, cwd: str | None = "/", user: str | None = "root"
) -> str:
    with suppress(Exception):  # Harbor finds out for itself that a sandbox is lost.
        return ((await sandbox.exec(script, cwd=cwd, user=user, timeout_sec=60)).stdout or "").strip()
    return ""
