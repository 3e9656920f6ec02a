"""What calibration samples show of each channel of an activation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from npubench.models.graph import files
from npubench.models.graph.builder import Builder
from npubench.models.graph.view import Graph, opset
from npubench.models.runtime import Array, Feed


@dataclass(frozen=True)
class Channels:
    mean: Array
    # The largest magnitude.
    peak: Array


def observe(path: Path, axes: Mapping[str, int], feeds: Iterator[Feed]) -> dict[str, Channels]:
    """`axes` has the channel axis of each tensor to watch. Their ranks must be known."""
    if not axes:
        return {}
    model = files.read_model(path)
    graph, builder, outputs = Graph(model), Builder(model.graph, "npubench/"), []
    ranks = {name: len(graph.tensor(name).shape or ()) for name in axes}
    for name, axis in axes.items():
        others = [other for other in range(ranks[name]) if other != axis]
        for kind in ("ReduceMean", "ReduceMin", "ReduceMax"):
            if opset(model) >= 18:
                reduced = builder.op(kind, name, np.array(others, np.int64), keepdims=0)
            else:
                reduced = builder.op(kind, name, axes=others, keepdims=0)
            outputs.append(builder.output(reduced))
    session = files.open_edited(model, path)
    columns = list(map(np.array, zip(*(session.run(outputs, dict(f)) for f in feeds), strict=True)))
    return {
        name: Channels(means.mean(axis=0), np.maximum(-lows, highs).max(axis=0))
        for name, means, lows, highs in zip(
            axes, columns[::3], columns[1::3], columns[2::3], strict=True
        )
    }
