"""Give ONNX Runtime's quantizers an index, so that their time grows in step with the graph.

They search every node or every constant each time they need one, which takes minutes for a few
thousand nodes. Only those searches are replaced, so the model that they write is the same.
They make their own ONNXModel and search with plain functions, so a subclass of a quantizer can't
do this. The names are swapped in their modules instead, for the length of one call.
"""

import contextlib
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import onnx
from onnxruntime.quantization.onnx_model import ONNXModel

from npubench.models.graph.tidy import keep
from npubench.models.graph.view import reads

# By the identity of a list: the list, how many of its items have been seen, and those by name.
_indexes: dict[int, tuple[Sequence[Any], int, dict[str, Any]]] = {}


@contextlib.contextmanager
def indexed() -> Iterator[None]:
    """A name that a later ONNX Runtime lacks is left alone, which costs only time."""
    with contextlib.ExitStack() as undo:
        undo.callback(_indexes.clear)
        for path, module in list(sys.modules.items()):
            if path.startswith("onnxruntime.quantization."):
                for name in _SWAPS.keys() & vars(module).keys():
                    undo.callback(setattr, module, name, getattr(module, name))
                    setattr(module, name, _SWAPS[name])
        yield


def _named(name: str, items: Sequence[Any]) -> Any:
    """The first item of this name, or None. Whoever removes an item must clear the indexes."""
    _, seen, index = _indexes.get(id(items), (items, 0, {}))
    for item in items[seen:]:
        index.setdefault(item.name, item)
    _indexes[id(items)] = items, len(items), index
    return index.get(name)


def _in_graphs(name: str, graphs: Sequence[onnx.GraphProto]) -> tuple[Any, onnx.GraphProto | None]:
    """A constant, and the innermost graph that has it."""
    for graph in reversed(graphs):
        if (tensor := _named(name, graph.initializer)) is not None:
            return tensor, graph
    return None, None


class _IndexedModel(ONNXModel):  # type: ignore[misc]
    # The base class calls its private method through the name that is swapped.
    _ONNXModel__get_initializer = staticmethod(_in_graphs)

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__(model)
        # These index the model's own nodes. A quantizer never looks for those that it has added.
        self._readers: dict[str, list[onnx.NodeProto]] = super().input_name_to_nodes()
        self._writers = {name: [node] for name, node in self.output_name_to_node().items()}
        self._suffixes: dict[str, tuple[int, int]] = {}

    def remove_nodes(self, nodes: Iterable[onnx.NodeProto]) -> None:
        removed = set(map(id, nodes))
        keep(self.nodes(), lambda node: id(node) not in removed)

    def find_node_by_name(self, name: str, new_nodes: Any, graph: onnx.GraphProto) -> Any:
        return _named(name, graph.node) or _named(name, new_nodes)

    def input_name_to_nodes(self) -> dict[str, list[onnx.NodeProto]]:
        return self._readers

    def replace_input_of_all_nodes(self, old: str, new: str) -> None:
        for node in self._readers.get(old, ()):
            self.replace_node_input(node, old, new)

    def replace_input_of_nodes(self, old: str, new: str, node_names: Collection[str]) -> None:
        for name in node_names:
            self.replace_node_input(_named(name, self.nodes()), old, new)

    def replace_output_of_all_nodes(self, old: str, new: str) -> None:
        for node in self._writers.pop(old, ()):
            self.replace_node_output(node, old, new)
            self._writers.setdefault(new, []).append(node)

    def is_graph_output(self, name: str) -> bool:
        return _named(name, self.graph().output) is not None

    def get_tensor_type(self, name: str) -> Any:
        value = _named(name, self.graph().value_info)
        return value.type.tensor_type if value else super().get_tensor_type(name)

    def get_initializer(self, name: str) -> Any:
        return _named(name, self.initializer())

    def get_constant_value(self, name: str) -> Any:
        tensor = self.get_initializer(name)
        return onnx.numpy_helper.to_array(tensor) if tensor else super().get_constant_value(name)

    def get_largest_initializer_name_suffix(self, prefix: str) -> int:
        seen, largest = self._suffixes.get(prefix, (0, -1))
        for tensor in self.initializer()[seen:]:
            if tensor.name.startswith(prefix):
                with contextlib.suppress(ValueError):
                    largest = max(largest, int(tensor.name.removeprefix(prefix)))
        self._suffixes[prefix] = len(self.initializer()), largest
        return largest

    def initializer_extend(self, tensors: Iterable[onnx.TensorProto]) -> None:
        self.initializer().extend(tensors)

    def remove_initializer(self, tensor: onnx.TensorProto) -> None:
        # A float is a bias that a node now writes, so `clean_initializers` will remove it.
        # An LSTM's integer weights must go at once, since their transposes take their names.
        if tensor.data_type != tensor.FLOAT:
            super().remove_initializer(tensor)
            _indexes.clear()

    def clean_initializers(self) -> Any:
        graph = self.graph()
        used = {name for node in graph.node for name in reads(node)}
        used.update(value.name for value in (*graph.input, *graph.output))
        used.difference_update(name for node in graph.node for name in node.output)
        keep(graph.initializer, lambda tensor: tensor.name in used)
        return super().clean_initializers()


_SWAPS = {"ONNXModel": _IndexedModel, "find_by_name": _named, "get_initializer": _in_graphs}
