"""Harbor's Docker environment, less the waits that outlast a short trial. Studies hold this path."""

import asyncio
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import yaml
from harbor.environments.base import ExecResult
from harbor.environments.docker.docker import DockerEnvironment
from harbor.models.task.config import EnvironmentConfig
from harbor.utils.env import is_sensitive_env_key

from gepa_terminus.harnesses.docker._engine import build_of, docker
from gepa_terminus.harnesses.docker._faults import SandboxMonitor
from gepa_terminus.harnesses.docker._leftovers import PROJECT_LABEL, remove_labelled


class LocalDocker(DockerEnvironment):
    """Keeps built images, named by their contents, stops at once, and spares Compose's start-up."""

    def __init__(self, environment_dir: Path, *, task_env_config: EnvironmentConfig, **options: Any) -> None:
        self._repository, reusable = build_of(environment_dir)
        self._container = ""
        self._monitor: SandboxMonitor | None = None
        image = f"{self._repository}:main"
        # A Compose file may build from anywhere, so only Compose can tell whether its images are current.
        plain = not (environment_dir / "docker-compose.yaml").exists() and not options.get(
            "extra_docker_compose"
        )
        if (
            plain
            and reusable
            and not task_env_config.docker_image
            and docker("image", "ls", "--quiet", image)
        ):
            task_env_config = task_env_config.model_copy(update={"docker_image": image})
        super().__init__(environment_dir, task_env_config=task_env_config, **options)
        self._project = re.sub(r"[^a-z0-9_-]", "-", self.session_id.lower())

    async def start(self, force_build: bool) -> None:
        # Left unnamed, an image would be named after the trial, and no other trial would find it.
        builds_main = force_build or not self.task_env_config.docker_image
        built = self._unnamed_builds(builds_main and (self.environment_dir / "Dockerfile").exists())
        # Under Harbor's pull policy, `up` would build a second time.
        services = {name: {"image": f"{self._repository}:{name}", "pull_policy": "never"} for name in built}
        if services:
            with tempfile.NamedTemporaryFile("w", suffix=".yaml", delete=False) as overlay:
                yaml.safe_dump({"services": services}, overlay)
            self.extra_docker_compose_paths.append(Path(overlay.name))
        await super().start(force_build)
        self._monitor = SandboxMonitor(self._project, await self._main(), self.trial_paths.trial_dir)

    def _unnamed_builds(self, builds_main: bool) -> list[str]:
        services: dict[str, dict[str, Any]] = {"main": {"build": "."}} if builds_main else {}
        for path in (self.environment_dir / "docker-compose.yaml", *self.extra_docker_compose_paths):
            # The base loader lets Compose's own tags, such as !reset, through.
            compose = yaml.load(path.read_bytes(), yaml.BaseLoader) if path.exists() else None
            for name, service in ((compose or {}).get("services") or {}).items():
                services[name] = services.get(name, {}) | (service or {})
        return [name for name, service in services.items() if service.get("build") and "image" not in service]

    async def _close_monitor(self) -> None:
        if self._monitor:
            await asyncio.to_thread(self._monitor.close)

    async def stop_service(self, service: str) -> None:
        await self._close_monitor()
        await super().stop_service(service)

    async def stop(self, delete: bool) -> None:
        await self._close_monitor()
        if self.auto_mounting:
            await self.prepare_logs_for_host()
        await asyncio.to_thread(remove_labelled, PROJECT_LABEL, self._project.__eq__)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        variables = self._merge_env(env) or {}
        secrets = {name: value for name, value in variables.items() if is_sensitive_env_key(name)}
        # Given a bare name, docker takes the value from its own environment, out of sight of `ps`.
        words = [f"--env={name}" if name in secrets else f"--env={name}={v}" for name, v in variables.items()]
        options = {"--workdir": cwd or self.task_env_config.workdir, "--user": self._resolve_user(user)}
        words += [f"{option}={value}" for option, value in options.items() if value is not None]
        return await _run(["exec", *words, await self._main(), "bash", "-c", command], secrets, timeout_sec)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        copy = await _run(["cp", f"{Path(source_dir).absolute()}/.", f"{await self._main()}:{target_dir}"])
        if copy.return_code:  # Harbor has a slower way for engines on which copying fails.
            await super().upload_dir(source_dir, target_dir)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        copy = await _run(["cp", f"{await self._main()}:{source_dir}/.", str(Path(target_dir).absolute())])
        if copy.return_code:
            await super().download_dir(source_dir, target_dir)

    async def _main(self) -> str:
        if not self._container:
            labels = [f"{PROJECT_LABEL}={self._project}", "com.docker.compose.service=main"]
            listing = await _run(["ps", "--all", "--quiet", *(f"--filter=label={label}" for label in labels)])
            if listing.return_code or not listing.stdout:
                raise RuntimeError(f"The task's container is gone. {listing.stdout or ''}")
            self._container = listing.stdout.split()[-1]
        return self._container


async def _run(
    words: list[str], secrets: dict[str, str] | None = None, timeout: int | None = None
) -> ExecResult:
    process = await asyncio.create_subprocess_exec(
        "docker",
        *words,
        env=os.environ | (secrets or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), timeout or None)
    except TimeoutError:
        raise RuntimeError(f"Command timed out after {timeout} seconds") from None
    finally:
        if process.returncode is None:
            process.kill()
    return ExecResult(stdout=output.decode(errors="replace") or None, return_code=process.returncode or 0)
