"""The list of twins, and each twin's model in each precision."""

import functools
import pkgutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import yaml

from npubench.models.graph import files, tidy
from npubench.models.schemes import static
from npubench.models.schemes.apply import Conversion
from npubench.specs import Rules, Scheme

# Qualcomm's name for each precision, and the type of its activations where they are quantized.
PRECISIONS = {"float": None, "w8a8": "u8", "w8a16": "u16"}
MODEL_FILE, _INPUTS_FILE = "model.onnx", "inputs.npz"


@dataclass(frozen=True)
class Network:
    family: str
    kind: str
    build: str
    arguments: Mapping[str, Any]
    # The operator types that its quantized forms leave in float.
    float_types: Sequence[str]


def read(path: Path) -> dict[str, Network]:
    listed = yaml.safe_load(path.read_bytes())["networks"]
    return {
        name: Network(
            one["family"], one["kind"], one["build"], one.get("with", {}), one.get("float", ())
        )
        for name, one in listed.items()
    }


def write_twin(network: Network, folder: Path) -> None:
    from calibration.twins.twin import export

    build = pkgutil.resolve_name(f"calibration.twins.{network.build}")
    folder.mkdir(parents=True, exist_ok=True)
    export(
        functools.partial(build, **network.arguments), folder / MODEL_FILE, folder / _INPUTS_FILE
    )


def write_float(source: Path, folder: Path) -> onnx.ModelProto:
    """Copy a model to `folder`, with a name on every node, which the compiler's findings need."""
    model = files.read_model(source)
    files.copy_weights(model, source, folder)
    tidy.name_nodes(model)
    files.write_model(model, folder / MODEL_FILE)
    return model


def write_model(network: Network, twin: Path, precision: str, folder: Path, rules: Rules) -> None:
    """As the vendors measure it: a scale for each channel, and integer inputs and outputs."""
    folder.mkdir(parents=True, exist_ok=True)
    if (activations := PRECISIONS[precision]) is None:
        write_float(twin / MODEL_FILE, folder)
        return
    feed = dict(np.load(twin / _INPUTS_FILE))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        conversion = Conversion(
            source=twin / MODEL_FILE,
            target=folder / MODEL_FILE,
            scratch=Path(scratch),
            calibration=lambda: iter([feed]),
            rules=rules,
        )
        present = {node.op_type for node in files.read_model(conversion.source).graph.node}
        scheme = Scheme(
            activations=activations,
            weights="s8",
            per_channel=True,
            edges="integer",
            keep_float=tuple(one for one in network.float_types if one in present),
        )
        static.quantize(conversion, scheme)
