"""Tasks that fix a host port or a container's name."""

import json
import os
import subprocess
import threading
import uuid

import pytest

from gepa_terminus import TerminusAdapter
from gepa_terminus.harnesses.tb._staging import write_overrides
from tests.support.kits import KITS
from tests.support.scripted import act, flag_task, tasks

_COMPOSE = """
services:
  web:
    image: any
    container_name: site
    networks: [back]
    ports:
      - 2222:22
      - 127.0.0.1:53:53/udp
      - "9000"
      - {target: 80, published: 8080}
  db: {image: any, container_name: store}
networks: {back: }
"""


@pytest.mark.engine
def test_only_what_trials_would_share_is_changed(tmp_path):
    compose = tmp_path / "compose.yaml"
    compose.write_text(_COMPOSE)
    files = [f"--file={path}" for path in (compose, *write_overrides(compose, tmp_path))]
    variables = os.environ | {"T_BENCH_TASK_DOCKER_CLIENT_CONTAINER_NAME": "trial"}
    merged = subprocess.check_output(["docker", "compose", *files, "config", "--format=json"], env=variables)
    web = json.loads(merged)["services"]["web"]
    assert (web["container_name"], web["networks"]) == ("trial-site", {"back": {"aliases": ["site"]}})
    assert [(p.get("host_ip"), p.get("published"), p["target"], p["protocol"]) for p in web["ports"]] == [
        (None, None, 22, "tcp"),
        ("127.0.0.1", None, 53, "udp"),
        (None, None, 9000, "tcp"),
        (None, None, 80, "tcp"),
    ]


def test_a_task_that_goes_through_the_host_is_left_alone(tmp_path):
    compose = tmp_path / "compose.yaml"
    compose.write_text(_COMPOSE.replace("db: {", "db: {extra_hosts: ['host.docker.internal:host-gateway'], "))
    assert write_overrides(compose, tmp_path) == []


@pytest.mark.engine
def test_two_trials_of_such_a_task_run_at_once(workspace, model):
    kit, name, both_up = KITS["tb"], f"db-{uuid.uuid4().hex[:8]}", threading.Barrier(2)
    folder = kit.write_task(flag_task(), "dataset")
    kit.add_service(folder, "database", container_name=name, ports=["127.0.0.1:45432:5432"])

    def respond(request):
        both_up.wait(90)
        return act(request, f"getent hosts {name} && touch flag\n", done=True)

    model.respond = respond
    adapter = TerminusAdapter(harness=kit.harness("dataset", agent_kwargs={"patience": 0}), max_retries=0)
    prompts = [({"instruction_prompt": text}, tasks("flag")) for text in ("One.", "Two.")]
    reasons = [each.outputs[0]["reason"] for each in adapter.batch_evaluate(prompts)]
    assert reasons == ["The tests passed: 2 of 2 checks"] * 2
