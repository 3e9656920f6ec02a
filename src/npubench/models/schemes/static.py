"""Static quantization to Q/DQ form, by ONNX Runtime's quantizer."""

import itertools
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import quantize_static
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

from npubench.models.graph import files, tidy
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.models.schemes import places, types
from npubench.models.schemes.apply import Conversion
from npubench.models.schemes.calibration import calibrate
from npubench.models.schemes.catalog import AUTO, bits
from npubench.models.schemes.edges import narrow_live_operands, strip_float_io
from npubench.models.schemes.indexing import indexed
from npubench.models.workloads import masks, seeded
from npubench.specs import Rules, Scheme

# With a step of less than 2 ** -14, an NPU's 16-bit Log gives its lowest value for every input.
_LEAST_LOG_SPAN = 4.5


def quantize(conversion: Conversion, scheme: Scheme) -> None:
    source, feeds = _prepared(conversion)
    graph, target = Graph(files.read_model(source)), conversion.target
    has_fixed_point_log = conversion.rules.fixed_scales and bits(scheme.activations) == 16
    logs = (node.output[0] for node in graph.nodes if node.op_type == "Log" and has_fixed_point_log)
    least_spans = dict.fromkeys(logs, _LEAST_LOG_SPAN)
    ranges = calibrate(source, scheme.calibration_method, feeds, conversion.headroom, least_spans)
    if scheme.wider == (AUTO,):
        narrow = source.with_name("narrow.onnx")
        _write(source, narrow, scheme, conversion.rules, (), ranges)
        wide = conversion.widen(source, narrow)
    else:
        wide = places.named(graph, scheme.wider)
    _write(source, target, scheme, conversion.rules, wide, ranges)
    # `files.read_model` would leave large tensors, such as scales per channel, in this file.
    model = onnx.load(target, load_external_data=False)
    if scheme.weights == "s7":
        narrow_live_operands(model)
    if scheme.edges == "integer":
        strip_float_io(model)
    files.write_model(model, target)


def _prepared(conversion: Conversion) -> tuple[Path, Iterator[Feed]]:
    """The model with its masks clamped, and calibration inputs of which at least one is padded."""
    source = conversion.simplified()
    if conversion.is_ready:
        return source, conversion.calibration()
    graph = Graph(files.read_model(source))
    hides = any(masks.hides_any(graph, feed) for feed in conversion.calibration())
    # Otherwise the mask's range would be empty, and the quantized model would ignore padding.
    added = None if hides else seeded.padded(graph, next(conversion.calibration()))

    def samples() -> Iterator[Feed]:
        return itertools.chain(conversion.calibration(), [added] if added else [])

    if any(node.op_type in ("Softmax", "BiasSoftmax") for node in graph.nodes):
        # Imported here: onnx-ir is slow to load, and only a softmax has a mask.
        from npubench.models.rewrites.apply import rewrite

        scratch, rules = conversion.scratch, conversion.rules
        source = rewrite(source, ["clamp_masks"], samples, scratch, rules, quantizes=True).path
    model = files.read_model(source)
    _flatten_biases(model)
    tidy.name_nodes(model)
    files.write_model(model, source := source.with_name("prepared.onnx"))
    floors = _input_floors(Graph(model))
    return source, (
        {**feed, **{name: np.maximum(feed[name], low) for name, low in floors.items()}}
        for feed in samples()
    )


def _input_floors(graph: Graph) -> dict[str, Array]:
    """For each input that is clamped before any other use, the least value that counts."""
    floors = {}
    for name in graph.inputs:
        node, *others = graph.consumers[name] or [onnx.NodeProto()]
        floor = graph.stored.get(node.input[-1]) if node.op_type == "Max" and not others else None
        if floor is not None and not floor.dims and len(node.input) == 2:
            floors[name] = onnx.numpy_helper.to_array(floor)
    return floors


def _write(
    source: Path, target: Path, scheme: Scheme, rules: Rules, wide: Collection[str], ranges: Path
) -> None:
    model = files.read_model(source)
    _unshare_constants(model, wide)
    graph = Graph(model)
    overrides = types.overrides(graph, scheme, rules, wide)
    # For a norm's gain. An NPU may refuse a signed one beside unsigned activations, and one of
    # 16 bits that is not symmetric.
    others = "u16" if scheme.weights == "s16" else "u8" if scheme.activations[0] == "u" else "s8"
    others = f"s{others[1:]}" if rules.signed_only else others
    config = get_qnn_qdq_config(
        model,
        calibration_data_reader=None,
        activation_type=types.quant_type(scheme.activations),
        activation_symmetric=scheme.symmetric,
        weight_type=types.quant_type(others),
        weight_symmetric=scheme.symmetric or others != "u8",
        init_overrides=overrides,
        # Left on, it would narrow a whole MatMul to match the operand that we narrow.
        add_qtype_converts=False,
    )
    if not rules.fixed_scales:
        config.extra_options["TensorQuantOverrides"] = overrides
    # Otherwise an input that first meets a Transpose or a Reshape would stay a float.
    config.extra_options["ForceQuantizeNoInputCheck"] = scheme.edges == "integer"
    # TensorRT dequantizes no 32-bit integers.
    config.extra_options["QuantizeBias"] = not (scheme.symmetric and bits(scheme.activations) == 8)
    with files.written_beside(model, source) as path, indexed():
        quantize_static(
            path,
            target,
            op_types_to_quantize=config.op_types_to_quantize,
            nodes_to_exclude=places.named(graph, scheme.keep_float),
            activation_type=config.activation_type,
            weight_type=config.weight_type,
            use_external_data_format=True,
            calibration_cache_path=ranges,
            extra_options=config.extra_options,
        )


def _flatten_biases(model: onnx.ModelProto) -> None:
    """The quantizer mishandles a 1xN bias beside weights that have a scale per channel."""
    biases = {
        name for node in model.graph.node if node.op_type == "Gemm" for name in node.input[2:]
    }
    biases -= {name for node in model.graph.node if node.op_type != "Gemm" for name in node.input}
    for tensor in model.graph.initializer:
        if tensor.name in biases and len(tensor.dims) == 2 and tensor.dims[0] == 1:
            del tensor.dims[0]
    tidy.forget_shapes(model.graph, biases)


def _unshare_constants(model: onnx.ModelProto, wide: Collection[str]) -> None:
    """A constant has one type, so the wider operators get copies of those that others read too."""
    body = model.graph
    narrow = {name for node in body.node if node.name not in wide for name in node.input}
    shared = {t.name: t for t in body.initializer if t.name in narrow and t.data_type == t.FLOAT}
    copied = set()
    for node in (node for node in body.node if node.name in wide):
        copied |= shared.keys() & set(node.input)
        node.input[:] = [f"{name}/wider" if name in shared else name for name in node.input]
    for name in sorted(copied):
        copy = body.initializer.add()
        copy.CopyFrom(shared[name])
        copy.name = f"{name}/wider"
