"""Runs the drill, prints what it found, and exits with 1 if a promise was broken."""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

from drill.audit import Audit
from drill.machine import own_machine
from drill.night import CTRL_C, GENTLE_FAULTS, KILL, MACHINE_FAULTS, SIGTERM, Night
from gepa_terminus.demo._base_image import ensure_base_image
from tests.support.kits import KITS

_BUDGET_MARGIN = 1.1
"""Some trials never reach the model, and a search leaves a few unspent."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m drill", description=__doc__)
    parser.add_argument("--harness", choices=KITS, default="tb")
    parser.add_argument("--trials", type=int, default=500, help="the fewest that must reach the model")
    parser.add_argument("--slots", type=int, default=4)
    parser.add_argument("--fault-rate", type=float, default=0.2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gentle", action="store_true", help="use your engine; no engine or disk faults")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="drill-") as name,
        nullcontext() if options.gentle else own_machine(Path(name)) as machine,
    ):
        ensure_base_image()
        night = Night(
            Path(name).resolve(),
            options.harness,
            budget=int(options.trials * _BUDGET_MARGIN) + 25,
            kills=[SIGTERM, KILL, CTRL_C],
            slots=options.slots,
            fault_rate=options.fault_rate,
            large_faults=[*GENTLE_FAULTS, *(MACHINE_FAULTS if machine else ())],
            seed=options.seed,
            machine=machine,
        )
        began = time.monotonic()
        night.run()
        print(f"{options.harness}, scripted model, seed {options.seed}: {time.monotonic() - began:.0f} s")
        if report(night, options.trials):
            return 0
        kept = Path(tempfile.mkdtemp(prefix="drill-failed-"))
        shutil.copytree(name, kept, symlinks=True, dirs_exist_ok=True)
        (kept / "output.txt").write_text(night.output)
        print(f"The night's files are in {kept}.")
        return 1


def report(night: Night, fewest_trials: int) -> bool:
    audit, visits = Audit(night), night.model.visits.values()
    faults = Counter(visit.fault for visit in visits if visit.fault)
    print(f"Budget {night.budget}. In the study {len(audit.stored)}. Reached the model {len(visits)}.")
    print(f"Faults struck {faults.total()} trials: {_listing(faults)}")
    print(f"Causes: {_listing(Counter(row.trial.cause for row in audit.stored))}")
    print("Seconds to stop:", ", ".join(f"{how} {s:.1f}" for how, s in night.seconds_to_stop.items()))
    too_few = [f"only {len(visits)}"] * (len(visits) < fewest_trials)
    breaches = audit.breaches() | {f"At least {fewest_trials} real trials": too_few}
    for promise, found in breaches.items():
        print("BROKEN" if found else "held  ", promise, *(f"\n         {line}" for line in found))
    return not any(breaches.values())


def _listing(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.most_common())


sys.exit(main())
