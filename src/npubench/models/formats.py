"""The formats of model files. Planning reads this, so it imports no onnx."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from npubench.errors import CellError
from npubench.specs import Signature

# The scale and zero point of inputs and outputs, by name.
Encodings = Mapping[str, tuple[float, int]]

STORED_TFLITE = "model.tflite"
_LFS_HEADER = b"version https://git-lfs"


@dataclass(frozen=True)
class Summary:
    """What is known of a file without reading its weights."""

    # The inputs whose dimensions and types a study may set.
    signature: Signature = field(default_factory=dict)
    # Those of them that no kept output depends on, so that their dimensions need no size.
    unused: tuple[str, ...] = ()
    side_files: tuple[Path, ...] = ()
    # Why it can be inspected but not run.
    problem: CellError | None = None
    op_types: tuple[str, ...] = ()


@dataclass(frozen=True)
class Format:
    name: str
    suffix: str
    # Whether its dimensions and types can be set, and a scheme applied.
    editable: bool
    # Beside ONNX Runtime, the distributions whose version can change its right outputs.
    reference_packages: tuple[str, ...] = ()


ONNX = Format("ONNX", ".onnx", editable=True)
ORT = Format("ORT", ".ort", editable=True)
TFLITE = Format("TFLite", ".tflite", editable=False, reference_packages=("ai-edge-litert",))


def of_file(path: Path) -> Format:
    return {ORT.suffix: ORT, TFLITE.suffix: TFLITE}.get(path.suffix.lower(), ONNX)


def of_stored(model: Path) -> Format:
    """The store keeps a user's TFLite file beside an ONNX outline of its graph."""
    return TFLITE if model.with_name(STORED_TFLITE).exists() else ONNX


def read_head(path: Path, *, may_be_empty: bool = False) -> bytes:
    """A file's first bytes. Raises CellError if it is unreadable or only a placeholder."""
    try:
        with path.open("rb") as file:
            head = file.read(len(_LFS_HEADER))
    except OSError as error:
        raise CellError("failed", f"{path.name} can't be read: {error.strerror}.") from error
    if head == _LFS_HEADER:
        raise CellError(
            "failed", f"{path.name} is a Git LFS pointer, not the file itself. Run `git lfs pull`."
        )
    if not head and not may_be_empty:
        raise CellError("failed", f"{path.name} is empty.")
    return head
