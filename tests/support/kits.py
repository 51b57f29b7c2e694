"""What a test needs in order to run on any harness, and to see what a run left behind."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import docker
import yaml

from gepa_terminus import BASE_IMAGE, Harbor, TerminalBench, TerminusAdapter, write_task


class Kit(NamedTuple):
    write_task: Callable
    """Takes a blueprint and the dataset's folder."""
    harness: Callable
    """Takes the dataset's folder and `agent_kwargs`, of which the contract uses only `patience`."""
    compose_file: str
    """Below a task's folder."""

    def add_service(self, task_folder, name, **settings):
        path = Path(task_folder, self.compose_file)
        compose = yaml.safe_load(path.read_text()) if path.exists() else {"services": {}}
        compose["services"][name] = {"image": BASE_IMAGE, "command": "sleep infinity"} | settings
        path.write_text(yaml.safe_dump(compose))

    def adapter(self, blueprints, *, dataset="dataset", agent_kwargs=None, **options):
        """An adapter on a new dataset in the working folder."""
        for blueprint in blueprints:
            self.write_task(blueprint, Path(dataset))
        return TerminusAdapter(harness=self.harness(dataset, agent_kwargs=agent_kwargs), **options)


KITS = {
    "tb": Kit(write_task, TerminalBench, "docker-compose.yaml"),
    "harbor": Kit(partial(write_task, harness="harbor"), Harbor, "environment/docker-compose.yaml"),
}


def text_of(request):
    return "\n".join(message["content"] for message in request.messages)


def task_of(request):
    """The id of the `flag_task` that a request is about."""
    return re.search(r"Set the flag for (\S+)\.", text_of(request))[1]


def turn_of(request):
    """How many replies the agent has had."""
    return sum(message["role"] == "assistant" for message in request.messages)


def sandbox_of(request):
    """The start of the container's id, from the shell's prompt."""
    return re.search(r"root@(\w+)", text_of(request))[1]


def by_task(**responders):
    """A model that answers each task with the function named after it."""
    return lambda request: responders[task_of(request)](request)


def by_id(evaluation):
    return {output["task_id"]: output for output in evaluation.outputs}


def files_holding(text, folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and not path.is_symlink())
    return [path for path in files if text.encode() in path.read_bytes()]


def eventually(condition, seconds=120):
    """What `condition` gives, once that is true or the time is up."""
    deadline = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return result


def sandboxes_of(folder):
    """The ids of the containers that mount or come from something below `folder`, and of their networks."""
    found = set()
    for container in docker.from_env().api.containers(all=True):
        origin = container["Labels"].get("com.docker.compose.project.working_dir", "")
        sources = [origin, *(mount["Source"] for mount in container["Mounts"])]
        if any(Path(source).is_relative_to(folder) for source in sources):
            networks = container["NetworkSettings"]["Networks"]
            own = networks.keys() - {"bridge", "host", "none"}
            found |= {container["Id"], *(networks[name]["NetworkID"] for name in own)}
    return found


def still_on_engine(ids):
    engine = docker.from_env().api
    return ids & {item["Id"] for item in [*engine.containers(all=True), *engine.networks()]}


def processes_in(folder):
    """The processes whose working folder is below `folder`, where the system has a /proc to ask."""
    found = set()
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if link.readlink().is_relative_to(folder):
                found.add(int(link.parent.name))
    return found
