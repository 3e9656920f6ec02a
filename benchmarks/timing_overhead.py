"""Our median against that of a bare loop over bound buffers.

All run in fresh processes, in a new order each time. Ours is a whole default round, once alone and
once interleaved with a twin. The bare loop reads the clock once around each batch of runs.

python benchmarks/timing_overhead.py [REPEATS]
"""

import contextlib
import random
import statistics
import subprocess
import sys
import tempfile

from in_process import results_of, run_until

from npubench.analysis import latency
from npubench.hardware import machine
from npubench.store.store import Store
from npubench.workflow.context import check_job

MATMUL = {"workload": "matmul", "params": {"batch": 1, "m": 512, "n": 512, "k": 512}}
# The sweep, the mode, and the runs in one of the bare loop's batches.
CASES = ((MATMUL, "single", 1), (MATMUL, "all", 1), ({"workload": "dispatch"}, "single", 20))
BARE = """
import statistics, sys, time
import numpy as np, onnxruntime as ort
model, inputs, threads, batch = sys.argv[1:]
options = ort.SessionOptions()
options.intra_op_num_threads = int(threads)
session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
binding, arrays = session.io_binding(), list(np.load(inputs).values())
for port, array in zip(session.get_inputs(), arrays):
    binding.bind_cpu_input(port.name, array)
for port in session.get_outputs():
    binding.bind_output(port.name)
run, runs, times = session.run_with_iobinding, range(int(batch)), []
end = time.monotonic() + 1
while time.monotonic() < end:
    start = time.perf_counter_ns()
    for _ in runs:
        run(binding)
    times.append(time.perf_counter_ns() - start)
print(statistics.median(times[len(times) // 5 :]) / len(runs) / 1e6)
"""


def study_of(sweep: dict, mode: str, names: list[str]) -> dict:
    devices = [{"name": name, "backend": "cpu", "modes": mode} for name in names]
    return {"sweeps": [sweep], "devices": devices, "timing": {"rounds": 1}}


def ours(sweep: dict, mode: str, names: list[str]) -> float:
    plan = run_until("time", study_of(sweep, mode, names), "--forcerun", "time")
    return latency.time_of(results_of(plan).results[0])


def measure(sweep: dict, mode: str, batch: int, repeats: int) -> None:
    plan = run_until("check", study_of(sweep, mode, ["cpu"]))
    job = check_job(plan, Store(), plan.cells[0])
    threads = 1 if mode == "single" else machine.usable_cores()
    arguments = map(str, (job.model_file, job.workload_folder / "inputs-0.npz", threads, batch))
    command = [sys.executable, "-c", BARE, *arguments]
    ways = {
        "bare": lambda: float(subprocess.check_output(command)),
        "alone": lambda: ours(sweep, mode, ["cpu"]),
        "interleaved": lambda: ours(sweep, mode, ["one", "twin"]),
    }
    times = {name: [] for name in ways}
    for repeat in range(repeats):
        for name in random.Random(repeat).sample(list(ways), len(ways)):
            times[name].append(ways[name]())
    bare = times.pop("bare")
    for name, own in times.items():
        ratios = [a / b for a, b in zip(own, bare, strict=True)]
        ratio, (low, high) = statistics.median(ratios), latency.median_interval(ratios)
        bare_us = 1000 * statistics.median(bare)
        print(
            f"{sweep['workload']}, {mode}, {name}: {ratio:.3f}x ({low:.3f} to {high:.3f}) the bare "
            f"{bare_us:.1f} us, or {(ratio - 1) * bare_us:+.2f} us",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for case in CASES:
            measure(*case, int(sys.argv[1]) if len(sys.argv) > 1 else 25)
