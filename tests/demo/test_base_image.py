import subprocess
import uuid

import pytest

from gepa_terminus.demo import _base_image as base_image
from gepa_terminus.demo._base_image import BASE_IMAGE, ensure_base_image
from gepa_terminus.errors import HarnessError


def run_in(image, script):
    command = ["docker", "run", "--rm", "--network=none", image, "bash", "-ec", script]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture
def build_step(tmp_path, monkeypatch):
    """Point the module at a scratch image made of one given step, which builds with no network."""
    ensure_base_image()
    image = f"gepa-terminus-scratch:{uuid.uuid4().hex}"
    dockerfile = tmp_path / "Dockerfile"
    monkeypatch.setattr(base_image, "BASE_IMAGE", image)
    monkeypatch.setattr(base_image, "DOCKERFILE", dockerfile)
    yield lambda step: dockerfile.write_text(f"FROM {BASE_IMAGE}\nRUN {step}\n")
    subprocess.run(["docker", "rmi", image], capture_output=True)


def test_missing_docker_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(HarnessError, match=r"Install.*Docker"):
        ensure_base_image()


@pytest.mark.engine
def test_image_holds_the_tools_and_compiled_bytecode():
    ensure_base_image()
    tools = ["tmux", "asciinema", "python3", "pytest", "ps"]
    found = run_in(BASE_IMAGE, f"type -P {' '.join(tools)}; find /usr/lib -path '*/_pytest/*/main.*.pyc'")
    *programs, bytecode = (line.rpartition("/")[2] for line in found.splitlines())
    assert programs == tools
    assert bytecode.endswith(".pyc")


@pytest.mark.engine
def test_image_is_built_only_when_missing(build_step):
    build_step("echo first > /built")
    ensure_base_image()
    build_step("echo second > /built")
    ensure_base_image()
    assert run_in(base_image.BASE_IMAGE, "cat /built") == "first\n"


@pytest.mark.engine
def test_failed_build_gives_its_output_and_the_cure(build_step):
    build_step("echo error $((6 * 7)); false")
    with pytest.raises(HarnessError, match=r"(?s)error 42.*network access"):
        ensure_base_image()
