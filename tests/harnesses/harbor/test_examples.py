"""Each example, run as far as it can be without a network."""

import importlib.util
import json
import runpy
from pathlib import Path

import pytest
from harbor.models.trajectories import Trajectory

from gepa_terminus import Harbor, HarnessError, HostAgent, TerminusAdapter, write_task
from gepa_terminus.demo._endpoint import completion
from tests.support.kits import files_holding, text_of, turn_of
from tests.support.scripted import MODEL, PLANTED_KEY, flag_task, tasks

pytestmark = pytest.mark.usefixtures("workspace")

EXAMPLES = Path(__file__).parents[3] / "examples"


def example(name, **fields):
    for task_id in ("one", "two"):
        write_task(flag_task(task_id, **fields), "dataset", "harbor")
    return runpy.run_path(str(EXAMPLES / f"harbor_{name}.py"))


def call(name, /, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    usage = {"prompt_tokens": 1000, "completion_tokens": 10}
    return completion(
        None, "tool_calls", usage, [{"id": f"call-{name}", "type": "function", "function": function}]
    )


@pytest.mark.engine
def test_the_plain_host_agent_learns_from_a_failure(model, capsys):
    def respond(request):
        if "the flag file is missing" in text_of(request):
            assert "ls /app" in text_of(request), "reflection does not see the agent's turns"
            return "```\nAlways touch the flag.\n```"
        command = "touch flag" if "Always touch the flag." in request.messages[0]["content"] else "ls /app"
        return "Done." if turn_of(request) else f"```bash\n{command}\n```"

    model.respond = respond
    example("host_agent")["main"]("dataset", MODEL, "2")
    assert capsys.readouterr().out.endswith("Always touch the flag.\n")


@pytest.mark.engine
def test_hermes_gets_the_prompt_and_a_skill_in_a_fresh_home_and_works_in_the_container(
    model, workspace, monkeypatch
):
    if not importlib.util.find_spec("langstage_hermes"):
        pytest.skip("the hermes extra is not installed")
    monkeypatch.setenv("LANGSTAGE_HERMES_HOME", str(workspace / "usual-home"))
    turns = [
        call("skill_view", name="flags"),
        call("write_file", file_path="/app/draft", content="set"),
        call("read_file", file_path="/app/draft"),
        call("execute", command="mv draft flag && cat flag"),
        "The flag is set.",
    ]
    model.respond = lambda request: turns[turn_of(request)]
    skill = "---\nname: flags\ndescription: How to set flags.\n---\nWrite a draft, then `mv draft flag`.\n"
    candidate = {"instruction_prompt": "You are {careful} $HOME 慎重に.", "skill:flags": skill}
    adapter = TerminusAdapter(harness=example("hermes")["harness"]("dataset"), max_retries=0)

    result = adapter.evaluate(tasks("one"), candidate)

    assert result.scores == [1], result.outputs
    system = model.requests[0].messages[0]["content"]
    assert system.startswith(candidate["instruction_prompt"]) and "How to set flags." in system
    assert not (workspace / "usual-home").exists()
    assert "Write a draft" in text_of(model.requests[1])
    assert model.requests[-1].messages[-1]["content"].startswith("set")
    assert result.outputs[0]["usage"]["input_tokens"] > 4000
    logged = Path(result.outputs[0]["path"], "agent/trajectory.json").read_bytes()
    assert Trajectory.model_validate_json(logged).steps[0].source == "system"
    [record] = adapter.make_reflective_dataset(candidate, result, ["skill:flags"])["skill:flags"]
    assert "opened the skill flags on turn 2 of 6" in record["Skill Use"]  # The first is pwd.
    assert "went on to use `mv draft flag`" in record["Skill Use"]


@pytest.mark.engine
def test_harbors_claude_code_agent_hands_the_examples_files_to_its_program(workspace, monkeypatch):
    """The program is a stub that prints what it was given, a key too."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", PLANTED_KEY)
    stub = (
        '[ "$1" = --version ] && exec echo 1.0.0; cat - $CLAUDE_CONFIG_DIR/skills/*/SKILL.md '
        "/etc/claude-code/CLAUDE.md /agent-folder/finish.md $(type -P wait-for-line); env; touch flag"
    )
    setup = f"printf '#!/bin/bash\\n%s' '{stub}' > /usr/bin/claude; chmod +x /usr/bin/claude"
    script = example("installed_agent", setup=setup)
    stated = script["harness"]("dataset")
    harness = Harbor("dataset", agent=stated.agent, agent_kwargs=stated.agent_kwargs | {"skip_install": True})

    result = TerminusAdapter(harness=harness).evaluate(
        tasks("one", model_name=script["MODEL"]), script["SEED"]
    )

    [output] = result.outputs
    assert output["outcome"] == "solved", output
    given = Path(output["path"], "agent/claude-code.txt").read_text()
    assert all(text in given for text in script["SEED"].values()) and "ANTHROPIC_API_KEY=" in given
    assert not files_holding(PLANTED_KEY, workspace)


@pytest.mark.skipif(importlib.util.find_spec("modal"), reason="with Modal installed this could spend money")
def test_the_cloud_example_names_the_missing_provider_and_asks_for_no_docker(workspace, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{workspace}/none")
    with pytest.raises(HarnessError, match=r"on modal: .*(?i:modal)"):
        example("cloud")["main"]("dataset", MODEL)


@pytest.mark.engine
def test_the_deep_agent_in_the_docs_runs(model):
    if not importlib.util.find_spec("deepagents"):
        pytest.skip("the deepagents extra is not installed")
    page = (EXAMPLES.parent / "docs/host-agents.md").read_text()
    snippet = {"__name__": "notebook"}
    exec(page.rpartition("```python\n")[2].partition("```")[0], snippet)
    turns = [call("execute", command="touch flag"), "Done."]
    model.respond = lambda request: turns[turn_of(request)]
    write_task(flag_task(), "dataset", "harbor")
    adapter = TerminusAdapter(harness=Harbor("dataset", agent=HostAgent(snippet["agent"])), max_retries=0)
    [output] = adapter.evaluate(tasks("flag"), {"instruction_prompt": "Be {brief}."}).outputs
    assert (output["outcome"], len(model.requests)) == ("solved", 2), output
