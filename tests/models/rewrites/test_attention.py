import pytest
from helpers import needs_qnn, normal

WEIGHTS = {name: normal(32, 32, seed=seed) / 8 for seed, name in enumerate(("wq", "wk", "wv"))}
SHAPES = {"heads": [1, 8, 4, 8], "whole": [1, 8, 32], "folded": [4, 8, 8]}
GRAPH = """g (float[1, 8, 32] x, float[{bias}] bias) => (float[1, 8, 32] y{more}) {{
    pq = MatMul(x, wq) rq = Reshape(pq, heads) q = Transpose<perm = [0, 2, 1, 3]>(rq)
    pk = MatMul(x, wk) rk = Reshape(pk, heads) k = Transpose<perm = [0, 2, 3, 1]>(rk)
    pv = MatMul(x, wv) rv = Reshape(pv, heads) v = Transpose<perm = [0, 2, 1, 3]>(rv)
    s = MatMul(q, k) m = Add(s, bias) shares = Softmax<axis = {axis}>(m) c = MatMul(shares, v)
    t = Transpose<perm = [0, 2, 1, 3]>(c) y = Reshape(t, whole) }}"""


def split(rewritten, bias="1, 1, 1, 8", more="", axis=-1):
    graph = GRAPH.format(bias=bias, more=more, axis=axis)
    return rewritten("split_heads", graph, **WEIGHTS, **SHAPES)


@pytest.mark.parametrize("bias", ["1, 1, 1, 8", "8, 8", "1, 4, 8, 8"])
def test_each_head_gets_its_own_projections_and_softmax(rewritten, bias):
    case = split(rewritten, bias)
    case.assert_same()
    assert case.shapes("Softmax") == [(1, 1, 8, 8)] * 4
    assert case.ops["MatMul"] == 4 * 5


def test_an_attention_map_that_is_an_output_stays_whole(rewritten):
    case = split(rewritten, more=", float[1, 4, 8, 8] shares")
    case.assert_same()
    assert case.ops["Softmax"] == 4


def test_a_softmax_across_the_heads_is_left(rewritten):
    assert split(rewritten, axis=1).done.idle


@needs_qnn
def test_the_npu_takes_the_heads(rewritten):
    split(rewritten).assert_same_on_npu()
