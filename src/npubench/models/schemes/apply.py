"""Turn a float model into a scheme's model."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from npubench.errors import CellError
from npubench.finding import Finding
from npubench.function import Function
from npubench.models import plugins
from npubench.models.formats import Encodings
from npubench.models.graph import branches, files, precompiled, qdq, simplify
from npubench.models.graph.products import is_product
from npubench.models.graph.view import Graph, reads
from npubench.models.runtime import Samples
from npubench.models.schemes import catalog
from npubench.models.shared import Shared
from npubench.models.workloads.onnx_model import encodings
from npubench.specs import Rules, Scheme

# By the type of the activations. They are imported on use, since some take a second.
_FUNCTIONS = {
    **dict.fromkeys(catalog.INTEGERS, "static:quantize"),
    "fp16": "half:convert",
    "fp32": "weights_only:in_blocks",
    "dynamic": "weights_only:dynamic",
}


@dataclass(frozen=True, kw_only=True)
class Conversion:
    source: Path
    target: Path
    scratch: Path
    calibration: Samples
    rules: Rules = field(default_factory=Rules)
    # For `wider: auto`: from a float model and its quantized form, the operators to widen.
    widen: Callable[[Path, Path], Collection[str]] = lambda *_: ()
    # Whether the source was written for the schemes, and needs neither folding nor clamped masks.
    # Its weights may then be rounded already, each behind a DequantizeLinear.
    is_ready: bool = False
    # For each tensor's name, the factor by which its calibrated range is widened.
    headroom: Callable[[str], float] = lambda _: 1.0
    shared: Shared = field(default_factory=Shared)

    def simplified(self, *disabled: str) -> Path:
        """The source with its constants and BatchNorms folded, as the quantizer wants it."""
        if self.is_ready:
            return self.source
        return simplify.simplified(self.source, self.scratch, disabled)

    def round_again(self, scheme: Scheme, source: Path, samples: Samples) -> None:
        """Where the scheme asks for more than the quantizer did in making `target` of `source`."""
        if scheme.rounding == catalog.GPTQ or catalog.has_npu_blocks(scheme):
            Function("npubench.models.schemes.rerounding:round_again")(
                source, self.target, scheme, samples
            )


def apply_scheme(
    name: str, scheme: Scheme, graph: Graph, conversion: Conversion
) -> Encodings | None:
    """Write the scheme's model, or return None where the source already is that model."""
    if scheme.function:
        samples = conversion.calibration()
        plugins.scheme(scheme.function, conversion.source, conversion.target, samples)
        return encodings(conversion.target)
    chooses = catalog.AUTO in scheme.wider and scheme.activations == "fp32"
    if scheme.wider_share or chooses:
        key = "`wider: auto` with float activations" if chooses else "`wider_share`"
        raise CellError("unsupported", f"{key} is for language models. Name the operators instead.")
    if scheme.activations != "as_is" and not conversion.is_ready:
        _require_float32(name, graph)
    if catalog.quantizes(scheme):
        _require_products_in_reach(name, graph)
    if catalog.needs_weights(scheme) and not any(
        is_product(node.op_type) and not graph.constants.isdisjoint(node.input[:2])
        for node in graph.operators
    ):
        raise CellError("unsupported", f"{name} is for constant weights, and this model has none.")
    if not catalog.converts(scheme):
        return None
    convert = Function(f"npubench.models.schemes.{_FUNCTIONS[scheme.activations]}")
    convert(conversion, catalog.by_rules(scheme, conversion.rules))
    return encodings(conversion.target) if scheme.edges == "integer" else {}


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
        if any(is_product(inner.op_type) for inner in files.all_nodes(*files.subgraphs(node))):
            cause, place = branches.control_flow(graph, node), f"{node.op_type} '{node.name}'"
            finding = Finding.of("products_in_body", cause, place=place, scheme=scheme)
            raise CellError("unsupported", f"{scheme} can't quantize {place}.", finding=finding)
