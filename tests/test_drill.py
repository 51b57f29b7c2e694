"""The drill's quick cases. `make drill` is the long one."""

import pytest

from drill.audit import Audit
from drill.night import CTRL_C, KILL, SIGTERM, Night

pytestmark = pytest.mark.engine


def test_a_study_killed_in_each_phase_repeats_no_finished_trial_and_keeps_to_its_budget(tmp_path):
    night = Night(tmp_path, "tb", budget=22, slots=2, kills=[SIGTERM, KILL, CTRL_C])
    night.run()

    audit = Audit(night)
    assert {promise: found for promise, found in audit.breaches().items() if found} == {}
    assert night.sandboxes, "the kill -9 stranded nothing for the next start to remove"
    assert {trial.outcome for trial in audit.finished} == {"solved", "failed"}
