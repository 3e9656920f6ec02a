import codecs
import csv
import io
import itertools
import json

import onnxruntime as ort
import pytest
from helpers import PUBLIC_DATA, dense, needs_public_data, normal, save
from profile_samples import (
    COMPILE,
    HEADER,
    LOGCAT,
    NCNN,
    OLD_VELA_LAYERS,
    PERF_TEST,
    QHAS,
    QNN,
    REFUSED,
    TENGINE,
    VELA_CONSOLE,
    VELA_LAYERS,
    VELA_SUMMARY,
    VIEWER,
    VIEWER_TEXT,
    qnn_run,
)

from npubench.analysis.findings import shares
from npubench.analysis.imported_findings import findings_of
from npubench.analysis.wording import catalog as wording
from npubench.errors import InputError
from npubench.importers.formats import read_file

# The format, runs, latency, estimate, and operators on the device and on the CPU.
SAMPLES = [
    (QNN, ("qnn_profile", 3, 3.0, None, 2, None)),
    (VIEWER, ("qnn_profile", 1, 3.0, None, 1, None)),
    (HEADER + qnn_run(5000, 1, threads=0), ("qnn_profile", 1, None, None, 2, None)),
    (VELA_SUMMARY, ("vela_summary", None, None, 12.5, None, None)),
    (VELA_SUMMARY.replace("0.0125", "0.0"), ("vela_summary", None, None, None, 0, None)),
    (VELA_LAYERS, ("vela_layers", None, None, None, 2, 1)),
    (OLD_VELA_LAYERS, ("vela_layers", None, None, None, 1, None)),
    (VELA_CONSOLE, ("vela_console", None, None, 71.8, 7, 0)),
    (VELA_CONSOLE.replace("= 0 (", "= 2 ("), ("vela_console", None, None, None, 7, 2)),
    ("3/10 (30.0%) operations falling back to the CPU\n", ("vela_console", None, None, None, 7, 3)),
    (
        VELA_CONSOLE.replace("71.80", "0.00").replace("13.93", "250000.00"),
        ("vela_console", None, None, 0.004, 7, 0),
    ),
    (LOGCAT, ("litert_log", 50, 15.0, None, 10, 3)),
    (REFUSED, ("litert_log", None, None, None, 0, 31)),
    (LOGCAT.splitlines()[3], ("litert_log", None, None, None, 0, 5)),
    (LOGCAT.splitlines()[0], ("litert_log", None, None, None, None, None)),
    (
        "Replacing 4 node(s) with delegate (TfLiteGpuDelegateV2) node",
        ("litert_log", None, None, None, 4, None),
    ),
    (VIEWER_TEXT, ("qnn_viewer_text", None, 2.5, None, 1, None)),
    (QHAS, ("qnn_qhas", 1, 2.5, None, 2, None)),
    (PERF_TEST, ("ort_perf_test", 8, 12.5, None, None, None)),
    (TENGINE, ("tengine_log", 10, 90.62, None, None, None)),
    (NCNN, ("ncnn_log", 4, None, None, None, None)),
]


@pytest.mark.parametrize(("text", "expected"), SAMPLES, ids=[e[0] for _, e in SAMPLES])
def test_each_format_is_recognised_however_it_was_saved(read, text, expected):
    r = read(text)
    assert (r.format, r.runs, r.latency_ms, r.estimate_ms, r.device_ops, r.cpu_ops) == expected
    windows = text.replace("\n", "\r\n")
    for saved in (windows.encode("utf-16"), codecs.BOM_UTF8 + windows.encode()):
        assert read(saved) == r


@pytest.mark.parametrize("text", [QNN.replace(',"b"', ""), VIEWER, VELA_SUMMARY, VELA_LAYERS])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_spreadsheets_semicolons_and_decimal_commas_change_nothing(read, text, quoting):
    saved = io.StringIO()
    rows = ([cell.replace(".", ",") for cell in row] for row in csv.reader(text.splitlines()))
    csv.writer(saved, delimiter=";", quoting=quoting).writerows(rows)
    assert read(saved.getvalue()) == read(text)


@pytest.mark.parametrize("text", [QNN, VELA_SUMMARY, VELA_LAYERS, OLD_VELA_LAYERS])
def test_columns_may_come_in_any_order(read, text):
    text = text.replace(',"b"', "")
    rows = list(csv.reader(text.splitlines()))
    for shift, step in itertools.product(range(len(rows[0])), (1, -1)):
        moved = "".join(",".join((row[shift:] + row[:shift])[::step]) + "\n" for row in rows)
        assert read(moved) == read(text)


@pytest.mark.parametrize("name", ["a,b:OpId_1 (cycles)", '"a,b:OpId_1 (cycles)"'])
def test_a_name_with_a_comma_may_come_first(read, name):
    header = "Event Identifier,Time,Message,Event Level,Unit of Measurement\n"
    reading = read(f"{header}{name},7,NODE,SUB-EVENT,CYCLES\nQNN (execute) time,9,EXECUTE,ROOT,US")
    assert [(cost.name, cost.cost) for cost in reading.operators] == [("a,b", 7)]


def test_operators_with_no_name_keep_their_own_shares(read):
    names = ["NULL", "", ":OpId_4 (cycles)", "OpId_5 (cycles)", "NULL"]
    rows = [f"0,NODE,{n},CYCLES,BACKEND,SUB-EVENT,{name}\n" for n, name in enumerate(names, 1)]
    reading = read(HEADER + "".join(rows) + "0,EXECUTE,9,US,BACKEND,ROOT,QNN (execute) time")
    assert [(cost.name.removeprefix("unnamed "), cost.cost) for cost in reading.operators] == [
        ("operator 1", 1),
        ("operator 2", 2),
        ("OpId_4", 3),
        ("OpId_5", 4),
        ("operator 5", 5),
    ]
    assert read(VELA_LAYERS.replace("rescale", "")).operators[1].name == "unnamed Quantize 2"
    assert read(QHAS).operators[1].name == "unnamed Dequantize 2"


@pytest.mark.parametrize(
    "settings",
    [
        "Tengine benchmark:\n  loops:    10\n  threads:  4\n  cluster:  0\n",
        "loop_counts = 10\nnum_threads = 4\n",
        "num_threads: 4, loop_count: 10\n",
    ],
)
def test_a_benchmarks_loops_and_threads_hold_until_it_prints_others(read, settings):
    log = settings + TENGINE.partition("\n")[2]
    assert (read(log).runs, read(log).threads) == (10, 4)
    both = read(log + log.replace("4", "1"))
    assert (both.threads, [part.threads for part in both.parts]) == (None, [4, 1])


def test_qnn_shares_leave_out_the_first_run_and_earlier_sessions(read):
    expected = {"compute": 0.3, "conversion": 0.6, "io": 0.1}
    assert shares(read(QNN).operators) == pytest.approx(expected)
    appended = read(HEADER + qnn_run(1, 1) + QNN.removeprefix(HEADER))
    assert (appended.runs, shares(appended.operators)) == (3, pytest.approx(expected))
    assert shares(read(QNN.replace("/Conv_quant", "\nConv")).operators) == pytest.approx(expected)


def test_the_emulators_profile_gives_neither_time_nor_shares(read):
    reading = read(HEADER + qnn_run(5000, 60, threads=0))
    assert (reading.evidence, shares(reading.operators)) == ("emulated", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("name,age\nAda,36\n", "unknown format"),
        (b"\x89PNG\x00\xff", "unknown format"),
        (HEADER + COMPILE, "holds no run"),
        (HEADER + qnn_run(1, 1)[:150], "cut off"),
        (VELA_SUMMARY[:-30], "cut off"),
        (VELA_SUMMARY.replace("0.0125", "#VALUE!"), "inference_time is '#VALUE!'"),
        (VELA_LAYERS.replace("750.0", ""), "Op Cycles of Conv2D"),
        (VELA_LAYERS[:100], "cut off"),
        (VELA_CONSOLE[:60], "cut off"),
        ('[{"cat": "Session", "name": "model_lo', "cut off"),
        ("Replacing 10 out of 1", "cut off"),
        (TENGINE[:-8], "cut off"),
        (QHAS[:200], "cut off"),
        (QHAS.replace("4000", "9" * 400), "a table that can't be read"),
        (PERF_TEST[:-6], "cut off"),
        (VIEWER_TEXT.partition("Total")[0], "cut off"),
        (QNN.replace("Event Level", "Level"), "lacks the column 'Event Level'"),
    ],
)
def test_a_file_with_nothing_to_read_says_so(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_file_cut_after_whole_runs_keeps_those_and_says_so(read):
    reading = read(QNN[:-70])
    assert (reading.runs, reading.latency_ms) == (2, 2.0)
    assert any("cut off" in note for note in reading.notes)


def test_a_real_trace_is_read_in_any_layout(read, tmp_path):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = ort.InferenceSession(save(tmp_path / "m.onnx", dense()), options)
    for _ in range(200):
        session.run(None, {"x": normal(4, 32)})
    text = (tmp_path / session.end_profiling()).read_text()
    reading = read(text)
    assert (reading.format, reading.runs, reading.device_ops) == ("ort_trace", 200, 0)
    assert reading.cpu_ops == len(reading.operators) > 0
    assert read(json.dumps({"traceEvents": json.loads(text)}, indent=1)) == reading
    assert 0 < read(text[: len(text) // 2]).runs < 200


def test_a_trace_skips_the_first_run_and_counts_a_branch_once(read):
    def run(branch):
        def kernel(name, start, duration, provider="CPUExecutionProvider"):
            event = {"cat": "Node", "name": f"{name}_kernel_time", "ts": start, "dur": duration}
            return event | {"args": {"op_name": name, "provider": provider}}

        on_npu = kernel("Fused", 500, 5, "QNNExecutionProvider")
        return [
            kernel("Neg", 2, branch - 2),
            kernel("If", 1, branch),
            on_npu,
            {"name": "model_run", "dur": 600},
        ]

    reading = read(json.dumps(run(400) + run(10) + run(20)))
    assert [(c.op_type, c.cost, c.on_cpu) for c in reading.operators] == [
        ("If", 15, True),
        ("Fused", 5, False),
    ]
    fallback = next(f for f in findings_of(reading) if f.topic == "fallback")
    assert (fallback.get("cost_pct"), fallback.get("cost_of")) == (75, "time")


@needs_public_data
def test_the_published_profiles_get_their_shares_and_advice():
    def advice(name):
        reading = read_file(PUBLIC_DATA / "qnn-profiles" / name)
        assert reading.evidence == "imported"
        return {finding.topic: finding for finding in findings_of(reading)}

    float_io, integer_io = advice("npu_quant_profile.csv"), advice("npu_quant_io_profile.csv")
    assert next(iter(float_io)) == "conversion"
    assert float_io["conversion"].get("cost_pct") == pytest.approx(72.3, abs=0.05)
    assert float_io["compute"].get("cost_pct") == pytest.approx(21.4, abs=0.05)
    assert "u8_io" in wording.advice(float_io["conversion"])
    assert "conversion" not in integer_io
    assert integer_io["io"].get("cost_pct") == pytest.approx(41.1, abs=0.05)
    assert "same graph" in wording.advice(integer_io["io"])


@needs_public_data
def test_a_published_vela_summary():
    reading = read_file(next((PUBLIC_DATA / "vela").glob("*.csv")))
    assert (reading.estimate_ms, reading.macs) == (pytest.approx(38.365, abs=1e-3), 126_200_800)


def test_grouped_digits_and_pasted_spaces_change_nothing(read):
    assert read(VELA_LAYERS.replace("5000", '"5,000"')) == read(VELA_LAYERS)
    assert read("".join(f"7,{line}\n" for line in QNN.splitlines())) == read(QNN)
    assert read(QNN.replace(",4000,", ',"4,000",')) == read(QNN)
    assert read(QNN.replace(",4000,", ",4\xa0000,")) == read(QNN)
    assert read(VELA_CONSOLE.replace("Inference time", "Inference\xa0time")) == read(VELA_CONSOLE)


def test_a_count_of_threads_that_is_no_number_shows_no_emulator(read):
    reading = read(QNN.replace("4,COUNT", "n/a,COUNT"))
    assert (reading.evidence, reading.latency_ms) == ("imported", 3)
