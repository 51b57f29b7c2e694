"""What is settled before `tb` starts: the agent, its options, the dataset and the staged tasks."""

import ast

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gepa_terminus import HarnessError, TerminalBench, run_agent_tb, write_task
from gepa_terminus._util.hashing import digest_of
from gepa_terminus.harnesses.tb._dataset import require_runnable
from gepa_terminus.harnesses.tb._options import agent_arguments
from gepa_terminus.harnesses.tb._staging import longest_trial, stage_task
from tests.support.scripted import MODEL, flag_task

pytestmark = pytest.mark.usefixtures("workspace")


@pytest.mark.parametrize(
    ("script", "module"),
    [
        ("class TerminusWrapper: ...", "train_terminus"),
        ("from gepa_terminus import TerminusWrapper\nraise SystemExit", "train_terminus"),
        ("from mine import Agent as TerminusWrapper", "train_terminus"),
        ("print('TerminusWrapper')", "gepa_terminus"),
    ],
)
def test_a_training_script_gives_the_agent_only_if_it_has_one(workspace, script, module):
    (workspace / "train_terminus.py").write_text(script)
    assert TerminalBench().agent == f"{module}:TerminusWrapper"
    assert TerminalBench(agent="terminus-2").agent == "gepa_terminus:Terminus2Wrapper"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"agent": "terminus-3"}, "Use terminus-1, terminus-2 or module:Class"),
        ({"agent_kwargs": {"model_name": "x"}}, "Leave model_name out"),
        ({"agent_kwargs": {"llm_kwargs": {"api_key": "x"}}}, "holds a secret"),  # tb.lock would keep it.
        ({"stall_seconds": -1}, "stall_seconds"),
    ],
)
def test_wrong_options_are_refused(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        TerminalBench(**options)


@given(
    st.recursive(st.text() | st.integers() | st.sampled_from(["a=b", "/a=b", "\\=", "1", "None"]), st.lists)
)
def test_an_option_survives_tbs_parsing(value):
    _, word = agent_arguments({"option": value})
    _, literal = word.split("=")
    assert (literal if literal.startswith("/") else ast.literal_eval(literal)) == value


@pytest.mark.parametrize("name", ["Upper", "../up", "a/b", "any*", "-x", "", "x" * 101, "new\n"])
def test_a_run_id_that_would_fail_every_trial_is_refused(name):
    with pytest.raises(HarnessError, match="cannot run the run id"):
        run_agent_tb("flag", name, MODEL, "")


def test_tasks_that_would_share_a_container_name_are_refused():
    require_runnable(["eval-mteb", "eval-mteb.hard", "eval-mteb"], "task")
    with pytest.raises(HarnessError, match="differs from another only in"):
        require_runnable(["a.b", "a-b"], "task")


def test_a_dataset_is_a_folder_of_tasks_or_a_pinned_name(workspace, monkeypatch):
    assert TerminalBench().dataset == "terminal-bench-core==0.1.1"
    with pytest.raises(HarnessError, match="neither a folder nor a registry name"):
        TerminalBench("absent").tasks()
    with pytest.raises(HarnessError, match="holds no tasks"):
        TerminalBench(workspace).tasks()
    monkeypatch.setenv("HOME", str(workspace))
    write_task(flag_task(agent_seconds=7), workspace / ".cache/terminal-bench/mine/1.0")
    assert TerminalBench("mine==1.0").tasks()["flag"].time_limit == 7


@pytest.mark.parametrize(
    "content", [b"", b"- a list", b"a: [", b"\xff\x00\xff", b"max_agent_timeout_sec: soon"]
)
def test_a_malformed_task_is_still_listed(content):
    (write_task(flag_task(), "dataset") / "task.yaml").write_bytes(content)
    assert TerminalBench("dataset").tasks()["flag"].time_limit is None


def test_staging_skips_the_waits_and_keeps_the_true_limits(workspace):
    source = write_task(flag_task(agent_seconds=7, test_seconds=5), workspace / "dataset")
    stage_task(source, workspace / "staged", owner="me", repository="v", record=False)
    staged = workspace / "staged/flag"
    assert yaml.safe_load((staged / "task.yaml").read_text())["disable_asciinema"]
    client = yaml.safe_load((staged / "overrides.yaml").read_text())["services"]["client"]
    assert (client["stop_grace_period"], client["pull_policy"]) == ("0s", "never")
    assert longest_trial(staged) == 12


def test_a_tasks_digest_follows_its_contents_and_not_its_place():
    here, there = write_task(flag_task(), "here"), write_task(flag_task(), "there")
    (there / ".DS_Store").touch()
    assert digest_of(here) == digest_of(there)
    (there / "tests/more.py").touch()
    assert digest_of(here) != digest_of(there)
