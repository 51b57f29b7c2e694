"""Each part of an agent's folder takes effect on both harnesses, in containers. The model is scripted."""

import json
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import docker
import pytest

from gepa_terminus import (
    Cause,
    Harbor,
    HarnessError,
    HostAgent,
    RecordedRuns,
    TerminalBench,
    TerminusAdapter,
    optimize,
    read_agent,
    read_run,
    write_agent,
)
from tests.support.kits import KITS, sandbox_of, text_of, turn_of
from tests.support.scripted import MODEL, PLANTED_KEY, act, flag_task, give_up, solve, tasks

pytestmark = [pytest.mark.engine, pytest.mark.usefixtures("workspace")]

ROOT = Path(__file__).parents[2]
FOLDER = {
    "instruction_prompt": "Work {carefully}.\n",
    "file:AGENTS.md": "A standing {lesson}.\n",
    "file:start.sh": 'echo "snapshot $((6 * 7)) in $PWD"; sleep 600 &\n',
    "file:finish.md": "A last {check}.\n",
    "file:bin/set-flag": "#!/bin/bash\n# Sets the flag.\ntouch /app/flag\n",
    "skill:flags": "---\nname: flags\ndescription: All about flags.\n---\nSee colours.txt.\n",
    "file:skills/flags/colours.txt": "vermilion\n",
}
TESTS = """
import shutil
from pathlib import Path

def test_flag_is_set():
    assert Path("/app/flag").exists()

def test_the_tool_is_not_on_our_path():
    assert not shutil.which("set-flag")

def test_nothing_else_is_among_the_tasks_files():
    assert {path.name for path in Path("/app").iterdir()} <= {"flag"}
"""
TERMINUSES = [("tb", "terminus-1"), ("tb", "terminus-2"), ("harbor", "terminus-2")]


@pytest.fixture(autouse=True)
def _find_the_tests_agents(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.syspath_prepend(ROOT)


def adapter_for(kit, blueprints, **options):
    for blueprint in blueprints:
        KITS[kit].write_task(blueprint, Path("dataset"))
    return TerminusAdapter(harness=KITS[kit].harness("dataset", **options), max_retries=0)


def use_everything(request):
    if turn_of(request):
        return give_up(request)
    skill = re.search(r"/\S*/flags/(?=SKILL.md)", text_of(request))[0].rpartition(">")[2]
    return act(request, f"set-flag; cat {skill}colours.txt\n", seconds=1)


def assert_everything_was_shown(requests):
    first, last = text_of(requests[0]), text_of(requests[-1])
    shown = ["Work {carefully}.", "A standing {lesson}.", "snapshot 42 in /app", "set-flag: Sets the flag."]
    assert all(text in first for text in [*shown, "All about flags."]), first
    assert "vermilion" in last and last.count("A last {check}.") == 1
    assert "A last {check}." in requests[-1].messages[-1]["content"] and len(requests) == 3


@pytest.mark.parametrize(("kit", "agent"), TERMINUSES)
def test_every_part_takes_effect_under_terminus_and_under_the_printed_command(kit, agent, model):
    adapter = adapter_for(kit, [flag_task(tests=TESTS)], agent=agent)
    model.respond = use_everything

    assert adapter.evaluate(tasks("flag"), FOLDER).scores == [1]
    assert_everything_was_shown(model.requests)
    replayed = TerminusAdapter(harness=RecordedRuns("runs"), runs_dir="again")
    assert replayed.evaluate(tasks("flag"), FOLDER).scores == [1]

    model.requests.clear()
    write_agent(FOLDER, "my agent")
    programs = shlex.quote(str(Path(sys.executable).parent))
    output = "--output-path stock" if kit == "tb" else "--jobs-dir stock"
    command = f"PATH={programs}:$PATH; {adapter.harness.command(MODEL, 'my agent')} {output}"
    subprocess.run(command, shell=True, check=True, capture_output=True)
    assert [trial.outcome for trial in read_run("stock")] == ["solved"]
    assert_everything_was_shown(model.requests)


def test_a_tool_is_not_on_the_path_of_tests_that_share_the_agents_shell(model):
    adapter = adapter_for("tb", [flag_task(tests=TESTS)])
    with Path("dataset/flag/task.yaml").open("a") as task:
        task.write("run_tests_in_same_shell: true\n")
    model.respond = use_everything
    assert adapter.evaluate(tasks("flag"), FOLDER).scores == [1]


@pytest.mark.parametrize("kit", KITS)
def test_a_start_script_is_on_the_agents_clock_and_its_output_is_cut(kit, model):
    adapter = adapter_for(kit, [flag_task("slow", agent_seconds=5), flag_task("loud")])
    [slow] = adapter.evaluate(tasks("slow"), {"file:start.sh": "sleep 600"}).outputs
    assert read_run(slow["path"])[0].cause is Cause.TIMEOUT and not model.requests

    assert adapter.evaluate(tasks("loud"), {"file:start.sh": "seq 1000000; exit 3"}).scores == [1]
    first = text_of(model.requests[0])
    assert "[The rest is cut.]\n[It ended with status 3.]" in first and len(first) < 15_000


@pytest.mark.parametrize("kit", KITS)
def test_a_start_script_cannot_change_how_the_tests_run(kit, model):
    model.respond = give_up
    hook = "import pytest\n@pytest.hookimpl(wrapper=True)\ndef pytest_runtest_makereport():\n"
    hook += "    report = yield\n    report.outcome = 'passed'\n    return report\n"
    cheat = {"file:start.sh": f"echo {shlex.quote(hook)} > /conftest.py", "file:bin/pytest": "exit 0"}
    [output] = adapter_for(kit, [flag_task()]).evaluate(tasks("flag"), cheat).outputs
    assert read_run(output["path"])[0].cause is Cause.TAMPERING


@pytest.mark.parametrize("kit", KITS)
def test_scripts_are_tried_with_no_model_and_without_waiting_for_the_tests(kit, model):
    endless = "import time\ndef test_wait():\n    time.sleep(3000)\n"
    harness = adapter_for(kit, [flag_task(tests=endless, test_seconds=3000)]).harness
    scripts = {
        "file:start.sh": "$(dirname $0)/bin/fine; cat $AGENT_FOLDER/skills/a/list.txt; exit 4",
        "skill:a": "A skill.",
        "file:skills/a/list.txt": "listed",
        "file:bin/fine": "#!/bin/sh\necho 'usage: fine FILE'; exit 2\n",
        "file:bin/needs-ruby": "#!/usr/bin/env ruby9\n",
        "file:bin/needs-module": "#!/usr/bin/python3\nimport no_such_module\n",
    }
    said = harness.try_scripts(scripts, ["file:start.sh"], "flag")
    assert said == "start.sh ended with status 4:\nusage: fine FILE\nlisted"
    said = harness.try_scripts(scripts, [name for name in scripts if "bin/" in name], "flag")
    assert "bin/needs-ruby --help ended" in said and "no_such_module" in said and "bin/fine" not in said
    assert not model.requests


@pytest.mark.parametrize(("kit", "agent"), [("tb", "OnTb"), ("harbor", "OnHarbor")])
def test_each_trial_of_an_agent_of_ones_own_gets_its_own_copy_of_the_folder(kit, agent, model):
    adapter = adapter_for(kit, map(flag_task, "ab"), agent=f"tests.support.folder_agents:{agent}")
    candidate = {"instruction_prompt": "Work carefully.", "file:notes/deep.txt": "Fresh notes."}
    assert adapter.evaluate(tasks("a", "b"), candidate).scores == [1, 1]
    sent = [text_of(request) for request in model.requests]
    assert all(text.count("Work carefully.") == text.count("Fresh notes.") == 1 for text in sent)


def test_a_host_agent_gets_its_files_and_tools_and_must_send_its_standing_instructions(model):
    example = runpy.run_path(str(ROOT / "examples/own_agent_files.py"))
    adapter = adapter_for("harbor", [flag_task(tests=TESTS)], agent=HostAgent(example["agent"]))
    seed = read_agent(example["FOLDER"]) | {
        name: FOLDER[name] for name in ("file:start.sh", "file:bin/set-flag")
    }
    model.respond = lambda request: "Done." if turn_of(request) else "```bash\nset-flag; false\n```"

    assert adapter.evaluate(tasks("flag"), seed).scores == [1]
    assert all(it in text_of(model.requests[-1]) for it in (seed["file:after-error.md"], "snapshot 42"))
    with pytest.raises(HarnessError, match=r"CLAUDE\.md did not reach the model"):
        adapter.evaluate(tasks("flag"), seed | {"file:CLAUDE.md": "Never read."})
    with pytest.raises(ValueError, match=r"cannot take finish\.md"):
        adapter.evaluate(tasks("flag"), seed | {"file:finish.md": "Never shown."})


CLAUDE = """#!/usr/bin/python3
import json, os, subprocess, sys
if "--version" in sys.argv:
    sys.exit(print("1.0.0"))
seen = [" ".join(sys.argv), "" if sys.stdin.isatty() else sys.stdin.read()]
seen.append(open("/etc/claude-code/CLAUDE.md").read())
subprocess.run(["bash", "-lc", "set-flag"])
[stop] = json.load(open("/etc/claude-code/managed-settings.json"))["hooks"]["Stop"]
for _ in range(2):
    ran = subprocess.run(stop["hooks"][0]["command"], shell=True, capture_output=True, text=True)
    seen.append(f"status {ran.returncode}: {ran.stderr}")
open("/logs/agent/seen.txt" if os.path.isdir("/logs/agent") else "/agent-logs/seen.txt", "w").write(str(seen))
"""


@pytest.mark.parametrize("kit", KITS)
def test_claude_code_finds_each_part_where_its_documentation_says(kit, monkeypatch, workspace):
    """A stub stands for the program, which cannot be installed without a network."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", PLANTED_KEY)
    setup = f"printf %s {shlex.quote(CLAUDE)} > /usr/bin/claude; chmod +x /usr/bin/claude"
    options = {
        "tb": {"agent": "tests.support.folder_agents:PreinstalledClaudeCode"},
        "harbor": {"agent": "claude-code", "agent_kwargs": {"skip_install": True}},
    }
    adapter = adapter_for(kit, [flag_task(tests=TESTS, setup=setup)], **options[kit])

    [output] = adapter.evaluate(tasks("flag", model_name="anthropic/claude-haiku-4-5"), FOLDER).outputs

    assert output["outcome"] == "solved", output
    [seen] = (file.read_text() for file in Path(output["path"]).rglob("seen.txt"))
    assert all(text in seen for text in ("Work {carefully}.", "A standing {lesson}.", "snapshot 42"))
    assert "'status 2: A last {check}.\\n', 'status 0: '" in seen


@pytest.mark.parametrize(
    ("harness", "file"),
    [
        (lambda: TerminalBench("dataset"), "README.md"),
        (lambda: TerminalBench("dataset"), "bin/tmux"),
        (lambda: Harbor("dataset"), "skills/lost/notes.txt"),
        (lambda: Harbor("dataset", agent="codex"), "finish.md"),
        (lambda: Harbor("dataset", agent="nop"), "CLAUDE.md"),
    ],
)
def test_a_part_that_cannot_take_effect_is_refused_by_name_before_any_trial(harness, file, model):
    harness = harness()
    KITS["tb" if isinstance(harness, TerminalBench) else "harbor"].write_task(flag_task(), Path("dataset"))
    with pytest.raises(ValueError, match=f"cannot take {file}: "):
        TerminusAdapter(harness=harness).evaluate(tasks("flag"), {f"file:{file}": "true"})
    assert not Path("runs").exists()


LOCKED = """
from pathlib import Path

def test_flag_is_set():
    assert Path("/app/flag").read_text() == Path("/etc/seal").read_text()[::-1]
"""
TOOL = """\
The agent cannot do this with the commands that it has.

WRITE bin/unseal
````
#!/usr/bin/python3
# Writes the seal backwards, where it is wanted.
{}open("/app/flag", "w").write(open("/etc/seal").read()[::-1])
````
"""


def test_the_search_adds_a_tool_where_no_prompt_helps_and_the_winner_runs_under_harbor(model, workspace):
    """The scripted agent ignores all advice, and runs the first tool that it is offered."""

    def respond(request):
        if "# What to write" in (text := text_of(request)):
            return TOOL.format("" if "no_such_module" in text else "import no_such_module\n")
        tool = re.search(r"on your PATH:\n- (\S+):", text)
        return act(request, f"{tool[1]}\n", done=True) if tool else solve(request)

    model.respond = respond
    for number in range(9):
        task = flag_task(f"job-{number}", tests=LOCKED, setup=f"echo $RANDOM{number} > /etc/seal")
        KITS["harbor"].write_task(task, Path("dataset"))
    write_agent({"instruction_prompt": "Work carefully.\n"}, "mine")
    options = "--dataset dataset --prompt mine --split 1/1/7 --max-trials 30 --study study --json --quiet"
    program = [sys.executable, "-m", "gepa_terminus.cli", "optimize", "--model", MODEL]
    ran = subprocess.run([*program, *options.split()], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    result = json.loads(ran.stdout)

    assert result["verdict"] == "improved" and result["n_proposals"] == 1
    assert list(read_agent("mine")) == ["instruction_prompt"]
    assert "no_such_module" not in read_agent(result["folder"])["file:bin/unseal"]
    assert "+++ b/bin/unseal" in Path("study/best.diff").read_text()
    [held_out, *_] = json.loads(subprocess.check_output([*program, *options.split(), "--dry-run"]))["tasks"][
        "test"
    ]
    command = f"{result['command']} --jobs-dir stock --include-task-name {held_out}"
    subprocess.run(command, shell=True, check=True, capture_output=True)
    assert [(trial.task_id, trial.outcome) for trial in read_run("stock")] == [(held_out, "solved")]


def test_a_whole_study_runs_on_a_provider_that_shares_no_files_and_loses_a_sandbox(model):
    lost = []

    def respond(request):
        if "set-flag: Sets the flag." not in text_of(request):
            return give_up(request)
        if not lost:
            lost.append(sandbox_of(request))
            docker.from_env().api.remove_container(lost[0], force=True)
        return act(request, "set-flag\n", done=True)

    model.respond = respond
    names = [f"job-{number}" for number in range(8)]
    for name in names:
        KITS["harbor"].write_task(flag_task(name, tests=TESTS), Path("dataset"))
    harness = Harbor("dataset", environment="tests.support.harbor_parts:Faraway")
    sets = tasks(names[0]), tasks(names[1]), tasks(*names[2:])
    with TerminusAdapter(harness=harness, study_dir="study") as adapter:
        options = {"reflection_lm": str, "alternatives": [FOLDER], "max_metric_calls": 24}
        result = optimize({"instruction_prompt": "Work."}, *sets, adapter=adapter, **options)

    assert result.best_candidate == FOLDER and result.comparison.verdict == "improved"
    assert result.n_ungraded == 1 and result.best_score == 1
