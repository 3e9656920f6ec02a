"""What the check does on any backend: how many samples it runs, and what it logs."""

import importlib.util
import logging
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import dense, needs_qnn, normal, save

from npubench.backends.catalog import BACKENDS
from npubench.backends.cpu.examine import CpuExamination
from npubench.backends.options import require_unchanged
from npubench.errors import CellError
from npubench.specs import Sampling, WorkloadSpec
from npubench.worker import timing
from npubench.worker.accuracy import layer_errors, order
from npubench.worker.build import build_model
from npubench.worker.check import check_model
from npubench.worker.jobs import BuildJob, CheckJob, PrepareJob, RoundJob
from npubench.worker.prepare import prepare_workload

CPU = BACKENDS["cpu"].validate(None, {})
_CHECK_WITHOUT_RUNNING = """
import importlib, pathlib, pickle, sys
import npubench
from npubench.worker.check import check_model
module, name = sys.argv[1].split(":")
del getattr(importlib.import_module(module), name).run
records = list(check_model(pickle.load(sys.stdin.buffer)))
pathlib.Path("records").write_bytes(pickle.dumps(records))
"""


def check_job(folder, scheme="as_is", target=CPU, samples=1, **limit):
    np.save(folder / "x.npy", normal(samples, 4, 32))
    save(folder / "m.onnx", dense())
    spec = WorkloadSpec(name="m", file=folder / "m.onnx", inputs=(folder / "x.npy",))
    source, built = folder / "workload", folder / "model"
    source.mkdir()
    built.mkdir()
    (workload,) = prepare_workload(PrepareJob(spec=spec, folder=source, **limit))
    shared = {"workload": workload, "workload_folder": source}
    *_, model = build_model(BuildJob(scheme=scheme, folder=built, **shared))
    return CheckJob(target=target, model=model, model_folder=built, **shared, **limit)


@pytest.mark.parametrize(
    ("limit", "kept", "words"),
    [
        ({}, 12, "x.npy"),
        ({"max_samples": 10}, 10, "the first 10 samples of x.npy"),
        ({"max_samples": 12}, 12, "x.npy"),
        ({"max_samples": 99}, 12, "x.npy"),
    ],
)
def test_the_job_says_how_many_samples_are_kept(limit, kept, words, own_folder):
    job = check_job(own_folder, samples=12, **limit)
    assert (job.workload.samples, job.workload.inputs_from) == (kept, words)
    assert [check.samples for check in check_model(job)] == [kept, kept]


def test_a_check_runs_no_more_samples_than_its_limit(own_folder, monkeypatch):
    job, feeds, run = check_job(own_folder, samples=5), [], CpuExamination.run
    monkeypatch.setattr(CpuExamination, "run", lambda e, feed: feeds.append(feed) or run(e, feed))
    *_, check = check_model(replace(job, max_samples=2))
    assert (check.samples, check.compile_only, check.evidence) == (2, False, "measured")
    np.testing.assert_array_equal([feed["x"] for feed in feeds], normal(5, 4, 32)[:2])


def test_a_slow_device_runs_the_samples_that_it_has_time_for(own_folder):
    *_, check = check_model(replace(check_job(own_folder, samples=12), limit_s=0))
    assert (check.samples, check.samples_left) == (1, 11)


def needs(module):
    return pytest.mark.skipif(importlib.util.find_spec(module) is None, reason=f"no {module}")


@pytest.mark.parametrize(
    ("backend", "examination", "precision", "estimated"),
    [
        ("cpu", "cpu.examine:CpuExamination", "int8", False),
        ("ort", "providers.examine:ProviderExamination", None, False),
        pytest.param("qnn", "qnn.examine:QnnExamination", "int8", True, marks=needs_qnn),
        pytest.param("vela", "vela.examine:VelaExamination", "int8", True, marks=needs("ethosu")),
        pytest.param(
            "litert",
            "litert.examine:LiteRtExamination",
            "int8",
            False,
            marks=needs("ai_edge_litert"),
        ),
    ],
)
def test_with_no_samples_a_check_only_compiles(
    backend, examination, precision, estimated, own_folder
):
    options = {"provider": "CPU"} if backend == "ort" else {}
    target = BACKENDS[backend].validate("x_elite" if backend == "qnn" else None, options)
    job = replace(check_job(own_folder, "u8", target), max_samples=0)
    program = [sys.executable, "-c", _CHECK_WITHOUT_RUNNING, f"npubench.backends.{examination}"]
    with (own_folder / "log").open("a+b") as log:
        subprocess.run(program, input=pickle.dumps(job), stdout=log, stderr=log, check=True)
    *_, check = pickle.loads((own_folder / "records").read_bytes())
    assert (check.compile_only, check.evidence, check.samples) == (True, "compiled", 0)
    assert (check.precision, check.accuracy) == (precision, None)
    assert check.operators
    assert bool(check.estimate and check.estimate.ms) == estimated
    assert (check.traffic is not None) == (backend == "qnn")


def test_a_library_replaced_after_planning_is_neither_checked_nor_timed(own_folder):
    library = own_folder / "ep.so"
    library.write_text("one")
    job = check_job(own_folder, target=BACKENDS["ort"].validate(None, {"library": str(library)}))
    require_unchanged(job.target)
    library.write_text("two")
    timed = RoundJob(checked=job, mode="default", sampling=Sampling(), device_nodes=0)
    for step in (lambda: next(check_model(job)), lambda: timing.load(timed)):
        with pytest.raises(CellError, match=r"ep\.so is not the one") as caught:
            step()
        assert caught.value.transient


def test_an_optional_step_that_fails_is_logged_and_the_result_stands(
    own_folder, monkeypatch, caplog
):
    def broken(*_):
        raise ValueError("planted")

    monkeypatch.setattr(order, "record", broken)
    monkeypatch.setattr(layer_errors, "trace", broken)
    monkeypatch.setattr(CpuExamination, "run", lambda *_: [np.zeros((4, 32), np.float32)])
    with caplog.at_level(logging.WARNING, "npubench"):
        *_, check = check_model(check_job(own_folder, "fp16"))
    assert check.accuracy.snr_db < 1
    logged = [r for r in caplog.records if r.name.startswith("npubench")]
    assert [str(record.exc_info[1]) for record in logged] == ["planted"] * 3


def test_only_a_mode_that_is_compiled_changes_the_target():
    vela = BACKENDS["vela"]
    assert vela.in_mode(vela.validate(None, {}), "Size").options == {"optimise": "Size"}
    assert vela.in_mode(vela.validate(None, {}), None).options == {}
    assert BACKENDS["cpu"].in_mode(CPU, "single") == CPU
