import csv
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("ethosu")
pytest.importorskip("ai_edge_litert")

from helpers import normal, parse, plan_of, remedies_of, rows_of
from small_models import in_scheme, one_input, own_file, small_network

from npubench.analysis.imported_findings import findings_of
from npubench.analysis.wording import catalog as wording
from npubench.backends.catalog import BACKENDS
from npubench.errors import CellError, InputError
from npubench.importers.formats import read_file
from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.tflite.files import written_file
from npubench.models.workloads.load import load_draft
from npubench.specs import WorkloadSpec

VELA = BACKENDS["vela"]
ARM = {"name": "arm", "backend": "vela"}


def examined(path, graph, chip="ethos-u85-256", mode="Performance", **options):
    target = VELA.validate(chip, options)
    target = replace(target, options={**target.options, "optimise": mode})
    return VELA.examine(target, path, graph, path.parent / f"{chip}-{mode}").findings()


def as_own(file):
    draft = load_draft(WorkloadSpec(name=file.name, file=file))
    draft.write_weights(Path.cwd())
    return Path.cwd() / "model.onnx", Graph(draft.model)


def test_our_figures_are_those_of_vela_run_directly(own_folder):
    path, graph, _ = in_scheme(small_network(), "u8", own_folder)
    check = examined(path, graph, "ethos-u65-256", "Size")
    arguments = ["--accelerator-config=ethos-u65-256", "--config=Arm/vela.ini", "--optimise=Size"]
    arguments += ["--system-config=Ethos_U65_High_End", "--memory-mode=Dedicated_Sram_384KB"]
    arguments += ["--verbose-performance", "--show-cpu-operations"]
    program = [sys.executable, "-m", "ethosu.vela", written_file(path, integer_edges=True)]
    console = subprocess.run([*program, *arguments], capture_output=True, text=True).stdout
    (summary,), layers = (
        list(csv.DictReader(next(Path("output").glob(pattern)).read_text().splitlines()))
        for pattern in ("*summary*.csv", "*per-layer.csv")
    )
    assert check.evidence == check.profile.evidence == "compiled"
    assert check.estimate.ms == pytest.approx(1000 * float(summary["inference_time"]))
    assert check.estimate.cycles == int(summary["cycles_total"])
    assert check.estimate.macs == int(summary["nn_macs"])
    assert check.weights_bytes == int(summary["total_npu_encoded_weights"])
    assert check.cpu_ops == 0
    assert check.device_ops == int(re.search(r"NPU operators = (\d+)", console)[1])
    assert [area.name for area in check.memory] == ["SRAM", "DRAM"]
    for area in check.memory:
        key = area.name.lower()
        assert area.used_bytes == 1024 * float(summary[f"{key}_memory_used"])
        assert area.read_bytes + area.write_bytes == int(summary[f"{key}_total_bytes"])
        assert area.fits
    ours = [(layer.name, layer.cost, layer.macs) for layer in check.profile.operators]
    direct = [(row["Name"], int(row["Op Cycles"]), int(row["MAC Count"])) for row in layers]
    # Vela numbers its own layers, as in #24, with a counter that earlier tests have advanced.
    assert [(name.partition("#")[0], *rest) for name, *rest in ours] == [
        (name.partition("#")[0], *rest) for name, *rest in direct
    ]
    times = [layer.estimate_ms for layer in check.profile.operators]
    assert sum(times) == pytest.approx(check.estimate.ms, rel=0.01)


def test_the_original_matmul_takes_about_72_ms_and_overflows_a_u55(own_folder):
    model = load_draft(WorkloadSpec(name="matmul")).model
    path, graph, _ = in_scheme(model, "u8_io", own_folder)
    assert examined(path, graph).estimate.ms == pytest.approx(71.8, rel=0.02)
    check = examined(*as_own(written_file(path, integer_edges=True)), "ethos-u55-128")
    assert not check.memory[0].fits
    assert re.match(r"It does not fit: it needs \d\d,\d{3} KiB of SRAM", check.remarks[0])


def test_size_mode_and_the_systems_sizes_reach_the_compiler(own_folder):
    path, graph, _ = in_scheme(small_network(), "a16w8", own_folder)
    fast, small = (examined(path, graph, "ethos-u55-64", mode) for mode in ("Performance", "Size"))
    assert small.memory[0].used_bytes < fast.memory[0].used_bytes
    assert fast.precision == "int16xint8"
    tight = examined(path, graph, "ethos-u55-32", arena_cache_size="2048", flash_size="1024")
    assert [(area.capacity_bytes, area.fits) for area in tight.memory] == [
        (2048, False),
        (1024, False),
    ]
    shared, alone = (
        examined(path, graph, chip, "Size", memory_mode=mode)
        for chip, mode in (("ethos-u55-128", "Shared_Sram"), ("ethos-u55-256", "Sram_Only"))
    )
    (sram,) = alone.memory
    assert sram.used_bytes >= shared.memory[0].used_bytes + alone.weights_bytes


def test_a_study_gives_estimates_and_withholds_them_on_any_fallback(tmp_path):
    own_file(tmp_path, "float_edges.tflite", "s8", integer_edges=False)
    sweeps = [
        {"workload": "conv", "params": {"height": 8, "width": 8}, "schemes": ["u8"]},
        {"model": str(tmp_path / "*.tflite")},
    ]
    conv, edges = rows_of(sweeps, [ARM])
    assert (conv.status, conv.evidence, conv.mode) == ("ok", "compiled", "Performance")
    assert (conv.estimate_for, conv.cpu_ops, conv.precision) == ("ethos-u85-256", 0, "int8")
    assert conv.estimate_ms > 0
    assert conv.snr_db > 30
    assert "LiteRT's reference kernels" in conv.reason
    assert (edges.status, edges.cpu_ops) == ("fallback", 2)
    assert re.search(r"QUANTIZE '.*': .*Float32", edges.reason)
    assert "quantize the model" not in edges.reason
    for unknown in (conv.latency_ms, edges.estimate_ms, edges.snr_db):
        assert pd.isna(unknown)


def test_a_float_file_falls_wholly_to_the_cpu_and_gets_no_zero(own_folder):
    file = own_file(own_folder, "float.tflite", "fp32", integer_edges=False)
    path, graph = as_own(file)
    check = examined(path, graph)
    assert (check.device_ops, check.cpu_ops) == (0, len(graph.nodes))
    assert "CONV_2D" in {operator.op_type for operator in check.operators}
    assert (check.estimate.ms, check.estimate.cycles, check.profile) == (None, None, None)


def test_a_float_file_is_told_to_quantize_by_bench_and_by_explain(own_folder):
    file = own_file(own_folder, "float.tflite", "fp32", integer_edges=False)
    (row,) = rows_of([{"model": str(file)}], [ARM])
    assert row.status == "fallback"
    assert "quantize the model to int8" in row.reason
    program = [sys.executable, "-m", "ethosu.vela", file, "--verbose-performance"]
    Path("vela.log").write_bytes(subprocess.run(program, capture_output=True).stdout)
    summary, layers = (next(Path("output").glob(f"*{kind}*.csv")) for kind in ("summary", "layer"))
    for output in (Path("vela.log"), summary, layers):
        (finding,) = findings_of(read_file(output))
        assert "quantize the model to int8" in wording.advice(finding)
        assert ("because it computes in floats" in wording.detail(finding)) == (
            output.suffix == ".log"
        )


def test_vela_takes_a_transposed_conv_of_stride_2_and_says_why_not_3(tmp_path):
    for stride in (2, 3):
        body = f"y = ConvTranspose<strides = [{stride}, {stride}], pads = [2, 2, 2, 2]>(x, w)"
        model = one_input(body, (1, 3, 4, 4), w=normal(3, 2, 5, 5))
        files.write_model(model, tmp_path / f"stride{stride}.onnx")
    sweep = {"model": str(tmp_path / "stride*.onnx"), "schemes": "s8"}
    taken, refused = rows_of([sweep], [ARM | {"chip": "ethos-u55-128"}])
    assert (taken.status, taken.cpu_ops) == ("ok", 0)
    assert taken.estimate_ms > 0
    assert (refused.status, refused.cpu_ops) == ("fallback", 1)
    assert re.search(r"TRANSPOSE_CONV '.*': stride out of range: \(3,3\)", refused.reason)


def test_a_model_with_no_work_gets_no_zero(own_folder):
    body = "q = QuantizeLinear(x, s) d = DequantizeLinear(q, s) y = Identity(d)"
    path = own_folder / "model.onnx"
    files.write_model(one_input(body, (4, 4), s=np.float32(0.1)), path)
    assert examined(path, Graph(files.read_model(path))).estimate.ms != 0


def test_a_float_scheme_is_unsupported_with_the_scheme_to_use(own_folder):
    path, graph, _ = in_scheme(small_network(), "fp32", own_folder)
    with pytest.raises(CellError) as caught:
        examined(path, graph)
    assert remedies_of(caught.value.finding) == [("schemes", "s8"), ("schemes", "a16w8")]
    assert caught.value.status == "unsupported"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"chip": "ethos-u85-265"}, "Did you mean 'ethos-u85-256'"),
        (
            {"chip": "ethos-u55-128", "options": {"system_config": "Ethos_U85_SYS_DRAM_Mid"}},
            "Choose from: Ethos_U55_High_End_Embedded",
        ),
        (
            {"chip": "ethos-u55-128", "options": {"memory_mode": "Dedicated_Sram_384KB"}},
            "has only flash",
        ),
        ({"options": {"memory_mode": "Dedicated_Sram"}}, "needs its size"),
        ({"options": {"arena_cache_size": "384KB"}}, "in bytes"),
        ({"options": {"optimise": "Size"}}, "under `modes`"),
        ({"modes": ["burst"]}, "Performance, Size"),
    ],
)
def test_what_vela_would_take_in_silence_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        plan_of([{"workload": "conv"}], [ARM | settings])


def test_a_missing_extra_is_unavailable_with_the_cure(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ethosu", None)
    with pytest.raises(CellError, match=r'pip install "\.\[ethos\]"') as caught:
        VELA.probe(VELA.validate(None, {}), tmp_path)
    assert caught.value.status == "unavailable"


def test_the_compiler_plans_for_the_sram_that_the_fit_is_judged_against(own_folder):
    graph = """g (float[1, 8, 256, 256] x) => (float[1, 8, 256, 256] y) {
        wide = Conv<pads = [1, 1, 1, 1]>(x, w) y = Conv<pads = [1, 1, 1, 1]>(wide, v) }"""
    model = parse(graph, w=normal(96, 8, 3, 3), v=normal(8, 96, 3, 3))
    path, graph, _ = in_scheme(model, "u8_io", own_folder)
    roomy = examined(path, graph, "ethos-u55-128", arena_cache_size=str(64 << 20))
    assert roomy.memory[0].used_bytes > 4 << 20
    assert examined(path, graph, "ethos-u55-128").memory[0].fits
