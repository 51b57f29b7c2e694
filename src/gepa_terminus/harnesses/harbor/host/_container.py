"""A sandbox's commands and files, on any of Harbor's environments."""

import errno
import os
import re
import shlex
import tempfile
import uuid
from pathlib import Path

from harbor.environments.base import BaseEnvironment

from gepa_terminus.harnesses.harbor.host._sandbox import Execution, SandboxError

MAX_OUTPUT_BYTES = 2**20
_LONGEST_INLINE_SCRIPT = 16_000
"""Beyond this a script travels as a file. Some providers refuse a command line of 64 kB."""

# Output goes to a file, so that a server started in the background does not keep the call open. The file is
# unlinked first, so that the command cannot lose it.
_CAPTURE = """\
log=$(mktemp) && exec 3>>"$log" 4<"$log" && rm "$log" || exit
{{ {command} </dev/null >&3 2>&3 3>&- 4<&-; }} 2>/dev/null; status=$?
head -c {limit} <&4; printf '\\n%s %s' $status $(head -c 1 <&4 | wc -c)"""
_TRAILER = re.compile(r"(.*)\n(\d+) (\d)\s*", re.S)
_ERRORS = {os.strerror(code): code for code in (errno.ENOENT, errno.EISDIR, errno.EACCES, errno.ENOTDIR)}


class Container:
    def __init__(self, environment: BaseEnvironment) -> None:
        self._environment = environment

    async def execute(self, command: str, timeout: float | None = None) -> Execution:
        shell = f"bash -c {shlex.quote(command)}"
        if len(shell.encode()) > _LONGEST_INLINE_SCRIPT:
            shell = f"bash {await self._send(command.encode())}"
        if timeout:
            shell = f"timeout -k 2 {float(timeout):f} {shell}"
        result = await self._environment.exec(_CAPTURE.format(command=shell, limit=MAX_OUTPUT_BYTES))
        ran = _TRAILER.fullmatch(result.stdout or "")
        if result.return_code or not ran:
            said = (result.stderr or result.stdout or "")[-300:]
            raise SandboxError(f"The sandbox ran no command (status {result.return_code}). {said}")
        return Execution(output=ran[1], exit_code=int(ran[2]), truncated=ran[3] == "1")

    async def upload(self, path: str, content: bytes) -> None:
        # Copied into place from inside, the file gets the agent's owner, rights and working folder.
        temporary, target = await self._send(content), shlex.quote(path)
        script = f'mkdir -p -- "$(dirname -- {target})" && cat {temporary} > {target}'
        try:
            await self._move(script, path)
        finally:
            await self._discard(temporary)

    async def download(self, path: str) -> bytes:
        # Likewise, a link is followed inside the container and never on the host.
        temporary = _temporary_path()
        try:
            await self._move(f"cat -- {shlex.quote(path)} > {temporary}", path)
            with tempfile.TemporaryDirectory() as scratch:
                local = Path(scratch, "temporary")
                await self._environment.download_file(temporary, local)
                if local.is_symlink() or not local.is_file():
                    raise OSError(errno.EIO, "The file was replaced while it was being read", path)
                return local.read_bytes()
        finally:
            await self._discard(temporary)

    async def _send(self, content: bytes) -> str:
        temporary = _temporary_path()
        with tempfile.TemporaryDirectory() as scratch:
            local = Path(scratch, "temporary")
            local.write_bytes(content)
            local.chmod(0o644)
            await self._environment.upload_file(local, temporary)
        return temporary

    async def _move(self, script: str, path: str) -> None:
        moved = await self.execute(f"export LC_ALL=C; {script}")
        if moved.exit_code:
            reason = moved.output.strip().rpartition(": ")[2]
            raise OSError(_ERRORS.get(reason, errno.EIO), reason, path)

    async def _discard(self, temporary: str) -> None:
        await self._environment.exec(f"rm -f {temporary}", user="root")


def _temporary_path() -> str:
    return f"/tmp/.temporary-{uuid.uuid4().hex}"
