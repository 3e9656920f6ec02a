"""The emulator's error on trained models, in the measure that Qualcomm publishes for its chip."""

import pkgutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from calibration.networks import MODEL_FILE, write_float
from calibration.vendors import QUALCOMM
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.store.records import Check

MODELS = Path(__file__).with_name("trained.yaml")
_CHIP, _TIMEOUT_S = "8elite", 900


@dataclass(frozen=True, kw_only=True)
class Emulated:
    """A row of psnr.csv."""

    model: str
    compiler: str
    # Infinite if no value differs.
    psnr_db: float


def listed() -> Mapping[str, Mapping[str, Any]]:
    return dict(yaml.safe_load(MODELS.read_bytes()))


def psnr_db(answers: Array, right: Array) -> float:
    """`right` may have more samples, which then count for the peak alone."""
    error = answers.astype(np.float64) - right[: len(answers)]
    with np.errstate(divide="ignore"):
        return float(20 * np.log10(np.abs(right).max() / np.sqrt(np.mean(error**2))))


def emulated(name: str, data: Path) -> Emulated:
    """`data` is a folder with `photos/` and `sentences.txt`. The right answers are PyTorch's."""
    from calibration.twins.twin import write
    from npubench.backends.qnn.session import compiler_version

    entry = listed()[name]
    build = pkgutil.resolve_name(f"calibration.twins.trained:{entry['build']}")
    twin, samples = build(data, **entry["with"])
    twin.eval().requires_grad_(False)
    right = np.stack([twin(*sample.values()).numpy() for sample in samples])
    feeds = [{key: t.numpy() for key, t in own.items()} for own in samples[: entry["emulated"]]]
    with tempfile.TemporaryDirectory() as scratch, Launcher() as launcher:
        model, answers = Path(scratch, "model.onnx"), Path(scratch, "answers.npy")
        write(twin, samples[0], model)
        check, _ = launcher.run(Task(f"{__name__}:run", (model, feeds, answers), _TIMEOUT_S), Check)
        if check.failure or check.cpu_ops:
            raise RuntimeError(f"{name} did not run wholly on the emulator: {check.failure}")
        psnr = round(psnr_db(np.load(answers), right), 1)
    return Emulated(model=name, compiler=compiler_version(), psnr_db=psnr)


def run(job: tuple[Path, list[Feed], Path]) -> Iterator[Check]:
    """Runs in a worker."""
    path, feeds, answers = job
    backend, folder = QUALCOMM.backend, Path.cwd()
    graph = Graph(write_float(path, folder))
    target = replace(QUALCOMM.as_published(backend.validate(None, {})), chip=_CHIP)
    examination = backend.examine(target, folder / MODEL_FILE, graph, folder)
    np.save(answers, np.stack([examination.run(feed)[0] for feed in feeds]))
    yield examination.findings()
