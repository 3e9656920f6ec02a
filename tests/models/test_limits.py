"""Models that are nested too deeply for protobuf, or too large for the machine's memory."""

from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime as ort
import psutil
import pytest
import yaml
from helpers import CPU, command, normal, parse, plan_of, rows_of, save
from onnx import TensorProto, helper, numpy_helper

from npubench.backends.catalog import BACKENDS
from npubench.backends.cpu.examine import CpuExamination
from npubench.errors import CellError
from npubench.models.graph import files, memory
from npubench.models.graph.skim import _encode
from npubench.models.graph.view import Graph
from npubench.specs import WorkloadSpec
from npubench.worker import build
from npubench.worker.check import check_model
from npubench.worker.jobs import BuildJob, CheckJob, PrepareJob
from npubench.worker.prepare import prepare_workload

TOO_DEEP = "nested too deeply .* limit is 100 levels"


def field(number, payload):
    """Protobuf itself can't build what it can't parse."""
    return _encode(number << 3 | 2) + _encode(len(payload)) + payload


def as_model(graph):
    head = onnx.ModelProto(ir_version=10, opset_import=[helper.make_opsetid("", 21)])
    return head.SerializeToString() + field(7, graph)


def nested(depth, op_type="If", attribute="then_branch", size=2, shaped=True):
    def graph(nodes, output, inputs=()):
        shape = [size] if shaped or inputs else None
        value = helper.make_tensor_value_info(output, TensorProto.FLOAT, shape)
        return helper.make_graph(nodes, "g", inputs, [value]).SerializeToString()

    constant = helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(normal(size)))
    body = graph([constant, helper.make_node("Add", ["x", "w"], ["y0"])], "y0")
    inputs = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, [size]),
        helper.make_tensor_value_info("c", TensorProto.BOOL, []),
    ]
    for level in range(1, depth + 1):
        other = graph([helper.make_node("Neg", ["x"], [f"e{level}"])], f"e{level}")
        node = helper.make_node(op_type, ["c"], [f"y{level}"]).SerializeToString()
        for name, branch in ((attribute, body), ("else_branch", other)):
            head = onnx.AttributeProto(name=name, type=onnx.AttributeProto.GRAPH)
            node += field(5, head.SerializeToString() + field(6, branch))
        body = field(1, node) + graph([], f"y{level}", inputs if level == depth else ())
    return as_model(body)


def nested_sequences(depth):
    kind = helper.make_tensor_type_proto(TensorProto.FLOAT, [1]).SerializeToString()
    for _ in range(depth):
        kind = field(4, field(1, kind))
    return as_model(field(12, field(1, b"y") + field(2, kind)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nested(32),
        lambda: nested(40),
        lambda: nested(40, size=5000),
        lambda: nested(1500),
        lambda: nested(400, "Loop", "body", size=5000),
        lambda: nested_sequences(2000),
    ],
)
def test_deep_nesting_is_named_with_the_limit(make, tmp_path):
    (tmp_path / "m.onnx").write_bytes(make())
    with pytest.raises(Exception, match="INVALID_PROTOBUF"):
        ort.InferenceSession(tmp_path / "m.onnx")
    with pytest.raises(CellError, match=TOO_DEEP):
        files.read_model(tmp_path / "m.onnx")


def test_inspect_and_planning_name_it_too_and_a_cut_file_is_still_corrupt(own_folder):
    (own_folder / "m.onnx").write_bytes(nested(1500))
    done = command("inspect", "m.onnx")
    assert done.returncode == 2
    assert done.stderr.startswith("error: m.onnx is nested too deeply")
    assert "nested too deeply" in plan_of([{"model": "m.onnx"}]).cells[0].refusal.reason
    (own_folder / "m.onnx").write_bytes(nested(20)[:-30])
    with pytest.raises(CellError, match="truncated or corrupt"):
        files.read_model(own_folder / "m.onnx")


@pytest.mark.parametrize(("depth", "shaped"), [(31, True), (32, False)])
def test_the_deepest_that_the_runtime_loads_is_run(depth, shaped, own_folder):
    (own_folder / "m.onnx").write_bytes(nested(depth, size=5000, shaped=shaped))
    (row,) = rows_of([{"model": "m.onnx"}])
    assert (row.status, row.max_error) == ("ok", 0), row.reason
    done = command("inspect", "m.onnx")
    assert (done.returncode, done.stderr) == (0, "")


def test_functions_too_deep_to_inline_are_left_to_the_runtime(own_folder):
    text = "g (float[2] x, bool c) => (float[2] y) { y = own.f0(x, c) }"
    for level in range(40):
        call = f"own.f{level + 1}(x, c)" if level < 39 else "Relu(x)"
        text += f"""
            <domain: "own", opset_import: ["" : 21, "own" : 1]> f{level} (x, c) => (y) {{
                y = If(c) <then_branch = a () => (float[2] t) {{ t = {call} }},
                           else_branch = b () => (float[2] e) {{ e = Neg(x) }}> }}"""
    model = parse(text)
    model.opset_import.add(domain="own", version=1)
    workload = prepared(model, own_folder)
    assert (workload.samples, workload.macs) == (1, None)


@pytest.fixture
def with_16_gb(monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16e9))


def prepared(model, folder, **spec):
    save(folder / "m.onnx", model)
    spec = WorkloadSpec(name="m", file=folder / "m.onnx", **spec)
    return next(prepare_workload(PrepareJob(spec=spec, folder=folder)))


@pytest.mark.parametrize(
    ("body", "op_type"),
    [
        ("t = Transpose(x) [big] b = MatMul(x, t) y = ReduceSum(b)", "MatMul"),
        ("[big] b = Expand(x, shape) y = ReduceSum(b)", "Expand"),
        ("[big] b = ConstantOfShape(shape) y = MatMul(b, x)", "ConstantOfShape"),
        ("[big] b = Expand(x, shape) n = NonZero(b) y = Cast<to = 1>(n)", "Expand"),
    ],
)
def test_a_tensor_beyond_the_memory_is_named_before_anything_runs(
    body, op_type, tmp_path, with_16_gb
):
    model = parse(f"g (float[160000, 1] x) => (float[] y) {{ {body} }}", shape=[160_000] * 2)
    with pytest.raises(CellError) as caught:
        prepared(model, tmp_path)
    assert caught.value.transient
    assert str(caught.value) == (
        "The model needs about 102.4 GB of memory, and this machine has 16.0 GB. Its largest "
        f"tensor is the output of {op_type} 'big': 160000x160000 of float32, 102.4 GB. Use smaller "
        "dimensions, split the model, or run it on a machine with more memory."
    )


def test_tensors_that_are_alive_together_add_up(with_16_gb):
    graph = "g (float[{}] x) => (float[] y) {{ a = Relu(x) b = Neg(x) y = Add(a, b) }}"
    assert memory.shortage(Graph(parse(graph.format(900_000_000)))) is None
    assert "needs about 17.6 GB" in memory.shortage(Graph(parse(graph.format(1_100_000_000))))


def test_a_size_that_only_the_data_gives_gets_the_same_advice(tmp_path):
    graph = "g (float[1] x, int64[2] s) => (float[] y) { [big] b = Expand(x, s) y = ReduceSum(b) }"
    # More than any address space, so that no system grants it.
    np.savez(tmp_path / "in.npz", x=np.ones(1, np.float32), s=np.array([2**29, 2**29]))
    with pytest.raises(CellError, match=r"ran out of memory.* in Expand 'big'. Use sm") as caught:
        prepared(parse(graph), tmp_path, inputs=(tmp_path / "in.npz",))
    assert caught.value.transient


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("std::bad_alloc")])
def test_a_failed_allocation_in_a_build_or_a_check_gets_it_too(error, own_folder, monkeypatch):
    def fail(*_):
        raise error

    workload = prepared(parse("g (float[8] x) => (float[8] y) { y = Relu(x) }"), own_folder)
    shared = {"workload": workload, "workload_folder": own_folder}
    job = BuildJob(scheme="as_is", folder=own_folder, **shared)
    (model,) = build.build_model(job)
    target = BACKENDS["cpu"].validate(None, {})
    check = CheckJob(target=target, model=model, model_folder=own_folder, **shared)
    monkeypatch.setattr(build, "apply_scheme", fail)
    monkeypatch.setattr(CpuExamination, "run", fail)
    for records in (build.build_model(job), check_model(check)):
        with pytest.raises(CellError, match=r"ran out of memory.*more memory") as caught:
            list(records)
        assert caught.value.transient


def test_plan_warns_of_a_tensor_beyond_the_memory(tmp_path):
    body = "t = Transpose(x) [big] b = MatMul(x, t) y = ReduceSum(b)"
    model = save(tmp_path / "m.onnx", parse(f"g (float[4000000, 1] x) => (float[] y) {{ {body} }}"))
    study = {"sweeps": [{"model": model}], "devices": [CPU]}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(study))
    done = command("plan")
    assert done.returncode == 0, done.stderr
    assert "Warning: m.onnx: The model needs about 64,000.0 GB" in done.stdout
