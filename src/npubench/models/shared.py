"""Steps that several builds have in common, such as calibration, done once for all of them."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import filelock

from npubench.models.graph import files

_MODEL_FILE = "model.onnx"


@dataclass(frozen=True)
class Shared:
    """A folder for the builds of one workload with the same rewrites. None keeps nothing."""

    folder: Path | None = None

    def file(self, name: str, make: Callable[[], Path]) -> Path:
        """`make` writes it, unless another build has. A build that needs it meanwhile waits."""
        if self.folder is None:
            return make()
        return self.once(name, lambda draft: shutil.copyfile(make(), draft / name)) / name

    def model(self, name: str, make: Callable[[], Path]) -> Path:
        """The same for a model and its weights."""
        if self.folder is None:
            return make()
        return self.once(name, lambda draft: gather(make(), draft)) / _MODEL_FILE

    def once(self, name: str, fill: Callable[[Path], object]) -> Path:
        """A folder of this name, which only the first build to ask for it fills."""
        assert self.folder
        self.folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.folder / f"{name}.lock"):
            if not (self.folder / name).exists():
                fill(draft := Path(tempfile.mkdtemp(dir=self.folder)))
                draft.rename(self.folder / name)
        return self.folder / name


def gather(path: Path, folder: Path) -> None:
    """Copy a model and its weights."""
    model = files.read_model(path)
    files.copy_weights(model, path, folder)
    files.write_model(model, folder / _MODEL_FILE)
