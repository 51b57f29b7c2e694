"""Each decision, from the strategy that makes it to the report that tells it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from gepa_terminus.report import load_report
from gepa_terminus.search._skill_model import SkillModel
from tests.report.studies import adapter_in, noisy_search, search


def solved(content, places):
    return sum(content["trials"][place]["outcome"] == "solved" for place in places)


def test_a_race_is_stored_with_the_rival_and_the_lead_that_decided_it(crowded):
    content = crowded.as_dict()
    decided = [(it, decision) for it in content["candidates"] for decision in it["decisions"]]
    assert {decision["won"] for _, decision in decided} == {True, False}
    assert any(decision["rival"] != it["parent"] for it, decision in decided)
    for candidate, decision in decided:
        low, high = decision["interval"]
        assert low < decision["lead"] < high
        assert decision["won"] == (decision["lead"] > 0) or "noise" in decision["why"]
        assert content["candidates"][decision["rival"]]["status"] != "dropped"
        assert decision["chances"].keys() == decision["trials"].keys()
        for task_id, sides in decision["trials"].items():
            for number, places in zip((candidate["number"], decision["rival"]), sides, strict=True):
                rows = [content["trials"][place] for place in places]
                assert all((row["candidate"], row["task_id"]) == (number, task_id) for row in rows)


def test_trials_that_came_after_a_decision_are_no_part_of_it(crowded):
    content = crowded.as_dict()
    searched = [row["candidate"] for row in content["trials"] if row["stage"] != "held-out"]
    counts = [
        (sum(len(own) for own, _ in it["decisions"][0]["trials"].values()), searched.count(it["number"]))
        for it in content["candidates"][1:]
    ]
    assert all(0 < then <= now for then, now in counts)
    assert any(then < now for then, now in counts)


@pytest.mark.parametrize("strategy", ["race", "gepa"])
def test_every_other_accepted_candidate_says_why_it_lost(tmp_path, strategy):
    noisy_search(tmp_path, strategy=strategy)
    content = load_report(tmp_path / "study").as_dict()
    losses = {it["number"]: it["against_winner"] for it in content["candidates"] if it["against_winner"]}
    assert [*losses] == [it["number"] for it in content["candidates"] if it["status"] in ("", "accepted")]
    assert len(losses) > 1
    for loss in losses.values():
        assert loss["rival"] == content["search"]["leader"]
        assert (loss["lead"] < 0) == ("behind" in loss["why"] or "below" in loss["why"])


def test_gepas_decision_rests_on_its_minibatch_alone(tmp_path):
    search(adapter_in(tmp_path), strategy="gepa", budget=60)
    content = load_report(tmp_path / "study").as_dict()
    [decision] = content["candidates"][1]["decisions"]
    own, parents = ([place for sides in decision["trials"].values() for place in sides[i]] for i in (0, 1))
    assert {content["trials"][place]["stage"] for place in own + parents} == {"training"}
    assert solved(content, own) > solved(content, parents)
    assert (decision["won"], decision["lead"] > 0, decision["interval"]) == (True, True, None)


def test_a_lead_nears_the_true_gain_and_its_interval_narrows():
    model = SkillModel(10)
    model.add_child(0, 0.5)
    _, first_low, first_high = model.lead(1, 0)
    for attempt in range(100):
        for task in range(10):
            model.observe(0, task, (attempt + task) % 10 < 3)
            model.observe(1, task, (attempt + task) % 10 < 6)
    lead, low, high = model.lead(1, 0)
    assert lead == pytest.approx(0.3, abs=0.03)
    assert first_low < 0 < low < 0.3 < high
    assert high - low < first_high - first_low


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_study_shows_the_words_that_it_stored(tmp_path, version):
    with closing(sqlite3.connect(tmp_path / "study.sqlite3")) as database:
        database.executescript(
            (Path(__file__).parents[1] / f"recorded/study-format-{version}.sql").read_text()
        )
    load_report(tmp_path).write_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "stored no rival or estimate" in page
    assert "having fixed 3 and broken 0 of 3 tasks" in page
