"""`check_tasks` and `tasks --check`, on fake harnesses and then in real containers."""

import json
from itertools import cycle
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from gepa_terminus import Harbor, HarnessError, TerminalBench, check_tasks, write_task
from gepa_terminus.cli import _inputs as inputs
from gepa_terminus.cli._app import app
from gepa_terminus.evaluation._check_tasks import has_solution
from gepa_terminus.harnesses import Controls
from gepa_terminus.harnesses.docker._faults import OUT_OF_MEMORY
from tests.support.fake_harness import FakeHarness, made_up, task_names
from tests.support.kits import KITS
from tests.support.scripted import flag_task


@pytest.fixture
def script(workspace, monkeypatch):
    """Gives each task the causes of its oracle's and its nop's trials, which repeat, in a Harbor dataset."""

    def arrange(tasks):
        for task_id, (oracle, _) in tasks.items():
            folder = write_task(flag_task(solution="touch flag" if oracle else ""), "dataset", "harbor")
            folder.rename(folder.with_name(task_id))
        harness, fakes = Harbor("dataset"), []
        for side in (0, 1):
            turns = {task_id: cycle(causes[side]) for task_id, causes in tasks.items()}
            fakes.append(FakeHarness(lambda _, task_id, turns=turns: next(turns[task_id])))
            fakes[-1].infos = harness.tasks()
        controls = Controls(*fakes, harness.controls().solution_files)
        monkeypatch.setattr(Harbor, "controls", lambda _: controls)
        return harness, controls

    return arrange


def unstarted(evidence):
    return made_up("a", "sandbox", evidence=evidence)


PASS, FAIL = "passed", "wrong_answer"


@pytest.mark.parametrize(
    ("oracle", "nop", "status", "n_trials"),
    [
        ([PASS], [FAIL], "sound", 4),
        ([PASS], ["tests_timeout"], "sound", 4),
        ([PASS], ["tests_hung"], "sound", 4),
        (["tests_hung"], ["tests_hung"], "unsolvable", 4),
        (["tests_hung", PASS], [FAIL], "flaky", 4),
        (["sandbox"], ["sandbox"], "does_not_build", 2),
        ([], ["sandbox"], "does_not_build", 2),
        ([FAIL], [FAIL], "unsolvable", 4),
        (["tests_unreadable"], [FAIL], "unsolvable", 4),
        ([], [FAIL], "no_solution", 2),
        ([PASS], [PASS], "passes_without_work", 4),
        ([], [PASS], "passes_without_work", 2),
        ([PASS, FAIL], [FAIL], "flaky", 4),
        (["tests_timeout", PASS], [FAIL], "flaky", 4),
        ([PASS], [FAIL, PASS], "flaky", 4),
        ([PASS], ["sandbox"], "flaky", 3),
        (["sandbox", PASS], [FAIL], "sound", 6),
        (["machine", PASS], ["unfinished", FAIL], "sound", 8),
        (["machine"], [FAIL], "unchecked", 3),
        ([PASS], [FAIL, "machine", "machine", "machine"], "unchecked", 6),
        ([made_up("a", "agent_crash", evidence=OUT_OF_MEMORY)], [FAIL], "unchecked", 3),
        ([unstarted("all predefined address pools have been fully subnetted")], [FAIL], "unchecked", 3),
        ([unstarted("Bind for 0.0.0.0:8088 failed: port is already allocated")], [FAIL], "unchecked", 3),
        ([unstarted("write /var/lib/docker/x: no space left on device")], [FAIL], "unchecked", 3),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_trials_decide_the_verdict(script, oracle, nop, status, n_trials):
    harness, controls = script({"a": (oracle, nop)})
    verdict = check_tasks(harness, progress=False)["a"]
    assert (verdict.status, len(controls.oracle.calls + controls.nop.calls)) == (status, n_trials)
    assert verdict.sound == (status == "sound") == (not verdict.evidence)


def test_a_dataset_of_nothing_but_broken_tasks_gets_its_verdicts(script):
    harness, _ = script(dict.fromkeys(task_names(20), (["sandbox"], ["sandbox"])))
    verdicts = check_tasks(harness, progress=False)
    assert list(verdicts) == task_names(20)
    assert {verdict.status for verdict in verdicts.values()} == {"does_not_build"}


def test_a_full_disk_ends_the_check(script):
    harness, _ = script({"a": (["disk_full"], [FAIL])})
    with pytest.raises(HarnessError, match="A disk is full"):
        check_tasks(harness, progress=False)


def test_a_task_that_the_environment_refuses_leaves_the_others_to_be_checked(script):
    def check(_, task_ids):
        if "gpu" in task_ids:
            raise HarnessError("gpu needs a GPU")

    harness, controls = script(dict.fromkeys(["a", "gpu"], ([PASS], [FAIL])))
    controls.nop.check = check
    said = [str(verdict) for verdict in check_tasks(harness, progress=False).values()]
    assert said == ["a is sound.", "gpu could not be checked. gpu needs a GPU"]


def test_bad_arguments_are_refused(workspace):
    write_task(flag_task(), "dataset")
    with pytest.raises(HarnessError, match="did you mean 'flag'"):
        check_tasks(TerminalBench("dataset"), ["flog"])
    with pytest.raises(TypeError, match="list of ids"):
        check_tasks(TerminalBench("dataset"), "flag")
    with pytest.raises(ValueError, match="n_attempts"):
        check_tasks(TerminalBench("dataset"), n_attempts=0)
    with pytest.raises(TypeError, match="TerminalBench or Harbor"):
        check_tasks(FakeHarness(lambda *_: PASS))


@pytest.mark.parametrize("kit", KITS.values(), ids=KITS)
def test_a_blueprint_without_a_solution_has_none(workspace, kit):
    kit.write_task(flag_task("with"), "dataset")
    kit.write_task(flag_task("without", solution=""), "dataset")
    harness = kit.harness("dataset")
    assert [has_solution(harness.controls(), task) for task in harness.tasks().values()] == [True, False]


def test_harbors_controls_keep_the_time_limits_and_drop_the_agents_keys(workspace):
    write_task(flag_task(), "dataset", "harbor")
    agent = {"env": {"ACME_KEY": "${ACME_KEY}"}, "max_timeout_sec": 5}
    harness = Harbor("dataset", agent="claude-code", trial_config={"agent": agent, "timeout_multiplier": 2})
    assert harness.controls().oracle.trial_config == {
        "agent": {"max_timeout_sec": 5},
        "timeout_multiplier": 2,
    }


def command(*words):
    return CliRunner().invoke(app, ["tasks", "--check", "--dataset", "dataset", *words])


def test_the_command_lists_exactly_the_sound_tasks(script):
    sound, broken = ["a", "a*", " b #1", "c\x1b[31m"], "a[bold]\nb"
    harness, _ = script(dict.fromkeys(sound, ([PASS], [FAIL])) | {broken: ([PASS], [PASS])})
    ran = command()
    assert ran.exit_code == 0
    assert "a[bold] b passes with no work. Doing nothing passed 2 of 2 trials." in ran.stdout
    assert "Sound: 4 of 5 tasks. Use: --task-file sound-tasks.txt" in ran.stdout
    listed = inputs.read_task_list(Path("sound-tasks.txt"))
    assert inputs.matching(listed, harness.tasks(), "dataset") == set(sound)


def test_with_no_sound_task_the_command_fails_and_leaves_no_older_list(script):
    script({"a": ([FAIL], [FAIL])})
    Path("sound-tasks.txt").write_text("a\n")
    ran = command("--json", "--attempts", "1")
    result = json.loads(ran.stdout)
    assert (ran.exit_code, result["sound"], result["tasks"][0]["status"]) == (3, [], "unsolvable")
    with pytest.raises(ValueError, match="names no task"):
        inputs.read_task_list(Path("sound-tasks.txt"))


@pytest.mark.parametrize("words", [["--output", "dataset"], ["--task-file", "sound-tasks.txt"]])
def test_an_output_that_cannot_or_must_not_be_written_is_refused_first(script, words):
    _, controls = script({"a": ([PASS], [FAIL])})
    Path("sound-tasks.txt").write_text("a\n")
    assert (command(*words).exit_code, controls.oracle.calls) == (2, [])


@pytest.mark.engine
@pytest.mark.parametrize("kit", KITS.values(), ids=KITS)
def test_real_tasks_are_checked_without_the_harnesss_agent(workspace, kit):
    for task in (
        flag_task("sound"),
        flag_task("unbuilt", setup="exit 7"),
        flag_task("free", setup="touch flag", solution=""),
        flag_task("slow", solution="sleep 60", agent_seconds=1),
    ):
        kit.write_task(task, "dataset")
    verdicts = check_tasks(kit.harness("dataset", agent="absent:Agent"), n_attempts=1, n_concurrent=2)
    assert {task_id: verdict.status for task_id, verdict in verdicts.items()} == {
        "free": "passes_without_work",
        "slow": "unsolvable",
        "sound": "sound",
        "unbuilt": "does_not_build",
    }
    assert "exit 7" in verdicts["unbuilt"].evidence
    assert "time" in verdicts["slow"].evidence
    assert "the flag file is missing" in verdicts["sound"].nop[0].evidence
    assert verdicts["sound"].oracle[0].usage.cost == 0


@pytest.mark.engine
def test_a_solution_is_typed_from_yaml_and_no_other_agent_finds_one(workspace):
    tests = "import glob\ndef test_found():\n    assert glob.glob('/app/flag') + glob.glob('/*/solution.*')"
    folder = write_task(flag_task(tests=tests), "dataset")
    (folder / "solution.sh").unlink()
    (folder / "solution.yaml").write_text(yaml.safe_dump([{"command": "sleep 1; touch flag"}]))
    assert check_tasks(TerminalBench("dataset"), n_attempts=1, progress=False)["flag"].status == "sound"
