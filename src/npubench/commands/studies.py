"""Plan and run a study that a command has put together."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

from npubench.config.document import from_values, without_empty
from npubench.execution.launcher import Launcher
from npubench.planning.plan import Plan
from npubench.planning.planner import make_plan
from npubench.store.store import Store
from npubench.worker.protocol import REPORTING, UNTIMED
from npubench.workflow import invoke


def run_study(
    values: Mapping[str, Any], launcher: Launcher, flags: Sequence[str], texts: Sequence[str]
) -> tuple[Plan, int]:
    """The plan, and the exit status. `texts` names the texts beside the report to print."""
    study, store = without_empty(dict(values)), Store()
    if texts:
        launcher.pool.start_ahead(None, UNTIMED)
        launcher.pool.start_ahead(None, REPORTING)
    # Planned before it is written, so that a mistake is reported without naming a file of ours.
    # Much of planning is waiting for a device's probe, and Snakemake is imported meanwhile.
    with ThreadPoolExecutor(1) as threads:
        planning = threads.submit(make_plan, from_values(study), store, launcher)
        import_module("snakemake.cli")
    plan = planning.result()
    study.pop("retry_failed", None)
    request = invoke.Request(store, launcher, plan, texts)
    return plan, invoke.invoke(request, invoke.write_study(study, plan.folder), flags)
