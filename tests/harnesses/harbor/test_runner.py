"""What `Harbor` settles before any trial runs. None of this needs an engine."""

import importlib.util
import json
import re
import shutil
import subprocess

import pytest

from gepa_terminus import Harbor, HarnessError, TerminalBenchTask, TerminusAdapter, write_task
from gepa_terminus.demo._starter import starter_tasks
from gepa_terminus.harnesses.harbor._process import trial_name
from tests.support.harbor_tasks import append, two_step_task
from tests.support.scripted import PLANTED_KEY, flag_task, tasks

FARAWAY = "tests.support.harbor_parts:Faraway"
SEED = {"instruction_prompt": "Work carefully."}


@pytest.fixture
def dataset(workspace):
    return write_task(flag_task(), workspace / "dataset", "harbor").parent


def test_harbor_accepts_every_starter_task_and_we_read_back_what_was_written(workspace, caplog):
    for blueprint in starter_tasks():
        write_task(blueprint, "starters", "harbor")
    harness = Harbor("starters", environment=FARAWAY)
    harness.check(SEED, list(harness.tasks()))
    assert not caplog.records
    assert [(t.task_id, t.instruction, t.category, t.time_limit) for t in harness.tasks().values()] == [
        (b.task_id, b.instruction, b.category, b.agent_seconds) for b in starter_tasks()
    ]


def test_a_multi_step_task_is_described_whole_and_a_canary_is_left_out(dataset):
    two_step_task(dataset, "steps", agent_seconds=10)
    (dataset / "flag/instruction.md").write_text("<!-- a canary GUID -->\n\nDo it.")
    described = Harbor(dataset).tasks()
    assert (described["flag"].instruction, described["steps"].time_limit) == ("Do it.", 20)
    assert "first step" in described["steps"].instruction and "second step" in described["steps"].instruction


def test_a_task_without_a_time_limit_has_a_watchdog_once_it_is_given_one(workspace):
    config = write_task(flag_task(agent_seconds=77, test_seconds=10), "dataset", "harbor") / "task.toml"
    config.write_text(re.sub(r"timeout_sec = 77.*", "", config.read_text()))
    for agent, allowed in (({}, None), ({"override_timeout_sec": 3600}, 3610)):
        harness = Harbor("dataset", environment=FARAWAY, trial_config={"agent": agent})
        assert harness._agent_info().longest_seconds == {"flag": allowed}


@pytest.mark.parametrize(
    "missing", ["task.toml", "instruction.md", "tests/test.sh", "environment/Dockerfile"]
)
def test_a_malformed_task_is_named_and_ungraded(dataset, caplog, missing):
    (dataset / "flag" / missing).unlink()
    [output] = (
        TerminusAdapter(harness=Harbor(dataset, environment=FARAWAY)).evaluate(tasks("flag"), SEED).outputs
    )
    assert output["outcome"] == "ungraded"
    assert "flag is malformed" in output["reason"] and "flag is malformed" in caplog.text


def test_a_task_that_needs_a_gpu_is_refused_by_name_and_the_others_are_not(dataset):
    append(write_task(flag_task("train"), dataset, "harbor") / "task.toml", "[environment]\ngpus = 1\n")
    harness = Harbor(dataset, environment=FARAWAY)
    harness.check(SEED, ["flag"])
    with pytest.raises(HarnessError, match="train needs a GPU"):
        harness.check(SEED, ["flag", "train"])
    Harbor(dataset, environment=FARAWAY, trial_config={"environment": {"override_gpus": 0}}).check(
        SEED, ["train"]
    )


@pytest.mark.parametrize("candidate", [{"prompt": ""}, SEED | {"skill:../up": ""}, SEED | {"skill:": ""}])
def test_an_unknown_component_is_an_error(dataset, candidate):
    with pytest.raises(ValueError, match=r"components are 'instruction_prompt', 'skill:NAME' and"):
        Harbor(dataset).check(candidate, ["flag"])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"agent": "claude"}, "Agent name claude is not valid"),
        ({"agent": "nowhere:Agent"}, "nowhere"),
        ({"agent_kwargs": {"max_turn": 3}}, "Unknown option 'max_turn'"),
        ({"environment": "moon"}, "moon"),
        ({"agent": "tests.support.harbor_parts:Obedient"}, "does not take skills"),
    ],
)
def test_a_bad_agent_or_environment_is_refused_up_front(dataset, options, complaint):
    with pytest.raises(HarnessError, match=complaint):
        Harbor(dataset, **{"environment": FARAWAY} | options).check(SEED | {"skill:notes": ""}, ["flag"])


def test_an_agent_that_cannot_be_built_for_the_model_ends_the_run_at_once(dataset, workspace):
    adapter = TerminusAdapter(harness=Harbor(dataset, environment=FARAWAY))
    with pytest.raises(HarnessError, match=r"Cannot build the agent terminus-2 .*model_info"):
        adapter.evaluate([TerminalBenchTask(task_id="flag", model_name="hosted_vllm/mine")], SEED)
    assert len(list(workspace.glob("runs/*/flag__*"))) == 1


def test_an_agent_that_cannot_be_built_for_one_task_costs_only_that_trial(dataset, workspace):
    (workspace / "picky.py").write_text(
        "from harbor.agents.nop import NopAgent\n"
        "class Picky(NopAgent):\n"
        "    def __init__(self, *args, skills_dir=None, **options):\n"
        "        assert not skills_dir, 'not with those skills'\n"
        "        super().__init__(*args, **options)\n"
    )
    append(dataset / "flag/task.toml", '[environment]\nskills_dir = "/skills"\n')
    adapter = TerminusAdapter(
        harness=Harbor(dataset, agent="picky:Picky", environment=FARAWAY), max_retries=0
    )
    [output] = adapter.evaluate(tasks("flag"), SEED).outputs
    assert output["outcome"] == "ungraded" and "not with those skills" in output["reason"]


def test_options_may_name_a_key_but_not_hold_one_or_override_ours():
    Harbor(trial_config={"agent": {"env": {"ACME_API_KEY": "${ACME_API_KEY}"}}})
    with pytest.raises(ValueError, match="holds a secret"):
        Harbor(agent_kwargs={"llm_kwargs": {"api_key": PLANTED_KEY}})
    with pytest.raises(ValueError, match="Leave model_name out of trial_config agent"):
        Harbor(trial_config={"agent": {"model_name": "other"}})
    with pytest.raises(TypeError, match=r"HostAgent\(function\)"):
        Harbor(agent=print)


def test_a_missing_extra_is_reported_with_the_cure(dataset, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(HarnessError, match=r"pip install .\.\[harbor\]"):
        Harbor(dataset).check(SEED, ["flag"])


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("./absent", "neither a folder nor"),
        ("dataset/flag", "is one task"),
        ("dataset/flag/tests", "holds no"),
    ],
)
def test_a_bad_dataset_is_explained(dataset, name, complaint):
    with pytest.raises(HarnessError, match=complaint):
        Harbor(name).tasks()


def test_settings_change_with_the_agents_source_and_options(dataset, workspace):
    source = "from harbor.agents.nop import NopAgent\nclass Mine(NopAgent): ...\n"

    def settings(text, **options):
        (workspace / "mine.py").write_text(text)
        return json.dumps(Harbor(dataset, agent="mine:Mine", environment=FARAWAY, **options).settings())

    assert settings(source) == settings(source)
    assert len({settings(source), settings(source + "#"), settings(source, agent_kwargs={"a": 1})}) == 3


def test_a_registry_dataset_is_downloaded_once(dataset, workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace))
    git = ["git", "-C", dataset, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "tasks"]):
        subprocess.run([*git, *words], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    task = {"name": "flag", "path": "flag", "git_url": dataset.as_uri(), "git_commit_id": commit}
    listing = [{"name": "tiny", "version": "1.0", "description": "", "tasks": [task]}]
    (workspace / "registry.json").write_text(json.dumps(listing))

    with pytest.raises(HarnessError, match=r"tiny@9\.9 is not a folder, and cannot be downloaded"):
        Harbor("tiny@9.9", registry="registry.json").tasks()
    first = Harbor("tiny@1.0", registry="registry.json").tasks()
    shutil.rmtree(dataset)
    assert Harbor("tiny@1.0", registry="registry.json").tasks() == first
    assert first["flag"].instruction == "Set the flag for flag."


@pytest.mark.parametrize("task_id", ["Upper.Case", "--help", "a b*", "世界", "x" * 250])
def test_any_folder_name_gives_a_safe_trial_name(task_id):
    name = trial_name(task_id)
    assert name.replace("-", "").replace("_", "").isalnum() and name.isascii() and name == name.lower()
    assert name[0].isalnum() and len(name) <= 40


def test_the_command_for_an_installed_agent_appends_the_prompt(workspace):
    command = Harbor("terminal-bench@2.0", agent="codex", agent_kwargs={"version": "1"}).command(
        "a/b", "my prompt"
    )
    assert command == (
        "HARBOR_TELEMETRY=0 harbor run --dataset terminal-bench@2.0 --agent codex "
        f"--extra-instruction-path '{workspace}/my prompt' "
        "--model a/b --agent-kwarg 'version=\"1\"' --env docker"
    )
