"""Round a quantized model's weights again: by GPTQ, or into an NPU's blocks.

ONNX Runtime's quantizers can do neither in the forms that we need. So they write the model, and
this replaces the integers that they chose.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from npubench.errors import CellError
from npubench.models.graph import files, tidy
from npubench.models.graph.builder import Builder
from npubench.models.graph.view import Graph, attribute
from npubench.models.runtime import Array, Feed, Samples
from npubench.models.schemes import grids, stored
from npubench.models.schemes.catalog import GPTQ, bits, has_npu_blocks
from npubench.models.schemes.gptq import Gptq, moments_of
from npubench.models.schemes.grids import Grid
from npubench.specs import Scheme


def round_again(source: Path, target: Path, scheme: Scheme, samples: Samples) -> None:
    """`source` is the float model that `target` was quantized from."""
    graph, written = Graph(files.read_model(source)), Graph(onnx.load(target))
    # The quantizers name what they make of a weight after it.
    suffix = f"_Q{bits(scheme.weights)}" if scheme.activations == "fp32" else "_quantized"
    products = [
        node
        for node in graph.operators
        if _is_plain_product(graph, node) and _is_narrow(written, node.input[1] + suffix, scheme)
    ]
    if has_npu_blocks(scheme) and not any(_takes_blocks(graph, n, scheme) for n in products):
        raise CellError(
            "unsupported",
            f"Blocks are for MatMuls whose constant weights have a multiple of {scheme.block_size} "
            "rows, and this model has none. Use a16w4, with `rounding: gptq`.",
        )
    moments = _moments(graph, source, products, samples()) if scheme.rounding == GPTQ else {}
    for node in products:
        name, weights = node.input[1], graph.value(node.input[1], str(source.parent))
        is_turned = node.op_type == "Conv" or attribute(node, "transB")
        matrix = weights.reshape(len(weights), -1).T if is_turned else weights
        gptq = Gptq(moments.pop(name)) if name in moments else None
        if has_npu_blocks(scheme) and _takes_blocks(graph, node, scheme):
            size = scheme.block_size or 0
            grid = grids.symmetric(matrix, 4, size, gptq.importance if gptq else None, for_npu=True)
            _set_blocks(written, name, grid)
        else:
            grid = _grid_of(written, name, scheme, len(matrix))
        rounded = gptq.rounded(matrix, grid) if gptq else grid.nearest(matrix)
        integers = stored.packed(rounded) if scheme.activations == "fp32" else rounded.integers
        # Dynamic quantization makes a MatMul of a Gemm, and so has turned its weights already.
        if is_turned and (scheme.activations, node.op_type) != ("dynamic", "Gemm"):
            integers = integers.T
        old = numpy_helper.to_array(tensor := written.stored[name + suffix])
        new = integers.reshape(old.shape).astype(old.dtype)
        tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
    target.with_name(f"{target.name}.data").unlink(missing_ok=True)
    files.write_with_weights(written.model, target)


def _is_plain_product(graph: Graph, node: onnx.NodeProto) -> bool:
    """Whether it multiplies by one matrix, which is its alone."""
    if node.op_type not in ("MatMul", "Gemm", "Conv") or node.input[1] not in graph.stored:
        return False
    is_matrix = node.op_type == "Conv" or len(graph.stored[node.input[1]].dims) == 2
    is_plain = attribute(node, "group", 1) == 1 and not attribute(node, "transA")
    return is_matrix and is_plain and len(graph.consumers[node.input[1]]) == 1


def _is_narrow(written: Graph, name: str, scheme: Scheme) -> bool:
    """False for what the scheme keeps in float, or makes wider."""
    if name not in written.stored:
        return False
    return scheme.activations == "fp32" or written.tensor(name).bits == bits(scheme.weights)


def _takes_blocks(graph: Graph, node: onnx.NodeProto, scheme: Scheme) -> bool:
    rows = graph.stored[node.input[1]].dims[0]
    return node.op_type == "MatMul" and grids.npu_block(rows, scheme.block_size) < rows


def _moments(
    graph: Graph, source: Path, products: Sequence[onnx.NodeProto], feeds: Iterator[Feed]
) -> dict[str, Array]:
    """By the name of each product's weights."""
    model = files.read_model(source)
    builder, watched = Builder(model.graph, "npubench/"), {}
    for node in products:
        if node.op_type == "Conv":
            # With these weights, the convolution gives the patches that it reads.
            _, channels, *kernel = graph.stored[node.input[1]].dims
            picks = np.tile(np.eye(math.prod(kernel), dtype=np.float32), (channels, 1))
            settings = {a.name: attribute(node, a.name) for a in node.attribute}
            picks, settings = picks.reshape(-1, 1, *kernel), settings | {"group": channels}
            patches = builder.op("Conv", node.input[0], picks, **settings)
            inputs = builder.op("Transpose", patches, perm=[0, *range(2, 2 + len(kernel)), 1])
        else:
            inputs = builder.op("Identity", node.input[0])
        watched[node.input[1]] = builder.output(inputs)
    session, moments = files.open_edited(model, source), dict[str, Array]()
    for feed in feeds if watched else ():
        for name, inputs in zip(watched, session.run([*watched.values()], dict(feed)), strict=True):
            moments[name] = moments.get(name, 0) + moments_of(inputs)
    return moments


def _grid_of(written: Graph, name: str, scheme: Scheme, rows: int) -> Grid:
    """The one that the quantizer chose."""
    width, signed = int(scheme.weights[1:]), scheme.weights[0] == "s"
    if scheme.activations != "fp32":
        scales, zeros = (written.value(f"{name}_{n}") for n in ("scale", "zero_point"))
        return Grid(width, rows, scales.reshape(1, -1), zeros.reshape(1, -1).astype("f"), signed)
    size = scheme.block_size or rows
    scales = written.value(f"{name}_scales").reshape(-1, -(-rows // size))
    # A block of zeros has the scale 0.
    scales = np.where(scales == 0, np.float32(grids.TINY), scales)
    if signed:
        return Grid(width, size, scales.T.copy())
    zeros = written.value(f"{name}_zero_points").reshape(len(scales), -1)
    if width == 4:
        zeros = np.stack([zeros & 15, zeros >> 4], axis=2).reshape(len(scales), -1)
    return Grid(width, size, scales.T.copy(), zeros[:, : scales.shape[1]].T.astype("f"), signed)


def _set_blocks(written: Graph, name: str, grid: Grid) -> None:
    (node,) = written.consumers[f"{name}_quantized"]
    _, scale, zero_point = node.input
    written.stored[scale].CopyFrom(numpy_helper.from_array(grid.scales, scale))
    del node.input[2:], node.attribute[:]
    settings = {"axis": 0, "block_size": grid.block}
    node.attribute.extend(onnx.helper.make_attribute(*setting) for setting in settings.items())
    tidy.keep(written.model.graph.initializer, lambda tensor: tensor.name != zero_point)
    tidy.forget_shapes(written.model.graph, {scale})
