"""What a worker is told. Jobs are pickled: they only pass from a run to its own workers."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from npubench.config import scenarios
from npubench.specs import MAX_SAMPLES, Metering, Sampling, Target, WorkloadSpec
from npubench.store.records import Model, Workload

MODEL_FILE = "model.onnx"
# In a worker's working directory: its job, its latest record, and the reason why it stopped.
JOB_FILE, RECORD_FILE, FAILURE_FILE = "job.pickle", "record.json", "failure.json"
KIND_KEY = "kind"
# What starts a worker's line when its turn is over, and the answer that gives it another.
TURN_MARK, GO = "npubench-turn", b"g"


def packed(job: object, spell: Callable[[Path], str] = str) -> bytes:
    """With paths as text, since their classes differ between systems and Python versions."""

    class Packer(pickle.Pickler):
        def persistent_id(self, value: object) -> str | None:
            return spell(value) if isinstance(value, Path) else None

    data = io.BytesIO()
    Packer(data, protocol=5).dump(job)
    return data.getvalue()


def unpacked(data: bytes, path: Callable[[str], Path] = Path) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, text: str) -> Path:
            return path(text)

    return Unpacker(io.BytesIO(data)).load()


@dataclass(frozen=True, kw_only=True)
class PrepareJob:
    spec: WorkloadSpec
    folder: Path
    max_samples: int = MAX_SAMPLES


@dataclass(frozen=True, kw_only=True)
class BuildJob:
    scheme: str
    workload: Workload
    workload_folder: Path
    folder: Path


@dataclass(frozen=True, kw_only=True)
class CheckJob:
    target: Target
    workload: Workload
    workload_folder: Path
    model: Model
    model_folder: Path
    # With 0, the model is compiled and not run.
    max_samples: int = MAX_SAMPLES

    @property
    def model_file(self) -> Path:
        return (self.model_folder if self.model.converted else self.workload_folder) / MODEL_FILE


@dataclass(frozen=True, kw_only=True)
class RoundJob:
    checked: CheckJob
    mode: str
    sampling: Sampling
    device_nodes: int
    scenario: str = scenarios.BACK_TO_BACK
    on_cpu: bool = False
    takes_turns: bool = False

    def alone(self) -> "RoundJob":
        return replace(self, takes_turns=False)

    @property
    def planned_s(self) -> float:
        """The time that the study itself asks for, beyond any usual round's. It is no hang."""
        scenario, how = scenarios.parse(self.scenario), self.sampling
        gaps = (how.iterations or 6) if scenario.kind == "paced" else 1
        longer_s = (how.seconds or how.max_seconds) - Sampling.max_seconds
        return gaps * scenario.seconds + max(longer_s, 0)


@dataclass(frozen=True, kw_only=True)
class EnergyJob:
    timed: RoundJob
    metering: Metering


@dataclass(frozen=True, kw_only=True)
class PlaceJob:
    spec: WorkloadSpec
    target: Target
