"""How `npubench inspect` grows with a graph's nodes, and that it doesn't grow with its weights.

python benchmarks/inspect_scale.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

_MEASURED = """
import atexit, sys, psutil
from npubench.cli.main import main
def peak():
    memory = psutil.Process().memory_info()
    if sys.platform == "linux":
        return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    return getattr(memory, "peak_wset", memory.rss)
atexit.register(lambda: print(peak(), file=sys.stderr))
main()
"""


def chain(path: Path, nodes: int, width: int, rows: int | str) -> None:
    """Layers of MatMul and Relu, each with weights of its own."""
    steps, weights = [], []
    for index in range(nodes // 2):
        weights.append(numpy_helper.from_array(np.ones((width, width), np.float32), f"w{index}"))
        steps.append(helper.make_node("MatMul", [f"t{index}", f"w{index}"], [f"p{index}"]))
        steps.append(helper.make_node("Relu", [f"p{index}"], [f"t{index + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"t{index}", onnx.TensorProto.FLOAT, [rows, width])
        for index in (0, nodes // 2)
    )
    graph = helper.make_graph(steps, "chain", [first], [last], weights)
    onnx.save(
        helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 21)]), path
    )


def main(path: Path) -> None:
    print("  nodes  shapes   file MB  seconds  peak MB")
    sizes = [(nodes, 4, rows) for rows in (1, "open") for nodes in (1000, 10_000, 100_000)]
    for nodes, width, rows in [*sizes, (100, 2048, 1)]:
        chain(path, nodes, width, rows)
        start = time.perf_counter()
        command = [sys.executable, "-c", _MEASURED, "inspect", str(path), "--json"]
        peak = int(subprocess.run(command, capture_output=True, check=True).stderr)
        seconds, megabytes = time.perf_counter() - start, path.stat().st_size / 1e6
        shapes = "fixed" if rows == 1 else "open"
        print(f"{nodes:7}  {shapes:6} {megabytes:9.1f} {seconds:8.2f} {peak / 1e6:8.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "chain.onnx"))
