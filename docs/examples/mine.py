"""A workload, a rewrite and a scheme of your own. docs/extending.md explains each."""

import numpy as np
import onnx


def gated_ffn(tokens=128, width=256, hidden=1024):
    """The feed-forward layer of a Llama block."""
    model = onnx.parser.parse_model(f"""
        <opset_import: ["" : 21]>
        gated_ffn (float[1, {tokens}, {width}] x) => (float[1, {tokens}, {width}] y) {{
            gate = MatMul(x, w_gate)
            opening = Sigmoid(gate)
            silu = Mul(gate, opening)
            up = MatMul(x, w_up)
            gated = Mul(silu, up)
            y = MatMul(gated, w_down)
        }}""")
    rng = np.random.default_rng(0)
    shapes = {"w_gate": (width, hidden), "w_up": (width, hidden), "w_down": (hidden, width)}
    for name, shape in shapes.items():
        weights = rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model


def sigmoid_as_tanh(model):
    """sigmoid(x) = tanh(x / 2) / 2 + 1 / 2."""
    make, nodes = onnx.helper.make_node, []
    for node in model.graph.node:
        if node.op_type != "Sigmoid":
            nodes.append(node)
            continue
        (x,), (y,) = node.input, node.output
        nodes += [
            make("Constant", [], [f"{y}_half"], value_float=0.5),
            make("Mul", [x, f"{y}_half"], [f"{y}_halved"]),
            make("Tanh", [f"{y}_halved"], [f"{y}_tanh"]),
            make("Mul", [f"{y}_tanh", f"{y}_half"], [f"{y}_scaled"]),
            make("Add", [f"{y}_scaled", f"{y}_half"], [y]),
        ]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model


def vendor_a16w8(model, samples):
    """ONNX Runtime's own recipe for Qualcomm's NPU."""
    from onnxruntime import quantization
    from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return samples.pop() if samples else None

    onnx.save(model, "float.onnx")
    wide = quantization.QuantType.QUInt16
    recipe = get_qnn_qdq_config("float.onnx", Reader(), activation_type=wide)
    quantization.quantize("float.onnx", "quantized.onnx", recipe)
    return onnx.load("quantized.onnx")
