import numpy as np
from helpers import NPU, TINY, needs_qnn, normal, parse, plan_of, rows_of, run_plan, save

BLOCK = {"tokens": 16, "width": 64, "heads": 2, "hidden": 64}


@needs_qnn
def test_each_scheme_reaches_the_npu_in_its_precision_with_its_error():
    # The precision, and the range that the scheme's own signal-to-error ratio must be in.
    expected = {
        "fp16": ("fp16", 55, 80),
        "u8_io": ("int8", 28, 42),
        "u8_per_channel": ("int8", 28, 42),
        "a16w8": ("int16xint8", 38, 52),
        "a16w16": ("int16", 70, 100),
        "a16w4": ("int16xint4+int16xint8", 15, 27),
        "a8w4": ("int8xint4+int8", 15, 27),
        "dynamic": ("fp16", 33, 48),
    }
    sweep = {"workload": "transformer_block", "params": BLOCK, "schemes": list(expected)}
    for row in rows_of([sweep], [NPU]):
        precision, low, high = expected[row.scheme]
        assert (row.scheme, row.status, row.precision) == (row.scheme, "ok", precision)
        assert low < row.scheme_snr_db < high, row.scheme
        assert row.snr_db > min(low, 50) - 3, row.scheme


def test_weight_only_schemes_get_integer_kernels_on_the_cpu():
    layer = {"workload": "linear", "params": {"m": 8, "n": 64, "k": 64}}
    four_bits, dynamic = rows_of([layer | {"schemes": ["w4", "dynamic"]}])
    assert (four_bits.precision, dynamic.precision) == ("int8xint4", "int8")
    assert 15 < four_bits.snr_db < 27 < dynamic.snr_db


def test_a_scheme_that_does_not_apply_says_why(tmp_path):
    graph = "g (float16[4, 4] x) => (float16[4, 4] y) { y = MatMul(x, x) }"
    half = {"model": save(tmp_path / "m.onnx", parse(graph)), "schemes": "u8"}
    no_weights, not_float = rows_of([TINY | {"schemes": "w4"}, half])
    assert no_weights.status == not_float.status == "unsupported"
    assert "constant weights" in no_weights.reason
    assert "computes in float16" in not_float.reason


def test_batched_weights_quantize_dynamically():
    (row,) = rows_of(
        [TINY | {"params": TINY["params"] | {"weights": "constant"}, "schemes": "dynamic"}]
    )
    assert (row.status, row.precision) == ("ok", "int8")


def test_integer_io_reaches_an_input_behind_a_transpose():
    sweep = TINY | {"params": TINY["params"] | {"form": "transposed"}, "schemes": "u8_io"}
    (result,) = run_plan(plan_of([sweep])).study.results
    assert [port.dtype for port in result.model.inputs] == ["uint8", "uint8"]


def test_integer_io_keeps_an_output_that_the_graph_also_reads(tmp_path):
    graph = """g (float[4, 32] x) => (float[4, 32] h, float[4, 32] y) {
        h = Gemm(x, w, bias) y = MatMul(h, w) }"""
    model = save(tmp_path / "m.onnx", parse(graph, w=normal(32, 32), bias=normal(1, 32)))
    view = run_plan(plan_of([{"model": model, "schemes": ["u8_io", "u8_per_channel"]}]))
    assert (view.summary["scheme_snr_db"] > 25).all()
    assert view.summary["snr_db"][0] > 25
    assert view.summary["status"][1] in ("ok", "inaccurate")
    built = view.study.results[0].model
    assert {port.dtype for port in (*built.inputs, *built.outputs)} == {"uint8"}


def test_the_error_is_traced_to_the_operator_where_it_grows(tmp_path):
    # One huge channel leaves the others no steps in 8 bits, and the next operator hides it again.
    outlier = np.ones(32, np.float32)
    outlier[0] = 3000
    graph = """g (float[64, 32] x) => (float[64, 32] y) {
        [first] a = MatMul(x, w)
        [stretch] b = Add(a, shift)
        [undo] c = Sub(b, shift)
        [last] y = MatMul(c, w) }"""
    model = parse(graph, w=normal(32, 32), shift=outlier * 3)
    (row,) = rows_of([{"model": save(tmp_path / "m.onnx", model), "schemes": "u8"}])
    assert (row.status, row.error_origin) == ("inaccurate", "undo")
    assert row.why.kind == "outlier_channel"
    assert "comes from the scheme" in row.reason
    assert row.device_snr_db > row.snr_db + 10


@needs_qnn
def test_an_error_that_the_device_adds_is_traced_on_the_device(tmp_path):
    # Fine in 32 bits, but the NPU's 16 bits keep nothing of `a` beside the shift.
    graph = """g (float[64, 32] x) => (float[64, 32] y) {
        [first] a = Tanh(x)
        [stretch] b = Add(a, shift)
        [undo] c = Sub(b, other)
        [last] y = MatMul(c, w) }"""
    shift = np.linspace(9000, 30000, 32, dtype=np.float32)
    model = parse(graph, w=normal(32, 32), shift=shift, other=shift + 0.5)
    (row,) = rows_of([{"model": save(tmp_path / "m.onnx", model)}], [NPU])
    assert (row.status, row.error_origin) == ("inaccurate", "undo")
    assert "the device adds all of the error" in row.reason
