"""An engine and two small disks of the drill's own, so that it breaks nothing of the user's."""

import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import docker

_SHORTAGE_SECONDS = 15
_HANG_SECONDS = 20


class OwnMachine:
    def __init__(self, folder: Path, engine_disk: Path, engine: subprocess.Popen[str]) -> None:
        self._ballast, self._engine_ballast, self._engine = (
            folder / "ballast",
            engine_disk / "ballast",
            engine,
        )
        self._engine_in_use = threading.Lock()

    def restart_engine(self) -> None:
        self._order("restart")

    def hang_engine(self) -> None:
        self._order(_HANG_SECONDS)

    def _order(self, order: str | int) -> None:
        with self._engine_in_use:
            print(order, file=self._engine.stdin, flush=True)
            self._engine.stdout.readline()

    def use_up_networks(self) -> None:
        """Take every free network, and those that trials give back, for a while."""
        threading.Thread(target=self._hoard_networks, daemon=True).start()

    def _hoard_networks(self) -> None:
        with self._engine_in_use:
            networks, taken = docker.from_env().networks, []
            deadline = time.monotonic() + _SHORTAGE_SECONDS
            while time.monotonic() < deadline:
                try:
                    taken.append(networks.create(f"hoarded-{len(taken)}"))
                except docker.errors.APIError:
                    time.sleep(0.1)
            for network in taken:
                network.remove()

    def fill_disk(self) -> None:
        _fill(self._ballast)

    def fill_engine_disk(self) -> None:
        with self._engine_in_use:
            _fill(self._engine_ballast)

    def contents(self) -> list[str]:
        """Every container and network on the engine, but for its built-in ones."""
        engine = docker.from_env()
        networks = engine.networks.list(filters={"type": "custom"})
        return [item.name for item in [*engine.containers.list(all=True), *networks]]

    def recover(self) -> None:
        with self._engine_in_use:
            self._ballast.unlink(missing_ok=True)
            self._engine_ballast.unlink(missing_ok=True)


def _fill(path: Path) -> None:
    with suppress(OSError), path.open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(2**20))


@contextmanager
def _small_disk(folder: str | Path, size: str) -> Iterator[None]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def own_machine(folder: Path) -> Iterator[OwnMachine]:
    """Mount a tmpfs on `folder`, start an engine on another, and point this process's environment at it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    script = Path(__file__).with_name("engine.sh")
    with (
        _small_disk(folder, "600m"),  # The engine sees only what was mounted before it started.
        tempfile.TemporaryDirectory(dir="/var/tmp") as engine_disk,
        _small_disk(engine_disk, "2g"),
        subprocess.Popen([script, engine_disk], start_new_session=True, **pipes) as engine,
    ):
        if not (home := engine.stdout.readline().strip()):
            raise SystemExit("The drill has no engine of its own. Try --gentle, which uses yours.")
        ours = {"DOCKER_HOST": f"unix://{home}/docker.sock", "DOCKER_CONFIG": f"{home}/config"}
        others = {name: value for name, value in os.environ.items() if not name.startswith("DOCKER_")}
        with patch.dict(os.environ, others | ours, clear=True):
            yield OwnMachine(folder, Path(engine_disk), engine)
