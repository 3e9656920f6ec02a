import numpy as np
import onnxruntime as ort
import pytest
from helpers import normal, parse

from npubench.models.graph import architecture
from npubench.models.graph.segments import Segments
from npubench.models.graph.view import Graph

# With a skip connection, an input that is read late, and an output that is made early.
BRANCHING = """g (float[1, 8] x, float[1, 4] late) => (float[1, 4] y, float[1, 16] early) {
    a = MatMul(x, wide) early = Relu(a)
    b = MatMul(early, narrow) c = Relu(b)
    d = MatMul(c, square) e = Add(d, c)
    f = MatMul(e, square) y = Add(f, late) }"""
WEIGHTS = {"wide": normal(8, 16), "narrow": normal(16, 4), "square": normal(4, 4)}


def run(model, known):
    session = ort.InferenceSession(model.SerializeToString())
    outputs = session.run(None, {one.name: known[one.name] for one in session.get_inputs()})
    return {one.name: values for one, values in zip(session.get_outputs(), outputs, strict=True)}


@pytest.mark.parametrize("cuts", [(1, 2), (2, 5), (4, 7), (3, 6)])
def test_the_segments_in_turn_give_the_whole_models_answers(cuts):
    model, known = parse(BRANCHING, **WEIGHTS), {"x": normal(1, 8), "late": normal(1, 4)}
    expected, segments = run(model, known), Segments(Graph(model))
    for start, stop in zip((0, *cuts), (*cuts, 8), strict=True):
        part = segments.model(range(start, stop))
        assert len(part.graph.node) == stop - start
        known |= run(part, known)
    assert all(np.allclose(known[name], values) for name, values in expected.items())


def test_the_best_cut_is_narrow_and_before_a_product():
    segments = Segments(Graph(parse(BRANCHING, **WEIGHTS)))
    assert segments.cuts(range(8))[0] == 4
    assert segments.cuts(range(2)) == []


def test_a_shape_that_is_known_does_not_tie_a_segment_to_the_one_before():
    graph = """g (float[2, 4] x) => (float[2, 4] y) { a = MatMul(x, w) size = Shape(a)
        b = Relu(a) c = MatMul(b, w) y = Reshape(c, size) }"""
    second = Graph(Segments(Graph(parse(graph, w=normal(4, 4)))).model(range(2, 4)))
    assert second.inputs == ["b"]
    assert [node.op_type for node in second.nodes] == ["MatMul", "Reshape"]


def test_a_quantized_graph_is_cut_where_it_holds_integers():
    graph = """g (uint8[1, 4] x) => (uint8[1, 4] y) {
        a = DequantizeLinear(x, s, z) b = MatMul(a, w) middle = QuantizeLinear(b, s, z)
        c = DequantizeLinear(middle, s, z) d = MatMul(c, w) y = QuantizeLinear(d, s, z) }"""
    segments = Segments(Graph(parse(graph, w=normal(4, 4), s=np.float32(0.1), z=np.uint8(128))))
    first, second = (Graph(segments.model(range(i, i + 1))) for i in (0, 1))
    assert first.outputs == second.inputs == ["middle"]
    assert second.tensor("middle").dtype == "uint8"


def test_the_architecture_of_a_graph():
    plain = Graph(parse(BRANCHING, **WEIGHTS))
    heads = """g (float[6, 4, 4] x) => (float[6, 4, 4] y) {
        folded = MatMul(w, w) a = MatMul(x, x) b = MatMul(x, folded) y = Add(a, b) }"""
    found = [
        (architecture.depth(one), architecture.has_attention(one), architecture.batch_size(one))
        for one in (plain, Graph(parse(heads, w=normal(4, 4))))
    ]
    assert found == [(4, False, 1), (1, True, 6)]
