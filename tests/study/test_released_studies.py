"""Real studies that the release e2aa08e wrote under Python 3.12, and fingerprints that cannot be compared."""

import json
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

from gepa_terminus import Harbor, HarnessError, HostAgent, StudyError, TerminalBench
from gepa_terminus.harnesses._agent_source import labelled
from gepa_terminus.report._reading import read_study
from tests.support.fake_harness import FakeHarness
from tests.support.released_studies import (
    BETTER,
    HARNESSES,
    adapter_on,
    host,
    run_comparison,
    run_evaluation,
    run_search,
)

ROOT = Path(__file__).parents[2]
RECORDED = ROOT / "tests/recorded/e2aa08e"
ASKS = r"TerminusAdapter\(\.\.\., agent_unchanged=True\)"

pytestmark = pytest.mark.usefixtures("datasets")


def unpack(name):
    for path, text in json.loads((RECORDED / name).read_text()).items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)


@pytest.fixture
def datasets(workspace, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    unpack("datasets.json")


def restore(name):
    Path("study").mkdir()
    with closing(sqlite3.connect("study/study.sqlite3")) as database:
        database.executescript((RECORDED / f"{name}.sql").read_text())


@cache
def settings_of(name):
    return HARNESSES[name]().settings()


def fake(name="host", **changes):
    """A harness with a real one's settings and tasks, whose trials are made up."""
    harness = FakeHarness(lambda prompt, task: "passed" if prompt == BETTER else "wrong_answer")
    harness.infos, harness.options = HARNESSES[name]().tasks(), settings_of(name) | changes
    return harness


def edited(method="source", digit="1"):
    """The HostAgent's harness, with another fingerprint of its function."""
    return fake(**{"agent source": settings_of("host")["agent source"][:64] + labelled(digit * 64, method)})


def call(run, harness, *args, **options):
    with adapter_on(harness, "study", **options) as adapter:
        return run(adapter, *args)


def report():
    findings = read_study(Path("study"), "")
    return findings.entries, findings.verdicts, findings.remarks, findings.search


@pytest.mark.engine
def test_the_packaged_agents_have_the_settings_that_were_released():
    today = {name: settings_of(name) for name in ("tb", "harbor")}
    today["tb-2"] = TerminalBench("tb", agent="terminus-2").settings()
    assert today == json.loads((RECORDED / "settings.json").read_text()), "This forfeits users' trials."


@pytest.mark.engine
@pytest.mark.parametrize("name", ["tb", "harbor", "host"])
def test_a_finished_search_returns_its_result_and_runs_nothing(name):
    restore(f"{name}-search")
    before, harness = report(), fake(name)
    result = call(run_search, harness)
    assert (result.best_candidate, result.best_score) == ({"instruction_prompt": BETTER}, 1)
    assert (result.n_trials, result.comparison) == (len(before[0]), before[1][0].comparison)
    assert (harness.calls, report()) == ([], before)


@pytest.mark.engine
@pytest.mark.parametrize("name", ["tb", "tb-own", "harbor", "harbor-own"])
def test_an_agents_class_keeps_its_trials_unasked(name):
    restore(f"{name}-plain")
    call(run_evaluation, harness := fake(name))
    if "own" not in name:
        call(run_comparison, harness)
    assert harness.calls == []


@pytest.mark.engine
@pytest.mark.parametrize(
    ("name", "study", "run", "args", "new_trials"),
    [
        ("host", "host-plain", run_evaluation, (), 0),
        ("host", "host-plain", run_comparison, (2,), 2),
        ("host", "host-search", run_search, (30,), None),
        ("host", "host-unfinished", run_search, (), None),
        ("harbor-managed", "harbor-managed-plain", run_evaluation, (), 0),
    ],
)
def test_an_unchecked_agent_carries_on_once_the_user_says_so(name, study, run, args, new_trials):
    restore(study)
    before, harness = report(), fake(name)
    with pytest.raises(StudyError, match=ASKS):
        call(run, harness, *args)
    assert (harness.calls, report()) == ([], before)

    with adapter_on(harness, "study", agent_unchanged=True) as adapter:
        adapter.study.open()
        adapter.study.identify_agent()
    assert report() == before
    result = call(run, harness, *args)
    assert new_trials in (None, len(harness.calls))
    if run is run_search:
        assert result.best_candidate == {"instruction_prompt": BETTER}
        assert result.n_trials == len(before[0]) + len(harness.calls)
        assert ("Look.", "alpha") not in harness.calls
        assert report()[1][0].comparison == result.comparison


@pytest.mark.engine
def test_a_finished_search_lends_its_trials_to_no_later_call():
    restore("host-search")
    with adapter_on(fake(), "study") as adapter:
        run_search(adapter)
        with pytest.raises(StudyError, match=ASKS):
            run_evaluation(adapter)


@pytest.mark.engine
def test_the_users_word_excuses_no_change_that_a_search_can_check():
    restore("host-unfinished")
    with pytest.raises(StudyError, match=r"Changed: the reward_key\."):
        call(run_search, fake(reward_key="other"), agent_unchanged=True)
    with pytest.raises(StudyError, match=r"Changed: the agent source\."):
        call(
            run_search,
            fake(**{"agent source": "0" * 64 + labelled("1" * 64, "source")}),
            agent_unchanged=True,
        )
    call(run_search, fake(), agent_unchanged=True)
    with pytest.raises(StudyError, match=r"Changed: the agent source\."):
        call(run_search, edited(), agent_unchanged=True)


@pytest.mark.engine
@pytest.mark.parametrize("change", ["", "function", "task", "agent_kwargs", "trial_config"])
def test_the_users_word_excuses_no_change_that_a_run_folder_shows(change, caplog):
    restore("host-plain")
    unpack("host-runs.json")
    harness = fake()
    if change == "function":
        call(run_evaluation, harness, agent_unchanged=True)
        harness = edited()
    elif change == "task":
        Path("harbor/alpha/tests/test.sh").write_text("exit 1")
    elif change:
        options = {"agent_kwargs": {"patience": 1}, "trial_config": {"timeout_multiplier": 2}}
        harness = fake(trial_config=Harbor(agent=HostAgent(host), **{change: options[change]})._options)
    call(run_evaluation, harness, agent_unchanged=True)
    assert len(harness.calls) == bool(change)
    assert ("not reused" in caplog.text) == (change not in ("", "function"))


def plain(source, behave=lambda prompt, task: "passed"):
    harness = FakeHarness(behave, ["alpha", "bravo", "delta"])
    harness.options = {"agent": "mine", "agent source": source}
    return harness


def test_of_several_former_agents_the_user_must_name_one():
    passing, failing, today = "a" * 64, "b" * 64, labelled("c" * 64, "source")
    call(run_evaluation, plain(passing))
    call(run_evaluation, plain(failing, lambda *_: "timeout"))
    with pytest.raises(StudyError, match="several agents"):
        call(run_evaluation, plain(today), agent_unchanged=True)
    with pytest.raises(StudyError, match="no trial of the agent source"):
        call(run_evaluation, plain(today), agent_unchanged="d" * 64)
    for word in (failing, failing, False):
        assert call(run_evaluation, plain(today), agent_unchanged=word).scores == [0]


def test_bytecode_is_confirmed_again_on_each_other_python():
    older, newer = (plain(labelled("a" * 64, f"cpython-{version}")) for version in (314, 315))
    call(run_evaluation, older)
    for harness in (newer, older):
        with pytest.raises(StudyError, match=ASKS):
            call(run_evaluation, harness)
        call(run_evaluation, harness, agent_unchanged=True)
    assert len(older.calls + newer.calls) == 1


def test_an_interrupted_comparison_has_no_verdict_until_it_is_finished():
    with pytest.raises(HarnessError, match="credit"):
        call(run_comparison, plain("a" * 64, lambda prompt, task: "no_credit"))
    harness = plain(labelled("c" * 64, "source"))
    call(run_evaluation, harness, agent_unchanged=True)
    assert "no verdict yet" in report()[2][0]
    call(run_comparison, harness)
    assert (len(report()[1]), report()[2]) == (1, [])
