"""Where a model's TFLite file is. Planning imports this, so it needs no extra."""

import importlib.util
from pathlib import Path

from npubench.errors import CellError
from npubench.models import formats

IDENTIFIER = b"TFL3"


def require_identifier(path: Path) -> None:
    if formats.read_head(path)[4:8] != IDENTIFIER:
        raise CellError("failed", f"{path.name} is not a TFLite model. Export it again.")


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
    path = model.with_name(formats.STORED_TFLITE)
    return path if path.exists() else None


def written_file(model: Path, *, integer_edges: bool) -> Path:
    """Where the conversion of a stored ONNX model is kept."""
    return model.with_name(f"{model.stem}-{'integer' if integer_edges else 'same'}-io.tflite")
