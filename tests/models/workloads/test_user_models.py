import numpy as np
import onnx
import pytest
from helpers import (
    CPU,
    NPU,
    PUBLIC_DATA,
    dense,
    needs_public_data,
    needs_qnn,
    normal,
    parse,
    plan_of,
    rows_in,
    rows_of,
    run_plan,
    save,
)

from npubench.paths import STORE
from npubench.worker import tensors

SIDE_FILE = {"save_as_external_data": True, "location": "weights.data"}


def pointing_at(path, location):
    model = onnx.load(save(path, dense(), **SIDE_FILE), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())


def test_each_bad_file_gets_its_cause_and_stops_no_other(tmp_path):
    folder = tmp_path / "models"
    save(folder / "good.onnx", dense())
    whole = (folder / "good.onnx").read_bytes()
    (folder / "cut.onnx").write_bytes(whole[: len(whole) // 2])
    (folder / "empty.onnx").touch()
    (folder / "page.onnx").write_text("<!DOCTYPE html><title>Sign in</title>")
    (folder / "lfs.onnx").write_text("version https://git-lfs.github.com/spec/v1\nsize 5\n")
    (tmp_path / "secret").write_bytes(bytes(4096))
    pointing_at(folder / "1/missing.onnx", "gone.data")
    pointing_at(folder / "2/parent.onnx", "../../secret")
    pointing_at(folder / "3/absolute.onnx", str(tmp_path / "secret"))
    save(folder / "4/short.onnx", dense(), **SIDE_FILE)
    (folder / "4/weights.data").write_bytes(bytes(10))
    save(folder / "list.onnx", parse("g (seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }"))
    expected = {
        "cut.onnx": "truncated",
        "empty.onnx": "is empty",
        "page.onnx": "not an ONNX model",
        "lfs.onnx": "Git LFS pointer",
        "missing.onnx": "'gone.data', which is missing",
        "parent.onnx": "outside the model's folder",
        "absolute.onnx": "outside the model's folder",
        "short.onnx": "10 bytes of 4,096",
        "list.onnx": "'x' is a sequence",
    }
    rows = {row.workload: row for row in rows_of([{"model": str(folder)}])}
    assert rows.pop("good.onnx").status == "ok"
    assert rows.keys() == expected.keys()
    for name, cause in expected.items():
        assert cause in rows[name].reason
        assert rows[name].status in ("failed", "unsupported")


def test_a_side_file_linked_out_of_the_folder_is_refused(tmp_path):
    pointing_at(tmp_path / "m/m.onnx", "link")
    (tmp_path / "secret").write_bytes(bytes(4096))
    try:
        (tmp_path / "m/link").symlink_to(tmp_path / "secret")
    except OSError:
        pytest.skip("this account can't make links")
    assert "outside the model's folder" in rows_of([{"model": str(tmp_path / "m")}])[0].reason


def test_side_files_of_one_name_stay_apart_and_untouched(tmp_path):
    for seed in (1, 2):
        save(tmp_path / f"{seed}/model.onnx", dense(seed=seed), **SIDE_FILE, size_threshold=0)

    def snapshot():
        paths = [*tmp_path.glob("[12]"), *tmp_path.glob("[12]/*")]
        return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths}

    before = snapshot()
    plan = plan_of([{"model": str(tmp_path), "schemes": "u8"}])
    assert list(run_plan(plan).summary["status"]) == ["ok", "ok"]
    assert snapshot() == before
    for seed, entry in zip((1, 2), plan.cells, strict=True):
        folder = (STORE / entry.workload).parent
        (x,), (y,) = tensors.load(folder, "inputs"), tensors.load(folder, "reference")
        np.testing.assert_allclose(y, np.maximum(x @ normal(32, 32, seed=seed), 0), atol=1e-4)


def old_model():
    graph = "g (float[4, 32] x, float[32, 32] w) => (float[4, 32] y) { y = MatMul(x, w) }"
    return parse(graph, opset=6, ir=3, w=normal(32, 32))


def newest_model():
    model = dense()
    model.opset_import[0].version, model.ir_version = (
        onnx.defs.onnx_opset_version(),
        onnx.IR_VERSION,
    )
    return model


def branching_model():
    graph = """g (float[4, 32] x, bool flag) => (float[4, 32] y) {
        p = MatMul(x, w)
        y = If(flag) <
            then_branch = t () => (float[4, 32] a) { a = MatMul(p, w) },
            else_branch = e () => (float[4, 32] b) { b = Neg(p) }>
    }"""
    return parse(graph, w=normal(32, 32))


def token_model():
    graph = """g (int64[1, 16] ids, int64[1, 16] mask) => (float[1, 16, 32] y) {
        e = Gather(table, ids)
        m = Cast<to = 1>(mask)
        u = Unsqueeze(m, axis)
        k = Mul(e, u)
        y = MatMul(k, w)
    }"""
    return parse(graph, table=normal(3, 32), w=normal(32, 32), axis=np.array([2]))


@pytest.mark.parametrize(
    ("make", "macs"),
    [(old_model, 4096), (newest_model, 4096), (branching_model, None), (token_model, 16384)],
)
def test_awkward_models_run_and_quantize(make, macs, tmp_path):
    sweep = {"model": save(tmp_path / "m.onnx", make()), "schemes": ["as_is", "u8"]}
    view = run_plan(plan_of([sweep]))
    assert list(view.summary["status"]) == ["ok", "ok"], list(view.summary["reason"])
    assert 25 < view.summary["snr_db"][1] < 55
    assert view.study.results[0].workload.macs == macs


def test_shapes_and_types_can_be_overridden(tmp_path):
    model = save(tmp_path / "m.onnx", dense())
    sweep = {"model": model, "shapes": {"x": [9, 32]}, "types": {"x": "float16"}}
    (result,) = run_plan(plan_of([sweep])).study.results
    assert result.workload.macs == 9 * 32 * 32
    assert result.model.inputs[0].dtype == "float16"
    assert result.check.accuracy.snr_db > 100
    (row,) = rows_of([{"model": model, "shapes": {"x": [9, 31]}}])
    assert row.status == "unsupported"
    assert "Incompatible dimensions" in row.reason


def test_the_users_files_test_and_calibrate(tmp_path):
    np.savez(tmp_path / "test.npz", x=normal(3, 4, 32))
    np.save(tmp_path / "narrow.npy", normal(4, 32) / 100)
    sweep = {"model": save(tmp_path / "m.onnx", dense()), "schemes": "u8"}
    sweep["inputs"] = str(tmp_path / "test.npz")
    view = run_plan(plan_of([sweep, sweep | {"calibration": str(tmp_path / "narrow.npy")}]))
    assert list(view.summary["status"]) == ["ok", "inaccurate"]
    assert rows_in(view)[1].why.kind == "clipping"
    assert view.summary["label"].is_unique
    origins = [
        (w.samples, w.inputs_from, w.calibration_from)
        for w in (r.workload for r in view.study.results)
    ]
    assert origins == [(3, "test.npz", "the test inputs"), (3, "test.npz", "narrow.npy")]


@needs_qnn
@needs_public_data
def test_public_models_give_a_right_result_or_the_cause():
    names = ["mnist.onnx", "resnet_*", "qnn_ep_*", "sequence_*", "matmul_with_*"]
    sweep = {"model": [str(PUBLIC_DATA / "onnx" / name) for name in names], "params": {"M": 4}}
    rows = rows_of([sweep], [CPU, NPU])
    assert {(r.workload, r.device): r.status for r in rows if r.status != "ok"} == {
        ("qnn_ep_partial_support.onnx", "cpu"): "unchecked",
        ("qnn_ep_partial_support.onnx", "npu"): "fallback",
        ("resnet_w8a8/model.onnx", "cpu"): "unchecked",
        ("resnet_w8a8/model.onnx", "npu"): "unchecked",
        ("sequence_length.onnx", "cpu"): "unsupported",
        ("sequence_length.onnx", "npu"): "unsupported",
    }
    assert len(rows) == 12
