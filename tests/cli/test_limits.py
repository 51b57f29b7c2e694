import pytest

ATTEMPTS = "--attempts is 10,000,000, and the most is 1,000"


@pytest.mark.parametrize(
    ("line", "refusal"),
    [
        ("optimize -m m --attempts 10000000", ATTEMPTS),
        ("evaluate -m m --attempts 10000000", ATTEMPTS),
        ("compare a b -m m --attempts 10000000", ATTEMPTS),
        ("tasks --check --attempts 10000000", ATTEMPTS),
        ("optimize -m m --max-cost nan", "--max-cost must be a positive number of dollars"),
        ("optimize -m m --split 1e308/1e308/1", "--split 1e308/1e308/1 are too large"),
        ("tasks --split 1e-300/1e300/1", "too far apart"),
    ],
)
def test_an_absurd_number_is_refused_before_the_dataset_is_looked_for(cli, line, refusal):
    assert refusal in cli(f"{line} -d absent", expect=2).stderr
