"""When a model fails on its samples, look for the cause in its dimensions and its switches."""

import contextlib
import itertools
import math
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from npubench.errors import CellError
from npubench.finding import Finding, Remedy
from npubench.models import formats, runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph import deciders, files, unknown_shapes
from npubench.models.graph.shapes import declared
from npubench.models.graph.view import Graph
from npubench.models.workloads import dimensions, formulas, seeded
from npubench.models.workloads.load import load_draft
from npubench.specs import WorkloadSpec
from npubench.worker.jobs import MODEL_FILE

_USUAL_SIZES = tuple(2**power for power in range(15))
# The channels of a picture and of a spectrogram, and a picture's side.
_ODD_SIZES = (3, 80, 224)
_SECONDS, _MOST_ELEMENTS = 10, 2**22

Sizes = Mapping[str, int]


@contextlib.contextmanager
def explaining_failure(spec: WorkloadSpec, graph: Graph) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        is_editable = spec.file and formats.of_file(spec.file).editable
        if is_editable and not (error.transient or error.finding or spec.bounds or spec.after):
            with best_effort("Looking for sizes that the model runs on"):
                error.finding = _cause(spec, graph, str(error))
        raise


def _cause(spec: WorkloadSpec, graph: Graph, reason: str) -> Finding | None:
    roots = () if spec.inputs else unknown_shapes.sized_by_data(graph)
    if switches := dict.fromkeys(n for root in roots for n in deciders.switches(graph, root)):
        return Finding.of("model_fails.switches", detail=reason, switches=tuple(switches))
    if spec.params and (sizes := _search(spec, graph)):
        return Finding.of("model_fails.sizes", Remedy("params", sizes), detail=reason)
    return None


def _search(spec: WorkloadSpec, graph: Graph) -> dict[str, str | float] | None:
    """The dimensions to change. One session with all of them open tries every size."""
    draft, file = load_draft(replace(spec, params={})), Path(tempfile.mkdtemp(dir="."), MODEL_FILE)
    draft.write_weights(file.parent)
    files.write_model(draft.model, file)
    session, signature = runtime.open_literal(file), dimensions.signature(draft.model)
    sample = seeded.draw(graph, np.random.default_rng(spec.seed))
    # An input is pinned only once its shape is fixed.
    sample |= {name: graph.value(name) for name in spec.pins if name in graph.stored}
    unused = (value for value in draft.model.graph.input if value.name not in sample)
    sample |= {value.name: np.zeros(1, declared(value).dtype) for value in unused}

    def runs(sizes: Sizes) -> bool:
        with contextlib.suppress(Exception):
            feed = {}
            for name, dims in signature.items():
                shape = [
                    int(formulas.size_of(d, sizes)) if isinstance(d, str) else d for d in dims or ()
                ]
                if math.prod(shape) > _MOST_ELEMENTS and sizes != given:
                    return False
                feed[name] = np.resize(sample[name], shape)
            return bool(runtime.run_once(session, feed))
        return False

    given, deadline = {name: int(n) for name, n in spec.params.items()}, time.monotonic() + _SECONDS
    if runs(given):
        return None
    leading = {str(dims[0]) for dims in signature.values() if dims}
    for sizes in _candidates(given, leading):
        if time.monotonic() > deadline:
            break
        if runs(sizes):
            return {name: str(size) for name, size in sizes.items() if size != given[name]}
    return None


def _candidates(given: Sizes, leading: set[str]) -> Iterator[Sizes]:
    """Changes to one dimension and then to two, the nearest first. Last, with the others at 1."""
    sizes = {*_USUAL_SIZES, *filter(None, given.values())}
    # A first axis is most often the batch, which seldom is at fault.
    names = sorted(given, key=leading.__contains__)
    for others, count in itertools.product((given, dict.fromkeys(given, 1)), (1, 2)):
        for changed in itertools.combinations(names, count):
            start = given[changed[0]] or 1
            nearest = sorted(sizes, key=lambda size: abs(math.log(size / start)))
            for size in (*nearest, *_ODD_SIZES):
                yield {**others, **dict.fromkeys(changed, size)}
