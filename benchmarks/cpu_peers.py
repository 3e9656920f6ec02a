"""The default study's best CPU cell for the original MatMul, against other programs at their best.

pip install --no-deps openvino    # with its dependencies it would bring a telemetry package
python benchmarks/cpu_peers.py

Each program first tries every model that it can take, and keeps its fastest within the study's
gate. Those then alternate, each round in a fresh process. The processor's limit needs gcc and x86.

`u8s7_io` has not been tried on Arm.
"""

import contextlib
import importlib.util
import json
import math
import os
import pickle
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import yaml
from in_process import results_of, run_until

from npubench.analysis import latency, status
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.hardware import machine
from npubench.store.records import Round
from npubench.store.store import Store
from npubench.worker import jobs, protocol
from npubench.workflow.context import check_job

HERE = Path(__file__).resolve().parent
ROUNDS, ORIGINAL_K = 21, 256
# Only for the other programs, which may prefer them to those of the study.
MORE_SCHEMES = [
    {"name": "u8s8_io", "base": "u8_io", "weights": "s8"},
    {"name": "s8_io", "base": "s8", "symmetric": True, "edges": "integer"},
]

_PEER = """
import json, pickle, statistics, sys, time
import numpy as np
from npubench.worker import tensors
job = pickle.load(open(sys.argv[1], "rb"))
feed = tensors.encode(job.model.inputs, tensors.load(job.workload_folder, "inputs"))
{setup}
answer, = tensors.decode(job.model.outputs, None, [np.asarray(run())])
right, = tensors.load(job.workload_folder, "reference")
snr_db = 10 * np.log10(right.var() / max(np.mean((answer - right) ** 2), 1e-30))
del answer, right
times = []
for _ in range(30):
    start = time.perf_counter()
    run()
    times.append(time.perf_counter() - start)
print(json.dumps([1000 * statistics.median(times[10:]), float(snr_db)]))
"""
_NUMPY = """
a, b = feed.values()
y = a @ b
run = lambda: np.matmul(a, b, out=y)"""
_ORT = """
import onnxruntime
session = onnxruntime.InferenceSession(job.model_file)
run = lambda: session.run(None, feed)[0]"""
_OPENVINO = """
import openvino
settings = {{"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "{precision}"}}
request = openvino.Core().compile_model(job.model_file, "CPU", settings).create_infer_request()
run = lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]"""

# It returns milliseconds, and the ratio of signal to error in dB.
Contestant = Callable[[], tuple[float, float]]


def default_study() -> dict:
    """The CPU's cells of config.yaml, for the original's shape."""
    study = yaml.safe_load((HERE.parent / "config.yaml").read_bytes())
    sweeps = [
        sweep | {"params": sweep["params"] | {"k": ORIGINAL_K}, "devices": ["cpu"]}
        for sweep in study["sweeps"]
        if "cpu" in sweep.get("devices", ["cpu"])
    ]
    devices = [device for device in study["devices"] if device["backend"] == "cpu"]
    return {key: study[key] for key in ("timing", "accuracy")} | {
        "sweeps": sweeps,
        "devices": devices,
    }


def ours(study: dict) -> tuple[str, Contestant]:
    plan = run_until("time", study)
    found = results_of(plan)
    good = [result for result in found.results if status.status_of(result, found.gate) == "ok"]
    best = min(good, key=latency.time_of)
    entry = next(entry for entry in plan.cells if entry.cell == best.cell)
    checked, how = check_job(plan, Store(), entry), plan.settings.sampling
    job = jobs.RoundJob(checked=checked, mode=best.cell.mode, sampling=how, device_nodes=0)

    def one_round() -> tuple[float, float]:
        with Launcher() as launcher:
            timed, _ = launcher.run(Task(jobs.ROUND, job, 600, mode=protocol.MEASURING), Round)
        return statistics.median(timed.samples_ns) / 1e6, best.check.accuracy.snr_db

    return f"npubench, {best.cell.scheme}", one_round


def peer(setup: str, job: Path) -> Contestant:
    # Set on some machines for old builds of OpenBLAS, and a handicap for numpy's current one.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    command = [sys.executable, "-c", _PEER.format(setup=setup), job]
    return lambda: tuple(json.loads(subprocess.check_output(command, env=environment)))


def peers(study: dict) -> dict[str, dict[str, Contestant]]:
    """Each program's set-ups."""
    more = study["sweeps"][0] | {"schemes": [scheme["name"] for scheme in MORE_SCHEMES]}
    plan = run_until("check", study | {"schemes": MORE_SCHEMES, "sweeps": [*study["sweeps"], more]})
    files = {}
    for entry in plan.cells:
        files[entry.cell.scheme] = file = Path(f"{entry.cell.scheme}.pickle")
        file.write_bytes(pickle.dumps(check_job(plan, Store(), entry)))
    found = {
        "numpy": {"fp32": peer(_NUMPY, files["fp32"])},
        "ONNX Runtime": {scheme: peer(_ORT, file) for scheme, file in files.items()},
    }
    if importlib.util.find_spec("openvino") is None:
        print("OpenVINO is not installed, and is left out.")
        return found
    models = {(scheme, "f32"): file for scheme, file in files.items()}
    models |= {("fp32", precision): files["fp32"] for precision in ("bf16", "f16")}
    found["OpenVINO"] = {
        f"{scheme} with the hint {precision}": peer(_OPENVINO.format(precision=precision), file)
        for (scheme, precision), file in models.items()
    }
    return found


def best_of(program: str, setups: dict[str, Contestant], gate_db: float) -> tuple[str, Contestant]:
    times = {}
    for name, run in setups.items():
        ms, snr_db = min(run(), run())
        print(f"  {program}, {name}: {ms:.1f} ms, {snr_db:.0f} dB", flush=True)
        if snr_db >= gate_db:
            times[name] = ms
    name = min(times, key=times.get)
    return f"{program}, {name}", setups[name]


def limit_gops() -> float:
    """Of 8-bit multiply-adds, on all cores at once."""
    if not Path("limit").exists():
        subprocess.run(["gcc", "-O2", "-march=native", "-o", "limit", HERE / "limit.c"], check=True)
    cores = range(machine.usable_cores())
    runs = [subprocess.Popen(["./limit"], stdout=subprocess.PIPE) for _ in cores]
    return sum(float(run.communicate()[0]) for run in runs)


def main() -> None:
    study = default_study()
    own, one_round = ours(study)
    gate_db = study["accuracy"]["min_snr_db"]
    contestants = dict(best_of(*program, gate_db) for program in peers(study).items())
    contestants[own] = one_round
    times: dict[str, list[float]] = {name: [] for name in contestants}
    snrs_db, limits = {}, []
    for number in range(ROUNDS):
        for name in random.Random(number).sample(list(contestants), len(contestants)):
            ms, snrs_db[name] = contestants[name]()
            times[name].append(ms)
        limits.append(limit_gops())
    print(f"{'':42} {'ms':>6} {'dB':>4}  npubench's speed over it, by paired rounds (95% interval)")
    for name, theirs in times.items():
        ratios = [a / b for a, b in zip(theirs, times[own], strict=True)]
        low, high = latency.median_interval(ratios)
        speed = f"{statistics.median(ratios):.2f}x ({low:.2f} to {high:.2f})"
        print(f"{name:42} {statistics.median(theirs):6.1f} {snrs_db[name]:4.0f}  {speed}")
    sizes = study["sweeps"][0]["params"].values()
    gops, limit = (
        2 * math.prod(sizes) / statistics.median(times[own]) / 1e6,
        statistics.median(limits),
    )
    print(f"{gops:.0f} GOPS is {gops / limit:.0%} of the processor's limit of {limit:.0f}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()
