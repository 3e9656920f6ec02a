import ml_dtypes
import numpy as np
import pytest
from helpers import NPU, needs_qnn, normal, parse, rows_of, save

PRODUCT = "y = MatMul(x, w)"


def integers(dtype, *shape, seed=0):
    dtype = getattr(ml_dtypes, dtype, dtype)
    limits, rng = ml_dtypes.iinfo(dtype), np.random.default_rng(seed)
    return rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape):
    return np.abs(normal(*shape)) / 50 + 0.01


def in_blocks(x=(1, 3, 64), body=PRODUCT, w=(64, 8), dtype="int4", size=32, axis=0, zeros=False):
    """A graph, and its weights. Blocks of size 0 are whole channels."""
    shape = [w[axis]]
    if size:
        shape = [-(-length // size) if at == axis else length for at, length in enumerate(w)]
    weights = {"q": integers(dtype, *w), "s": scales(*shape)}
    if zeros:
        weights["z"] = integers(dtype, *shape, seed=1)
    conversion = f"w = DequantizeLinear<axis = {axis}, block_size = {size}>({', '.join(weights)})"
    return f"g (float{list(x)} x) => (y) {{ {conversion} {body} }}", weights


def packed(x=(1, 3, 64), more="", **weights):
    count = -(-x[-1] // 32)
    call = f"MatMulNBits<K = {x[-1]}, N = 8, bits = 4, block_size = 32>(x, q, s{more})"
    weights |= {"q": integers("uint8", 8, count, 16), "s": scales(8, count)}
    return f"g (float{list(x)} x) => (y) {{ y = com.microsoft.{call} }}", weights


def table(dtype, width):
    graph = """g (float[2, 64] x) => (y) { at = ArgMax(x)
        y = com.microsoft.GatherBlockQuantized<block_size = 32>(q, at, s) }"""
    return graph, {"q": integers(dtype, 2, width), "s": scales(2, 2)}


GEMM = "b = Constant<value = float[1] {2}>() y = Gemm<transB = 1, alpha = 0.5, beta = 3.0>(x, w, b)"
STILL_PACKED = {
    "4 bits": in_blocks(),
    "8 bits with zero points": in_blocks(dtype="int8", zeros=True),
    "unsigned": in_blocks(dtype="uint4"),
    "an odd number of blocks": in_blocks((3, 96), w=(96, 8), dtype="uint4", zeros=True),
    "blocks of 48": in_blocks((2, 2, 3, 96), w=(96, 8), size=48),
    "a short last block": in_blocks((1, 3, 40), w=(40, 8), dtype="uint8", zeros=True),
    "channels": in_blocks((1, 3, 40), w=(40, 8), dtype="int8", size=0, axis=1),
    "Gemm": in_blocks((3, 64), GEMM, (8, 64), axis=1),
    "transposed": in_blocks(body="t = Transpose(w) y = MatMul(x, t)", w=(8, 64), axis=1),
    "MatMulNBits of rank 2": packed((3, 64)),
    "MatMulNBits with a short block": packed((1, 3, 40)),
    "MatMulNBits with a bias": packed(more=', "", "", b', b=normal(8)),
}
IN_FLOATS = {
    "blocks across the columns": in_blocks(size=4, axis=1),
    "blocks of 8": in_blocks(size=8),
    "Conv": in_blocks((1, 64, 3, 3), "y = Conv(x, w)", (8, 64, 1, 1), axis=1),
    "Gather": in_blocks(body="at = ArgMax<axis = 1>(x) y = Gather(w, at)"),
    "float zero points": packed(more=", z", z=normal(8, 2) + 8),
    "g_idx": packed(more=', "", g', g=np.arange(64, dtype=np.int32) % 2),
    "a table of 4-bit numbers": table("int4", 64),
    "a table of bytes": table("uint8", 32),
    "MatMulBnb4": (
        """g (float[3, 64] x) => (y) {
            y = com.microsoft.MatMulBnb4<K = 64, N = 8, block_size = 32, quant_type = 1>(x, q, s)
        }""",
        {"q": integers("uint8", 256), "s": scales(16)},
    ),
}
FORMS = STILL_PACKED | IN_FLOATS


@pytest.mark.parametrize("name", FORMS)
def test_weights_keep_their_values_and_stay_packed_where_they_can(rewritten, name):
    graph, weights = FORMS[name]
    case = rewritten("replace_ops", graph, **weights)
    case.assert_same()
    assert (case.ops["MatMulNBits"], case.ops["DequantizeLinear"]) == (name in STILL_PACKED, 0)


@needs_qnn
@pytest.mark.slow
@pytest.mark.parametrize("name", FORMS)
def test_the_npu_takes_every_form(rewritten, name):
    graph, weights = FORMS[name]
    rewritten("replace_ops", graph, **weights).assert_same_on_npu()


def test_what_the_npu_takes_is_left(rewritten):
    between = """a = QuantizeLinear(x, step, zero) d = DequantizeLinear(a, step, zero)
        p = MatMul(d, w) r = QuantizeLinear(p, step, zero) y = DequantizeLinear(r, step, zero)"""
    forms = [packed(), in_blocks(body=between), in_blocks(body=between, size=0, axis=1)]
    for graph, weights in forms:
        assert rewritten("replace_ops", graph, step=1e-3, zero=np.uint16(1), **weights).done.idle


@needs_qnn
@pytest.mark.slow
def test_the_reason_names_the_blocks(tmp_path):
    graph, weights = in_blocks()
    model = parse(graph.replace("(y)", "(float[1, 3, 8] y)"), **weights)
    (row,) = rows_of([{"model": save(tmp_path / "m.onnx", model)}], devices=[NPU])
    assert row.status == "fallback"
    assert "block of 32" in row.reason
