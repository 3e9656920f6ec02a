import pytest

from npubench.analysis.imported_findings import findings_of
from npubench.analysis.wording import catalog as wording
from npubench.errors import InputError

RESTORED = "ERROR: Restored original execution plan after delegate application failure.\n"
TIMINGS = "Inference timings in us: Init: 1, Warmup (avg): 2, Inference (avg): 7500\n"
DELEGATES = {
    "TfLiteNnapiDelegate": "TfLiteNnapiDelegate",
    "TfLiteGpuDelegateV2": "GPU",
    "TfLiteHexagonDelegate": "NPU",
    "TfLiteQnnDelegate": "NPU",
    "TfLiteCoreMlDelegate": "TfLiteCoreMlDelegate",
    "Vx Delegate": "NPU",
    "AcmeDelegate": "AcmeDelegate",
}
FAILURES = [
    RESTORED,
    "ERROR: Node number 9 ({}) failed to prepare.",
    "ERROR: Node number 9 ({}) failed to invoke.",
    "ERROR: Delegate kernel was not initialized",
    "E tflite  : Failed to create a delegate kernel: no runtime",
    "E/litert  (77): [delegate.cc:1] Failed to initialize delegate: GpuAcc is missing",
    "Failed to apply EXTERNAL delegate.",
    "java.lang.IllegalArgumentException: Internal error: Error applying delegate: ",
    "Invoke() failed in the presence of delegation. Retrying without.",
    "Attempting to use a delegate that only supports static-sized tensors with a graph",
]


def replacing(name, taken=9, nodes=12, subgraph=0):
    return (
        f"INFO: Replacing {taken} out of {nodes} node(s) with delegate ({name}) node, "
        f"yielding 2 partitions for subgraph {subgraph}.\n"
    )


def applied(name, how):
    return f"Explicitly applied {name} delegate, and the model graph will be {how}\n"


def placement(reading):
    return reading.accelerator, reading.device_ops, reading.cpu_ops


@pytest.mark.parametrize("name", DELEGATES)
def test_a_failure_takes_back_what_a_delegate_claimed(read, name):
    assert placement(read(replacing(name))) == (DELEGATES[name], 9, 3)
    for failure in FAILURES:
        reading = read(replacing(name) + failure.format(name) + "\n" + TIMINGS)
        assert placement(reading) == (DELEGATES[name], 0, 12), failure
        (finding,) = findings_of(reading)
        assert finding.topic == "unused"
        assert "delegate failed" in wording.detail(finding)
        assert (reading.latency_ms, reading.notes) == (7.5, ("The time is the CPU's.",))


@pytest.mark.parametrize(
    ("log", "place"),
    [
        ("Failed to apply GPU delegate.", "GPU"),
        ("Could not create Hexagon delegate: required libraries are missing", "NPU"),
        ("ValueError: Failed to load delegate from libedgetpu.so.1", "NPU"),
        ("ERROR: NN API returned error ANEURALNETWORKS_BAD_DATA at line 1", "NNAPI"),
        ("ERROR: TfLiteGpuDelegate Init: ADD: shapes differ", "GPU"),
        ("INFO: Created TensorFlow Lite delegate for GPU.\n" + RESTORED, "GPU"),
        (RESTORED, "delegate"),
        (
            "Internal error: Failed to apply delegate: Following operations are not supported by "
            "GPU delegate:\n5 operations will run on the GPU, and the remaining 2 on the CPU.",
            "GPU",
        ),
    ],
)
def test_a_failure_needs_no_count_before_it(read, log, place):
    reading = read(log)
    assert (reading.accelerator, reading.device_ops) == (place, 0)
    assert "failed" in reading.fallback_cause


def test_the_first_error_is_the_cause(read):
    log = replacing("TfLiteGpuDelegateV2") + "ERROR: TfLiteGpuDelegate Init: no OpenCL\n" + RESTORED
    assert read(log).fallback_cause == (
        "Nothing was accelerated. The GPU delegate failed: TfLiteGpuDelegate Init: no OpenCL."
    )


GPU, QNN = replacing("TfLiteGpuDelegateV2"), replacing("TfLiteQnnDelegate", 12)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (GPU + RESTORED + QNN, ("NPU", 12, 0)),
        (GPU + RESTORED + GPU, ("GPU", 9, 3)),
        (GPU + RESTORED + replacing("TfLiteXNNPackDelegate", 11), ("GPU", 0, 12)),
        (replacing("TfLiteXNNPackDelegate") + RESTORED, (None, 0, 12)),
        # The failure is another model's.
        (QNN + GPU + RESTORED, ("NPU", 12, 0)),
        (QNN + "Could not create Hexagon delegate: no library\n", ("NPU", 12, 0)),
        (QNN + "Failed to load delegate from libother.so\n", ("NPU", 12, 0)),
        # It is the same model's, and the runtime removes every delegate from it.
        (
            GPU + replacing("TfLiteNnapiDelegate", 3, 4) + RESTORED,
            ("GPU+TfLiteNnapiDelegate", 0, 4),
        ),
        (GPU + replacing("TfLiteGpuDelegateV2", 2, 2, subgraph=1) + RESTORED, ("GPU", 0, 14)),
        (GPU + replacing("TfLiteNnapiDelegate", 2, 4), ("GPU+TfLiteNnapiDelegate", 11, 1)),
        # These are no failures of the delegate.
        (GPU + "W AppCompatDelegate: Failed to create a view\n", ("GPU", 9, 3)),
        (GPU + "Failed to load the delegate's cache\nFalling back to OpenGL\n", ("GPU", 9, 3)),
        (
            GPU + "Ignoring failed application of the default TensorFlow Lite delegate",
            ("GPU", 9, 3),
        ),
    ],
)
def test_only_what_failed_is_taken_back(read, log, expected):
    assert placement(read(log)) == expected


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (applied("GPU", "completely executed by the delegate."), ("GPU", None, 0)),
        (QNN + applied("EXTERNAL", "completely executed by the delegate."), ("NPU", 12, 0)),
        (applied("XNNPACK", "completely executed by the delegate."), (None, 0, None)),
        (
            replacing("TfLiteNnapiDelegate")
            + "Though NNAPI delegate is explicitly applied, the model graph will not be executed",
            ("TfLiteNnapiDelegate", 0, 12),
        ),
        ("9 operations will run on the GPU, and the remaining 3 operations\n" + GPU, ("GPU", 9, 3)),
        ("First 2 operations will run on the GPU, and the remaining 5 on the CPU.", ("GPU", 2, 5)),
        ("No operations will run on the GPU, and all 8 operations will run on", ("GPU", 0, 8)),
        ("EthosuDelegate: 1 nodes delegated out of 3 nodes with 1 partitions.", ("NPU", None, 2)),
        ("NeutronDelegate: 29 nodes delegated out of 31 nodes with 1 partitions.", ("NPU", 29, 2)),
        ("External delegate options: [backend_type:gpu;]\n" + QNN, ("GPU", 12, 0)),
        ("INFO: Created TensorFlow Lite delegate for GPU.", (None, None, None)),
    ],
)
def test_each_wording_of_what_ran_is_counted_once(read, log, expected):
    assert placement(read(log)) == expected


@pytest.mark.parametrize("pieces", [1, 5])
def test_part_of_a_model_is_a_fallback_without_counts(read, pieces):
    how = f"partially executed by the delegate w/ {pieces} delegate kernels."
    reading = read(applied("Hexagon", how) + TIMINGS)
    assert (reading.partitions, reading.partly_on_cpu, reading.latency_ms) == (pieces, True, 7.5)
    assert [finding.topic for finding in findings_of(reading)] == ["fallback"]


def test_each_benchmark_keeps_its_own_delegate_and_time(read):
    reading = read(GPU + RESTORED + TIMINGS + QNN + TIMINGS.replace("7500", "500"))
    assert (reading.latency_ms, reading.device_ops) == (None, None)
    assert [(part.device_ops, part.latency_ms) for part in reading.parts] == [(0, 7.5), (12, 0.5)]


def partitioned(selected, total, partitions, subgraph=0):
    return (
        f"INFO: [compiler_plugin.cc:1] Partitioned subgraph<{subgraph}>, selected {selected} ops, "
        f"from a total of {total} ops. resulted in {partitions} partitions.\n"
    )


def dispatched(partitions, nodes, subgraph=0):
    return replacing("DispatchDelegate", partitions, nodes, subgraph)


COMPILED = partitioned(497, 500, 2)
NO_PLUGIN = "WARNING: Failed to apply compiler plugins: No compiler plugin found\n"


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (COMPILED + dispatched(2, 5), (497, 3, 2)),
        # The usual level of logging hides the delegate's line.
        (COMPILED + "INFO: 1 compiler plugins were applied successfully: Acme\n", (497, 3, 2)),
        (COMPILED + dispatched(2, 5) + replacing("TfLiteXNNPackDelegate", 3, 5), (497, 3, 2)),
        (COMPILED + dispatched(2, 5) + replacing("LITERT_CL", 2, 5), (499, 1, None)),
        (COMPILED + partitioned(9, 9, 1, 1) + dispatched(2, 5) + dispatched(1, 1, 1), (506, 3, 3)),
        (partitioned(0, 4, 0) + partitioned(9, 9, 1, 1) + dispatched(1, 1, 1), (9, 4, 1)),
        (2 * (COMPILED + dispatched(2, 5)), (994, 6, None)),
        (COMPILED + dispatched(2, 5) + NO_PLUGIN, (497, 3, 2)),
        # Nothing was accelerated.
        (partitioned(0, 500, 0), (0, 500, None)),
        (COMPILED + NO_PLUGIN, (0, 500, None)),
        (COMPILED + "INFO: 0 compiler plugins were applied successfully:\n", (0, 500, None)),
        (COMPILED + dispatched(2, 5) + RESTORED, (0, 500, None)),
        (dispatched(2, 5) + RESTORED, (0, None, None)),
        # The model was compiled before, so its operators are not counted.
        (NO_PLUGIN + dispatched(2, 5), (None, 3, 2)),
        (partitioned(0, 1, 0) + dispatched(1, 1), (None, 0, 1)),
    ],
)
def test_a_dispatch_node_is_a_partition_and_not_an_operator(read, log, expected):
    reading = read(log)
    assert (reading.device_ops, reading.cpu_ops, reading.partitions) == expected


def test_a_fallback_beside_partitions_has_a_share_only_if_their_operators_are_counted(read):
    (counted,) = findings_of(read(COMPILED + dispatched(2, 5)))
    (uncounted,) = findings_of(read(dispatched(2, 5)))
    assert (counted.topic, counted.get("cost_pct")) == ("fallback", pytest.approx(0.6))
    assert (uncounted.topic, uncounted.get("cost_pct")) == ("fallback", None)
    assert findings_of(read(dispatched(1, 1))) == []


def test_the_newer_benchmark_gives_its_time_in_ms(read):
    reading = read(
        dispatched(1, 1)
        + "INFO: [benchmark_litert_model.h:98] Warmup (avg):         9.00 ms (1 runs)\n"
        + "INFO: [benchmark_litert_model.h:99] Inference (avg):      7.25 ms (30 runs)\n"
    )
    assert (reading.latency_ms, reading.runs) == (7.25, 30)


def test_another_programs_delegate_is_no_litert_log(read):
    with pytest.raises(InputError, match="unknown format"):
        read("Failed to create the delegate of a table view\n")
