"""An engine and a small disk of the drill's own, so that it breaks nothing of the user's."""

import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import docker

_SHORTAGE_SECONDS = 15


class OwnMachine:
    def __init__(self, folder: Path, engine: subprocess.Popen[str]) -> None:
        self._ballast, self._engine = folder / "ballast", engine
        self._engine_in_use = threading.Lock()

    def restart_engine(self) -> None:
        with self._engine_in_use:
            print(file=self._engine.stdin, flush=True)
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
        with suppress(OSError), self._ballast.open("ab", buffering=0) as ballast:
            while True:
                ballast.write(bytes(2**20))

    def contents(self) -> list[str]:
        """Every container and network on the engine, but for its built-in ones."""
        engine = docker.from_env()
        networks = engine.networks.list(filters={"type": "custom"})
        return [item.name for item in [*engine.containers.list(all=True), *networks]]

    def recover(self) -> None:
        with self._engine_in_use:
            self._ballast.unlink(missing_ok=True)


@contextmanager
def own_machine(folder: Path) -> Iterator[OwnMachine]:
    """Mount a tmpfs on `folder`, start an engine, and point this process's environment at it."""
    # The engine sees only what was mounted before it started.
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=600m", "tmpfs", folder], check=True)
    try:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            Path(__file__).with_name("engine.sh"), start_new_session=True, **pipes
        ) as engine:
            if not (home := engine.stdout.readline().strip()):
                raise SystemExit("The drill has no engine of its own. Try --gentle, which uses yours.")
            ours = {"DOCKER_HOST": f"unix://{home}/docker.sock", "DOCKER_CONFIG": f"{home}/config"}
            others = {name: value for name, value in os.environ.items() if not name.startswith("DOCKER_")}
            with patch.dict(os.environ, others | ours, clear=True):
                yield OwnMachine(folder, engine)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
