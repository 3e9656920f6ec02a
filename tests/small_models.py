"""Small models in a scheme, made by the product's own quantizer without its workers."""

import tempfile
from pathlib import Path

from helpers import normal, parse

from npubench.models.graph import files
from npubench.models.graph.edit import name_nodes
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
    from npubench.models.tflite.writer import write

    path, graph, _ = in_scheme(model or small_network(), scheme, folder)
    (folder / name).write_bytes(write(graph, path.parent, integer_edges=integer_edges).content)
    return folder / name
