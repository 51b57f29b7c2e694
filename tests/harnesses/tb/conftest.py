import shutil
from pathlib import Path

import pytest

from gepa_terminus import TerminalBench, TerminusAdapter, write_task

TESTS = Path(__file__).parents[2]


@pytest.fixture
def adapter_on(workspace):
    """Makes an adapter that retries nothing, on some blueprints and with `TerminalBench`'s options."""

    def make(*blueprints, dataset="dataset", **options):
        for blueprint in blueprints:
            write_task(blueprint, dataset)
        return TerminusAdapter(harness=TerminalBench(dataset, **options), max_retries=0)

    return make


@pytest.fixture
def own_agent(workspace):
    return Path(shutil.copy(TESTS / "support/own_agent.py", workspace / "train_terminus.py"))
