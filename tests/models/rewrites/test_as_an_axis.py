"""Rewrites in a study, where each is proved before it counts."""

import pandas as pd
import pytest
from helpers import (
    TINY,
    command,
    dense,
    normal,
    parse,
    plan_of,
    remedies_of,
    rows_of,
    run_plan,
    save,
)
from small_models import attention_layer

from npubench.errors import CellError, InputError
from npubench.models.rewrites import linear
from npubench.store.store import Store
from npubench.worker import build
from npubench.worker.jobs import BuildJob


def test_a_sweep_has_a_row_for_each_choice_and_says_where_one_does_nothing(own_folder):
    rewrites = ["none", "linear_as_conv + Split_Heads", "conv_2d"]
    model = save(own_folder / "m.onnx", attention_layer())
    plain, changed, idle = rows_of([{"model": model, "rewrites": rewrites}])
    assert pd.isna(plain.rewrites)
    assert (changed.rewrites, changed.status) == ("split_heads+linear_as_conv", "ok")
    assert "rewrites=split_heads+linear_as_conv" in changed.label
    assert changed.snr_db > 100
    assert (idle.status, idle.reason) == (
        "unsupported",
        "conv_2d found nothing to change in this model.",
    )


def test_a_ladder_keeps_its_rewrites_and_an_unknown_one_is_refused():
    steps = [
        {"label": "a"},
        {"label": "b", "rewrites": "linear_as_conv"},
        {"label": "c", "scheme": "u8"},
    ]
    cells = plan_of([{"workload": "linear", "ladder": steps}]).cells
    assert [one.cell.workload.rewrites for one in cells] == [(), *[("linear_as_conv",)] * 2]
    assert len({one.model for one in cells}) == 3
    with pytest.raises(InputError, match="split_heads"):
        plan_of([TINY | {"rewrites": "conv_2d+split_head"}])


def test_a_model_with_other_edges_is_judged_on_the_original_tensors(own_folder):
    graph = """g (float[1, 4, 6, 8] x) => (float[1, 8, 6, 8] y) {
        c = Conv(x, w) small = Sigmoid(c) large = Mul(small, pixels)
        y = Concat<axis = 1>(large, small) }"""
    model = parse(graph, w=normal(4, 4, 1, 1), pixels=normal() * 0 + 640)
    rewrites = ["none", "split_outputs+channels_last"]
    sweep = {"model": save(own_folder / "m.onnx", model), "schemes": "u8", "rewrites": rewrites}
    whole, parts = rows_of([sweep])
    assert (whole.status, parts.status) == ("inaccurate", "ok")
    assert ("rewrites", "split_outputs") in remedies_of(whole.why)
    assert "channels last" in parts.demands
    assert "in parts" in parts.demands


def test_a_rewrite_that_changes_the_answer_is_not_used(own_folder, monkeypatch):
    def wrong(editor):
        (relu,) = editor.nodes("Relu")
        editor.replace(relu.outputs[0], editor.op("LeakyRelu", relu.inputs[0], alpha=0.01))

    plan = plan_of([{"model": save(own_folder / "m.onnx", dense())}])
    (result,) = run_plan(plan).study.results
    job = BuildJob(
        workload=result.workload,
        workload_folder=(Store().root / plan.cells[0].workload).parent.absolute(),
        folder=own_folder,
        scheme="as_is",
        rewrites=("linear_as_conv",),
    )
    monkeypatch.setattr(linear, "as_conv", wrong)
    with pytest.raises(CellError, match=r"changes this model's answer.* 3\d\.\d dB on its samples"):
        list(build.build_model(job))


def test_bench_takes_rewrites(own_folder):
    save(own_folder / "m.onnx", dense())
    flags = ["--device", "cpu", "--compile-only", "--rewrite", "none,linear_as_conv"]
    done = command("bench", "m.onnx", *flags)
    assert done.returncode == 0, done.stderr
    operators = pd.read_csv("results/bench-m/tables/operators.csv")
    with_conv = operators[operators["op_type"].str.contains("Conv")]
    assert set(with_conv["label"]) == {"m.onnx rewrites=linear_as_conv"}
