"""What a worker is told. Jobs are pickled: they only ever pass from a parent to its own child."""

from dataclasses import dataclass
from pathlib import Path

from npubench.records import Model, Workload
from npubench.specs import Sampling, Target, WorkloadSpec

MODEL_FILE = "model.onnx"
# Where a worker leaves its latest record, or the reason why it stopped, in its working directory.
RECORD_FILE, FAILURE_FILE = "record.pickle", "failure.pickle"


@dataclass(frozen=True, kw_only=True)
class PrepareJob:
    spec: WorkloadSpec
    folder: Path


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

    @property
    def model_file(self) -> Path:
        return (self.model_folder if self.model.converted else self.workload_folder) / MODEL_FILE


@dataclass(frozen=True, kw_only=True)
class RoundJob:
    checked: CheckJob
    mode: str
    sampling: Sampling
    device_nodes: int


@dataclass(frozen=True, kw_only=True)
class PlaceJob:
    spec: WorkloadSpec
    target: Target
