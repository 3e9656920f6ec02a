"""One case of an operator as a workload: its graph, and samples on which a wrong answer shows."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from npubench.models.runtime import Array
from npubench.models.workloads import onnx_model
from npubench.models.workloads.draft import Draft
from npubench.models.workloads.network import Network
from npubench.models.workloads.operators import changes, sources
from npubench.models.workloads.operators.sources import Source
from npubench.models.workloads.operators.table import OPEN_SHAPE, operator_of
from npubench.specs import WorkloadSpec

_SAMPLES = 4


def operator(g: Network, op: str, case: str) -> Draft:
    entry, rng = operator_of(op), np.random.default_rng(g.seed)
    chosen = entry.case(case)
    source = sources.written(chosen, rng) if chosen.written else sources.from_test(op, chosen)
    values = {name: changes.uneven(own, rng) for name, own in source.values.items()}
    live = source.live[:1] if "one_live" in chosen.changes else source.live
    if "all_live" in chosen.changes:
        live = list(dict.fromkeys([*live, *values]))
    # Truth values that choose among floats, as Where's do, are not the data.
    data = next((name for name in live if values[name].dtype.kind == "f"), live[0])
    drawn = [values]
    for _ in range(_SAMPLES - 1):
        more = {name: changes.resampled(values[name], rng, is_data=name == data) for name in live}
        drawn.append(values | more)
    for change in filter(changes.OF_VALUES.__contains__, chosen.changes):
        drawn = [_changed(sample, change, data, live) for sample in drawn]
    source = replace(source, values=drawn[0], live=live)
    model = _with_outputs(source, has_fixed_shapes=entry.out_of_scope != OPEN_SHAPE)
    # Through a file, so that it is treated as any user's model is.
    scratch = tempfile.TemporaryDirectory()
    onnx.save(model, file := Path(scratch.name, "case.onnx"))
    samples = tuple({name: sample[name] for name in live} for sample in drawn)
    return replace(onnx_model.draft(WorkloadSpec(name=op), file, scratch), samples=samples)


def _changed(sample: dict[str, Array], change: str, data: str, live: list[str]) -> dict[str, Array]:
    names = live if change in changes.OF_LIVE_VALUES else sample
    alike = (name for name in names if sample[name].dtype == sample[data].dtype)
    return sample | {name: np.asarray(changes.OF_VALUES[change](sample[name])) for name in alike}


def _with_outputs(source: Source, *, has_fixed_shapes: bool) -> onnx.ModelProto:
    """Declared as an exporter would: with their sizes, unless the data decides those."""
    model = source.model()
    for value, answer in zip(model.graph.output, sources.on_cpu(source), strict=True):
        value.CopyFrom(sources.value_info(value.name, answer))
        for dim in () if has_fixed_shapes else value.type.tensor_type.shape.dim:
            dim.Clear()
    return model
