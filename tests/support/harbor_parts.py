"""An environment and an agent of the kinds that users bring to Harbor. Only child processes import this."""

import asyncio
import json
import shlex
from pathlib import Path

from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities


async def _docker(*words):
    process = await asyncio.create_subprocess_exec("docker", *map(str, words), stdout=-1, stderr=-1, stdin=-3)
    output, errors = await process.communicate()
    return ExecResult(
        stdout=output.decode(errors="replace"),
        stderr=errors.decode(errors="replace"),
        return_code=process.returncode,
    )


class Faraway(BaseEnvironment):
    """Like a cloud provider: no mounts, no Compose, and a sandbox that only its own `stop` gives back."""

    def __init__(self, *args, region="", **kwargs):
        super().__init__(*args, **kwargs)
        self.region = region

    @staticmethod
    def type():
        return "faraway"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        assert (self.environment_dir / "Dockerfile").exists()

    async def start(self, force_build):
        image = (await _docker("build", "--quiet", self.environment_dir)).stdout.strip()
        origin = f"--label=com.docker.compose.project.working_dir={self.environment_dir}"
        options = [origin, "--network=none", f"--env=REGION={self.region}", f"--name={self.session_id}"]
        await _docker("run", "--detach", *options, image, "sleep", "600")
        await self.exec("mkdir -p /logs/{agent,verifier,artifacts}")

    async def stop(self, delete):
        await _docker("rm", "--force", self.session_id)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        options = [f"--env={name}={value}" for name, value in (self._merge_env(env) or {}).items()]
        return await _docker(
            "exec", *options, f"--workdir={cwd or '/app'}", self.session_id, "bash", "-c", command
        )

    async def upload_file(self, source_path, target_path):
        await _docker("cp", source_path, f"{self.session_id}:{target_path}")

    async def upload_dir(self, source_dir, target_dir):
        await self.upload_file(f"{source_dir}/.", target_dir)

    async def download_file(self, source_path, target_path):
        await _docker("cp", f"{self.session_id}:{source_path}", target_path)

    async def download_dir(self, source_dir, target_dir):
        Path(target_dir).mkdir(parents=True, exist_ok=True)
        await self.download_file(f"{source_dir}/.", target_dir)


class Obedient(BaseInstalledAgent):
    """An installed agent that saves its request, and runs those of its lines that start with `$ `."""

    @staticmethod
    def name():
        return "obedient"

    async def install(self, environment):
        script = 'printf %s "$1" > /logs/agent/request; sed -n "s/^\\$ //p" /logs/agent/request | bash'
        await self.exec_as_root(environment, f"echo {shlex.quote(script)} > /installed-agent/obedient")

    @with_prompt_template
    async def run(self, instruction, environment, context):
        await self.exec_as_agent(environment, f"bash /installed-agent/obedient {shlex.quote(instruction)}")

    def populate_context_post_run(self, context):
        request = (self.logs_dir / "request").read_bytes().decode()
        steps = [{"step_id": 1, "source": "user", "message": request}]
        agent = {"name": self.name(), "version": "1"}
        trajectory = {"schema_version": "ATIF-v1.6", "session_id": "1", "agent": agent, "steps": steps}
        (self.logs_dir / "trajectory.json").write_text(json.dumps(trajectory))
        context.n_input_tokens, context.n_cache_tokens, context.n_output_tokens = 3000, 1000, 100


class Forgetful(Obedient):
    """Drops all but the first paragraph of its request."""

    async def run(self, instruction, environment, context):
        await super().run(instruction.partition("\n\n")[0], environment, context)


class Updated(Obedient):
    """Takes the name of an agent that is held to one version. The latest is in a file of the host's."""

    @staticmethod
    def name():
        return "codex"

    def get_version_command(self):
        return "cat /installed-agent/version"

    async def install(self, environment):
        await super().install(environment)
        version = self._version or Path("latest").read_text()
        await self.exec_as_root(environment, f"echo {version} > /installed-agent/version")


class Drifting(Updated):
    @staticmethod
    def name():
        return "drifting"
