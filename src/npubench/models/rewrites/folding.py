"""Run one node on the CPU while a graph is edited.

The runtime has folded a model's own constants. These are the ones that equivalents bring, and
without their values the shapes after them are unknown.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
from onnx import helper, numpy_helper

from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.graph.builder import value_info
from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant, dtype_of, has_bodies, is_fixed, shape_of
from npubench.models.graph.view import DEQUANTIZE, MEASURES, is_random
from npubench.models.runtime import Array

# These read only the shape and the type of their input.
_BLIND = (*MEASURES, "EyeLike", "OptionalHasElement")
# A device needs its weights behind a DequantizeLinear, and an output needs a node to write it.
_KEPT = (DEQUANTIZE, "Constant", "Identity")


def on_cpu(
    editor: Editor, node: ir.Node, inputs: Sequence[Array | None], **changed: Any
) -> list[Array]:
    """What a node like this one makes of these inputs. Empty if the CPU can't run it."""
    names = ["" if array is None else f"in{index}" for index, array in enumerate(inputs)]
    outputs = [f"out{index}" for index in range(len(node.outputs))]
    alone = helper.make_node(node.op_type, names, outputs, domain=node.domain, **changed)
    kept = (given for name, given in node.attributes.items() if name not in changed)
    alone.attribute.extend(map(ir.serde.serialize_attribute, kept))
    with best_effort(f"Running {node.op_type} on the CPU"):
        given = {name: a for name, a in zip(names, inputs, strict=True) if a is not None}
        # A session takes no 4-bit numbers as an input, and is stricter about a constant's shape.
        feed = {name: array for name, array in given.items() if array.dtype.kind != "V"}
        ports = [value_info(name, array.shape, array.dtype.name) for name, array in feed.items()]
        packed = [numpy_helper.from_array(given[name], name) for name in given.keys() - feed.keys()]
        results = list(map(helper.make_empty_tensor_value_info, outputs))
        model = helper.make_model(
            helper.make_graph([alone], "alone", ports, results, packed),
            opset_imports=[
                helper.make_opsetid(*entry) for entry in editor.graph.opset_imports.items()
            ],
            ir_version=editor.model.ir_version,
        )
        options = runtime.literal_options()
        options.intra_op_num_threads = 1
        session = ort.InferenceSession(model.SerializeToString(), options, [runtime.CPU_PROVIDER])
        return runtime.run_once(session, feed)
    return []


def folded(editor: Editor, node: ir.Node) -> list[ir.Value]:
    """Its results as constants, if they are the same in every run."""
    if node.domain or node.op_type in _KEPT or not any(node.inputs) or has_bodies(node):
        return []
    if node.op_type in _BLIND and is_fixed(x := node.inputs[0]):
        arrays: list[Array | None] = [np.zeros(shape_of(x), dtype_of(x))]
    elif all(ir.convenience.get_const_tensor(value) for value in filter(None, node.inputs)):
        arrays = list(map(constant, node.inputs))
    else:
        return []
    if is_random(ir.serde.serialize_node(node)):
        return []
    return list(map(editor.constant, on_cpu(editor, node, arrays)))
