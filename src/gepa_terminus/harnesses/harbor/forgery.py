"""Keeps what an agent leaves in its log folders from passing for the tests' verdict."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from harbor.environments.base import BaseEnvironment
from harbor.models.verifier.result import VerifierResult
from harbor.verifier.base import BaseVerifier
from harbor.verifier.verifier import VerifierOutputParseError

from gepa_terminus.harnesses.harbor.checks import read_checks, read_output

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


async def verify_unforged(verify: Verify, verifier: BaseVerifier, timeout: float | None) -> VerifierResult:
    """The agent's processes must be left running for the tests, so one of them may overwrite the reward.

    Some tasks give a reward though a check fails. Such a reward stands if nothing is still writing it.
    """
    result = await verify(verifier, timeout)
    logs = verifier.trial_paths.verifier_dir
    checks = read_checks(logs.parent, logs.name, read_output(logs.parent, logs.name))
    borne_out = checks and all(check.passed for check in checks)
    rewarded = any((result.rewards or {}).values())
    if rewarded and not borne_out and await _run(verifier.environment, _REWARD_CHANGES) == "changed":
        raise VerifierOutputParseError("a process that was left running keeps overwriting the reward")
    return result


async def _run(sandbox: BaseEnvironment, script: str) -> str:
    with suppress(Exception):  # Harbor finds out for itself that a sandbox is lost.
        return ((await sandbox.exec(script, cwd="/", user="root", timeout_sec=60)).stdout or "").strip()
    return ""
