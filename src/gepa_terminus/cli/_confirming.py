"""The subcommand `confirm`."""

import gepa_terminus as gt
from gepa_terminus.cli import _options as o
from gepa_terminus.cli._arguments import Arguments
from gepa_terminus.cli._optimizing import conclude
from gepa_terminus.cli._session import exit_unless_improved, session
from gepa_terminus.report import load_report


@o.spread
def confirm(
    *,
    chosen: o.DatasetOptions,
    running: o.RunOptions,
    require_gain: o.RequireGain = False,
    as_json: o.Json = False,
    quiet: o.Quiet = False,
) -> None:
    """Spend more on the held-out test of a finished optimize, and on nothing else.

    Give its --study, dataset and agent options. The limits are for the further trials.
    """
    with session(as_json=as_json, quiet=quiet) as out:
        if not running.study:
            raise ValueError("Give --study, the folder of the search to confirm.")
        if running.max_cost is None and running.max_trials is None:
            raise ValueError("Give --max-cost or --max-trials: the most to add to the held-out test.")
        study = running.study.expanduser()
        findings = load_report(study).findings
        given = Arguments(**vars(chosen), **vars(running), model=next(iter(findings.models), ""))
        given.check_prices(out, *findings.models)
        with given.adapter(study, reads=[], writes=[]) as adapter:
            options = given.limits_and_progress(out)
            plan = gt.confirm(adapter, dry_run=True, **options)
            if not given.begin(out, plan, study, [], {"plan": plan.model_dump(), "tasks": plan.test_ids}):
                return
            result = gt.confirm(adapter, **options)
            conclude(out, result, study, given, is_folder=False)
        if require_gain:
            exit_unless_improved(result.comparison)
