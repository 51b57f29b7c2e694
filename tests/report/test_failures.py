"""Patterns, causes, and what each edit changed."""

from gepa_terminus import diagnose, read_run
from gepa_terminus.report import Report, load_report
from gepa_terminus.report._chart import chart_of
from gepa_terminus.report._conversation import Conversation
from gepa_terminus.report._failures import PatternFinder, by_cause
from gepa_terminus.report._findings import Contender, Entry, Findings, SearchState, Stage
from gepa_terminus.report._lineage import edits, fixes
from gepa_terminus.usage import Usage
from tests.report.studies import transcript
from tests.support.fake_harness import made_up

STUCK = transcript(("git log", "commit 1\n(END)"))


def patterns_of(findings):
    finder = PatternFinder()
    for trial in findings.total.trials:
        finder.add(trial, Conversation.of(trial))
    return finder.found(findings)


def chain(*rows):
    """Each candidate is the child of the last, and the last one has won. `p` is stuck in a pager."""
    ways = {"+": ("passed", {}), "-": ("wrong_answer", {}), "p": ("timeout", {"transcript": STUCK})}
    entries = [
        Entry(made_up(f"t{task}", ways[sign][0], **ways[sign][1]), number, Stage.VALIDATION)
        for number, row in enumerate(rows)
        for task, sign in enumerate(row)
        if sign != " "
    ]
    candidates = [Contender(f"C{n}", parent=n - 1 if n else None) for n in range(len(rows))]
    state = SearchState(len(rows) - 1, True, True, "", len(rows[0]), Usage())
    return Findings("", entries, candidates, in_study=True, search=state)


def test_the_pages_patterns_are_those_of_diagnose(shared_data):
    groups, _ = patterns_of(load_report(shared_data / "public-runs").findings)
    expected = diagnose(read_run(shared_data / "public-runs")).patterns
    assert [(it.name, sorted(it.tasks)) for it in groups] == [(it.name, it.task_ids) for it in expected]


def test_a_pattern_cites_the_turn_that_shows_it_or_the_tests():
    turns = ("ls", "a"), ("jq . a", "bash: jq: command not found"), ("cat a", "{}")
    trial = made_up("a", "wrong_answer", transcript=transcript(*turns))
    report = Report.of([trial, made_up("b", "wrong_answer"), made_up("c", "timeout"), trial])
    _, citations = patterns_of(report.findings)
    assert [(citations[place].pattern, citations[place].turn) for place in range(4)] == [
        ("error-missing-program", 2),
        ("wrong-answer", None),
        ("timeout", 1),
        ("error-missing-program", 2),
    ]


def test_trials_that_differ_have_a_line_each():
    trials = [made_up("a", "provider", evidence=words) for words in ("502", "503", "502")]
    [group] = by_cause(Report.of(trials).findings)
    assert [(line.words, line.places) for line in group.tasks["a"]] == [("502", [0, 2]), ("503", [1])]


def test_an_edit_is_credited_with_the_pattern_that_it_removed():
    findings = chain("ppp+", "+p  ", "+-+-")
    changes = edits(findings)
    assert [[pair.gain for pair in changes[number]] for number in range(3)] == [[], [1, 0], [0, 0, 1, -1]]
    assert fixes(changes, patterns_of(findings)[1]) == {"stuck-in-pager": [(1, 1, 2), (2, 1, 2)]}


def test_the_charts_line_has_every_ancestor_of_the_winner():
    points = chart_of(chain("---+", "+   ", " +  ", "++++"))["points"]
    assert [(point["trunk"], point["estimate"]) for point in points] == [
        (True, None),
        (True, 0.5),
        (True, 0.75),
        (True, None),
    ]


def test_the_charts_line_never_turns_back(crowded):
    places = [
        point["x"]
        for point in sorted(chart_of(crowded.findings)["points"], key=lambda p: p["number"])
        if point["trunk"]
    ]
    assert len(places) == len(crowded.findings.trunk) > 2
    assert places == sorted(places)


def test_a_timeout_cites_the_turn_that_took_the_time():
    slow, waiting = (transcript(("ls", ""), ("make", ""), ("pwd", "")) for _ in range(2))
    slow.turns[1]["seconds"] = 500
    waiting.turns[0]["calls"][0]["wait"] = 20
    _, citations = patterns_of(
        Report.of([made_up("a", "timeout", transcript=it) for it in (slow, waiting)]).findings
    )
    assert [(it.pattern, it.turn) for _, it in sorted(citations.items())] == [
        ("slow-turn", 2),
        ("long-waits", 1),
    ]
