"""The tuned CPU set-ups against other ways to run the original MatMul, interleaved.

pip install --no-deps openvino    # with its dependencies it would bring a telemetry package
python benchmarks/cpu_peers.py [FOLDER TO TUNE IN]
"""

import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from npubench.analysis.latency import median_interval
from npubench.models.graph import files
from npubench.models.workloads.load import load_draft
from npubench.specs import WorkloadSpec

ROUNDS = 12
TUNED = {"tuned": [], "tuned-fp32": ["--scheme", "fp32"]}

_LOOP = """
import statistics, time
import numpy as np
rng = np.random.default_rng(7528840384)
a = rng.random((1, 6, 1500, 256)).astype(np.float32) * 0.2
b = rng.random((1, 6, 256, 1500)).astype(np.float32) * 0.2
{setup}
times = []
for _ in range(20):
    start = time.perf_counter()
    {call}
    times.append(time.perf_counter() - start)
print(f"Median: {{1000 * statistics.median(times)}} ms")
"""
# The median is kinder to the original than its own mean, which held the first run.
_ORIGINAL = _LOOP.format(
    setup="import onnxruntime; session = onnxruntime.InferenceSession('float.onnx')",
    call="session.run(None, {'a': a, 'b': b})",
)
_NUMPY = _LOOP.format(setup="y = np.empty((1, 6, 1500, 1500), 'f')", call="np.matmul(a, b, out=y)")


def main(folder: Path) -> None:
    tools = Path(sys.executable).parent
    for name, flags in TUNED.items():
        if not (folder / f"results/{name}/winner/run.py").exists():
            tune = [str(tools / "npubench"), "tune", "matmul", "--device", "cpu", "--name", name]
            subprocess.run([*tune, *flags], cwd=folder, check=True)
    files.write_model(load_draft(WorkloadSpec(name="matmul")).model, folder / "float.onnx")
    peers = {
        "original loop": [sys.executable, "-c", _ORIGINAL],
        "numpy": [sys.executable, "-c", _NUMPY],
    }
    if openvino := shutil.which("benchmark_app", path=tools):
        flags = ["-hint", "latency", "-api", "sync", "-niter", "20", "-infer_precision", "f32"]
        peers["OpenVINO"] = [openvino, "-m", "float.onnx", "-d", "CPU", *flags]
    else:
        print("OpenVINO is not installed, and is left out.")
    commands = peers | {name: [sys.executable, f"results/{name}/winner/run.py"] for name in TUNED}

    # Set on some machines for old builds of OpenBLAS, and a handicap for numpy's current one.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    times: dict[str, list[float]] = {name: [] for name in commands}
    for number in range(ROUNDS):
        for name in random.Random(number).sample(list(commands), len(commands)):
            text = subprocess.check_output(commands[name], cwd=folder, env=environment, text=True)
            times[name] += map(float, re.findall(r"Median.*?:\s+([\d.]+) ms", text))
    fastest = min(peers, key=lambda name: statistics.median(times[name]))
    print(f"{'':14} {'ms':>6}  speed against {fastest}, by paired rounds (95% interval)")
    for name, own in times.items():
        ratios = [theirs / ours for theirs, ours in zip(times[fastest], own, strict=True)]
        low, high = median_interval(ratios)
        speed = f"{statistics.median(ratios):.2f}x ({low:.2f} to {high:.2f})"
        print(f"{name:14} {statistics.median(own):6.1f}  {speed}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
