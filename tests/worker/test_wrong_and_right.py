"""Wrong answers that looked right, and right ones that looked wrong."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import troubled_models as troubled
from helpers import CPU, NPU, dense, needs_qnn, normal, plan_of, rows_of, run_plan, save
from small_models import in_scheme
from troubled_models import ints

from npubench.specs import WorkloadSpec
from npubench.worker import tensors
from npubench.worker.accuracy import order
from npubench.worker.accuracy.meter import ErrorMeter
from npubench.worker.jobs import CheckJob, PrepareJob
from npubench.worker.prepare import prepare_workload
from npubench.workflow import context


def judged(model, spoil, **more):
    """The accuracy of the reference's own answer to its first sample, once that is spoiled."""
    (folder := Path("workload").absolute()).mkdir()
    spec = WorkloadSpec(name="m", file=Path(model).absolute(), **more)
    (workload,) = prepare_workload(PrepareJob(spec=spec, folder=folder))
    answer, meter = tensors.load(folder, "reference"), ErrorMeter(workload.outputs)
    spoil(*answer)
    meter.add(*order.to_compare(folder, 0, answer))
    return meter.result()


def detections(tail="y = Concat<axis = 2>(box, score1, labelf)", outputs="float[] y", rows=300):
    """The best 20 of a score for each row and each of 80 classes."""
    graph = f"""g (float[1, {rows}, 80] logits, float[1, {rows}, 4] unit) => ({outputs}) {{
        flat = Flatten(logits) score, index = TopK(flat, k) [modulo] label = Mod(index, classes)
        row = Div(index, classes) row1 = Unsqueeze(row, last) row4 = Tile(row1, four)
        boxes = Mul(unit, pixels) box = GatherElements<axis = 1>(boxes, row4)
        score1 = Unsqueeze(score, last) label1 = Unsqueeze(label, last)
        labelf = Cast<to = 1>(label1) {tail} }}"""
    sizes = {"k": ints(20), "last": ints(-1), "four": ints(1, 1, 4), "classes": np.int64(80)}
    return troubled.saved("detections", graph, pixels=np.float32(200), **sizes)


def off_by_one(values):
    values[..., :10] += 1


@pytest.mark.parametrize(
    ("tail", "spoil", "name"),
    [
        (
            "y = Concat<axis = 2>(box, score1, labelf)",
            lambda y: off_by_one(y[..., 5]),
            "y[:, :, 5]",
        ),
        ("y = Identity(labelf)", lambda y: off_by_one(y[..., 0]), "y"),
        (
            "c = Concat<axis = 2>(labelf, box) y = Transpose<perm = [0, 2, 1]>(c)",
            lambda y: off_by_one(y[:, 0]),
            "y[:, 0]",
        ),
        ("y = Floor(box)", lambda y: off_by_one(y.reshape(4, 20)), "y"),
    ],
)
def test_whole_numbers_are_right_or_wrong_in_any_type_and_place(tail, spoil, name):
    worst = judged(detections(tail), spoil).worst("snr_db")
    assert (worst.name, worst.discrete, worst.exact_agreement) == (name, True, 0.5)
    assert worst.snr_db < 4


def test_a_quantized_class_number_stands_for_the_nearest_one():
    assert judged(detections(), lambda y: np.add(y, 0.004, y)).value("exact_agreement") == 1


def ranked(gap):
    """The two best scores are `gap` apart, and the last row nearly ties with one that is cut."""
    scores = np.linspace(1, 0, 40, dtype=np.float32)
    scores[1], scores[20] = 1 - gap, scores[19] - 1e-4
    np.savez("x.npz", scores=scores[None], boxes=normal(1, 40, 4))
    graph = """g (float[1, 40] scores, float[1, 40, 4] boxes) => (float[] box, int64[] index) {
        best, index = TopK(scores, k) flat = Squeeze(index) box = Gather<axis = 1>(boxes, flat) }"""
    return troubled.saved("ranked", graph, k=ints(20))


def swapped(*outputs):
    for output in outputs:
        output[0, [0, 1]] = output[0, [1, 0]]


@pytest.mark.parametrize(
    ("gap", "spoil", "is_right"),
    [
        (1e-4, swapped, True),
        (0.02, swapped, False),
        (1e-4, lambda box, _: swapped(box), False),
        (1e-4, lambda *outputs: [one[0, -1:].fill(20) for one in outputs], True),
        (1e-4, lambda *outputs: [one[0, -2:].fill(20) for one in outputs], False),
    ],
    ids=["near tie", "clear order", "boxes alone", "tie at the cut", "row above the cut"],
)
def test_only_near_ties_may_change_places(gap, spoil, is_right):
    accuracy = judged(ranked(gap), spoil, inputs=(Path("x.npz").absolute(),))
    assert accuracy.least_snr_db == 150 if is_right else accuracy.least_snr_db < 20


def test_neighbours_keep_their_order_although_the_nearest_is_at_0():
    np.save("x.npy", np.arange(40, dtype=np.float32)[None])
    graph = "g (float[1, 40] x) => (int64[] y) { d, y = TopK<largest = 0>(x, k) }"
    model, given = troubled.saved("near", graph, k=ints(10)), (Path("x.npy").absolute(),)
    assert judged(model, lambda y: swapped(y[:, 3:]), inputs=given).value("exact_agreement") == 0.8


def test_the_best_scores_are_as_accurate_as_all_of_them():
    graph = "g (float[1, 4000] x) => (float[] y) { p = Sigmoid(x) y, index = TopK(p, k) }"
    accuracy = judged(troubled.saved("best", graph, k=ints(8)), lambda y: np.add(y, 0.002, y))
    # The sigmoid of normal noise has a standard deviation of 0.21.
    assert accuracy.snr_db == pytest.approx(40.4, abs=0.3)


@needs_qnn
def test_the_npus_wrong_classes_are_found_and_no_exact_kernel_is_blamed():
    np.save("quiet.npy", np.float32(10 ** np.random.default_rng(0).uniform(-5, 0.5, (32, 32))))
    np.save("large.npy", np.float32([[0, 1, 2, 3], [10000, 10001, 10002, 10003]]))
    logarithm = "g (float[32, 32] x) => (float[] y) { p = Mul(x, x) s = Add(p, e) [at] y = Log(s) }"
    softmax = "g (float[2, 4] x) => (float[] y) { [at] y = Softmax(x) }"
    top = """g (float[1, 400, 16] x) => (float[] y) { l = MatMul(x, w) s = Squeeze(l)
        best, index = TopK(s, k) y = Gather<axis = 1>(x, index) }"""
    sweeps = [
        {"model": detections()},
        {"model": troubled.saved("log", logarithm, e=np.float32(1e-10)), "inputs": "quiet.npy"},
        {"model": troubled.saved("softmax", softmax), "inputs": "large.npy"},
        {"model": troubled.saved("top", top, w=normal(16, 1), k=ints(300))},
    ]
    view = run_plan(plan_of(sweeps, [NPU]))
    assert list(view.summary["status"]) == ["inaccurate", "inaccurate", "inaccurate", "ok"]
    causes = [(r.check.cause.topic, r.check.cause.get("name")) for r in view.study.results[:3]]
    assert causes == [
        ("large_whole_numbers", "modulo"),
        ("fp16_underflow", "at"),
        ("fp16_cancellation", "at"),
    ]


@pytest.mark.parametrize("device", [CPU, pytest.param(NPU, marks=needs_qnn)])
def test_a_scheme_keeps_a_log_although_the_first_sample_hides_it(device):
    graph = """g (float[2, 4, 16] x, float[2, 4, 16] prior) => (float[] y) {
        s = MatMul(x, w) bias = Log(prior) sum = Add(s, bias) y = Softmax(sum) }"""
    prior = np.random.default_rng(0).uniform(0.2, 1, (20, 2, 4, 16))
    prior[0] = 1
    np.savez("x.npz", x=normal(20, 2, 4, 16), prior=prior)
    model = troubled.saved("prior", graph, w=normal(16, 16) / 5)
    sweep = {"model": model, "inputs": "x.npz", "schemes": "a16w8"}
    assert run_plan(plan_of([sweep], [device])).summary["snr_db"][0] > 30


def test_a_rewrite_is_proved_on_every_sample_and_on_seeded_ones():
    Path("mine.py").write_text(
        "def no_relu(model): model.graph.node[0].op_type = 'Identity'; return model"
    )
    model = troubled.saved("m", "g (float[4, 8] x) => (float[] y) { r = Relu(x) y = Neg(r) }")
    x = np.abs(normal(12, 4, 8))
    np.save("positive.npy", x)
    np.save("late.npy", np.concatenate([x, -9 * x[:1]]))
    sweep = {"model": model, "rewrites": "mine.py:no_relu"}
    rows = rows_of([sweep | {"inputs": "positive.npy"}, sweep | {"inputs": "late.npy"}])
    assert [row.status for row in rows] == ["unsupported"] * 2
    assert "on seeded inputs" in rows[0].reason
    assert "on its samples" in rows[1].reason


def test_every_sample_counts_even_where_the_device_has_no_time_for_it(monkeypatch):
    x = normal(30, 4, 32)
    np.save("calibration.npy", x)
    x[-1] *= 10
    np.save("x.npy", x)
    data = {"inputs": "x.npy", "calibration": "calibration.npy"}
    sweeps = [{"model": save(Path("m.onnx"), dense()), "schemes": "a16w8", **data}]
    view = run_plan(plan_of(sweeps))
    assert (view.summary["status"][0], view.study.results[0].samples_compared) == ("inaccurate", 30)

    monkeypatch.setattr(context, "CheckJob", lambda **given: CheckJob(**given | {"limit_s": 0}))
    plan = plan_of(sweeps)
    view = run_plan(plan, forced=[plan.cells[0].check])
    (row,) = view.summary.itertuples()
    assert (row.status, view.study.results[0].samples_compared) == ("inaccurate", 1)
    assert row.snr_db > 30


def test_a_quantized_file_is_unchecked_until_it_has_a_reference(own_folder):
    model = dense()
    path, _, feed = in_scheme(model, "u8", own_folder)
    np.save("x.npy", 10 * feed["x"])
    sweep = {"model": str(path), "inputs": "x.npy"}
    alone, paired = rows_of([sweep, sweep | {"reference": save(Path("float.onnx"), model)}])
    assert (alone.status, paired.status) == ("unchecked", "inaccurate")
    assert alone.device_snr_db > 30
    assert alone.why.kind == "unchecked.own_reference"


def test_held_out_samples_neither_calibrate_nor_have_copies_in_the_search(own_folder):
    np.save("x.npy", np.concatenate([normal(10, 4, 32)] * 2))
    files = {"inputs": (own_folder / "x.npy",), "calibration": (own_folder / "x.npy",)}
    spec = WorkloadSpec(name="m", file=Path(save(own_folder / "m.onnx", dense())), **files)
    (folder := own_folder / "workload").mkdir()
    (workload,) = prepare_workload(PrepareJob(spec=replace(spec, holds_out=True), folder=folder))
    search, held_out = (
        {tensors.load(folder, "inputs", i)[0].tobytes() for i in workload.tested(side)}
        for side in (False, True)
    )
    assert (len(search), len(held_out), len(search | held_out)) == (5, 5, 10)
    assert {x.tobytes() for (x,) in tensors.load_calibration(folder, workload)} == search
