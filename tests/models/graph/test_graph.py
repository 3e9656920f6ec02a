import tracemalloc

import numpy as np
import onnx
import pytest
from helpers import dense, normal, parse, save

from npubench.errors import CellError
from npubench.models.graph import files, symbolic_shapes
from npubench.models.graph.dot import to_dot
from npubench.models.graph.statistics import statistics
from npubench.models.graph.view import Graph

QDQ = """g (float[8, 16] x) => (float[8, 4] y) <float s = {0.1}, uint8 z = {0}> {
    [in] xq = QuantizeLinear(x, s, z)
    xf = DequantizeLinear(xq, s, z)
    wf = DequantizeLinear(w, s, z)
    [product] p = MatMul(xf, wf)
    pq = QuantizeLinear(p, s, z)
    [out] y = DequantizeLinear(pq, s, z)
    dangling = Neg(p2)
    p2 = Abs(x)
}"""


def test_constants_pairs_and_dead_nodes_are_no_operators():
    graph = Graph(parse(QDQ, w=np.ones((16, 4), np.uint8)))
    assert [node.name for node in graph.operators] == ["in", "product", "out"]
    facts = statistics(graph)
    assert (facts["nodes"], facts["parameters"], facts["macs"]) == (8, 66, 512)
    assert facts["tensors"]["temporaries"] == {"count": 2, "elements": 160, "bytes": 160}


def test_peak_memory_reuses_dead_tensors_and_order_in_the_file_does_not_matter():
    graph = """g (float[100] x) => (float[100] y) {
        y = Neg(d) a = Neg(x) b = Neg(a) c = Neg(b) d = Neg(c) }"""
    facts = statistics(Graph(parse(graph)))
    assert facts["tensors"]["temporaries"]["bytes"] == 4 * 400
    assert facts["peak_bytes"] == (2 + 2) * 400


@pytest.mark.parametrize(
    ("inputs", "node", "macs"),
    [
        ("float[7, 3] a, float[7, 5] b", "Gemm<transA = 1>(a, b)", 3 * 5 * 7),
        ("float[2, 3, 7] a, float[7] b", "MatMul(a, b)", 2 * 3 * 7),
        (
            "float[1, 4, 5, 5] a, float[4, 3, 2, 2] b",
            "ConvTranspose<strides = [2, 2]>(a, b)",
            100 * 12,
        ),
        (
            "float[2, 3, 7] a, float[2, 7, 5] b",
            'Einsum<equation = "...ik,...kj->...ij">(a, b)',
            210,
        ),
        (
            "float[6, 2, 3] a, float[1, 20, 3] b, float[1, 20, 5] c",
            "LSTM<hidden_size = 5>(a, b, c)",
            12 * 160,
        ),
        ("float[N, 7] a, float[7, 5] b", "MatMul(a, b)", None),
    ],
)
def test_macs(inputs, node, macs):
    model = parse(f"g ({inputs}) => (float[] y) {{ y = {node} }}")
    assert statistics(Graph(model))["macs"] == macs


def test_reading_a_model_leaves_its_weights_on_disk_and_copying_restores_them(tmp_path):
    weights = normal(1000, 2000)
    model = parse("g (float[1, 1000] x) => (float[1, 2000] y) { y = MatMul(x, w) }", w=weights)
    listed = onnx.helper.make_tensor("v", onnx.TensorProto.FLOAT, [2000], weights[0].tolist())
    model.graph.node.append(onnx.helper.make_node("Constant", [], ["v"], value=listed))
    save(tmp_path / "m.onnx", model)
    tracemalloc.start()
    skeleton = files.read_model(tmp_path / "m.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weights.nbytes / 20
    assert skeleton.ByteSize() < 1000

    (copy := tmp_path / "copy").mkdir()
    files.copy_weights(skeleton, tmp_path / "m.onnx", copy)
    files.write_model(skeleton, copy / "m.onnx")
    graph = onnx.load(copy / "m.onnx").graph
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(graph.initializer[0]), weights)
    np.testing.assert_array_equal(
        onnx.numpy_helper.to_array(graph.node[1].attribute[0].t), weights[0]
    )


def test_a_file_cut_anywhere_is_reported(tmp_path):
    whole = dense().SerializeToString()
    for length in [*range(1, 120), *range(len(whole) - 120, len(whole))]:
        (tmp_path / "m.onnx").write_bytes(whole[:length])
        with pytest.raises(CellError, match="truncated"):
            files.read_model(tmp_path / "m.onnx")


def test_dot_joins_operators_across_folded_pairs_and_quotes_names():
    model = parse(QDQ, w=np.ones((16, 4), np.uint8))
    model.graph.node[3].name = 'a"]; b\\'
    dot = to_dot(Graph(model), "title", {"in": "CPU", "out": "NPU"})
    assert [line.split(" [")[0].strip() for line in dot.splitlines() if "->" in line] == [
        *("in0 -> n0", "n0 -> n1", "n1 -> n2", "n2 -> out0")
    ]
    assert r'"MatMul\na\"]; b\\\nfused or removed"' in dot


def test_the_slow_shape_inference_is_not_tried_on_the_cpus_blocked_layout(monkeypatch):
    tried = []
    monkeypatch.setattr(symbolic_shapes, "inferred", lambda m: tried.append(m) or m.graph)
    model = parse("g (float[8] x) => (float[8] y) { t = Unknown(x) y = Relu(t) }")
    for domain, count in (("com.microsoft.nchwc", 0), ("com.microsoft", 1)):
        model.graph.node[0].domain = domain
        assert Graph(model).tensor("t").shape is None
        assert len(tried) == count


def test_copied_weights_include_those_inside_functions(tmp_path):
    values = onnx.numpy_helper.from_array(normal(32, 32))
    node = onnx.helper.make_node("Constant", [], ["w"], value=values)
    model = parse("g (float[1] x) => (float[1] y) { y = Relu(x) }")
    model.functions.add(name="table", domain="own", output=["w"], node=[node])
    (copied := tmp_path / "copied").mkdir()
    source = tmp_path / "model.onnx"
    onnx.save(model, source, save_as_external_data=True, convert_attribute=True)
    files.copy_weights(model := files.read_model(source), source, copied)
    tensor = model.functions[0].node[0].attribute[0].t
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(tensor, str(copied)), normal(32, 32))
