"""Which time belongs to which graph, operator or unit."""

import json

import pytest
from profile_samples import HEADER, QHAS, VELA_CONSOLE, VIEWER_TEXT, qnn_run

from npubench.analysis.findings import shares
from npubench.analysis.imported_findings import findings_of
from npubench.analysis.wording import catalog as wording


def graph_times(reading):
    return [(part.name, part.latency_ms) for part in reading.parts]


def test_named_graphs_are_never_added_up_even_with_the_same_operators(read):
    runs = [
        f"0,EXECUTE,1,US,NETRUN,ROOT,Graph {n}: {name}\n" + qnn_run(us, 60)
        for n, (name, us) in enumerate({"a": 3000, "b": 2000, "c": 500}.items())
    ]
    reading = read(HEADER + "".join(runs * 2))
    assert (reading.latency_ms, reading.partitions, reading.runs) == (None, None, 2)
    assert graph_times(reading) == [("a", 3), ("b", 2), ("c", 0.5)]
    assert findings_of(reading) == []


def test_unnamed_graphs_are_one_model_only_if_they_run_in_turn(read):
    first, second = qnn_run(3000, 60), qnn_run(2000, 60).replace("Conv", "Add")
    model = read(HEADER + (first + second) * 3)
    assert (model.latency_ms, model.partitions) == (5, 2)
    apart = read(HEADER + first * 3 + second * 3)
    assert (apart.latency_ms, graph_times(apart)) == (None, [("graph 0", 3), ("graph 1", 2)])


def test_the_viewers_text_gives_each_graphs_mean(read):
    reading = read(VIEWER_TEXT)
    assert (reading.accelerator_ms, shares(reading.operators)["io"]) == (2, 0.25)
    more = "Graph 1 (decoder):\n    NetRun:  800 us\n\nExecute Stats (Max)"
    both = read(VIEWER_TEXT.replace("Execute Stats (Max)", more))
    assert graph_times(both) == [("encoder", 2.5), ("decoder", 0.8)]
    emulated = read(VIEWER_TEXT.replace("4 count", "0 count"))
    assert (emulated.evidence, emulated.latency_ms, emulated.operators) == ("emulated", None, ())
    on_any_backend = read("Execute Stats (Average):\nGraph 0 (g):\n    NetRun:  800 us\n")
    assert (on_any_backend.latency_ms, on_any_backend.accelerator) == (0.8, None)


def test_qhas_gives_units_memory_and_shares_of_the_critical_path(read):
    reading = read(QHAS)
    assert reading.unit_use == {"HMX": 0.8, "HVX": 0.2}
    assert read(QHAS.replace('"utilization": 80', '"utilization": null')).unit_use == {"HVX": 0.2}
    assert reading.memory_bytes == {"dram_read": 4000, "vtcm_peak": 512}
    assert shares(reading.operators) == {"compute": 0.6, "conversion": 0.4, "io": 0}


def test_a_shortened_qhas_table_does_not_pass_for_the_whole_run(read):
    summary = json.loads(QHAS)
    del summary["data"]["qnn_op_instances_nodes"]["data"][0]
    (finding,) = findings_of(read(json.dumps(summary)))
    assert (finding.topic, finding.get("cost_pct")) == ("conversion", pytest.approx(40))


def gpu_run(start, **parent):
    def node(name, op_type, us):
        args = {"op_name": op_type, "provider": "CUDAExecutionProvider"}
        return {"cat": "Node", "name": f"{name}_kernel_time", "ts": start, "dur": us, "args": args}

    kernel = {"cat": "Kernel", "name": "gemm", "ts": start + 50, "dur": 400}
    kernel["args"] = {"op_name": "MatMul", **parent}
    end = {"cat": "Session", "name": "model_run", "ts": start, "dur": 900}
    return [node("product", "MatMul", 5), kernel, kernel, node("turn", "Transpose", 20), end]


def test_a_gpu_node_costs_its_kernels_wherever_the_trace_puts_them(read):
    named = [e for t in (0, 1000, 2000) for e in gpu_run(t, parent_name="product_kernel_time")]
    kernels_last = sorted(named, key=lambda event: event["cat"] == "Kernel")
    for events in (gpu_run(0) + gpu_run(1000), named, kernels_last):
        costs = read(json.dumps(events)).operators
        assert {cost.name: cost.cost for cost in costs} == {"product": 800, "turn": 20}
    launches = read(json.dumps([event for event in named if event["cat"] != "Kernel"]))
    assert any("only that of its launch" in note for note in launches.notes)
    assert (launches.operators, findings_of(launches)) == ((), [])


def test_a_providers_compiled_partition_is_not_one_operator(read):
    def node(name, provider, us):
        args = {"op_name": "Op", "provider": f"{provider}ExecutionProvider"}
        return {"cat": "Node", "name": f"{name}_kernel_time", "ts": us, "dur": us, "args": args}

    nodes = [node("last", "CPU", 10), node("QNNExecutionProvider_QNN_7_1_0", "QNN", 90)]
    reading = read(json.dumps([*nodes, {"name": "model_run", "dur": 100}]))
    assert (reading.device_ops, reading.cpu_ops, reading.partitions) == (None, 1, 1)
    assert [f.get("cost_pct") for f in findings_of(reading) if f.topic == "fallback"] == [10]


def test_a_trace_without_arguments_or_names_claims_no_placement(read):
    nodes = [{"cat": "Node", "name": "_kernel_time", "ts": us, "dur": us} for us in (1, 3)]
    reading = read(json.dumps([*nodes, {"name": "model_run", "dur": 2000}]))
    assert (reading.latency_ms, reading.device_ops, reading.cpu_ops) == (2, None, None)
    assert [cost.cost for cost in reading.operators] == [1, 3]


@pytest.mark.parametrize(
    ("warning", "words"),
    [
        ("operator: ADD, ofm: 'y'\nReason: unsupported DataType Float32 (x)", "quantize the model"),
        (
            "Warning: Unsupported TensorFlow Lite semantics for ADD 'y'. Placing on CPU instead\n"
            " - Input(s), Output and Weight tensors must have quantization parameters",
            "quantize the model",
        ),
        (
            "Warning: TRANSPOSE 'y' is not supported on the NPU. Placing on CPU instead\n"
            " - Tensors must be of type: int8\n   Tensor 'x' has data type: float32",
            "quantize the model",
        ),
        ("operator: QUANTIZE, ofm: 'y'\nReason: unsupported DataType Float32 (x)", "Export the"),
        ("operator: CONV_2D, ofm: 'y'\nReason: stride out of range", "CONV_2D: stride out of"),
    ],
)
def test_velas_reason_chooses_the_advice(read, warning, words):
    (finding,) = findings_of(read(f"{warning}\n" + VELA_CONSOLE.replace("= 0 (", "= 1 (")))
    advice = f"{wording.detail(finding)} {wording.advice(finding)}"
    assert words in advice
    assert ("quantize the" in advice) == (words == "quantize the model")
