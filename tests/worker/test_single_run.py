"""The score by which `tune` screens a scheme, before any device runs it."""

from pathlib import Path

import numpy as np
from helpers import dense, normal, plan_of, run_plan, run_worker, save

from npubench.store.records import Model
from npubench.store.store import Store
from npubench.worker.jobs import SCORE
from npubench.workflow.context import check_job


def test_a_schemes_score_on_the_cpu_is_near_the_one_that_its_check_finds(own_folder):
    np.savez("data.npz", x=normal(4, 32, seed=1))
    Path("metrics.py").write_text("def mean(outputs):\n    return outputs['y'].mean()\n")
    sweep = {"model": save(own_folder / "m.onnx", dense()), "inputs": "data.npz", "schemes": "u8"}
    plan = plan_of([sweep], accuracy={"function": "metrics.py:mean"})
    checked = run_plan(plan).study.results[0].check.accuracy
    scored = run_worker(SCORE, check_job(plan, Store(), plan.cells[0]), Model).accuracy
    assert abs(scored.score - checked.score) < 0.01 * checked.score
    assert scored.score != checked.reference_score
