"""Seeded property tests: whatever a reader is given, it answers or names the fault."""

import contextlib
import io
import json
import re
from dataclasses import asdict
from pathlib import Path

import numpy as np
import profile_samples
import pytest
import yaml
from helpers import ROOT, dense, plan_document
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from npubench.analysis.imported_findings import findings_of
from npubench.backends.cpu import modes
from npubench.commands.compare.changes import compare
from npubench.commands.compare.folder import read_folder
from npubench.commands.export import read_export
from npubench.config import scenarios
from npubench.config.document import read_document
from npubench.config.schema import parse_config
from npubench.errors import CellError, InputError
from npubench.importers.formats import read_file
from npubench.models.graph.shapes import Tensor
from npubench.models.tflite import sample
from npubench.models.workloads.arrays import Wanted, read_samples
from npubench.planning.contents import read_contents
from npubench.specs import WorkloadSpec
from npubench.store import store
from npubench.store.records import Check, Round

EXAMPLES = 60
seeded = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
STORES = ROOT / "tests/store"
STUDY = """\
name: demo
sweeps:
  - &one {workload: matmul, params: {k: [64, 128]}, schemes: [fp32, u8], scenarios: paced_5ms}
  - <<: *one
    params: {k: 8}
    ladder: [{label: "a step", scheme: u8, mode: single}]
devices:
  - {name: cpu, backend: cpu, modes: [single, cores_0-1], peak_gops: {fp32: 1.5}}
imported: {source: x, latency_ms: 3, macs: 3.4e9}
timing: {rounds: 2, max_seconds: 0.5}
energy: true
"""
TRACE = json.dumps(
    [
        {"cat": "Node", "name": "a_kernel_time", "dur": 5, "ts": 2, "ph": "X"}
        | {"args": {"op_name": "Add", "provider": "CPUExecutionProvider"}},
        {"cat": "Session", "name": "model_run", "dur": 9, "ts": 1, "ph": "X", "args": {}},
    ]
    * 3
)
PROFILES = {n: t for n, t in vars(profile_samples).items() if n.isupper() and n != "COMPILE"}
ODD_WORDS = ["", "0", "-1", "1e999", "nan", "9" * 30, "null", "[]", "{}", '"', "é", "\n", "²", "~"]


@st.composite
def reworded(draw, text):
    """The text with a few of its words or marks replaced, dropped or doubled, and perhaps cut."""
    parts = re.findall(r"[\w.]+|\W", text)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(parts) - 1))
        parts[at] = draw(st.sampled_from([*ODD_WORDS, parts[at] * 2, parts[at - 2]]))
    return "".join(parts[: draw(st.none() | st.integers(0, len(parts)))])


@st.composite
def corrupted(draw, data):
    changed = bytearray(data)
    for _ in range(draw(st.integers(1, 4))):
        changed[draw(st.integers(0, len(data) - 1))] = draw(st.integers(0, 255))
    return bytes(changed[: draw(st.none() | st.integers(0, len(data)))])


def written(name, content):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@settings(seeded, max_examples=5 * EXAMPLES)
@given(reworded(STUDY) | corrupted(STUDY.encode()))
def test_any_study_file_plans_or_is_refused_by_name(text):
    try:
        plan = plan_document(read_document(written("fuzz.yaml", text)))
    except InputError as error:
        assert "fuzz.yaml" in str(error)
    else:
        assert plan.cells


@seeded
@given(
    rounds=st.integers(1, 1000),
    label=st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1),
    upper=st.booleans(),
    flow=st.booleans(),
    quote=st.sampled_from([None, "'", '"']),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_a_study_says_what_was_written_in_any_style(
    rounds, label, upper, flow, quote, encoding, line_end
):
    sweeps, timing = ("SWEEPS", "Timing") if upper else ("sweeps", "timing")
    study = {sweeps: {"workload": "matmul", "ladder": {"label": label}}, timing: {"rounds": rounds}}
    text = yaml.safe_dump(study, default_flow_style=flow, default_style=quote, allow_unicode=True)
    config = parse_config(
        read_document(written("fuzz.yaml", text.replace("\n", line_end).encode(encoding)))
    )
    assert config.timing.rounds == rounds
    assert config.sweeps[0].ladder[0].label == label or label in ("~", "null")


@pytest.mark.parametrize("name", [*PROFILES, "TRACE"])
@seeded
@given(data=st.data())
def test_any_profile_gives_sane_figures_or_is_refused(name, data):
    text = data.draw(reworded(PROFILES.get(name, TRACE)))
    with contextlib.suppress(InputError):
        reading = read_file(written("fuzz.txt", text))
        json.dumps([asdict(reading), *map(asdict, findings_of(reading))], allow_nan=False)
        figures = reading.latency_ms, reading.estimate_ms, reading.cpu_ops, reading.device_ops
        assert all(figure is None or figure >= 0 for figure in figures)


@pytest.mark.parametrize(
    ("parse", "example"),
    [
        (modes.validate, "cores_0-3+6_threads_2"),
        (lambda text: scenarios.parse(text).name, "paced_1.5s"),
    ],
)
@seeded
@given(data=st.data())
def test_a_mode_or_a_scenario_settles_once_and_for_all(parse, example, data):
    text = data.draw(reworded(example.replace("_", " _ ")) | st.text(max_size=9)).replace(" ", "")
    try:
        settled = parse(text)
    except InputError:
        return
    assert parse(settled) == settled


@pytest.mark.parametrize(("folder", "kind"), [("checks", Check), ("rounds", Round)])
@seeded
@given(data=st.data())
def test_any_record_is_whole_or_known_to_be_damaged(folder, kind, data):
    text = min((p.read_text() for p in (STORES / "format-1/store" / folder).iterdir()), key=len)
    with contextlib.suppress(InputError):
        record = store.decoded(data.draw(reworded(text)).encode(), kind, "record")
        assert record.failure or record.is_whole


@seeded
@given(corrupted((STORES / "format-1-export.zip").read_bytes()))
def test_a_corrupted_archive_is_refused_or_unchanged(data):
    with contextlib.suppress(InputError):
        found = read_export(written("fuzz.zip", data))
        assert found == read_export(STORES / "format-1-export.zip")


@seeded
@given(reworded((STORES / "format-1/summary.csv").read_text()))
def test_any_summary_is_compared_or_refused(text):
    with contextlib.suppress(InputError):
        changed = read_folder(written("fuzz/summary.csv", text).parent)
        assert compare(read_folder(STORES / "format-1"), changed, 10, 1).cells <= 6


@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
@seeded
@given(data=st.data())
def test_any_model_file_has_a_signature_or_a_reason(suffix, data):
    whole = (
        dense("2").SerializeToString()
        if suffix == ".onnx"
        else sample.write_sample(Path()).read_bytes()
    )
    # The weights between the two ends can't upset a reader.
    head, tail = (data.draw(corrupted(part)) for part in (whole[:150], whole[-150:]))
    found = read_contents(
        written(f"fuzz{suffix}", head + whole[150:-150] + tail), WorkloadSpec(name="")
    )
    assert found.digest or found.failure.reason


@pytest.mark.parametrize("suffix", [".npy", ".npz"])
@seeded
@given(data=st.data())
def test_any_array_file_fits_the_model_or_is_refused(suffix, data):
    saved = io.BytesIO()
    (np.save if suffix == ".npy" else np.savez)(saved, np.ones((2, 3), np.float32))
    path = written(f"fuzz{suffix}", data.draw(corrupted(saved.getvalue())))
    with contextlib.suppress(CellError):
        feeds = [
            one.feed for one in read_samples((path,), {"x": Wanted(Tensor("float32", 32, (2, 3)))})
        ]
        assert all(feed["x"].shape == (2, 3) for feed in feeds)
