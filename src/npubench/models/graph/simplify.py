"""The one form that schemes and rewrites start from: a recent opset, with constants folded."""

from collections.abc import Sequence
from pathlib import Path

from npubench.models import runtime
from npubench.models.graph import edit, files

# The first opset with 16-bit and 4-bit Q/DQ. It also has LayerNormalization and Gelu, so that
# their spelled-out forms are fused instead of being quantized step by step.
OPSET = 21


def simplified(source: Path, folder: Path, disabled: Sequence[str] = ()) -> Path:
    """Write it into an empty folder. `disabled` names optimizers of ONNX Runtime's to leave out."""
    model = files.read_model(source)
    files.copy_weights(model, source, folder)
    if edit.opset(model) != OPSET:
        model = edit.with_opset(model, OPSET)
    upgraded, simple = folder / "upgraded.onnx", folder / "simple.onnx"
    files.write_model(model, upgraded)
    runtime.fold_constants(upgraded, simple, disabled)
    return simple
