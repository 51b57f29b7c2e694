"""A stored trial is reused only for the same work."""

import hashlib
import re
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from gepa_terminus import BASE_IMAGE, HostAgent, StudyError, TerminusAdapter, compare, read_run, write_task
from gepa_terminus.harnesses._agent_source import AGENTS_VERSION, own_files
from gepa_terminus.task import TaskInfo
from tests.support import studies
from tests.support.fake_harness import FakeHarness, fake_adapter
from tests.support.kits import KITS, text_of
from tests.support.scripted import flag_task, give_up, tasks

pytestmark = pytest.mark.usefixtures("workspace")

SEED = {"instruction_prompt": "Work carefully."}


def on_task(behave=lambda *_: "passed", **options):
    harness = FakeHarness(behave)
    harness.infos = {"flag": TaskInfo(task_id="flag", instruction="Go.", folder=Path("data/flag").absolute())}
    harness.modules = lambda: [Path("helper.py")]
    return TerminusAdapter(harness=harness, study_dir="study", **options)


def is_run(adapter):
    before = len(adapter.harness.calls)
    adapter.evaluate(tasks("flag"), SEED)
    return len(adapter.harness.calls) > before


@pytest.fixture(autouse=True)
def _task(workspace, monkeypatch):
    folder = write_task(flag_task(), "data", "tb")
    (folder / "tests").rename("linked")
    (folder / "tests").symlink_to(workspace / "linked")
    Path("helper.py").write_text("A = 1")
    monkeypatch.setenv("OPENAI_API_BASE", "http://me:first@one.invalid/v1")


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("change", ["linked tests", "executable", "module", "address"])
def test_a_change_runs_the_trial_again(change, live, monkeypatch):
    assert is_run(adapter := on_task())
    monkeypatch.setenv("OPENAI_API_BASE", "http://me:second@one.invalid/v1/")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://unrelated.invalid")
    assert not is_run(adapter)
    {
        "linked tests": lambda: Path("linked/test_outputs.py").write_text(""),
        "executable": lambda: Path("data/flag/solution.sh").chmod(0o755),
        "module": lambda: Path("helper.py").write_text("A = 22"),
        "address": lambda: monkeypatch.setenv("OPENAI_API_BASE", "http://two.invalid/v1"),
    }[change]()
    assert is_run(adapter if live else on_task())
    assert not is_run(on_task())


def test_a_search_refuses_another_address_until_told_that_the_model_has_moved(monkeypatch):
    def search(**options):
        adapter = fake_adapter(studies.needs_habit, study_dir="study", **options)
        return studies.run(adapter).best_candidate, len(adapter.harness.calls)

    best, _ = search()
    monkeypatch.setenv("OPENAI_API_BASE", "http://two.invalid/v1")
    with pytest.raises(StudyError, match="Changed: the API address"):
        search()
    assert search(agent_unchanged=True) == search() == (best, 0)


def edit(*_):
    Path("data/flag/solution.sh").write_text("edited")
    return "passed"


def test_a_task_edited_in_mid_run_is_not_stored_as_it_was():
    original = Path("data/flag/solution.sh").read_text()
    assert on_task(edit).evaluate(tasks("flag"), SEED).outputs[0]["retries"] == 1
    assert not is_run(on_task())
    Path("data/flag/solution.sh").write_text(original)
    assert is_run(on_task())


def test_a_comparison_does_not_mix_two_versions_of_a_task():
    with pytest.raises(StudyError, match=r"edited during the run.*the files of flag"):
        compare(on_task(edit, n_concurrent=1), tasks("flag"), "A", "B")


def test_an_agents_modules_are_found_wherever_it_imports_them(monkeypatch, workspace):
    files = {
        "mine/__init__.py": "",
        "mine/agent.py": "import json, yaml\ndef act():\n    from . import tools",
        "mine/tools.py": "from mine.plain.deep import A",
        "mine/plain/deep.py": "from helper import A",
        "mine/unused.py": "",
    }
    Path("mine/plain").mkdir(parents=True)
    for name, text in files.items():
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(workspace)
    assert [file.name for file in own_files(["mine.agent"])] == [
        "helper.py",
        "__init__.py",
        "agent.py",
        "deep.py",
        "tools.py",
    ]

    def agent(instruction, candidate, sandbox):
        from mine.tools import A

        sandbox.execute(A)

    assert workspace / "helper.py" in HostAgent(agent).pack().modules
    assert "mine" not in sys.modules


@pytest.mark.engine
@pytest.mark.parametrize(
    ("name", "parent"),
    [("tb", "gepa_terminus import TerminusWrapper"), ("harbor", "harbor.agents.nop import NopAgent")],
)
def test_a_harness_names_the_modules_of_an_agents_class(name, parent, workspace):
    Path("mine.py").write_text(f"import helper\nfrom {parent} as Parent\nclass Agent(Parent): ...")
    KITS[name].write_task(flag_task(), Path("dataset"))
    assert KITS[name].harness("dataset", agent="mine:Agent").modules() == [
        workspace / "helper.py",
        workspace / "mine.py",
    ]


@pytest.mark.parametrize("runs", ["old/runs", "old/study/runs"])
def test_a_study_that_is_moved_after_a_kill_keeps_its_finished_trials(runs, workspace):
    recorded = Path(__file__).parents[1] / "recorded/harbor/terminus"
    trial = next(trial for trial in read_run(recorded) if trial.outcome == "solved")
    shutil.copytree(trial.path, (run := workspace / runs / "run_1") / trial.path.name)
    [task] = tasks(trial.task_id)
    with fake_adapter(None, [task.task_id], study_dir="old/study") as killed:
        killed.study.open()
        killed.study.note_launch(run, SEED, [task], "search", allow_edits=True)
    Path("old").rename("new")
    assert fake_adapter(None, [task.task_id], study_dir="new/study").evaluate([task], SEED).scores == [1]


@pytest.mark.engine
@pytest.mark.parametrize("name", KITS)
def test_an_image_follows_its_base_and_its_files(name, model):
    base = f"gepa-terminus/test-base:{uuid.uuid4().hex[:8]}"

    def build_base(step):
        dockerfile = f"FROM {BASE_IMAGE}\nRUN {step}".encode()
        subprocess.run(["docker", "build", "-q", "-t", base, "-"], input=dockerfile, check=True)

    def is_solved():
        return adapter.evaluate(tasks("flag"), SEED).scores == [1]

    model.respond = give_up
    build_base("true")
    adapter = KITS[name].adapter([flag_task().model_copy(update={"image": base})])
    [dockerfile] = Path("dataset").rglob("Dockerfile")
    dockerfile.write_text(f"{dockerfile.read_text()}COPY undo /undo\nRUN ! test -x /undo || rm -f flag\n")
    dockerfile.with_name("undo").touch()
    try:
        assert not is_solved()
        build_base("mkdir -p /app && touch /app/flag")
        assert is_solved()
        dockerfile.with_name("undo").chmod(0o755)
        assert not is_solved()
        dockerfile.write_text(f"{dockerfile.read_text()}RUN touch flag\n")
        assert is_solved()
    finally:
        subprocess.run(["docker", "rmi", base], check=True)


SENT = {
    ("tb", "terminus-1"): "d125d32926e47ba0",
    ("tb", "terminus-2"): "59fa3c36775c395d",
    ("harbor", "terminus-2"): "23435f74cbb711d1",
}


@pytest.mark.engine
@pytest.mark.parametrize(("name", "agent"), SENT)
def test_our_agents_send_what_their_declared_version_sent(name, agent, model):
    KITS[name].write_task(flag_task(), Path("dataset"))
    model.respond = give_up
    TerminusAdapter(harness=KITS[name].harness("dataset", agent=agent)).evaluate(tasks("flag"), SEED)
    # The screen shows the container's id, and as much of the shell's start as was quick enough.
    texts = [re.sub(r"root@.*", "", text_of(request), flags=re.S).strip() for request in model.requests]
    options = [sorted((request.body | {"messages": ""}).items()) for request in model.requests]
    digest = hashlib.sha256(repr((texts, options)).encode()).hexdigest()[:16]
    assert (AGENTS_VERSION, digest) == (1, SENT[name, agent]), (
        "The agent sends something else. If it must, raise AGENTS_VERSION and say so in the changelog."
    )
