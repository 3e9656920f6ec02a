"""Small models in a scheme, made by the product's own quantizer without its workers."""

import tempfile
from pathlib import Path

import numpy as np
from helpers import normal, parse

from npubench.models.graph import files
from npubench.models.graph.tidy import name_nodes
from npubench.models.graph.view import Graph
from npubench.models.schemes.apply import Conversion, apply_scheme
from npubench.models.schemes.catalog import SCHEMES


def one_input(body, shape, **constants):
    """A float model from `x` to `y`, whose shape is inferred."""
    model = parse(f"g (float{list(shape)} x) => (float[] y) {{ {body} }}", **constants)
    name_nodes(model)
    return model


def in_scheme(model, scheme, folder):
    """The stored file, its graph, and the float inputs that it was calibrated on."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    source, graph = folder / "float.onnx", Graph(model)
    files.write_model(model, source)
    feed = {name: normal(*graph.tensor(name).shape, seed=len(name)) for name in graph.inputs}
    target = folder / "model.onnx"
    conversion = Conversion(
        source=source, target=target, scratch=folder, calibration=lambda: iter([feed])
    )
    path = source if apply_scheme(scheme, SCHEMES[scheme], graph, conversion) is None else target
    return path, Graph(files.read_model(path)), feed


def small_network():
    body = """
        c = Conv<pads = [1, 1, 1, 1]>(x, w, b)
        r = Relu(c)
        d = Conv(r, v)
        y = Add(d, x)
    """
    weights = {"w": normal(16, 8, 3, 3) / 8, "b": normal(16), "v": normal(8, 16, 1, 1) / 4}
    return one_input(body, (1, 8, 24, 24), **weights)


def own_file(folder, name, scheme, *, integer_edges, model=None):
    """A TFLite file such as a user might bring."""
    from npubench.models.tflite.writer import Writer

    path, graph, _ = in_scheme(model or small_network(), scheme, folder)
    writer = Writer(graph, path.parent, integer_edges=integer_edges, suspects=())
    (folder / name).write_bytes(writer.write().content)
    return folder / name


def attention_layer(masking="m = Add(s, b)", low=-3.4e38, opset=21):
    """Two heads over eight tokens, with a mask and a norm, as an exporter writes them."""
    graph = f"""g (float[1, 8, 32] x, int64[1, 8] attention_mask) => (float[1, 8, 32] y) {{
        f = Cast<to = 1>(attention_mask) hidden = Sub(one, f) b = Mul(hidden, low)
        shown = Cast<to = 9>(attention_mask)
        [query] p = MatMul(x, w) biased = Add(p, bias) r = Reshape(biased, heads)
        q = Transpose<perm = [0, 2, 1, 3]>(r) k = Transpose<perm = [0, 2, 3, 1]>(r)
        s = MatMul(q, k) {masking} [softmax] shares = Softmax<axis = 3>(m) c = MatMul(shares, q)
        t = Transpose<perm = [0, 2, 1, 3]>(c) joined = Reshape(t, whole)
        [out] o = MatMul(joined, v)
        y = {"LayerNormalization(o, gain, bias)" if opset >= 17 else "Add(o, x)"} }}"""
    floats = {"w": normal(32, 32) / 12, "v": normal(32, 32, seed=1), "bias": normal(32) / 8}
    floats |= {"gain": normal(32, seed=2), "one": np.float32(1), "low": np.float32(low)}
    return parse(graph, opset, heads=[1, 8, 2, 16], whole=[1, 8, 32], **floats)
