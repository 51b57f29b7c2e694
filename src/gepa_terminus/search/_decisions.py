"""The record of each choice that a strategy makes: the rival, the estimate and the trials behind it."""

from collections.abc import Iterable
from statistics import fmean

from gepa_terminus.search._results import Results
from gepa_terminus.study._checkpoint import SEED, Decision


def race_decision(results: Results, racer: int, leader: int, won: bool) -> Decision:
    """`RaceRule.verdict` follows the sign of the lead, with the two exceptions that are named here."""
    ahead, rival = results.model.skill(racer) > results.model.skill(leader), _name(leader)
    why = {
        (True, True): f"it was ahead of {rival}",
        (False, False): f"it was not ahead of {rival}",
        (True, False): f"it broke no task of {rival}, in a search that had seen no noise",
        (False, True): f"it was ahead of {rival}, but had no graded validation trial",
    }[won, ahead]
    return _by_skill(results, racer, leader, won, why)


def loss_by_skill(results: Results, number: int, winner: int) -> Decision:
    ahead, rival = results.model.skill(number) > results.model.skill(winner), _name(winner)
    why = (
        f"it ended ahead of {rival}, but had not finished validation" if ahead else f"it ended behind {rival}"
    )
    return _by_skill(results, number, winner, False, why)


def _by_skill(results: Results, number: int, rival: int, won: bool, why: str) -> Decision:
    lead, low, high = results.model.lead(number, rival)
    trials = _counts(results, number, rival, results.tried(number))
    chances = results.model.chances(rival)
    return Decision(
        won=won,
        rival=rival,
        why=why,
        lead=lead,
        interval=(low, high),
        trials=trials,
        chances={task: round(chances[task], 3) for task in trials},
    )


def minibatch_decision(results: Results, number: int, won: bool) -> Decision:
    """gepa judges a merge, which was shown no task, on validation tasks that it does not name."""
    proposal = results.lineage.proposals[number]
    parent = proposal.parent or SEED
    tasks = [task for task in proposal.shown if results.graded(number, task) and results.graded(parent, task)]
    gaps = [results.mean_score(number, task) - results.mean_score(parent, task) for task in tasks]
    return Decision(
        won=won,
        rival=parent,
        why=f"gepa {'took it up' if won else 'left it'} after its minibatch against {_name(parent)}",
        lead=fmean(gaps) if gaps else None,
        trials=_counts(results, number, parent, proposal.shown),
    )


def loss_by_mean(results: Results, number: int, winner: int) -> Decision:
    lead, rival = results.val_mean(number) - results.val_mean(winner), _name(winner)
    if results.val_scores(winner).keys() - results.val_scores(number).keys() and lead >= 0:
        why = f"it had fewer graded validation tasks than {rival}"
    elif lead < 0:
        why = f"its validation mean was below that of {rival}"
    else:
        why = f"its validation mean equalled that of {rival}, which came first"
    trials = _counts(results, number, winner, results.val)
    return Decision(won=False, rival=winner, why=why, lead=lead, trials=trials)


def _counts(results: Results, number: int, rival: int, tasks: Iterable[int]) -> dict[int, tuple[int, int]]:
    return {task: (len(results.graded(number, task)), len(results.graded(rival, task))) for task in tasks}


def _name(number: int) -> str:
    return "the seed" if number == SEED else f"candidate {number}"
