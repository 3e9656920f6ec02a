"""The real cause of a fallback or a refusal, from Qualcomm's compiler."""

import numpy as np
import pytest
import troubled_models as troubled
from helpers import NPU, needs_qnn, normal, plan_of, run_plan
from troubled_models import ints, saved

pytestmark = needs_qnn


def compiled(sweeps, device=NPU):
    return run_plan(plan_of(sweeps, [device], compile_only=True))


def test_the_compilers_own_reason_replaces_the_runtimes():
    rank = """g (float[8, 64] x) => (float[8, 64] y) {
        p = MatMul(x, w) r = Reshape(p, six) t = Transpose<perm = [0, 2, 4, 3, 5, 1]>(r)
        m = Mul(t, gain) y = Reshape(m, two) }"""
    conv = """g (float[1, 8, 12, 12] x) => (float[] y) {{
        [dw] c = Conv<group = 8, dilations = [2, 2]{}>(x, w) {} }}"""
    norm = """g (float[1, 8, 32] x) => (float[1, 8, 32] y) {
        q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) g = DequantizeLinear(gain, s, gz)
        [norm] n = LayerNormalization(d, g) r = QuantizeLinear(n, s, z)
        y = DequantizeLinear(r, s, z) }"""
    kernel = {"w": normal(8, 1, 3, 3)}
    every_other = {"start": ints(0), "end": ints(99), "axis": ints(2), "step": ints(2)}
    scales = {"s": np.float32(0.01), "z": np.uint16(30000)}
    models = [
        saved(
            "rank",
            rank,
            w=normal(64, 64),
            gain=normal(4, 4, 8),
            six=ints(1, 8, 2, 4, 2, 4),
            two=ints(8, 64),
        ),
        saved("strided", conv.format(", strides = [2, 1]", "y = Identity(c)"), **kernel),
        saved("signed", norm, gain=np.full(32, 90, np.int8), gz=np.int8(0), **scales),
        saved(
            "sliced",
            conv.format("", "y = Slice(c, start, end, axis, step)"),
            **kernel,
            **every_other,
        ),
        saved("unsigned", norm, gain=np.full(32, 90, np.uint8), gz=np.uint8(0), **scales),
    ]
    summary = compiled([{"model": models}]).summary
    ranked, strided, signed, *_ = summary["reason"]
    assert "refuses its tensor of rank 6" in ranked
    assert "at Conv 'dw': The NPU takes a depthwise convolution with strides" in strided
    assert "LayerNormalization 'norm': Its scale is signed (int8)" in signed
    assert list(summary["cpu_ops"][3:]) == [0, 0]


def test_a_chip_without_fp16_says_so_whether_it_refuses_or_falls_back():
    sizes = {"height": 8, "width": 8, "channels": 8, "filters": 8}
    sweeps = [
        {"workload": "conv", "params": sizes, "schemes": ["fp32", "u8"]},
        {"model": troubled.attention()},
    ]
    refused, quantized, fallen = compiled(sweeps, NPU | {"chip": "qcs6490"}).summary.itertuples()
    assert [row.status for row in (refused, quantized, fallen)] == [
        "unsupported",
        "unchecked",
        "fallback",
    ]
    assert all("This chip has no fp16" in row.reason for row in (refused, fallen))
    assert (fallen.precision, fallen.cpu_macs_pct) == (None, 100)


def test_unknown_shapes_are_traced_to_their_source_and_weighed_by_macs():
    graph = """g (float[64, 8] x) => (float[] y) {
        small = MatMul(x, v) sums = ReduceSum<keepdims = 0>(small, one) above = Greater(sums, zero)
        [pick] where = NonZero(above) rows = Squeeze(where, first) kept = Gather(x, rows)
        wide = MatMul(kept, w) r = Relu(wide) y = Tanh(r) }"""
    constants = {"one": ints(1), "first": ints(0), "zero": np.float32(-1e4)}
    view = compiled([{"model": saved("m", graph, v=normal(8, 2), w=normal(8, 198), **constants)}])
    (row,) = view.summary.itertuples()
    assert row.cpu_macs_pct == pytest.approx(99)
    assert "NonZero 'pick': The data decides the size" in row.reason
    assert {op.root for op in view.study.results[0].check.operators if op.on_cpu} == {
        "NonZero 'pick'"
    }
    (finding,) = view.findings[view.findings["kind"] == "fallback"].itertuples()
    assert (finding.cost_pct, finding.cost_of) == (pytest.approx(99), "MACs")


def test_a_size_that_the_data_sets_is_the_cause_even_at_the_last_operator():
    model = troubled.after_product("m", "[pick] y = NonZero(p)", output="int64[2, n] y")
    assert "'pick': The data decides" in compiled([{"model": model}]).summary["reason"][0]


def test_an_empty_cache_is_named_in_any_precision():
    graph = """g (float[1, 0, 32] past, float[1, 1, 32] x) => (float[] y) {
        c = Concat<axis = 1>(past, x) y = MatMul(c, w) }"""
    sweep = {"model": saved("m", graph, w=normal(32, 32)), "schemes": ["as_is", "a16w8"]}
    assert all("'past' is 1x0x32" in reason for reason in compiled([sweep]).summary["reason"])


def test_a_branch_is_blamed_on_its_switch_and_goes_once_that_is_pinned():
    sweep = {"model": troubled.branches(), "params": {"n": 3}}
    sweeps = [
        sweep | {"schemes": ["as_is", "u8"]},
        {"model": sweep["model"], "pin": {"cached": True}, "schemes": "u8"},
    ]
    whole, quantized, pinned = compiled(sweeps).summary.itertuples()
    assert (whole.status, quantized.status) == ("fallback", "unsupported")
    assert all(
        "If 'choice'" in r.reason and "--pin cached=true" in r.reason for r in (whole, quantized)
    )
    assert (pinned.cpu_ops, pinned.precision, pinned.macs) == (0, "int8", 2 * 32 * 32)


def test_weights_with_a_scale_per_channel_have_their_true_width():
    sizes = {"height": 8, "width": 8, "channels": 8, "filters": 8}
    view = compiled([{"workload": "conv", "params": sizes, "schemes": ["u8_per_channel", "a16w4"]}])
    assert list(view.summary["precision"]) == ["int8", "int16xint4"]
    assert "narrowed" not in set(view.findings["kind"])


def test_an_operand_that_the_npu_narrows_gets_a_finding():
    graph = """g (float[1, 32, 32] a, float[1, 32, 32] b) => (float[1, 32, 32] y) {
        aq = QuantizeLinear(a, s, z) ad = DequantizeLinear(aq, s, z)
        bq = QuantizeLinear(b, s, bz) bd = DequantizeLinear(bq, s, bz)
        [product] m = MatMul(ad, bd) q = QuantizeLinear(m, s, z) y = DequantizeLinear(q, s, z) }"""
    common = {"s": np.float32(0.001), "z": np.uint16(30000)}
    models = [
        saved(f"m{i}", graph, bz=z, **common) for i, z in enumerate((common["z"], np.int16(0)))
    ]
    view = compiled([{"model": models}])
    (finding,) = view.findings[view.findings["kind"] == "narrowed"].itertuples()
    assert finding.detail == "The NPU narrows an operand from int16 to int8, in MatMul 'product'."
    assert list(view.summary["precision"]) == ["int16xint8", "int16"]
