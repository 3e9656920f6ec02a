"""The one form that schemes and rewrites start from: a recent opset, with constants folded."""

from collections.abc import Sequence
from pathlib import Path

import onnx

from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import edit, files

# The first opset with 16-bit and 4-bit Q/DQ. It also has LayerNormalization and Gelu, so that
# their spelled-out forms are fused instead of being quantized step by step.
OPSET = 21


def simplified(source: Path, folder: Path, disabled: Sequence[str] = ()) -> Path:
    """Write it into an empty folder. `disabled` names optimizers of ONNX Runtime's to leave out."""
    model = files.read_model(source)
    files.copy_weights(model, source, folder)

    def folded(form: onnx.ModelProto) -> Path:
        files.write_model(form, folder / "upgraded.onnx")
        runtime.fold_constants(folder / "upgraded.onnx", folder / "simple.onnx", disabled)
        return folder / "simple.onnx"

    if edit.opset(model) != OPSET:
        # If the runtime has some operator only in the model's own opset, the model stays in that.
        with best_effort(f"Loading the model in opset {OPSET}"):
            return folded(edit.with_opset(model, OPSET))
    return folded(model)
