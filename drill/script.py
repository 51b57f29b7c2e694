"""A user's script: `python -m drill.script HARNESS BUDGET SLOTS`, in the folder that holds the dataset."""

import logging
import sys

from drill import world
from gepa_terminus import TerminusAdapter, optimize
from tests.support.kits import KITS
from tests.support.scripted import tasks

CALL_SECONDS = 4


def main(harness: str, budget: int, slots: int) -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    # The defaults would wait out an outage for minutes.
    impatient = {"patience": 2 * CALL_SECONDS, "llm_kwargs": {"timeout": CALL_SECONDS}}
    with TerminusAdapter(
        slots, harness=KITS[harness].harness("dataset", agent_kwargs=impatient), study_dir="study"
    ) as adapter:
        sets = [tasks(*names) for names in world.task_sets(budget)]
        options = {"reflection_lm": world.reflect, "max_metric_calls": budget, "progress": False}
        print(optimize(world.SEED, *sets, adapter=adapter, **options))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
