from gepa_terminus import Comparison, Usage
from gepa_terminus.demo._run import STAND_IN
from gepa_terminus.report import Report
from gepa_terminus.report._chart import chart_of
from gepa_terminus.report._findings import Contender, Entry, Findings, SearchState, Stage, Verdict
from tests.report.studies import shown
from tests.support.fake_harness import made_up

CAUSES = {"+": "passed", "-": "wrong_answer", "?": "provider"}


def entries(number, outcomes, stage=Stage.VALIDATION, **fields):
    return [Entry(made_up(f"t{i}", CAUSES[sign], **fields), number, stage) for i, sign in enumerate(outcomes)]


def searching(*rows, leader=0, finished=False, **fields):
    state = SearchState(leader, finished, True, "", validation_tasks=4, reflection_usage=Usage())
    candidates = [Contender(f"C{n}", parent=0 if n else None) for n in range(len(rows))]
    every = [entry for number, row in enumerate(rows) for entry in entries(number, row, **fields)]
    return Findings("", every, candidates, in_study=True, search=state)


def rates(findings):
    return [standing.rate and standing.rate.value for standing in findings.standings]


def test_a_candidate_that_ran_a_part_of_validation_has_no_score_anywhere():
    findings = searching("++--", "++", "+++?", leader=1)
    assert rates(findings) == [0.5, None, None]
    assert [score.candidate for score in findings.scores] == [0]
    assert [bool(point["rate"]) for point in chart_of(findings)["points"]] == [True, False, False]
    assert "100%" not in shown(Report(findings))
    assert "ran only 2 of 4 tasks" in shown(Report(findings))


def test_nobody_has_a_score_before_every_validation_task_was_tried():
    assert rates(searching("++")) == [None]


def test_a_task_that_nobody_can_grade_costs_nobody_a_score():
    assert rates(searching("+--?", "+++")) == [1 / 3, 1]


def test_a_winner_keeps_its_score_if_one_task_stayed_ungraded():
    assert rates(searching("++--", "+++?", leader=1, finished=True)) == [0.5, 1]


def test_spend_is_in_trials_where_dollars_are_unknown():
    assert [point["x"] for point in chart_of(searching("++--", "++++"))["points"]] == [2, 4]
    chart = chart_of(searching("++--", "++++", cost=None))
    assert (chart["axis"], [point["x"] for point in chart["points"]]) == ("Trials run", [4, 8])


def test_a_runs_curve_ends_at_its_solve_rate():
    trials = [made_up("a", "passed", cost=2), made_up("a", "timeout", cost=3), made_up("b", "passed", cost=1)]
    [curve] = chart_of(Report.of(trials).findings)["curves"]
    assert [(point["x"], point["y"]) for point in curve["points"]] == [(0, 0), (1, 0.5), (2, 0.75), (3, 0.75)]


def test_it_says_why_a_verdict_differs_from_the_table():
    sides = entries(0, "+--", Stage.COMPARISON), entries(1, "?++", Stage.COMPARISON)
    comparison = Comparison.of(*([entry.trial for entry in side] for side in sides))
    verdict = Verdict(Stage.COMPARISON, 0, 1, comparison)
    findings = Findings("", [*sides[0], *sides[1]], [Contender("A"), Contender("B")], verdicts=[verdict])
    assert "leaves out a task" in shown(Report(findings))


def test_the_demos_results_say_that_its_model_is_scripted():
    assert "scripted stand-in" in shown(Report.of([made_up("a", "passed", model_name=STAND_IN)]))
