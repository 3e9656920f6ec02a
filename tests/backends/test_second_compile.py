"""A compile that crashes or hangs keeps what an earlier one found."""

import os
from pathlib import Path

import pytest
from helpers import NPU, TINY, needs_qnn, parse, plan_of, run_plan, save

from npubench.store.store import Store
from npubench.workflow.todo import find_todo

pytestmark = needs_qnn
# Every worker imports this as it starts.
_FAULT = """
import os, sys

def fail_there(frame, event, _):
    if frame.f_code.co_name == {function!r} and "qnn" in frame.f_code.co_filename:
        os._exit(9)

start = os.chdir
os.chdir = lambda folder: (sys.settrace(fail_there), start(folder))
"""


def crashing_in(function, plan, monkeypatch):
    Path("sitecustomize.py").write_text(_FAULT.format(function=function))
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path.cwd()), prepend=os.pathsep)
        return run_plan(plan).study.results[0].check


@pytest.mark.parametrize("compile_only", [False, True])
def test_the_compile_for_an_estimate_keeps_the_placement_and_is_tried_again(
    compile_only, monkeypatch
):
    def plan(**more):
        return plan_of([TINY], [NPU], compile_only=compile_only, **more)

    check = crashing_in("compile_for", plan(), monkeypatch)
    assert (check.device_ops, check.cpu_ops, check.estimate.ms) == (1, 0, None)
    assert (check.failure is None) == compile_only
    assert check.estimate.withheld.kind == "second_compile"
    assert not find_todo(plan(), Store())
    assert run_plan(plan(retry_failed=True)).summary["estimate_ms"][0] > 0


def test_the_search_for_a_fallbacks_reason_keeps_the_placement(tmp_path, monkeypatch):
    graph = "g (float[2, 4, 4] x) => (float[2] y) { r = Relu(x) y = Det(r) }"
    plan = plan_of([{"model": save(tmp_path / "m.onnx", parse(graph))}], [NPU])
    check = crashing_in("refusals", plan, monkeypatch)
    assert {one.op_type: one.on_cpu for one in check.operators} == {"Relu": False, "Det": True}
    assert check.failure.status == "failed"
