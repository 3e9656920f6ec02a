"""Find the range of each activation, with ONNX Runtime's calibrators."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from onnxruntime.quantization import CalibrationMethod
from onnxruntime.quantization.calibrate import create_calibrator, save_tensors_data

from npubench.models.graph import files
from npubench.models.runtime import Feed

METHODS = {
    "minmax": CalibrationMethod.MinMax,
    "percentile": CalibrationMethod.Percentile,
    "entropy": CalibrationMethod.Entropy,
}
# With its default of 128, the entropy method has only the whole range to choose from.
_BINS = 2048


@dataclass
class _Reader:
    feeds: Iterator[Feed]

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def calibrate(
    model: Path, method: str, feeds: Iterator[Feed], headroom: Callable[[str], float] | None = None
) -> Path:
    """Returns the file of ranges that the quantizer reads. It lies beside the model."""
    unnamed = files.read_model(model)
    # The calibrator adds a node called TENSOR_ReduceMax, and the model may have one of that name.
    for node in unnamed.graph.node:
        node.name = ""
    files.write_model(unnamed, source := model.with_name("unnamed.onnx"))
    calibrator = create_calibrator(
        source,
        augmented_model_path=str(model.with_name("augmented.onnx")),
        calibrate_method=METHODS[method],
        use_external_data_format=True,
        extra_options={"num_bins": _BINS},
    )
    with contextlib.redirect_stdout(sys.stderr):
        # One at a time, since a histogram's calibrator keeps every tensor of a batch.
        for feed in feeds:
            calibrator.collect_data(_Reader(iter([feed])))
        found = calibrator.compute_data()
        if headroom:
            for name, tensor in found.items():
                tensor.lowest, tensor.highest = (end * headroom(name) for end in tensor.range_value)
        save_tensors_data(found, ranges := model.with_name("ranges.json"))
    return ranges
