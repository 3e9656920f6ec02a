"""Where a case starts: from one of onnx's own tests, or from a graph that cases.toml spells out."""

import importlib
import pkgutil
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as node_tests

from npubench.errors import CellError, unknown
from npubench.finding import Finding
from npubench.models import runtime
from npubench.models.graph import simplify
from npubench.models.graph.shapes import declared
from npubench.models.graph.view import opset
from npubench.models.runtime import Array
from npubench.models.workloads.operators.table import TEST, Case

_OLDEST_OPSET = 7
_WEIGHTS_DEVIATION = 0.3


@dataclass(frozen=True)
class Source:
    """Nodes, with a value for each of their inputs."""

    nodes: list[onnx.NodeProto]
    values: dict[str, Array]
    # The first is the data. Every other input is a constant.
    live: list[str]
    opset: int

    def model(self) -> onnx.ModelProto:
        """Its outputs are those of the last node, and have no types yet."""
        inputs = [value_info(name, self.values[name]) for name in self.live]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.nodes[-1].output if name]
        constants = [
            numpy_helper.from_array(values, name)
            for name, values in self.values.items()
            if name not in self.live
        ]
        graph = helper.make_graph(self.nodes, "case", inputs, outputs, constants)
        versions = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_ir(opsets))


def _ir(opsets: list[onnx.OperatorSetIdProto]) -> int:
    # Before IR version 4 every weight had to be an input.
    return max(helper.find_min_ir_version_for(opsets, ignore_unknown=True), 4)


def value_info(name: str, values: Array) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(values.dtype)
    return helper.make_tensor_value_info(name, element, values.shape)


def on_cpu(source: Source) -> list[Array]:
    """Raises CellError if ONNX Runtime's CPU can't run it."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(source.model(), path := Path(folder, "case.onnx"))
            feed = {name: source.values[name] for name in source.live}
            return runtime.run_once(runtime.open_literal(path), feed)
    except OSError:
        raise
    except Exception as error:
        raise _not_on_cpu(runtime.plain_message(error)) from error


def _not_on_cpu(log: str) -> CellError:
    return CellError("unsupported", log, finding=Finding("scope.cpu"))


def written(case: Case, rng: np.random.Generator) -> Source:
    inputs, body = case.written
    graph = onnx.parser.parse_graph(f"case ({inputs}) => () {{ {body} }}")
    given = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    values = {v.name: given[v.name] if v.name in given else _drawn(v, rng) for v in graph.input}
    live = [name for name in values if name[0].islower()]
    return Source(list(graph.node), values, live, simplify.OPSET)


def _drawn(value: onnx.ValueInfoProto, rng: np.random.Generator) -> Array:
    tensor = declared(value)
    shape, dtype = tensor.shape or (), np.dtype(tensor.dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "f":
        deviation = 1 if value.name[0].islower() else _WEIGHTS_DEVIATION
        return np.asarray(rng.normal(0, deviation, shape).astype(np.float16), dtype)
    # Wide integers are indices. Signed weights have 7 bits, with which no CPU's sums saturate.
    low, high = {"uint8": (0, 256), "int8": (-64, 64)}.get(dtype.name, (0, 4))
    return np.asarray(rng.integers(low, high, shape), dtype)


def from_test(op_type: str, case: Case) -> Source:
    """In the newest opset in which ONNX Runtime's CPU gives the answer that the test expects."""
    test = _test(op_type, case.test)
    (node,), (given, expected) = test.model.graph.node, test.data_sets[0]
    names = [value.name for value in test.model.graph.input]
    values = dict(zip(names, map(_array, given), strict=True))
    data = [name for name in names if values[name].dtype.kind in "fb"] or names
    live = [node.input[i] for i in case.live if i < len(node.input) and node.input[i]] or data[:1]
    source = Source([node], values, live, opset(test.model))
    problem = _not_on_cpu("Its answer is not the one that the test expects.")
    for version in _opsets(op_type, source.opset):
        try:
            answer = on_cpu(candidate := replace(source, opset=version))
        except CellError as error:
            problem = error
            continue
        if all(map(_is_close, answer, map(_array, expected))):
            return candidate
    raise problem


def _opsets(op_type: str, version: int) -> Iterator[int]:
    """One for each form that the operator has had up to this opset, the newest first."""
    while onnx.defs.has(op_type, version):
        version = onnx.defs.get_schema(op_type, version).since_version
        yield max(version, _OLDEST_OPSET)
        version -= 1


def _array(value: Any) -> Array:
    is_tensor = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value) if is_tensor else np.asarray(value)


def _is_close(actual: Array, expected: Array) -> bool:
    if actual.shape != expected.shape:
        return False
    sides = actual.astype(float), expected.astype(float)
    return np.allclose(*sides, rtol=1e-2, atol=1e-3, equal_nan=True)


def _test(op_type: str, name: str) -> Any:
    """`collect_testcases` would import every operator's module, and that computes all the tests."""
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(node_tests.__path__):
            if module.name.replace("_", "") in (op_type.lower(), f"{op_type.lower()}op"):
                importlib.import_module(f"{node_tests.__name__}.{module.name}")
    tests = {
        test.name: test
        for test in node_tests._NodeTestCases
        if [node.op_type for node in test.model.graph.node] == [op_type]
    }
    usual = f"{TEST}{op_type.lower()}"
    chosen = name or (usual if usual in tests else next(iter(tests), usual))
    if chosen not in tests:
        raise CellError("unsupported", f"To onnx, this is an {unknown('test', chosen, tests)}")
    return tests[chosen]
