"""Run a study through Snakemake in this process, for the other benchmarks."""

import contextlib
import io

from npubench.commands.studies import run_study
from npubench.execution.launcher import Launcher
from npubench.planning.plan import Plan
from npubench.store.index import study_of
from npubench.store.results import Study
from npubench.store.store import Store


def run_until(rule: str, study: dict, *flags: str) -> Plan:
    with Launcher() as launcher, contextlib.redirect_stderr(io.StringIO()) as said:
        plan, status = run_study(study, launcher, ["--until", rule, *flags], [])
    assert status == 0, said.getvalue()
    return plan


def results_of(plan: Plan) -> Study:
    return study_of(plan.stored_index(Store()), Store().read)
