"""Sizes that the data decides: the bounds and cuts that fix them, and the advice to use those."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from helpers import NPU, command, needs_qnn, normal, plan_of, rows_of
from troubled_models import ints, saved

from npubench.errors import CellError, InputError
from npubench.specs import WorkloadSpec
from npubench.worker import tensors
from npubench.worker.jobs import MODEL_FILE, PrepareJob
from npubench.worker.prepare import prepare_workload

# Each makes `rows`, of n by 8, from `sized`. The bound is for a sample with n = 11.
SIZED = {
    "Range": ("sized = Range(zero, n, one) rows = Gather(table, sized)", "16"),
    "Slice": ("sized = Slice(table, first, count, first) rows = Identity(sized)", "16x8"),
    "Expand": ("sized = Expand(mean, shape) rows = Identity(sized)", "16x8"),
    "ConstantOfShape": ("sized = ConstantOfShape(shape) rows = Add(sized, mean)", "16x8"),
}
PICKED = "sized = NonZero(kept) index = Squeeze(sized, first) rows = Gather(x, index)"


def speech(sized, ending="y = MatMul(z, w)", opset=21):
    """Its length is the number of positive values in the first column of x."""
    graph = f"""g (float[24, 8] x) => (float[] y) {{
        column = Gather<axis = 1>(x, zero) kept = Greater(column, none) ones = Cast<to = 7>(kept)
        n = ReduceSum<keepdims = 0>(ones) count = Reshape(n, single) mean = Gather(x, first)
        shape = Concat<axis = 0>(count, eight) {sized} z = Mul(rows, mean) {ending} }}"""
    numbers = {"zero": np.int64(0), "one": np.int64(1), "none": np.float32(0)}
    lists = {"first": ints(0), "single": ints(1), "eight": ints(8)}
    weights = {"table": normal(24, 8), "w": normal(8, 8, seed=1), "taps": normal(8, 8, 3)}
    return saved("speech", graph, opset, **numbers, **lists, **weights)


def samples(*lengths):
    x = normal(len(lengths), 24, 8)
    x[..., 0] = np.where(np.arange(24) < np.array(lengths)[:, None], 1, -1)
    np.savez("in.npz", x=x)
    return (Path("in.npz"),)


def prepared(file, **settings):
    Path("w").mkdir(exist_ok=True)
    spec = WorkloadSpec(name="m", file=Path(file), **settings)
    (workload,) = prepare_workload(PrepareJob(spec=spec, folder=Path("w"), max_samples=8))
    return workload


def advised(workload, kind="data_dependent_shape"):
    return [(remedy.key, remedy.value) for remedy in workload.remedies.get(kind, ())]


def stored_run(sample):
    session = ort.InferenceSession(Path("w", MODEL_FILE))
    arrays = tensors.load(Path("w"), "inputs", sample)
    feed = dict(zip((port.name for port in session.get_inputs()), arrays, strict=True))
    return feed, session.run(None, feed)[0]


@pytest.mark.parametrize("op_type", SIZED)
def test_the_advised_bound_fixes_every_shape_and_keeps_the_answer(op_type):
    lines, bound = SIZED[op_type]
    file, inputs = speech(lines), samples(5, 11)
    assert advised(prepared(file, inputs=inputs)) == [("bound", {"sized": bound})]
    workload = prepared(file, inputs=inputs, bounds={"sized": tuple(map(int, bound.split("x")))})
    assert workload.macs == 16 * 8 * 8
    assert workload.changes[0].get("same")
    feed, answer = stored_run(0)
    (right,) = ort.InferenceSession(file).run(None, feed)
    np.testing.assert_allclose(answer[:5], right, atol=1e-5)
    assert tensors.load(Path("w"), "real", 0)[0].all(axis=1).tolist() == [True] * 5 + [False] * 11


@pytest.mark.parametrize("opset", [11, 21])
def test_a_count_is_cut_off_and_the_part_before_computes_the_inputs(opset):
    lines = PICKED if opset > 11 else PICKED.replace("(sized, first)", "<axes = [0]>(sized)")
    file, inputs = speech(lines, opset=opset), samples(5, 11, 20)
    assert advised(prepared(file, inputs=inputs)) == [
        ("bound", {"sized": "1x24"}),
        ("after", ("sized",)),
    ]
    workload = prepared(file, inputs=inputs, bounds={"sized": (1, 16)}, after=("sized",))
    cut, bounded = workload.changes
    assert (cut.get("macs_pct"), bounded.get("longer"), bounded.get("needed")) == (
        100,
        1,
        ("1x20",),
    )
    feed, answer = stored_run(0)
    assert feed["sized"].tolist() == [[0, 1, 2, 3, 4, *[0] * 11]]
    right = (feed["x"][:5] * feed["mean"]) @ normal(8, 8, seed=1)
    np.testing.assert_allclose(answer[:5], right, atol=1e-5)


def test_noise_before_the_cut_leaves_a_part_that_can_be_judged():
    ending = "noise = RandomNormalLike(z) noisy = Add(z, noise) y = MatMul(noisy, w)"
    file, inputs = speech(PICKED, ending), samples(5)
    whole = prepared(file, inputs=inputs)
    assert whole.uncompared and advised(whole)[1] == ("after", ("noise",))
    part = prepared(file, inputs=inputs, bounds={"sized": (1, 8)}, after=("noise",))
    assert not part.uncompared and part.changes[1].get("same")


def test_a_cut_follows_sizes_that_are_computed_from_constants():
    ending = """amounts = Constant<value_ints = [0, 0, 1, 2]>()
        twos = Constant<value_ints = [2, 2]>() four = Constant<value_ints = [4]>()
        square = Reshape(amounts, twos) turned = Transpose(square) pads = Reshape(turned, four)
        wide = Pad(z, pads) where = NonZero(amounts) picked = Gather<axis = 1>(wide, where)
        y = Relu(picked)"""
    file = speech(SIZED["Range"][0], ending)
    prepared(file, inputs=samples(5), bounds={"sized": (8,)}, after=("wide",))
    feed, answer = stored_run(0)
    assert (feed["wide"].shape, answer.shape) == ((8, 11), (8, 1, 2))
    assert "NonZero" not in {node.op_type for node in onnx.load("w/" + MODEL_FILE).graph.node}


def test_where_the_work_comes_first_that_part_is_kept():
    graph = "g (float[8, 8] x) => (int64[2, n] y) { p = MatMul(x, w) y = NonZero(p) }"
    assert advised(prepared(saved("m", graph, w=normal(8, 8)))) == [("outputs", ("p",))]


def test_a_last_position_that_sees_the_padding_is_judged_against_the_original():
    ending = """t = Transpose(z) u = Unsqueeze(t, first) y = Conv<pads = [1, 1]>(u, taps)"""
    file = speech(SIZED["Range"][0], ending)
    sweep = {"model": file, "inputs": str(samples(11)[0]), "bound": {"sized": 16}}
    (row,) = rows_of([sweep], accuracy={"min_snr_db": 25})
    assert (row.status, row.why.kind) == ("inaccurate", "padding")
    assert "The bound alone leaves 19 dB" in row.reason


def test_padding_that_spoils_the_answer_makes_the_row_inaccurate():
    ending = "p = MatMul(z, w) y = Softmax<axis = 0>(p)"
    sweep = {"model": speech(SIZED["Range"][0], ending), "inputs": str(samples(4)[0])}
    padded, exact = rows_of([sweep | {"bound": {"sized": size}} for size in (24, 4)])
    assert (padded.status, padded.why.kind, exact.status) == ("inaccurate", "padding", "ok")
    assert "Whether padding changes the answer was not tested" in exact.reason


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bound": {"sizd": 8}}, "Did you mean 'sized'"),
        ({"after": "x"}, "'x' is no tensor that the model computes"),
        ({"bound": {"sized": 0}}, "greater than or equal to 1"),
        ({"after": "sized", "reference": "speech.onnx"}, "can't be used with `reference`"),
    ],
)
def test_a_mistake_is_refused_before_any_work(settings, message):
    with pytest.raises(InputError, match=message):
        plan_of([{"model": speech(PICKED), **settings}])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"after": ("sized",)}, "Give it one with --bound"),
        ({"after": ("y",)}, "nothing comes after"),
        ({"bounds": {"sized": (8,)}}, "such as 1x8"),
    ],
)
def test_a_cut_that_cannot_be_made_says_why(settings, message):
    with pytest.raises(CellError, match=message):
        prepared(speech(PICKED), **settings)


def by_rate(test="Equal(rate, usual)"):
    graph = f"""g (float[batch, length] x, int64 rate) => (float[] y) {{
        frames = Unsqueeze(x, second) c = Conv(frames, taps) is_usual = {test}
        y = If(is_usual) <then_branch = a () => (float[] p) {{ p = Relu(c) }},
            else_branch = b () => (float[] q) {{ q = Neg(c) }}> }}"""
    return saved("vad", graph, usual=np.int64(16000), second=ints(1), taps=normal(4, 1, 48))


@pytest.mark.parametrize(
    ("rates", "pinned"), [((), "16000"), ((8000, 8000), "8000"), ((8000, 44100), "16000")]
)
def test_a_pin_has_the_value_of_the_inputs_or_else_of_the_comparison(rates, pinned):
    np.savez("in.npz", x=normal(2, 1, 64), rate=ints(*rates))
    inputs = (Path("in.npz"),) if rates else ()
    workload = prepared(by_rate(), params={"batch": 1, "length": 64}, inputs=inputs)
    assert (
        advised(workload, "branch") == advised(workload, "rejected") == [("pin", {"rate": pinned})]
    )
    assert tensors.load(Path("w"), "inputs")[1] == (*rates, 16000)[0]


def test_an_input_that_is_a_shape_is_pinned_only_to_a_real_value():
    graph = "g (float[4, 6] x, int64[2] to) => (float[] y) { r = Reshape(x, to) y = Softmax(r) }"
    file = saved("m", graph)
    with pytest.raises(CellError) as raised:
        prepared(file)
    assert raised.value.finding.get("switches") == ("to",)
    np.savez("in.npz", x=normal(4, 6), to=ints(3, 8))
    assert advised(prepared(file, inputs=(Path("in.npz"),))) == [("pin", {"to": "3,8"})]


def test_a_size_that_the_model_fails_on_leads_to_one_that_works():
    with pytest.raises(CellError) as raised:
        prepared(by_rate(), params={"batch": 1, "length": 1})
    assert raised.value.finding.remedies[0].value == {"length": "64"}


@pytest.mark.parametrize(
    ("x", "rate", "given", "sizes"),
    [
        ((3, 2, 64), (3,), {}, {"batch": 2, "length": 64}),
        ((3, 64), (3,), {}, {"batch": 1, "length": 64}),
        ((64,), (), {}, {"batch": 1, "length": 64}),
        ((3, 2, 64), (3,), {"length": 96}, {"batch": 2, "length": 96}),
    ],
)
def test_the_inputs_give_the_sizes_that_the_study_leaves_open(x, rate, given, sizes):
    np.savez_compressed("in.npz", x=normal(*x), rate=np.full(rate, 16000))
    (entry,) = plan_of([{"model": by_rate(), "inputs": "in.npz", "params": given}]).cells
    assert entry.cell.workload.params == sizes


@needs_qnn
def test_a_declared_size_that_the_data_contradicts_is_the_cause_of_a_failed_run():
    model = saved("m", "g (bool[2, 2] x) => (int64[2, 3] y) { [pick] y = NonZero(x) }")
    np.savez("in.npz", x=np.array([[1, 0], [1, 1]], bool))
    (row,) = rows_of([{"model": model, "inputs": "in.npz"}], [NPU])
    assert row.status == "unsupported"
    assert "NonZero 'pick'. The file declares its output as 2x3" in row.reason


@needs_qnn
@pytest.mark.slow
def test_bench_tries_the_bound_and_the_cut_together():
    arguments = "--device", "qnn", "--inputs", samples(5, 11)[0], "--advice-seconds", 300
    printed = " ".join(command("bench", speech(PICKED), *arguments).stdout.split())
    assert "Tried `--after sized --bound sized=1x16`: all on the NPU" in printed
    assert "This is only the part after 'sized'" in printed


def test_a_bound_that_cuts_a_sample_off_is_not_ok():
    sweep = {"model": speech(SIZED["Range"][0]), "inputs": str(samples(5, 11)[0])}
    short, roomy = rows_of([sweep | {"bound": {"sized": size}} for size in (8, 16)])
    assert (short.status, short.why.kind, roomy.status) == ("inaccurate", "short_bound", "ok")
    assert "Raise it to 11." in short.reason
