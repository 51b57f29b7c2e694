"""The calls that made the studies in tests/recorded/e2aa08e/. They run in the working folder.

That release runs this file too, under Python 3.12.
"""

from gepa_terminus import Harbor, HostAgent, TerminalBench, TerminusAdapter, compare, optimize
from tests.support.scripted import tasks

TASK_IDS = ("alpha", "bravo", "delta")
SEED, BETTER = "Look.", "Look twice."


def host(instruction, candidate, sandbox):
    sandbox.execute("touch flag" if "twice" in candidate["instruction_prompt"] else "true")


HARNESSES = {
    "tb": lambda: TerminalBench("tb"),
    "tb-own": lambda: TerminalBench("tb", agent="tests.support.released_tb_agent:Idle"),
    "harbor": lambda: Harbor("harbor"),
    "harbor-own": lambda: Harbor("harbor", agent="tests.support.released_agents:Idle"),
    "harbor-managed": lambda: Harbor("harbor", agent="tests.support.released_agents:Managed"),
    "host": lambda: Harbor("harbor", agent=HostAgent(host)),
}


def adapter_on(harness, study, **options):
    return TerminusAdapter(1, harness=harness, study_dir=study, **options)


def run_search(adapter, budget=9, reflect=lambda _: BETTER):
    sets = map(tasks, TASK_IDS)
    return optimize(
        SEED, *sets, adapter=adapter, reflection_lm=reflect, max_metric_calls=budget, progress=False
    )


def run_comparison(adapter, n_attempts=1):
    return compare(adapter, tasks("alpha"), SEED, BETTER, n_attempts=n_attempts, progress=False)


def run_evaluation(adapter):
    return adapter.evaluate(tasks("alpha"), {"instruction_prompt": BETTER})
