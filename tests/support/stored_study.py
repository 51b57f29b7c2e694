"""The call that made the stored studies in tests/recorded/."""

from gepa_terminus import optimize
from tests.support.fake_harness import fake_adapter, task_names
from tests.support.scripted import tasks


def run_stored_study(folder):
    names = task_names(8)
    adapter = fake_adapter(
        lambda prompt, task: "passed" if "twice" in prompt else "timeout", study_dir=folder
    )
    with adapter:
        sets = tasks(*names[:2]), tasks(names[2]), tasks(*names[3:])
        options = {"reflection_lm": lambda _: "Look twice.", "max_metric_calls": 20, "progress": False}
        return optimize("Look.", *sets, adapter=adapter, **options), adapter.harness.calls
