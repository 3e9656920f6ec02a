"""The one form that schemes and rewrites start from: a recent opset, with constants folded."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx

from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import files
from npubench.models.graph.opsets import converted
from npubench.models.graph.view import opset

# The first opset with 16-bit and 4-bit Q/DQ. It also has LayerNormalization and Gelu, so that
# their spelled-out forms are fused instead of being quantized step by step.
OPSET = 21
# ONNX Runtime 1.32 has no Q/DQ in opset 28.
_NEWEST_WITH_QDQ = 27


def simplified(source: Path, scratch: Path, disabled: Sequence[str] = ()) -> Path:
    """Write it somewhere in `scratch`. `disabled` names ONNX Runtime's optimizers to leave out."""
    model, folder = files.read_model(source), Path(tempfile.mkdtemp(dir=scratch))
    files.copy_weights(model, source, folder)

    def folded(form: onnx.ModelProto) -> Path:
        files.write_model(form, folder / "upgraded.onnx")
        runtime.fold_constants(folder / "upgraded.onnx", folder / "simple.onnx", disabled)
        return folder / "simple.onnx"

    # If the runtime has some operator only in the model's own opset, the model stays in that.
    for version in (OPSET, min(opset(model), _NEWEST_WITH_QDQ)):
        if version == opset(model):
            break
        with best_effort(f"Loading the model in opset {version}"):
            return folded(converted(model, version))
    return folded(model)
