"""Tell a real NPU from the emulator by running a tiny model and reading its profile."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx.parser

from npubench import chips, machine, runtime
from npubench.backends.qnn import DEFAULT_CHIP
from npubench.backends.qnn.compilation import Compilation
from npubench.errors import CellError
from npubench.records import Probe
from npubench.specs import Target

# In 8 bits, because some chips have no float arithmetic.
_MODEL = """
<ir_version: 10, opset_import: ["" : 21]>
probe (uint8[1, 8] x) => (uint8[1, 8] y) <float scale = {0.1}, uint8 zero = {0}> {
    real = DequantizeLinear(x, scale, zero)
    sum = Add(real, real)
    y = QuantizeLinear(sum, scale, zero)
}
"""


def probe(target: Target, scratch: Path) -> Probe:
    path = scratch / "probe.onnx"
    onnx.save(onnx.parser.parse_model(_MODEL), path)
    # Neither the device's type nor Python's architecture can tell: x64 Python drives a real NPU.
    try:
        compiled = Compilation(replace(target, chip=None), path, scratch / "probe", "detailed")
        runtime.run_once(compiled.session, {"x": np.ones((1, 8), np.uint8)})
    except Exception as error:
        raise CellError("unavailable", f"{runtime.plain_message(error)}.") from error
    if not compiled.on_npu:
        raise CellError("unavailable", "QNN starts, but leaves even an 8-bit Add to the CPU.")
    if not compiled.profile().silicon:
        return Probe(silicon=False, chip=target.chip or DEFAULT_CHIP)
    return Probe(silicon=True, chip=real_chip(target.chip, machine.processor()))


def real_chip(asked: str | None, processor: str) -> str | None:
    """The chip that a real NPU's rows belong to. Another chip's name must not get the credit."""
    found = chips.identify(processor)
    if asked and found and asked != found:
        raise CellError(
            "unavailable", f"This machine's chip is {found}, not {asked}. Set `chip: {found}`."
        )
    return found or asked
