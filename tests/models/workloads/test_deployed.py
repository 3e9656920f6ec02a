"""Models as people deploy them: cut down, with formulas for sizes, or in the runtime's format."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import troubled_models as troubled
from helpers import dense, normal, plan_of, rows_of, save
from troubled_models import saved

from npubench.cli.inspect import inspect
from npubench.errors import CellError, InputError
from npubench.models.graph.view import Graph
from npubench.models.workloads.formulas import size_of, symbols
from npubench.models.workloads.load import load_draft
from npubench.specs import WorkloadSpec


def drafted(file, **settings):
    draft = load_draft(WorkloadSpec(name="m", file=Path(file), **settings))
    draft.write_weights(Path())
    onnx.save(draft.model, "drafted.onnx")
    return Graph(draft.model), ort.InferenceSession("drafted.onnx")


@pytest.mark.parametrize(
    ("formula", "size"),
    [("past + 1", 8), ("past+n", 10), ("past / 2", 3), ("2*n", 6), ("floor(past/2 - 1/2) + 1", 4)],
)
def test_a_formula_is_worked_out_unless_it_has_its_own_size(formula, size):
    assert size_of(formula, {"past": 7, "n": 3}) == size
    assert size_of(formula, {formula: 99}) == 99
    assert size_of(formula, {}) == formula


@pytest.mark.parametrize(
    "name", ["batch-size", "batch size", "input.1_0", "/x/y_2", "a (b)", "9**9**9"]
)
def test_a_name_is_not_taken_for_a_formula(name):
    assert symbols(name) == (name,)


def test_a_formula_below_zero_is_refused():
    with pytest.raises(CellError, match="'n - 5' works out as -2"):
        size_of("n - 5", {"n": 3})


def test_a_cache_may_be_empty_and_sizes_follow_from_it():
    graph = """g (float[1, 8] x, float[past, 8] cache, float[total] bias) => (float[1, total] y) {
        keys = Concat<axis = 0>(cache, x) t = Transpose(keys) s = MatMul(x, t) y = Add(s, bias) }"""
    model = onnx.load(saved("step", graph))
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "past + 1"
    sweep = {"model": save(Path("step.onnx"), model)}
    np.savez("in.npz", x=normal(2, 8), bias=normal(2, 1))
    rows = rows_of(
        [sweep | {"params": {"past": [0, 5]}}, sweep | {"params": {"past": 0}, "inputs": "in.npz"}]
    )
    assert [(row.status, row.macs) for row in rows] == [("ok", 8), ("ok", 48), ("ok", 8)]
    with pytest.raises(InputError, match="leaves the dimension 'past' open"):
        plan_of([sweep])


@pytest.mark.parametrize("cached", [True, False])
def test_a_pinned_switch_leaves_its_branch_with_the_same_answer(cached):
    file, feed = troubled.branches(), {"x": normal(2, 32), "unused": normal(2, 3)}
    graph, session = drafted(file, params={"n": 3}, pins={"cached": (str(int(cached)),)})
    assert "If" not in {node.op_type for node in graph.nodes}
    assert graph.inputs == (["x"] if cached else ["x", "unused"])
    right = ort.InferenceSession(file).run(None, feed | {"cached": np.array([cached])})
    found = session.run(None, {name: feed[name] for name in graph.inputs})
    for actual, expected in zip(found, right, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_conditions_on_shapes_fold_even_nested_and_with_names_that_clash():
    def choice(result, source, then):
        return f"""{result} = If(wide) <then_branch = t () => (float[] r{result}) {{ {then} }},
            else_branch = e () => (float[] o) {{ o = Identity({source}) }}>"""

    inner = choice("i", "h", "ri = Neg(h)")
    graph = f"""g (float[n] x) => (float[] y) {{ size = Size(x) wide = Greater(size, two)
        {choice("a", "x", f"h = Exp(x) {inner} ra = Add(i, x)")}
        {choice("y", "a", "h = Abs(a) ry = Sqrt(h)")} }}"""
    file, x = saved("m", graph, two=np.int64(2)), normal(4)
    graph, session = drafted(file, params={"n": 4})
    assert [node.op_type for node in graph.nodes] == ["Exp", "Neg", "Add", "Abs", "Sqrt"]
    np.testing.assert_allclose(session.run(None, {"x": x})[0], np.sqrt(abs(x - np.exp(x))), 1e-5)


def test_inspect_counts_only_what_the_kept_outputs_need(capsys):
    inspect(troubled.detector(), outputs=["boxes"], as_json=True)
    facts = json.loads(capsys.readouterr().out)
    assert (facts["macs"], facts["parameters"]) == (100 * 16 * 4, 16 * 4 + 1)
    assert facts["outputs"] == [{"name": "boxes", "type": "float32", "shape": [1, 100, 4]}]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outputs": "yy"}, "unknown output 'yy'. Did you mean 'y'"),
        ({"pin": {"cahced": 1}}, "Did you mean 'cached'"),
        ({"pin": {"cached": "maybe"}}, "numbers, true or false, not 'maybe'"),
        ({"pin": {"cached": 2}}, "'cached' is bool, which can't hold 2"),
        ({"pin": {"x": [1, 2]}}, "one value or to 64, not 2"),
        ({"pin": {"x": "1e39"}}, "float32, which can't hold"),
        ({"reference": "missing.onnx"}, "missing.onnx"),
    ],
)
def test_a_mistake_is_refused_before_any_work(settings, message):
    with pytest.raises(InputError, match=message):
        plan_of([{"model": troubled.branches(), "params": {"n": 3}, **settings}])


def test_dropping_an_output_that_is_no_tensor_lets_the_model_run():
    graph = (
        "g (float[4] x) => (float[4] y, seq(float[4]) s) { y = Exp(x) s = SequenceConstruct(y) }"
    )
    sweep = {"model": saved("m", graph)}
    assert [row.status for row in rows_of([sweep, sweep | {"outputs": "y"}])] == [
        "unsupported",
        "ok",
    ]


def test_the_precision_inside_a_branch_is_reported():
    (row,) = rows_of([{"model": troubled.branches(), "params": {"n": 3}, "schemes": "fp32"}])
    assert (row.status, row.precision) == ("ok", "fp32")


def test_a_file_in_the_runtimes_format_runs_like_its_original():
    options = ort.SessionOptions()
    options.optimized_model_filepath = "m.ort"
    ort.InferenceSession(save(Path("m.onnx"), dense("rows")), options)
    Path("cut.ort").write_bytes(Path("m.ort").read_bytes()[:300])
    sweep = {"params": {"rows": 4}}
    rows = rows_of([sweep | {"model": ["m.ort", "cut.ort"]}, sweep | {"model": "m.onnx"}])
    assert [row.status for row in rows] == ["ok", "failed", "ok"]
    assert "can't load cut.ort" in rows[1].reason
    feed = {"x": normal(4, 32)}
    answers = [drafted(name, **sweep)[1].run(None, feed) for name in ("m.ort", "m.onnx")]
    np.testing.assert_allclose(*answers, rtol=1e-5)
    found = {entry.cell.workload.name for entry in plan_of([sweep | {"model": "[mc]*"}]).cells}
    assert found == {"m.onnx", "cut.ort"}
