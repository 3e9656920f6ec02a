"""Where the estimate goes: halve the slowest part of the graph, and compile each half alone.

The compiler estimates only whole graphs. A part pays for moving its own inputs and outputs, and
loses fusions across the cut, so a cut is kept only if the halves add up to about the whole.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from npubench.backends.placement import Origins
from npubench.backends.vendor import Estimator
from npubench.finding import Finding
from npubench.models import runtime
from npubench.models.graph import files, memory
from npubench.models.graph.macs import node_macs, total_macs
from npubench.models.graph.products import is_product
from npubench.models.graph.segments import Segments
from npubench.models.graph.view import Graph
from npubench.store.records import Segment
from npubench.worker.jobs import CheckJob

_MOST_PARTS, _CUTS_TRIED = 12, 3
# How far two halves may be from their whole, and all the parts from the model.
_TOLERANCE = 0.35
# A part with no more of the estimate than this is left whole.
_SMALL_SHARE = 0.125
_OUT_OF_TIME = Finding("parts.out_of_time")


def divide(
    job: CheckJob, graph: Graph, whole_ms: float, estimator: Estimator
) -> Iterator[tuple[tuple[Segment, ...], Finding | None]]:
    """Ever finer parts, each time with what to say if they are the last."""
    deadline = time.monotonic() + job.parts_s
    folder = Path.cwd() / "parts"
    folder.mkdir()
    source, origins = job.model_file, Origins(graph)
    if total_macs(graph) is None:
        # Arithmetic on constants hides the shapes. Only then is it worth the runtime's renaming.
        source = folder / "folded.onnx"
        runtime.fold_constants(job.model_file, source)
        graph = Graph(files.read_model(source))
    segments = Segments(graph)

    def estimate(part: range) -> float | None:
        model = segments.model(part)
        with files.written_beside(model, source) as path:
            return estimator(job.target, path, Graph(model), folder / path.stem).ms

    def described() -> tuple[Segment, ...]:
        ordered = sorted(parts, key=lambda part: part.start)
        return tuple(_describe(graph, origins, p, parts[p]) for p in ordered)

    parts, final = {range(len(graph.operators)): whole_ms}, set[range]()
    while len(parts) < _MOST_PARTS:
        large = [p for p, ms in parts.items() if p not in final and ms > _SMALL_SHARE * whole_ms]
        if not large:
            break
        slowest = max(large, key=parts.__getitem__)
        spare_ms = (1 + _TOLERANCE) * whole_ms - sum(parts.values())
        ms = parts[slowest]
        allowed_ms = (1 - _TOLERANCE) * ms, ms + min(_TOLERANCE * ms, spare_ms)
        if halves := _halves(segments, slowest, allowed_ms, estimate, deadline):
            del parts[slowest]
            parts |= halves
            yield described(), _OUT_OF_TIME
        elif time.monotonic() > deadline:
            yield (described() if len(parts) > 1 else ()), _OUT_OF_TIME
            return
        else:
            final.add(slowest)
    yield (described(), None) if len(parts) > 1 else ((), Finding("parts.no_cut"))


def _halves(
    segments: Segments,
    part: range,
    allowed_ms: tuple[float, float],
    estimate: Callable[[range], float | None],
    deadline: float,
) -> dict[range, float] | None:
    for cut in segments.cuts(part)[:_CUTS_TRIED]:
        if time.monotonic() > deadline:
            break
        halves = range(part.start, cut), range(cut, part.stop)
        ms_by_half = {half: ms for half in halves if (ms := estimate(half))}
        if len(ms_by_half) == 2 and allowed_ms[0] <= sum(ms_by_half.values()) <= allowed_ms[1]:
            return ms_by_half
    return None


def _describe(graph: Graph, origins: Origins, part: range, ms: float) -> Segment:
    nodes = graph.operators[part.start : part.stop]
    # The runtime's own additions have names that the user's model lacks.
    own = [origin.name for node in nodes if (origin := origins.find(node.name))]
    names = own or [node.name for node in nodes]
    counts = Counter(node.op_type for node in nodes).most_common()
    return Segment(
        first=names[0],
        last=names[-1],
        op_types=dict(sorted(counts, key=lambda pair: not is_product(pair[0]))),
        macs=memory.known_sum(node_macs(graph, node) for node in nodes),
        estimate_ms=ms,
        has_1d_convolution=any(
            node.op_type == "Conv" and len(graph.tensor(node.output[0]).shape or ()) == 3
            for node in nodes
        ),
    )
