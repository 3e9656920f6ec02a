"""Turn a float model into a scheme's model."""

import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.formats import Encodings
from npubench.models.graph import branches, edit, files, precompiled, qdq
from npubench.models.graph.products import is_product
from npubench.models.graph.view import Graph, reads
from npubench.models.runtime import Feed
from npubench.models.schemes.catalog import SCHEMES

# The first opset with 16-bit and 4-bit Q/DQ. It also has LayerNormalization and Gelu, so that
# their spelled-out forms are fused instead of being quantized step by step.
_OPSET = 21


@dataclass(frozen=True, kw_only=True)
class Conversion:
    source: Path
    target: Path
    scratch: Path
    calibration: Callable[[], Iterator[Feed]]

    def simplified(self, *disabled: str) -> Path:
        """The source with its constants and BatchNorms folded, as the quantizer wants it."""
        model = files.read_model(self.source)
        files.copy_weights(model, self.source, self.scratch)
        if edit.opset(model) != _OPSET:
            model = edit.with_opset(model, _OPSET)
        upgraded, simple = self.scratch / "upgraded.onnx", self.scratch / "simple.onnx"
        files.write_model(model, upgraded)
        runtime.fold_constants(upgraded, simple, disabled)
        return simple


def apply_scheme(name: str, graph: Graph, conversion: Conversion) -> Encodings | None:
    """Write the scheme's model, or return None where the source already is that model."""
    scheme = SCHEMES[name]
    if name != "as_is":
        _require_float32(name, graph)
    if scheme.quantizes:
        _require_products_in_reach(name, graph)
    if scheme.needs_weights and not any(
        is_product(node.op_type) and not graph.constants.isdisjoint(node.input[:2])
        for node in graph.operators
    ):
        raise CellError("unsupported", f"{name} is for constant weights, and this model has none.")
    if scheme.function is None:
        return None
    convert = pkgutil.resolve_name(f"npubench.models.schemes.{scheme.function}")
    return convert(conversion, **scheme.settings) or {}


def _require_float32(scheme: str, graph: Graph) -> None:
    def refuse(why: str) -> CellError:
        return CellError(
            "unsupported", f"{scheme} needs a float32 model, and this one {why}. Use as_is."
        )

    if precompiled.contexts(graph.model):
        raise refuse("is precompiled")
    if qdq.is_quantized(graph):
        raise refuse("is already quantized")
    products = [node for node in graph.operators if is_product(node.op_type)]
    names = [name for node in products or graph.operators for name in (*reads(node), *node.output)]
    types = {graph.tensor(name).dtype for name in names if name}
    if types and types.isdisjoint(("float32", "?")):
        raise refuse(f"computes in {', '.join(sorted(types))}")


def _require_products_in_reach(scheme: str, graph: Graph) -> None:
    """A quantizer that skips the bodies would give a float model the scheme's name."""
    if any(is_product(node.op_type) for node in graph.operators):
        return
    for node in graph.operators:
        bodies = (body for top in files.subgraphs(node) for body in files.all_graphs(top))
        if any(is_product(inner.op_type) for body in bodies for inner in body.node):
            cure = branches.how_to_fold(graph, node) if node.op_type == "If" else "Unroll it."
            raise CellError(
                "unsupported",
                f"The model's float products are all inside {node.op_type} '{node.name}', where "
                f"{scheme} can't quantize them. {cure}",
            )
