"""The TFLite file that stands for a stored model."""

from pathlib import Path

from npubench.errors import CellError
from npubench.models.graph.view import Graph
from npubench.models.tflite import files
from npubench.models.tflite.agreement import faults
from npubench.models.tflite.writer import Writer, Written
from npubench.store import atomic


def tflite_of(model: Path, graph: Graph, *, integer_edges: bool) -> tuple[Path, tuple[str, ...]]:
    """The user's own file or a verified conversion, with the remarks for the result's row."""
    if own := files.own_file(model):
        return own, ()
    written = _checked(model, graph, integer_edges)
    path = files.written_file(model, integer_edges=integer_edges)
    # Other workers write the same bytes, and one of them may be reading the file.
    if not path.exists() or path.read_bytes() != written.content:
        atomic.write_bytes(path, written.content)
    return path, written.remarks


def _checked(model: Path, graph: Graph, integer_edges: bool) -> Written:
    # Write the cheapest forms first. Where a test run disagrees, use a more exact form and repeat.
    suspects: set[str] = set()
    while True:
        writer = Writer(graph, model.parent, integer_edges=integer_edges, suspects=suspects)
        written = writer.write()
        more = set()
        for fault in faults(graph, model, written):
            # Clamping the tensor costs less than a more exact operator, so it is tried first.
            names = [fault.tensor, *([fault.node.name] if fault.node else [])]
            if suspects.issuperset(names):
                raise CellError("unsupported", fault.message)
            more.add(next(name for name in names if name not in suspects))
        if not more:
            return written
        suspects |= more
