"""Static quantization to Q/DQ form, by ONNX Runtime's quantizer."""

import contextlib
import copy
import functools
import itertools
import math
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import quantize_static
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

from npubench.models.graph import files, tables, tidy
from npubench.models.graph.architecture import is_decoder
from npubench.models.graph.view import DEQUANTIZE, Graph
from npubench.models.runtime import Array, Samples
from npubench.models.schemes import biases, calibration, places, types
from npubench.models.schemes.apply import Conversion
from npubench.models.schemes.catalog import AUTO, bits, has_npu_blocks
from npubench.models.schemes.edges import narrow_live_operands, strip_float_io
from npubench.models.schemes.indexing import indexed
from npubench.models.schemes.types import Overrides
from npubench.models.shared import Shared
from npubench.models.workloads import masks, seeded
from npubench.specs import Scheme

# With a step of less than 2 ** -14, an NPU's 16-bit Log gives its lowest value for every input.
_LEAST_LOG_SPAN = 4.5
# Calibration sees few values of a tensor this small, such as a score, and may miss even their sign.
_FEW = 4096
_EQUALIZE, _EMBEDDINGS = "equalized", "scaled_rows"


def quantize(conversion: Conversion, scheme: Scheme) -> None:
    if has_npu_blocks(scheme):
        # Its float model differs from that of the other schemes.
        conversion = replace(conversion, shared=Shared())
    shared, target = conversion.shared, conversion.target
    source, samples = _prepared(conversion, has_npu_blocks(scheme))
    graph, edits = Graph(files.read_model(source)), []
    if scheme.narrow_embeddings and any(tables.is_table(graph, node) for node in graph.operators):
        edits.append(_EMBEDDINGS)
    if scheme.equalize and any(node.op_type in ("Relu", "LeakyRelu") for node in graph.operators):
        edits.append(_EQUALIZE)
    if edits:
        edited = functools.partial(_edited, source, samples, conversion, edits)
        source = shared.model("+".join(edits), edited)
    graph, method = Graph(files.read_model(source)), scheme.calibration_method
    found = functools.partial(calibration.calibrate, source, method, samples(), conversion.scratch)
    ranges = shared.file("+".join([*edits, f"{method}.json"]), found)
    means = biases.input_means(source, samples()) if scheme.bias_correction else {}
    write = functools.partial(_write, conversion, scheme, source, ranges, means)
    if scheme.wider == (AUTO,):
        # Beside the float model, since the search for the layers reads the weights of both.
        write(narrow := source.with_name(f"narrow-{uuid.uuid4().hex[:8]}.onnx"), ())
        wide = conversion.widen(source, narrow)
        narrow.with_name(f"{narrow.name}.data").unlink(missing_ok=True)
    else:
        wide = places.named(graph, scheme.wider)
    write(target, wide)
    conversion.round_again(scheme, source, samples)
    # `files.read_model` would leave large tensors, such as scales per channel, in this file.
    model = onnx.load(target, load_external_data=False)
    if scheme.weights == "s7":
        narrow_live_operands(model)
    if scheme.edges == "integer":
        strip_float_io(model)
    files.write_model(model, target)


def _prepared(conversion: Conversion, in_blocks: bool) -> tuple[Path, Samples]:
    """The model with its masks clamped, and calibration inputs of which at least one is padded."""
    if conversion.is_ready:
        return conversion.source, conversion.calibration
    # The NPU has blocks only for a MatMul, so none may become a Gemm.
    disabled = ["MatMulAddFusion"] if in_blocks else []
    clamped = functools.partial(_clamped, conversion, disabled)
    source = conversion.shared.model("prepared", clamped)
    graph = Graph(files.read_model(source))
    samples, floors = _with_padding(conversion, graph), _input_floors(graph)
    return source, lambda: (
        {**feed, **{name: np.maximum(feed[name], low) for name, low in floors.items()}}
        for feed in samples()
    )


def _with_padding(conversion: Conversion, graph: Graph) -> Samples:
    """Otherwise the mask's range would be empty, and the quantized model would ignore padding."""
    hides = any(masks.hides_any(graph, feed) for feed in conversion.calibration())
    added = None if hides else seeded.padded(graph, next(conversion.calibration()))
    return lambda: itertools.chain(conversion.calibration(), [added] if added else [])


def _clamped(conversion: Conversion, disabled: list[str]) -> Path:
    graph = Graph(files.read_model(source := conversion.simplified(*disabled)))
    if any(node.op_type in ("Softmax", "BiasSoftmax") for node in graph.nodes):
        # Imported here: onnx-ir is slow to load, and only a softmax has a mask.
        from npubench.models.rewrites.apply import rewrite

        samples, scratch = _with_padding(conversion, graph), conversion.scratch
        done = rewrite(source, ["clamp_masks"], samples, scratch, conversion.rules, quantizes=True)
        source = done.path
    model = files.read_model(source)
    _flatten_biases(model)
    tidy.name_nodes(model)
    files.write_model(model, source := source.with_name("prepared.onnx"))
    return source


def _edited(source: Path, samples: Samples, conversion: Conversion, edits: list[str]) -> Path:
    """A float model with the same answers, which loses less in rounding."""
    # Imported here: onnx-ir is slow to load.
    from npubench.models.graph.editor import Editor
    from npubench.models.schemes import embeddings, equalizing

    editor = Editor(source, samples, conversion.rules)
    if _EQUALIZE in edits:
        equalizing.equalize(editor, source)
    if _EMBEDDINGS in edits:
        embeddings.scale_rows(editor)
    editor.save(edited := Path(tempfile.mkdtemp(dir=conversion.scratch)) / "edited.onnx")
    return edited


def _input_floors(graph: Graph) -> dict[str, Array]:
    """For each input that is clamped before any other use, the least value that counts."""
    floors = {}
    for name in graph.inputs:
        node, *others = graph.consumers[name] or [onnx.NodeProto()]
        floor = graph.stored.get(node.input[-1]) if node.op_type == "Max" and not others else None
        if floor is not None and not floor.dims and len(node.input) == 2:
            floors[name] = onnx.numpy_helper.to_array(floor)
    return floors


def _ranges(
    conversion: Conversion, scheme: Scheme, graph: Graph, overrides: Overrides, calibrated: Path
) -> Path:
    has_fixed_point_log = conversion.rules.fixed_scales and bits(scheme.activations) == 16
    logs = (node.output[0] for node in graph.nodes if node.op_type == "Log" and has_fixed_point_log)
    least_spans = dict.fromkeys(logs, _LEAST_LOG_SPAN)

    def adjusted(name: str, low: Array, high: Array) -> tuple[Array, Array]:
        factor, writer = conversion.headroom(name), graph.producer.get(name, onnx.NodeProto())
        # The quantizer drops a Clip or a Relu, and lets the ends of its range do that work.
        can_spare = writer.op_type != "Clip" and types.has_16_bits(name, scheme, overrides)
        if can_spare and scheme.headroom > 1:
            factor *= scheme.headroom
            if writer.op_type != "Relu" and (graph.tensor(name).elements or math.inf) <= _FEW:
                low, high = np.minimum(low, -high), np.maximum(high, -low)
        low, high = low * factor, high * factor
        if name in least_spans:
            low = np.minimum(low, np.maximum(high, 0) - least_spans[name])
        return low, high

    return calibration.adjusted(calibrated, adjusted, conversion.scratch)


def _write(
    conversion: Conversion,
    scheme: Scheme,
    source: Path,
    calibrated: Path,
    input_means: Mapping[str, Array],
    target: Path,
    wide: Collection[str],
) -> None:
    model, rules = files.read_model(source), conversion.rules
    _unshare_constants(model, wide)
    graph = Graph(model)
    if input_means:
        biases.correct(graph, source, input_means, types.overrides(graph, scheme, rules, wide))
        graph = Graph(model)
    overrides = types.overrides(graph, scheme, rules, wide)
    ranges = _ranges(conversion, scheme, graph, overrides, calibrated)
    # For a norm's gain. An NPU may refuse a signed one beside unsigned activations, and one of
    # 16 bits that is not symmetric.
    # A decoder's gains may span thirty times their usual size, which 8 bits would spoil.
    is_fine = scheme.weights == "s16" or (is_decoder(graph) and scheme.activations == "u16")
    others = "u16" if is_fine else "u8" if scheme.activations[0] == "u" else "s8"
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
    in_float = places.named(graph, scheme.keep_float)
    if not rules.quantizes_casts and bits(scheme.activations) == 8:
        in_float |= places.reading_casts(graph)
    with (
        _rounded_aside(model, source, target),
        files.written_beside(model, source) as path,
        indexed(),
    ):
        quantize_static(
            path,
            target,
            op_types_to_quantize=config.op_types_to_quantize,
            nodes_to_exclude=in_float,
            activation_type=config.activation_type,
            weight_type=config.weight_type,
            use_external_data_format=True,
            calibration_cache_path=ranges,
            extra_options=config.extra_options,
        )


@contextlib.contextmanager
def _rounded_aside(model: onnx.ModelProto, source: Path, target: Path) -> Iterator[None]:
    """Hide the weights that are rounded already. The quantizer would load them, several times over.

    Meanwhile they are inputs of the graph, which it leaves alone. Their file moves to the target.
    """
    body = model.graph
    names = {name for node in body.node if node.op_type == DEQUANTIZE for name in node.input}
    aside = [copy.deepcopy(tensor) for tensor in body.initializer if tensor.name in names]
    tidy.keep(body.initializer, lambda tensor: tensor.name not in names)
    body.input.extend(
        onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in aside
    )
    yield
    if aside:
        written = onnx.load(target, load_external_data=False)
        tidy.keep(written.graph.input, lambda value: value.name not in names)
        written.graph.initializer.extend(aside)
        files.write_model(written, target)
        shutil.move(source.with_name(files.WEIGHTS_FILE), target.with_name(files.WEIGHTS_FILE))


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
        wider = body.initializer.add()
        wider.CopyFrom(shared[name])
        wider.name = f"{name}/wider"
