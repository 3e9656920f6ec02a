"""What a prediction costs, against a bare compile.

python benchmarks/prediction_cost.py [--pairs N]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BENCH = "bench resnet50 --scheme u8_io --device qnn --compile-only"
_NPUBENCH = "from npubench.cli.main import main; main()"
_BARE = """
import sys, onnxruntime as ort, onnxruntime_qnn as qnn
ort.register_execution_provider_library(qnn.get_ep_name(), qnn.get_library_path())
devices = [device for device in ort.get_ep_devices() if device.ep_name == qnn.get_ep_name()]
settings = {"backend_path": qnn.get_qnn_htp_path(), "soc_model": "52", "vtcm_mb": "8"}
settings |= {"profiling_level": "basic", "profiling_file_path": "profile.csv"}
options = ort.SessionOptions()
options.add_provider_for_devices(devices[:1], settings)
ort.InferenceSession(sys.argv[1], options)
"""


def seconds(folder: Path, *arguments: object) -> float:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - start


def one_pair(folder: Path) -> dict[str, float]:
    found = {"from nothing": seconds(folder, "-c", _NPUBENCH, *BENCH.split())}
    (model,) = folder.glob("results/store/models/*/model.onnx")
    found["bare compile"] = seconds(folder, "-c", _BARE, model)
    for check in folder.glob("results/store/checks/*.json"):
        check.unlink()
    found["with the model built"] = seconds(folder, "-c", _NPUBENCH, *BENCH.split())
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    pairs = []
    for _ in range(parser.parse_args().pairs):
        with tempfile.TemporaryDirectory() as folder:
            pairs.append(one_pair(Path(folder)))
    for name in pairs[0]:
        print(f"{name}: {statistics.median(pair[name] for pair in pairs):.1f} s")
    for name in ("from nothing", "with the model built"):
        ratios = [pair[name] / pair["bare compile"] for pair in pairs]
        span = f"{min(ratios):.1f} to {max(ratios):.1f}"
        print(f"{name}: {statistics.median(ratios):.1f} compiles ({span})")


if __name__ == "__main__":
    main()
