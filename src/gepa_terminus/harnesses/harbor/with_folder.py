"""Any Harbor agent, with the parts of an agent's folder. Printed commands hold this module's path.

`--agent gepa_terminus.harnesses.harbor.with_folder:claude-code --agent-kwarg agent_folder=DIR` runs one.
"""

import inspect
import time
from functools import cache
from typing import Any

from harbor.agents.base import BaseAgent
from harbor.agents.factory import AgentFactory
from harbor.agents.terminus_2.terminus_2 import Terminus2
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trial.config import AgentConfig

from gepa_terminus._folder import read_agent
from gepa_terminus.harnesses import _parts as parts
from gepa_terminus.harnesses._prompt import terminus_template
from gepa_terminus.harnesses.harbor._agent import SupervisedAgent
from gepa_terminus.harnesses.harbor.host.bridge import HostBridge


def takes_option(agent: type[BaseAgent], name: str) -> bool:
    options = getattr(agent.options_model, "model_fields", {})
    return name in {*options, *inspect.signature(agent.__init__).parameters}


def abilities_of(agent: type[BaseAgent]) -> parts.Abilities:
    abilities = parts.Abilities.of(
        agent.name(),
        terminus=issubclass(agent, Terminus2),
        skills=agent.capabilities.skills or takes_option(agent, parts.OPTION),
        own_files=issubclass(agent, HostBridge) or takes_option(agent, parts.OPTION),
    )
    if agent.name() == "codex":  # Harbor moves its home.
        abilities.standing_file = f"{getattr(agent, '_REMOTE_CODEX_HOME', '~/.codex')}/AGENTS.md"
    return abilities


class WithFolder(BaseAgent):
    """The first base of an agent that is given a folder. Harbor itself delivers the prompt and the skills."""

    stock: type[BaseAgent]

    def __init__(self, *args: Any, **options: Any) -> None:
        self._parts = parts.Parts(read_agent(options[parts.OPTION]))
        super().__init__(*args, **self._for_stock(options))
        if isinstance(self, Terminus2):
            self._prompt_template: str = terminus_template(self._parts.standing, self._prompt_template)

    @classmethod
    def _for_stock(cls, options: dict[str, Any]) -> dict[str, Any]:
        own = takes_option(cls.stock, parts.OPTION)
        return {name: value for name, value in options.items() if own or name != parts.OPTION}

    @classmethod
    def parse_options(cls, kwargs: dict[str, Any] | None = None, env: Any = None) -> Any:
        return super().parse_options(cls._for_stock(kwargs or {}), env)

    async def setup(self, environment: BaseEnvironment) -> None:
        """The tools come after the agent's installation, which none of them may disturb."""
        await _require(environment, parts.PREPARE, "root")
        path = await _require(environment, 'printf %s "$PATH"')
        self._variables = {"AGENT_FOLDER": parts.HOME, "PATH": f"{parts.HOME}/bin:{path.splitlines()[-1]}"}
        with environment.scoped_exec_env(self._variables):  # Terminus starts its shell here.
            if self._parts.tools:
                await _require(environment, ': "${AGENT_FOLDER:?this provider sets no variables}"')
            await super().setup(environment)
        with self._parts.staged() as folder:
            await environment.upload_dir(folder, parts.HOME)
        await _require(environment, parts.SET_RIGHTS, "root")

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        for script, as_root in self._parts.placements(abilities_of(self.stock)):
            await _require(environment, script, "root" if as_root else None)
        output = await self._run_start(environment) if self._parts.has_start else ""
        self._finish = self._parts.finish
        with environment.scoped_exec_env(self._variables):
            await super().run(
                instruction + self._parts.briefing(output, list_skills=False), environment, context
            )

    async def _run_start(self, environment: BaseEnvironment) -> str:
        started, limit = time.monotonic(), self.time_limit if isinstance(self, SupervisedAgent) else None
        output = await _require(environment, parts.start_command(limit))
        if isinstance(self, SupervisedAgent):  # Harbor's own clock is already running.
            self.seconds_used = time.monotonic() - started
        return parts.keep_start_output(getattr(self, "_trial_folder", self.logs_dir.parent), output)

    def _get_completion_confirmation_message(self, terminal_output: str) -> str:
        """Terminus asks this whenever the model says that it is done."""
        terminus: Any = super()
        finish, self._finish = self._finish, ""
        return f"{terminus._get_completion_confirmation_message(terminal_output)}\n\n{finish}".rstrip()


async def _require(environment: BaseEnvironment, script: str, user: str | None = None) -> str:
    result = await environment.exec(script, user=user, timeout_sec=2 * parts.START_SECONDS)
    if result.return_code:
        raise RuntimeError(f"The agent's folder did not reach the sandbox: {result.stderr or result.stdout}")
    return result.stdout or ""


@cache
def __getattr__(name: str) -> type[BaseAgent]:
    """The agent of this name or import path, with `WithFolder` before it."""
    if name.startswith("__"):
        raise AttributeError(name)
    stock = AgentFactory.get_agent_class_from_config(AgentConfig(name=name))
    return type(stock.__name__, (WithFolder, stock), {"stock": stock, "__module__": __name__})
