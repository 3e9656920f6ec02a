import numpy as np
import pytest
from helpers import normal

from npubench.models.graph import files
from npubench.models.graph.macs import total_macs
from npubench.models.graph.view import Graph

WEIGHTS = {"k": normal(3, 3, 1, 1), "b": normal(3), "w": normal(3, 4)}
IMAGE, ROWS = [2, 3, 4, 4], [5, 4]


def replaced(rewritten, shape, body):
    graph = f"g (float{shape} x) => (y) {{ {body.replace('M.', 'com.microsoft.')} }}"
    return rewritten("replace_ops", graph, **WEIGHTS)


@pytest.mark.parametrize(
    ("shape", "call"),
    [
        (IMAGE, 'FusedConv<activation = "Relu">(x, k)'),
        (IMAGE, 'FusedConv<activation = "Clip", activation_params = [-0.5, 1.0]>(x, k, b, x)'),
        (IMAGE, 'FusedConv<activation = "HardSigmoid", activation_params = [0.3, 0.4]>(x, k, b)'),
        (ROWS, 'FusedGemm<activation = "LeakyRelu", activation_alpha = 0.2, transB = 1>(x, w, b)'),
        (IMAGE, "FusedMatMul<transBatchA = 1, transBatchB = 1, transA = 1, alpha = 0.5>(x, x)"),
        (IMAGE, "TransposeMatMul<transB = 1>(x, w)"),
    ],
)
def test_a_fused_product_is_taken_apart(rewritten, shape, call):
    case = replaced(rewritten, shape, f"y = M.{call}")
    case.assert_same()
    assert {node.domain for node in case.graph.nodes} == {""}


def test_shapes_are_known_after_the_runtimes_own_operators(rewritten):
    body = """
        s = Constant<value = float {0.1}>() z = Constant<value = uint8 {128}>()
        c = M.FusedConv<activation = "Relu">(x, k) q = QuantizeLinear(c, s, z)
        p = M.QLinearAveragePool<kernel_shape = [2, 2], strides = [2, 2]>(q, s, z, s, z)
        d = DequantizeLinear(p, s, z) y = Conv(d, k)"""
    case = replaced(rewritten, IMAGE, body)
    assert total_macs(Graph(files.read_model(case.source))) == np.prod(IMAGE) * 3 * (1 + 1 / 4)
