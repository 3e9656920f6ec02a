from pathlib import Path

import numpy as np
import pytest
from helpers import NPU, needs_qnn, normal, parse, plan_of, rows_of, save

from npubench.errors import InputError
from npubench.models.schemes import grids
from npubench.models.schemes.gptq import Gptq, moments_of


def correlated(*shape):
    """Few causes move all channels together, as in a trained network."""
    return (normal(*shape[:-1], 6) @ normal(6, shape[-1], seed=1) + normal(*shape, seed=2) / 4) / 2


def test_gptq_is_the_published_rule():
    x, matrix = correlated(400, 160).astype(float), normal(160, 5, seed=3)
    moments, grid = moments_of(x), grids.symmetric(matrix, 4, 32, None, for_npu=False)
    # The paper's plain form, with an inverse for each row.
    order, left = np.argsort(-np.diag(moments)), matrix.astype(float)
    damped = moments + np.eye(160) * 0.02 * np.diag(moments).mean()
    expected = np.empty(matrix.shape)
    for done, row in enumerate(order):
        scale, rest = grid.scales[row // 32], order[done:]
        expected[row] = np.rint(left[row] / scale).clip(-8, 7)
        inverse = np.linalg.inv(damped[np.ix_(rest, rest)])[0]
        left[rest] -= np.outer(inverse / inverse[0], left[row] - expected[row] * scale)
    np.testing.assert_array_equal(Gptq(moments).rounded(matrix, grid).integers, expected)


def test_an_npus_block_scales_are_whole_multiples_of_a_sixteenth_of_the_largest():
    matrix = normal(256, 9) * np.exp(2 * normal(8, 9, seed=1)).repeat(32, axis=0)
    matrix[:, 0] = matrix[:32, 1] = 0
    scales = grids.symmetric(matrix, 4, 32, None, for_npu=True).scales
    multiples = 16 * scales / scales.max(axis=0)
    np.testing.assert_allclose(multiples, multiples.round(), rtol=1e-6)
    assert (multiples.round().min(), len(np.unique(multiples.round())) > 5) == (1, True)


@pytest.fixture
def layers():
    graph = """g (float[1, 64, 8, 8] x) => (float[64, 64] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, k) b = Reshape(a, shape) c = Transpose(b)
        d = MatMul(c, w) e = Add(d, bias) y = Gemm<transB = 1>(e, v) }"""
    weights = {name: normal(64, 64, seed=seed) / 8 for seed, name in enumerate("wv")}
    weights |= {"k": normal(64, 64, 3, 3) / 24, "bias": normal(64), "shape": np.array([64, 64])}
    samples = correlated(24, 1, 8, 8, 64).transpose(0, 1, 4, 2, 3)
    np.savez("calibration.npz", x=samples[:20])
    np.savez("inputs.npz", x=samples[20:])
    model = save(Path("m.onnx"), parse(graph, **weights))
    return {"model": str(model), "inputs": "inputs.npz", "calibration": "calibration.npz"}


@pytest.mark.parametrize(
    ("scheme", "gain_db"),
    [
        ({"base": "w4"}, 3),
        ({"base": "w4", "weights": "u4"}, 3),
        ({"base": "a16w4"}, 4),
        ({"base": "a16w4_blocks"}, 4),
        ({"base": "a16w8"}, 4),
        ({"base": "dynamic"}, 0.3),
    ],
    ids=str,
)
def test_gptq_lessens_the_error_of_any_narrow_weights_on_other_samples(layers, scheme, gain_db):
    schemes = [{"name": "s", "rounding": ["nearest", "gptq"], **scheme}]
    nearest, gptq = rows_of([layers | {"schemes": "s"}], schemes=schemes)
    assert gptq.scheme_snr_db > nearest.scheme_snr_db + gain_db


@needs_qnn
def test_the_npu_computes_blocks_in_integers_and_rounds_no_scale_again(layers):
    (row,) = rows_of([layers | {"schemes": "a16w4_blocks"}], [NPU])
    assert (row.status, row.cpu_ops, row.precision) == ("ok", 0, "int16xint4")
    assert row.device_snr_db > 55


@pytest.mark.parametrize(
    ("scheme", "said"),
    [
        ({"base": "fp16", "rounding": "gptq"}, "does not apply to fp16"),
        ({"base": "a16w16", "rounding": "gptq"}, "4 or 8 bits"),
        ({"base": "w4", "rounding": "gtpq"}, "Did you mean 'gptq'"),
        ({"base": "a16w4_blocks", "block_size": 8}, "must be 16, 32"),
        ({"base": "a16w4_blocks", "block_size": 256}, "at most 128"),
        ({"base": "a16w4_blocks", "weights": "s8"}, "blocks need s4"),
        ({"base": "a16w8_refined", "rounding": "gptq"}, "`bias_correction` is for"),
        ({"base": "w8", "wider_share": 0.5}, "for s4 weights"),
    ],
)
def test_fields_that_do_not_go_together_are_refused(scheme, said):
    with pytest.raises(InputError, match=said):
        plan_of([{"workload": "linear", "schemes": "s"}], schemes=[{"name": "s", **scheme}])
