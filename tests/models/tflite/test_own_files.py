import json

import pytest

pytest.importorskip("ai_edge_litert")

from helpers import dense, normal, plan_of, save
from small_models import one_input, own_file

from npubench.cli.inspect import inspect
from npubench.errors import CellError, InputError
from npubench.models.graph.view import Graph
from npubench.models.tflite.outline import read_outline
from npubench.planning.sources import find_models
from npubench.specs import WorkloadSpec
from npubench.worker.build import build_model
from npubench.worker.check import require_readable
from npubench.worker.jobs import BuildJob, PrepareJob
from npubench.worker.prepare import prepare_workload


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    return own_file(tmp_path_factory.mktemp("own"), "mine.tflite", "s8", integer_edges=True)


def test_inspect_counts_a_tflite_file(mine, capsys):
    inspect(str(mine), as_json=True)
    facts = json.loads(capsys.readouterr().out)
    macs = 24 * 24 * 16 * 8 * (9 + 1)
    assert facts["macs"] == macs
    assert facts["operators_by_type"][0] == {"op_type": "CONV_2D", "count": 2, "macs": macs}
    assert facts["inputs"] == [{"name": "x", "type": "int8", "shape": [1, 8, 24, 24]}]


def test_a_transposed_conv_counts_its_kernel_once_for_each_input_pixel(tmp_path, capsys):
    body = "y = ConvTranspose<strides = [2, 2]>(x, w)"
    model = one_input(body, (1, 8, 5, 6), w=normal(8, 4, 3, 3))
    file = own_file(tmp_path, "up.tflite", "s8", integer_edges=True, model=model)
    inspect(str(file), as_json=True)
    assert json.loads(capsys.readouterr().out)["macs"] == 5 * 6 * 8 * 4 * 3 * 3


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: content[: len(content) // 2], "truncated or corrupt"),
        (lambda content: b"<html>Sign in</html>", "not a TFLite model"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_a_damaged_file_is_named_with_the_cure(damage, words, mine, tmp_path):
    (tmp_path / "bad.tflite").write_bytes(damage(mine.read_bytes()))
    with pytest.raises(CellError, match=f"bad.tflite .*{words}"):
        read_outline(tmp_path / "bad.tflite")


def test_nothing_may_change_the_file_and_onnx_backends_refuse_it(mine, tmp_path):
    with pytest.raises(InputError, match="taken as it is"):
        plan_of([{"model": str(mine), "params": {"batch": 2}}])
    job = PrepareJob(spec=WorkloadSpec(name="mine", file=mine), folder=tmp_path)
    (workload,) = prepare_workload(job)
    assert workload.reference_from == "LiteRT's reference kernels"
    job = BuildJob(scheme="u8", workload=workload, workload_folder=tmp_path, folder=tmp_path)
    with pytest.raises(CellError, match="Use as_is"):
        next(build_model(job))
    with pytest.raises(CellError, match="takes only ONNX models"):
        require_readable("cpu", tmp_path / "model.onnx", Graph(read_outline(mine)))


def test_a_folders_tflite_files_join_only_a_study_that_can_run_them(mine, tmp_path):
    save(tmp_path / "a.onnx", dense())
    (tmp_path / "b.tflite").write_bytes(mine.read_bytes())
    plan = plan_of([{"model": str(tmp_path)}])
    assert [entry.cell.workload.name for entry in plan.cells] == ["a.onnx"]
    found = find_models(str(tmp_path), None, tflite=True)
    assert [source.path.name for source in found] == ["a.onnx", "b.tflite"]
