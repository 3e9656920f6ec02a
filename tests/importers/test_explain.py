"""What a user sees of another tool's file: in `explain`, and as a study's imported rows."""

import json

import pytest
from helpers import PUBLIC_DATA, needs_public_data, plan_of
from profile_samples import LOGCAT, NCNN, QHAS, VELA_SUMMARY

from npubench.analysis.summary import summary_frame
from npubench.commands.explain import explanation
from npubench.errors import InputError
from npubench.store.results import Study

PARTLY = (
    "Explicitly applied GPU delegate, and the model graph will be partially executed by the "
    "delegate w/ 3 delegate kernels.\n"
)
FAILED = LOGCAT.replace("INFO: count", "Failed to apply EXTERNAL delegate.\nINFO: count")


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (PARTLY, ["Placement  partly on the delegate (GPU), in 3 pieces"]),
        (PARTLY.replace("partially", "completely"), ["Placement  wholly on the delegate (GPU)"]),
        (QHAS, ["Time       2.50 ms", "Unit use   HMX 80.0%, HVX 20.0%"]),
        ("num_threads = 2\n" + NCNN, ["Runs       4", "Threads    2", "b              5.00 ms"]),
    ],
    ids=["partly", "wholly", "qhas", "ncnn"],
)
def test_the_text_gives_the_figures_and_says_whose_they_are(content, lines, tmp_path):
    (tmp_path / "file").write_text(content)
    text = explanation(tmp_path / "file", as_json=False)
    assert set(lines) <= set(text.splitlines())
    assert "not measured by npubench" in text


def test_imported_rows_have_the_status_and_the_reason(tmp_path):
    files = {"a.log": PARTLY, "b.log": FAILED, "c.log": "threads: 2\n" + NCNN.replace("2.00", "0")}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    plan = plan_of([{"workload": "matmul"}], imported=[{"file": str(tmp_path / "*.log")}])
    study = Study(name="s", config={}, machine={}, versions={}, results=[], imported=plan.imported)
    rows = summary_frame(study)
    assert list(rows["status"]) == ["fallback", "fallback", "ok"]
    assert list(rows["imported_ms"])[1:] == [15, 5]
    assert rows["latency_ms"].isna().all()
    assert "The QNN delegate failed" in rows["reason"][1]
    assert "It used 2 threads. The times are means" in rows["reason"][2]


@pytest.mark.parametrize("benchmarks", [1, 2])
def test_an_imported_failure_keeps_no_folder_of_the_log(benchmarks, tmp_path):
    log = "Failed to load delegate from /mnt/alice/lib/libedgetpu.so\nInference (avg): 5 ms\n"
    (tmp_path / "a.log").write_text(log * benchmarks)
    rows = plan_of([{"workload": "matmul"}], imported=[{"file": str(tmp_path / "a.log")}]).imported
    assert "libedgetpu.so" in rows[0].reading.notes[0]
    assert "alice" not in repr(rows)


def test_each_network_of_joined_vela_summaries_is_a_row(tmp_path):
    (tmp_path / "all.csv").write_text(VELA_SUMMARY + VELA_SUMMARY.replace("0.0125", "0.05"))
    plan = plan_of([{"workload": "matmul"}], imported=[{"file": str(tmp_path / "all.csv")}])
    assert [row.reading.estimate_ms for row in plan.imported] == [12.5, 50]


@needs_public_data
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("delegate_failed.log", {"device_ops": 0}),
        ("plan_restored.log", {"device_ops": 0}),
        ("wholly_delegated.log", {"cpu_ops": 0, "latency_ms": 3.1405, "findings": []}),
        ("partly_delegated.log", {"partitions": 12, "latency_ms": 9.0205}),
        ("gpu_counts.log", {"accelerator": "GPU", "device_ops": 40, "cpu_ops": 160}),
        ("perf_test.txt", {"runs": 40, "latency_ms": 21}),
        ("viewer.txt", {"evidence": "imported", "latency_ms": 4.4}),
        ("trace_without_args.json", {"latency_ms": 5}),
        ("gpu_trace.json", {"operators": ["big", "tr"]}),
        ("two_graphs.csv", {"latency_ms": None, "parts": [30, 20]}),
        ("zero_ncnn.log", {"parts": [None, 1.5]}),
        ("dispatch_counts.log", {"accelerator": "NPU", "device_ops": 899, "cpu_ops": 1}),
        ("genie_profile.json", {"rates": [(800, False), (10, False)], "first_token_ms": 500}),
        ("benchmark_app.log", {"accelerator": "NPU", "latency_ms": 40}),
        ("prompt_sweep.md", {"rates": [(21, False), (55, False), (240, True), (23, True)]}),
        ("effective_size.md", {"rates": [(25, False)]}),
        ("../../qnn-profiles/qhas_resnet50.json", {"latency_ms": 1.343, "device_ops": 86}),
    ],
)
def test_the_shared_logs_get_their_right_answers(name, expected):
    found = json.loads(explanation(PUBLIC_DATA / "cases/logs" / name, as_json=True))
    found["operators"] = [operator["name"] for operator in found["operators"]]
    found["parts"] = [part["latency_ms"] for part in found["parts"]]
    found["rates"] = [(rate["tokens_per_s"], bool(rate["published"])) for rate in found["rates"]]
    assert {key: found[key] for key in expected} == expected


@needs_public_data
def test_the_shared_log_with_no_valid_time_is_refused():
    with pytest.raises(InputError, match="is invalid: it is nan"):
        explanation(PUBLIC_DATA / "cases/logs/nan_litert.log", as_json=True)
