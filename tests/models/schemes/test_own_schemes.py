"""Schemes that a study defines."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from helpers import (
    CPU,
    NPU,
    TINY,
    command,
    needs_qnn,
    normal,
    parse,
    plan_of,
    rows_of,
    run_plan,
    save,
)
from small_models import attention_layer

from npubench.commands.export import export, read_export
from npubench.errors import InputError
from npubench.models.graph.view import Graph, attribute

LINEAR = {"workload": "linear", "params": {"m": 8, "n": 64, "k": 64}}


def built(sweep, **fields):
    """The summary, and the graph of each row."""
    plan = plan_of([sweep | {"schemes": "mine"}], schemes=[{"name": "mine", **fields}])
    summary = run_plan(plan).summary
    folders = (Path("results/store", entry.model).parent for entry in plan.cells)
    return summary, [Graph(onnx.load(folder / "model.onnx")) for folder in folders]


def zero_points(graph, op_type="QuantizeLinear"):
    nodes = (node for node in graph.nodes if node.op_type == op_type)
    return [onnx.numpy_helper.to_array(graph.stored[node.input[2]]) for node in nodes]


def with_an_outlier(folder):
    """8 bits lose the answer in the middle, and nowhere else."""
    graph = """g (float[64, 32] x) => (float[64, 32] y) {
        [first] a = MatMul(x, w) [bend] t = Tanh(a) [stretch] b = Mul(t, big)
        [undo] c = Mul(b, small) [curve] d = Tanh(c) [last] y = MatMul(d, w) }"""
    big = np.float32([100, *[1] * 31])
    return save(folder / "m.onnx", parse(graph, w=normal(32, 32) / 6, big=big, small=1 / big))


def test_each_field_is_an_axis_and_names_its_rows():
    mine = {"name": "mine", "base": "a16w8", "weights": ["U8", "s8"], "per_channel": [False, True]}
    cells = [one.cell for one in plan_of([LINEAR | {"schemes": "Mine"}], schemes=[mine]).cells]
    assert [cell.scheme for cell in cells] == [
        f"mine weights={weights} per_channel={flag}"
        for weights in ("u8", "s8")
        for flag in ("false", "true")
    ]
    assert {cell.definition.activations for cell in cells} == {"u16"}


def test_a_changed_definition_is_built_and_timed_again_and_a_gate_matters_only_to_auto():
    def names(gate_db=10, **fields):
        more = {"schemes": [{"name": "mine", **fields}], "accuracy": {"min_snr_db": gate_db}}
        (entry,) = plan_of([LINEAR | {"schemes": "mine"}], **more).cells
        return {entry.model, entry.check, *entry.rounds}

    assert names().isdisjoint(names(symmetric=True))
    assert names() == names(30)
    assert names(wider="auto").isdisjoint(names(30, wider="auto"))
    assert names(wider="Auto") == names(wider="auto")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "U8"}, "already is a scheme called 'U8'"),
        ({"base": "a16w9"}, "a16w8"),
        ({"calibration_method": "percentil"}, "percentile"),
        ({"weights": "s16"}, "u8 activations take .* not s16"),
        ({"activations": "fp32", "weights": "s4"}, "need a `block_size`"),
        ({"block_size": 32}, "`block_size` does not apply to u8"),
        ({"base": "w4", "block_size": 24}, "power of two, not 24"),
        ({"base": "fp16", "wider": "auto"}, "needs integer activations"),
        ({"base": "a16w16", "wider": "Gelu"}, "Use `keep_float`"),
    ],
)
def test_a_scheme_that_cannot_be_is_refused_before_any_work(fields, message):
    with pytest.raises(InputError, match=message):
        plan_of([TINY], schemes=[{"name": "mine", **fields}])


def test_a_symmetric_scheme_has_only_8_bit_zero_points_of_zero():
    _, graphs = built(LINEAR, base="s8", symmetric=[False, True])
    plain, symmetric = (zero_points(graph, "DequantizeLinear") for graph in graphs)
    assert any(point.any() for point in plain)
    assert {(point.dtype.name, point.any()) for point in symmetric} == {("int8", False)}


def test_a_calibration_method_leaves_a_rare_value_out_of_the_range(own_folder):
    x = normal(4096, 32)
    np.save("test.npy", x)
    x[0, 0] = 300
    np.save("calibration.npy", x)
    graph = "g (float[4096, 32] x) => (float[4096, 32] y) { y = Add(x, x) }"
    data = {"inputs": "test.npy", "calibration": "calibration.npy"}
    sweep = {"model": save(own_folder / "m.onnx", parse(graph)), **data}
    summary, _ = built(sweep, calibration_method=["minmax", "percentile", "entropy"])
    minmax, percentile, entropy = summary["snr_db"]
    assert min(percentile, entropy) > minmax + 10


def test_a_block_size_reaches_the_model():
    summary, graphs = built(LINEAR, base="w4", weights=["s4", "s8"], block_size=[16, 64])
    products = [next(n for n in g.nodes if n.op_type == "MatMulNBits") for g in graphs]
    found = [(attribute(node, "bits"), attribute(node, "block_size")) for node in products]
    assert found == [(4, 16), (4, 64), (8, 16), (8, 64)]
    assert list(summary["snr_db"].argsort()) == [1, 0, 3, 2]


def test_named_operators_get_more_bits_or_stay_in_float(own_folder):
    sweep = {"model": with_an_outlier(own_folder)}
    summary, graphs = built(sweep, wider=[[], ["Mul"], ["str*", "undo"]])
    plain, by_type, by_name = summary["snr_db"]
    assert by_type == by_name > plain + 12
    assert {point.dtype.name for point in zero_points(graphs[1])} == {"uint8", "uint16"}
    summary, (graph,) = built(sweep, keep_float=["stretch", "undo"])
    assert summary["snr_db"][0] > plain + 12
    assert [node.name for node in graph.consumers["b"]] == ["undo"]


def test_an_operator_that_would_overflow_stays_in_fp32(own_folder):
    graph = """g (float[8, 32] x) => (float[8, 32] y) {
        [up] a = Mul(x, big) [square] b = Mul(a, a) [root] y = Sqrt(b) }"""
    sweep = {"model": save(own_folder / "m.onnx", parse(graph, big=np.float32(1000)))}
    _, (graph,) = built(sweep, base="fp16", keep_float=["square", "Sqrt"])
    types = {node.name: graph.tensor(node.output[0]).dtype for node in graph.nodes}
    assert (types["up"], types["square"]) == ("float16", "float32")


def test_a_name_that_matches_no_operator_lists_the_types(own_folder):
    sweep = {"model": with_an_outlier(own_folder), "schemes": "mine"}
    (row,) = rows_of([sweep], schemes=[{"name": "mine", "wider": "Gelu"}])
    assert row.status == "unsupported"
    assert "'Gelu'" in row.reason
    assert "MatMul, Mul, Tanh" in row.reason


@needs_qnn
def test_mixed_precision_widens_only_the_layers_that_lose_the_answer(own_folder):
    sweep = {"model": with_an_outlier(own_folder), "schemes": ["u8", "mixed"]}
    more = {"schemes": [{"name": "mixed", "wider": "auto"}], "accuracy": {"min_snr_db": 25}}
    plain, mixed = rows_of([sweep], [NPU], **more)
    assert (plain.status, mixed.status, mixed.evidence) == ("inaccurate", "ok", "emulated")
    assert mixed.widened == "stretch; undo"


def test_mixed_precision_widens_the_cheap_layer_of_two_that_are_as_wrong(own_folder):
    graph = """g (float[4, 16] x, float[4, 2048] z) => (float[4, 16] y) {
        [cheap] a = MatMul(x, w) [costly] b = MatMul(z, v) y = Add(a, b) }"""
    # The costly layer has a little more of the error.
    model = parse(graph, w=normal(16, 16) / 4, v=normal(2048, 16) / 60)
    sweep = {"model": save(own_folder / "m.onnx", model), "schemes": ["a16w8", "mixed"]}
    more = {"schemes": [{"name": "mixed", "base": "a16w8", "wider": "auto"}]}
    plain_db = run_plan(plan_of([sweep], **more)).summary["scheme_snr_db"][0]
    view = run_plan(plan_of([sweep], accuracy={"min_snr_db": plain_db + 0.3}, **more))
    assert view.study.results[1].model.widened == ("cheap",)


def test_mixed_precision_widens_more_for_a_higher_gate(own_folder):
    sweep = {"model": save(own_folder / "m.onnx", attention_layer()), "schemes": "mixed"}
    counts = []
    for gate_db in (10, 45):
        mixed = {"name": "mixed", "base": "a16w8", "wider": "auto"}
        view = run_plan(plan_of([sweep], schemes=[mixed], accuracy={"min_snr_db": gate_db}))
        assert list(view.summary["status"]) == ["ok"]
        counts.append(len(view.study.results[0].model.widened))
    assert 0 == counts[0] < counts[1]


@needs_qnn
def test_weights_per_channel_of_any_type_stay_on_the_npu():
    conv = {"workload": "conv", "params": {"height": 8, "width": 8}, "schemes": "mine"}
    mine = {"name": "mine", "per_channel": True, "weights": ["u8", "s8", "s4"]}
    assert [row.status for row in rows_of([conv], [NPU], schemes=[mine])] == ["ok"] * 3


def test_an_export_keeps_a_studys_own_schemes_and_rewrites(own_folder):
    sweep = LINEAR | {"schemes": "mine", "rewrites": "linear_as_conv"}
    study = {"sweeps": [sweep], "schemes": [{"name": "mine", "wider": "auto"}], "devices": [CPU]}
    (own_folder / "s.yaml").write_text(yaml.safe_dump(study | {"compile_only": True}))
    assert command("run", "s.yaml").returncode == 0
    export(Path("results/s"), Path("s.zip"), keep_names=False)
    (result,) = read_export(Path("s.zip")).results
    assert result.cell.definition.wider == ("auto",)
    assert result.cell.workload.rewrites == ("linear_as_conv",)
