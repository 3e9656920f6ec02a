"""How the build step grows with a graph's nodes: converting a model, and finding its own error.

python benchmarks/quantize_scale.py [--nodes 300 3000] [--chains dense conv] [--schemes u8 w4]

Each cell is the CPU time of one build in this process, with the SNR that it found. Below 20 dB
a build also searches for the cause, which takes about as long again. So compare like with like.
"""

import argparse
import contextlib
import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from npubench.errors import CellError
from npubench.models.graph.builder import Builder
from npubench.specs import WorkloadSpec
from npubench.worker.build import build_model
from npubench.worker.jobs import BuildJob, PrepareJob
from npubench.worker.prepare import prepare_workload

WIDTH = 32
Noise = Callable[..., np.ndarray]


def mixing(noise: Noise) -> np.ndarray:
    """Weights under which a signal neither dies nor overflows in thousands of layers."""
    return 0.9 * np.eye(WIDTH, dtype=np.float32) + noise(WIDTH, WIDTH) / 100


def dense(op: Callable[..., str], x: str, noise: Noise) -> str:
    return op("Relu", op("Add", op("MatMul", x, mixing(noise)), noise(WIDTH)))


def conv(op: Callable[..., str], x: str, noise: Noise) -> str:
    return op("Relu", op("Conv", x, mixing(noise)[..., None], noise(WIDTH)))


def elementwise(op: Callable[..., str], x: str, noise: Noise) -> str:
    return op("Tanh", op("Add", op("Mul", x, noise(WIDTH)), noise(WIDTH)))


def norms(op: Callable[..., str], x: str, noise: Noise) -> str:
    return op("LayerNormalization", op("Softmax", x), noise(WIDTH), noise(WIDTH))


CHAINS = {layer.__name__: layer for layer in (dense, conv, elementwise, norms)}


def write_chain(path: Path, kind: str, nodes: int) -> None:
    rng, builder = np.random.default_rng(0), Builder(onnx.GraphProto(name=kind))
    x = builder.input("x", (1, WIDTH, WIDTH))
    while len(builder.graph.node) < nodes:
        x = CHAINS[kind](builder.op, x, lambda *shape: rng.standard_normal(shape, np.float32))
    builder.output(x, (1, WIDTH, WIDTH))
    onnx.save(builder.model(21), path)


def builds(kind: str, nodes: int, schemes: list[str]) -> dict[str, tuple[float, float | None]]:
    """Seconds and SNR, without the schemes that don't apply to this kind of chain."""
    folder, results = Path(tempfile.mkdtemp(dir=Path.cwd())), {}
    write_chain(file := folder / "chain.onnx", kind, nodes)
    (workload,) = prepare_workload(
        PrepareJob(spec=WorkloadSpec(name=kind, file=file), folder=folder)
    )
    for scheme in schemes:
        target = Path(tempfile.mkdtemp(dir=folder))
        job = BuildJob(scheme=scheme, workload=workload, workload_folder=folder, folder=target)
        with contextlib.suppress(CellError):
            began = time.process_time()
            *_, model = build_model(job)
            results[scheme] = time.process_time() - began, model.least_snr_db
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", nargs="+", type=int, default=[300, 3000, 10_000])
    parser.add_argument("--chains", nargs="+", choices=CHAINS, default=list(CHAINS))
    schemes = ["u8", "s8", "u8_io", "u8_per_channel", "a16w8", "a16w4", "dynamic", "w4", "fp16"]
    parser.add_argument("--schemes", nargs="+", default=schemes)
    asked = parser.parse_args()
    logging.disable(logging.WARNING)
    print(f"{'chain':12}{'scheme':16}" + "".join(f"{n:>19} nodes" for n in asked.nodes))
    for kind in asked.chains:
        # The first build pays for the imports.
        builds(kind, 10, asked.schemes)
        columns = [builds(kind, nodes, asked.schemes) for nodes in asked.nodes]
        for scheme in columns[0]:
            row = [column[scheme] for column in columns]
            cells = (f"{s:9.2f} s {s / row[0][0]:5.1f}x {db or 0:3.0f} dB" for s, db in row)
            print(f"{kind:12}{scheme:16}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main()
