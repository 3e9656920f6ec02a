"""How `npubench inspect` grows with a graph's nodes, and that it doesn't grow with its weights.

python benchmarks/inspect_scale.py
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from command_cost import cost
from onnx import helper, numpy_helper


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
        seconds, peak = cost("inspect", path, "--json")
        megabytes = path.stat().st_size / 1e6
        shapes = "fixed" if rows == 1 else "open"
        print(f"{nodes:7}  {shapes:6} {megabytes:9.1f} {seconds:8.2f} {peak:8.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "chain.onnx"))
