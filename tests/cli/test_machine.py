import subprocess
import sys
import uuid
from contextlib import suppress

import docker
import pytest

from gepa_terminus import BASE_IMAGE
from gepa_terminus._doctor import compose_finding, networks_finding
from gepa_terminus.demo._endpoint import error, serve
from gepa_terminus.harnesses.docker import _leftovers as ledger
from gepa_terminus.harnesses.tb._staging import OWNER_LABEL
from tests.support.providers import refusing_format
from tests.support.scripted import MODEL, PLANTED_KEY, ScriptedModel

NOTE_AND_DIE = """
import os, signal, sys
from gepa_terminus.harnesses.docker import _leftovers as ledger
ledger.note(ledger.Entry.model_validate_json(sys.argv[1]))
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(autouse=True)
def own_ledger(tmp_path, monkeypatch):
    """So that `clean` knows of nothing but what a test has made."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def no_docker(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


def checks_of(result):
    return {check["check"]: check for check in result.json["checks"]}


def test_no_docker(cli, no_docker):
    assert "Install and start Docker" in cli("doctor", expect=3).stdout
    assert "Docker does not answer" in cli("clean", expect=3).stderr
    assert "Docker does not answer" in cli("demo", expect=3).stderr


def test_doctor_calls_the_model_once_and_names_the_cure(cli, no_docker, model):
    model.respond = lambda request: "ok"
    assert checks_of(cli(f"doctor -m {MODEL} --json", expect=3))["model"]["grade"] == "ok"
    assert len(model.requests) == 1
    model.respond = lambda request: error(401, f"Incorrect API key provided: {request.api_key}")
    result = cli("doctor -m openai/unlisted --json", expect=3)
    assert "Set a valid key" in checks_of(result)["model"]["cure"]
    assert "--price openai/unlisted" in checks_of(result)["price"]["cure"]
    assert PLANTED_KEY not in result.output


def test_doctor_makes_the_agents_own_request_and_tells_of_the_fallback(cli, no_docker, model):
    model.respond = refusing_format(lambda request: "ok")
    checks = checks_of(cli(f"doctor -m {MODEL} --agent-kwarg temperature=0.25 --json", expect=3))
    assert (checks["model"]["grade"], checks["format"]["grade"]) == ("ok", "warning")
    first = model.requests[0]
    assert (first.body["response_format"]["type"], first.body["temperature"]) == ("json_schema", 0.25)
    assert "Your task:" in first.messages[0]["content"]

    model.respond = lambda request: error(500, "The backend is gone.")
    checks = checks_of(cli(f"doctor -m {MODEL} --json", expect=3))
    assert "The backend is gone." in checks["model"]["found"]
    assert "format" not in checks


@pytest.mark.parametrize(
    ("options", "opening", "found"),
    [
        ("--agent terminus-2", "Format your response as JSON", "the agent's request"),
        ("--harness harbor", "Format your response as JSON", "the agent's request"),
        ("--harness harbor --agent claude-code", "Reply with the word ok", "a plain request"),
    ],
)
def test_doctor_calls_the_given_address_as_the_chosen_agent(cli, no_docker, model, options, opening, found):
    other = ScriptedModel()
    with serve(other) as url:
        checks = checks_of(cli(f"doctor -m {MODEL} {options} --api-base {url} --json", expect=3))
    [request] = other.requests
    assert opening in request.messages[0]["content"]
    assert not request.body.get("response_format")
    assert found in checks["model"]["found"]
    assert not model.requests


def test_doctor_counts_networks_and_reads_versions():
    assert networks_finding([], 26, 6)[1:3] == ("failed", "5 free, 6 needed")
    assert networks_finding([{"Base": "10.200.0.0/16", "Size": 24}], 26, 6)[1:3] == (
        "ok",
        "230 free, 6 needed",
    )
    grades = [compose_finding(version).grade for version in ("", "2.3.3", "v2.20.0-desktop.1", "5.0.1")]
    assert grades == ["failed", "failed", "ok", "ok"]


@pytest.mark.engine
def test_clean_takes_only_what_a_dead_process_of_ours_left(cli, tmp_path, request):
    engine, made = docker.from_env(), {}

    def remove_all():
        for container, network in made.values():
            with suppress(docker.errors.NotFound):
                container.remove(force=True)
            with suppress(docker.errors.NotFound):
                network.remove()

    request.addfinalizer(remove_all)
    owners = {kind: uuid.uuid4().hex for kind in ("dead", "running", "unlisted")}
    for kind, owner in owners.items():
        options = {"name": f"{kind}-{owner}", "labels": {OWNER_LABEL: owner}}
        made[kind] = (
            engine.containers.create(BASE_IMAGE, "true", **options),
            engine.networks.create(**options),
        )
        (tmp_path / f"gepa-terminus-{kind}").mkdir()
    dead, running = (
        ledger.Entry(label=OWNER_LABEL, prefix=owners[kind], scratch=tmp_path / f"gepa-terminus-{kind}")
        for kind in ("dead", "running")
    )
    ledger.note(running)
    subprocess.run([sys.executable, "-c", NOTE_AND_DIE, dead.model_dump_json()])

    checks = checks_of(cli("doctor -n 1 --json"))
    assert (checks["engine"]["grade"], checks["leftovers"]["found"]) == ("ok", "3")
    assert cli("clean --dry-run").stdout.count("Would remove") == 3
    assert [each["kind"] for each in cli("clean --json").json["leftovers"]] == [
        "container",
        "network",
        "folder",
    ]
    on_engine = {each["Id"] for each in [*engine.api.containers(all=True), *engine.api.networks()]}
    left = {kind: [each.id in on_engine for each in pair] for kind, pair in made.items()}
    assert left == {"dead": [False, False], "running": [True, True], "unlisted": [True, True]}
    assert (tmp_path / "gepa-terminus-running").exists()
    assert cli("clean").stdout == "Nothing is left over.\n"
