"""Where a model's TFLite file is. Planning imports this, so it needs no extra."""

import importlib.util
from pathlib import Path

from npubench.errors import CellError

SUFFIX = ".tflite"
IDENTIFIER = b"TFL3"
OWN_FILE = f"model{SUFFIX}"


def is_tflite(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def require_identifier(path: Path) -> None:
    try:
        with path.open("rb") as file:
            head = file.read(32)
    except OSError as error:
        raise CellError("failed", f"{path.name} can't be read: {error.strerror}.") from error
    if head[4:8] != IDENTIFIER:
        if head.startswith(b"version https://git-lfs"):
            problem = "is a Git LFS pointer, not the file itself. Run `git lfs pull`"
        else:
            problem = "is not a TFLite model. Export it again" if head else "is empty"
        raise CellError("failed", f"{path.name} {problem}.")


def require_package(module: str, package: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise CellError(
            "unavailable",
            f'{package} is not installed. Run `pip install ".[{extra}]"` in the npubench checkout.',
        )


def require_litert(extra: str = "litert") -> None:
    require_package("ai_edge_litert", "ai-edge-litert", extra)


def own_file(model: Path) -> Path | None:
    """The user's own file, where the stored ONNX model is only its outline."""
    path = model.with_name(OWN_FILE)
    return path if path.exists() else None


def written_file(model: Path, *, integer_edges: bool) -> Path:
    """Where the conversion of a stored ONNX model is kept."""
    return model.with_name(f"{model.stem}-{'integer' if integer_edges else 'same'}-io{SUFFIX}")
