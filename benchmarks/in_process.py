"""Run a study through Snakemake in this process, for the other benchmarks."""

import contextlib
import io
import json
import tempfile
from pathlib import Path

from npubench.config.document import without_empty
from npubench.planning.plan import Plan, plan_file, read_plan
from npubench.store.index import study_of
from npubench.store.results import Study
from npubench.store.store import Store
from npubench.workflow.invoke import invoke


def run_until(rule: str, study: dict, *flags: str) -> Plan:
    name = study.get("name", "study")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "study.yaml")
        file.write_text(json.dumps(without_empty(study), default=str), encoding="utf-8")
        with contextlib.redirect_stderr(io.StringIO()) as said:
            status = invoke(file, ["--until", rule, *flags])
    assert status == 0, said.getvalue()
    return read_plan(plan_file(name))


def results_of(plan: Plan) -> Study:
    return study_of(plan.stored_index(Store()), Store().read)
