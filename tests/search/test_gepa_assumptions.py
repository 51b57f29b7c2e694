"""The undocumented habits of gepa that the adapter and the search rely on, each shown on plain gepa."""

import copy
import dataclasses

import gepa
import pytest
from gepa.lm import LM
from gepa.strategies.eval_policy import FullEvaluationPolicy
from gepa.utils import MaxCandidateProposalsStopper, ScoreThresholdStopper

from tests.support.scripted import MODEL


class Toy:
    """An adapter and a logger. A longer text scores more."""

    propose_new_texts = None

    def __init__(self):
        self.evaluated, self.lines = [], []
        self.log = self.lines.append

    def evaluate(self, batch, candidate, capture_traces=False):
        self.evaluated.append((candidate["text"], list(batch)))
        scores = [len(candidate["text"]) / 10] * len(batch)
        return gepa.EvaluationBatch(scores, scores, list(batch), num_metric_calls=0)

    def make_reflective_dataset(self, candidate, batch, components):
        return {"text": [{"Feedback": "Too short."}]}


class OnlyTheFirstTask(FullEvaluationPolicy):
    def get_eval_batch(self, *_, **__):
        return [0]


def run(toy, iterations=1, **options):
    defaults = {
        "reflection_lm": lambda _: "```\nlonger\n```",
        "stop_callbacks": MaxCandidateProposalsStopper(iterations),
    }
    return gepa.optimize(
        {"text": "a"}, ["t0", "t1"], ["v0", "v1"], adapter=toy, logger=toy, **defaults | options
    )


def test_nothing_is_proposed_for_an_adapter_without_propose_new_texts(monkeypatch):
    assert run(Toy()).num_candidates == 2
    monkeypatch.delattr(Toy, "propose_new_texts")
    assert run(Toy()).num_candidates == 1


def test_batch_evaluate_serves_both_minibatches_and_a_childs_validation():
    toy, calls = Toy(), []
    toy.batch_evaluate = lambda items: calls.append(items) or [toy.evaluate(b, c) for c, b in items]
    run(toy)
    assert [(candidate["text"], batch[0][0]) for [(candidate, batch)] in calls] == [
        ("a", "t"),
        ("longer", "t"),
        ("longer", "v"),
    ]


def test_a_minibatch_is_padded_with_repeats():
    run(toy := Toy())
    _, minibatch = toy.evaluated[1]
    assert (len(minibatch), set(minibatch)) == (3, {"t0", "t1"})


def test_a_reflection_error_is_swallowed_but_one_from_get_adapter_state_ends_the_run():
    toy = Toy()
    toy.get_adapter_state = lambda: {} if len(toy.evaluated) < 3 else int("stalled")
    with pytest.raises(ValueError, match="stalled"):
        run(toy, iterations=9, reflection_lm=lambda _: 1 / 0)
    assert [text for text, _ in toy.evaluated] == ["a"] * 3


def test_validation_is_counted_by_its_length_minibatches_as_told_and_the_rest_on_request():
    class Charger:
        def on_iteration_start(self, event):
            event["state"].increment_evals(100)

    assert run(Toy(), callbacks=[Charger()]).total_metric_calls == 2 + 100 + 2


def test_stoppers_read_means_of_subscores_which_a_copy_of_the_state_can_replace():
    states = []
    run(
        Toy(),
        val_evaluation_policy=OnlyTheFirstTask(),
        stop_callbacks=lambda state: states.append(state) or len(states) > 1,
    )
    shown, stopper = copy.copy(states[-1]), ScoreThresholdStopper(0.5)
    shown.prog_candidate_val_subscores = [{0: 0.1, 1: 0.1}, {0: 0.6, 1: 0.1}]
    assert (stopper(states[-1]), stopper(shown)) == (True, False)


def test_a_result_is_its_fields_and_all_that_it_calls_best_follows_best_idx():
    @dataclasses.dataclass(frozen=True)
    class SeedWins(gepa.GEPAResult):
        best_idx = property(lambda self: 0)

    result = run(Toy())
    overruled = SeedWins(**vars(result))
    assert result.best_idx == 1
    assert (overruled.best_candidate, overruled.to_dict()["best_idx"]) == ({"text": "a"}, 0)


def test_gepas_lm_keeps_its_cost(model):
    lm = LM(MODEL)
    assert lm.total_cost == 0
    lm("Hello")
    assert lm.total_cost > 0
