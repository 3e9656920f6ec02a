import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import normal, parse, save

from npubench.backends.qnn import session as qnn
from npubench.backends.sessions import assigned
from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.rewrites import apply
from npubench.specs import Rules, Target


class Case:
    """A graph in ONNX's text form, before and after some rewrites.

    Keywords are its inputs or its weights, with lists as int64. Other inputs are random.
    """

    def __init__(self, names, graph, opset=21, quantizes=False, rules=None, **arrays):
        scratch = Path(tempfile.mkdtemp(dir=Path.cwd()))
        given = {
            name: np.array(one, np.float32 if isinstance(one, float) else None)
            for name, one in arrays.items()
        }
        before = Graph(parse(graph, opset))
        self.feed = {
            name: given.pop(name) if name in given else normal(*before.tensor(name).shape, seed=i)
            for i, name in enumerate(before.inputs)
        }
        model = parse(graph, opset, **given)
        model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
        self.source = Path(save(scratch / "source.onnx", model))
        self.expected = runtime.run_once(runtime.open_literal(self.source), self.feed)
        start = apply.starting_form(self.source, scratch)
        self.done = apply.rewrite(
            start,
            names.split("+"),
            lambda: iter([self.feed]),
            scratch,
            rules or Rules(),
            quantizes=quantizes,
        )
        self.graph = Graph(files.read_model(self.done.path))
        self.ops = Counter(node.op_type for node in self.graph.nodes)

    def answers(self, **other_inputs):
        return runtime.run_once(runtime.open_literal(self.done.path), self.feed | other_inputs)

    def assert_same(self, within=1e-5):
        assert self.done.idle == []
        self._assert_near(self.answers(), within)

    def assert_same_on_npu(self):
        session = qnn.open_session(Target(backend="qnn", chip="x_elite"), self.done.path, {})
        assert assigned(session, on_cpu=True) == []
        self._assert_near(runtime.run_once(session, self.feed), 0.01)

    def shapes(self, *op_types):
        """Of the results of those operators, or of all."""
        nodes = [node for node in self.graph.nodes if not op_types or node.op_type in op_types]
        return [self.graph.tensor(name).shape for node in nodes for name in node.output]

    def _assert_near(self, answers, within):
        for own, right in zip(answers, self.expected, strict=True):
            np.testing.assert_allclose(own, right, 0, within * np.abs(right).max(), strict=True)


@pytest.fixture
def rewritten():
    return Case
