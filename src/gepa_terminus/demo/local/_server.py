"""llama.cpp's OpenAI-compatible server on loopback, for the length of a `with` block."""

import ctypes
import importlib.util
import json
import os
import secrets
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gepa_terminus.errors import HarnessError

CONTEXT_TOKENS = 8192
_MODULES = ("llama_cpp", "uvicorn", "gguf", "harbor")
_SIGNAL_STACK = ctypes.create_string_buffer(8192)


class Server(NamedTuple):
    url: str
    key: str


def require_extra() -> None:
    if not all(map(importlib.util.find_spec, _MODULES)):
        raise HarnessError(
            "The local model needs the `local` extra, whose server is compiled with your C++ compiler. "
            "In a clone, run: pip install '.[local]'"
        )


@contextmanager
def serve(*repositories: str) -> Iterator[Server]:
    """Download models if need be, and serve each under its repository's name, on a free port.

    The server answers one request at a time, with one model in memory. It ends when this process does.
    """
    require_extra()
    from gepa_terminus.demo.local._weights import fetch

    files, key = {name: str(fetch(name)) for name in repositories}, secrets.token_hex(16)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, json.dumps(files), str(listener.fileno())],
            env=os.environ | {"API_KEY": key},
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,  # Ctrl-C must not pull it from under the trials that are being stopped.
        ) as process,
    ):
        try:
            if not (process.stdout and process.stdout.readline()):
                log.seek(0)
                raise HarnessError(
                    f"The local model's server did not start: {log.read()[-400:]}. It takes about 4 GB of "
                    f"memory. If you have that, delete {files[repositories[0]]} and run again."
                )
            yield Server(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", key)
        finally:
            process.kill()


def _forgo_amx() -> None:
    """Keep llama.cpp off Intel's matrix instructions, on which a build by GCC 12 dies.

    Linux denies them to a process whose signal stack is too small for their registers. llama.cpp's own
    switch would also turn off its other fast kernels, and halve its speed.
    """
    if sys.platform == "linux":
        stack = struct.pack("PiN", ctypes.addressof(_SIGNAL_STACK), 0, len(_SIGNAL_STACK))
        ctypes.CDLL(None).sigaltstack(stack, None)


def _run(files: dict[str, str], descriptor: int) -> None:
    _forgo_amx()
    import uvicorn
    from llama_cpp.server.app import create_app
    from llama_cpp.server.settings import ModelSettings, ServerSettings

    threads = min(os.process_cpu_count() or 1, 8)
    models = [
        ModelSettings(
            model=file,
            model_alias=name,
            n_ctx=CONTEXT_TOKENS,
            n_threads=threads,
            n_threads_batch=threads,
            logits_all=False,
            flash_attn=True,
            cache=True,  # Prompts take turns, and each would be read anew.
            cache_size=2**29,
            chat_template_kwargs={"enable_thinking": False},
            verbose=False,
        )
        for name, file in files.items()
    ]
    app = create_app(server_settings=ServerSettings(interrupt_requests=False), model_settings=models)
    print("ready", flush=True)
    uvicorn.Server(uvicorn.Config(app, access_log=False)).run([socket.socket(fileno=descriptor)])


def _end_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _run(json.loads(sys.argv[1]), int(sys.argv[2]))
