"""The other side of `_launcher.py`: imports once, then forks a supervisor for each command."""

import fcntl
import gc
import importlib
import multiprocessing
import os
import pkgutil
import signal
import socket
import sys
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from gepa_terminus._util.redaction import remember_env_files
from gepa_terminus.harnesses._launcher import Call, Command
from gepa_terminus.harnesses._variables import fill_in_model_calls

# macOS's system libraries do not survive a fork, so there each command pays for its own imports.
_PROCESSES = (
    multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
)


def serve(preload: str) -> None:
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    importlib.import_module(preload)
    # litellm may still be fetching its prices in a thread, and takes care of that thread across a fork.
    warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
    gc.freeze()  # Collections would touch, and so copy, every page that the children share.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        with Connection(descriptors[0]) as connection:
            if os.fork() == 0:
                try:
                    requests.close()
                    _supervise(connection)
                finally:
                    os._exit(0)
    os._exit(0)  # Unloading the libraries one by one would take a second.


def _supervise(connection: Connection) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, lambda *_: None)  # A job scheduler signals every process, and then waits.
    command = Command.model_validate_json(connection.recv_bytes())
    _adopt_surroundings(command)
    process = _PROCESSES.Process(target=_run, args=(command,))
    process.start()
    assert process.pid
    wait([connection, process.sentinel])
    if command.grace_seconds:
        process.terminate()
        process.join(command.grace_seconds)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()  # It may not have made its group yet.
    process.join()
    try:
        if command.clean_up:
            _call(command.clean_up)
    finally:
        connection.send_bytes(str(process.exitcode).encode())


def _adopt_surroundings(command: Command) -> None:
    log = os.open(command.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    # Tells the ledger that somebody will clean up. On `log`, any stray program would inherit the lock.
    fcntl.flock(os.open(command.log, os.O_WRONLY), fcntl.LOCK_EX)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.chdir(command.cwd)
    sys.path += [entry for entry in command.import_path if entry not in sys.path]
    for name, value in command.environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    remember_env_files()


def _run(command: Command) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _end_with_supervisor(signal.SIGTERM if command.grace_seconds else signal.SIGKILL)
    _call(command.call)
    sys.stdout.flush()
    os._exit(0)  # An agent that ignored its time limit may still have a thread going.


def _end_with_supervisor(ending: signal.Signals) -> None:
    """Have the kernel signal this group when the supervisor's pipe closes, or an orphan would spend on."""
    if sys.platform == "linux" and (supervisor := multiprocessing.parent_process()):
        fcntl.fcntl(supervisor.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(supervisor.sentinel, fcntl.F_SETSIG, ending)
        fcntl.fcntl(supervisor.sentinel, fcntl.F_SETFL, os.O_ASYNC)


def _call(call: Call) -> None:
    function = pkgutil.resolve_name(call.function)
    if "litellm" in sys.modules:
        fill_in_model_calls()
    function(*call.args)


if __name__ == "__main__":
    serve(sys.argv[1])
