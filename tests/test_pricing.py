import pytest

from gepa_terminus import Price, Usage
from gepa_terminus._pricing import priced

# One team's published run: 9.7 million input tokens, 9.5 million of them cache reads, billed at $4.84.
PUBLISHED = Usage(input_tokens=200_000, cache_read_tokens=9_500_000, output_tokens=91_000)


def test_a_published_run_prices_to_within_one_percent_of_its_bill():
    assert priced(PUBLISHED, "anthropic/claude-sonnet-4-5").cost == pytest.approx(4.84, rel=0.01)


def test_an_unknown_model_has_an_unknown_cost_until_the_user_gives_a_price():
    assert priced(PUBLISHED, "acme/unheard-of").cost is None
    prices = {"acme/unheard-of": Price(input=1, output=10, cache_read=0.1)}
    assert priced(PUBLISHED, "acme/unheard-of", prices).cost == pytest.approx(0.2 + 0.95 + 0.91)
