"""Where a graph hides positions from a softmax. Only the graph decides that, and never a sample.

A mask is a huge constant that is added to scores, put in their place, or switched on by whole
numbers or by an input named as a mask. Its values must lead only to a softmax, and must not be
bent on the way. A huge limit of a Clip, or the logarithm of any other input, is no mask.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx_ir as ir

from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant, is_float, operand
from npubench.models.graph.whole_numbers import selected
from npubench.models.workloads import masks

# A constant this large is huge, if any other values beside it are this many times smaller.
LEAST_MASK, _GAP = 500.0, 16
_SUMS = ("Add", "Sub", "Neg")
_LIMITS = ("Max", "Min", "Clip")

# From the narrowest: 0 or 1; any whole number; a float mask, which may lie in between.
Switch = Literal["binary", "whole", "soft"]
_SWITCHES: tuple[Switch, ...] = ("binary", "whole", "soft")


@dataclass(frozen=True)
class Site:
    """An input of a node that brings a mask's large values."""

    node: ir.Node
    position: int
    value: ir.Value
    # What turns the mask on, where that is multiplied by the constant or is the Log's operand.
    switch: Switch | None = None
    # The operand that the constant is multiplied by.
    other: ir.Value | None = None


def find(editor: Editor) -> list[Site]:
    return list(_Finder(editor).sites())


class _Finder:
    def __init__(self, editor: Editor) -> None:
        self._nodes, self._masks = list(editor.nodes()), masks.of_graph(editor.view)
        self._switches: dict[ir.Value, Switch | None] = {}
        for value in (*editor.graph.inputs, *(v for node in self._nodes for v in node.outputs)):
            self._switches[value] = self._new_switch(value)
        # The values that nothing but a softmax depends on by their size.
        self._scores: set[ir.Value] = set()
        for node in reversed(self._nodes):
            self._scores.update(filter(self._leads_only_to_softmax, node.outputs))
        self._scores.update(filter(self._leads_only_to_softmax, editor.graph.inputs))

    def sites(self) -> Iterator[Site]:
        for node in self._nodes:
            for position, value in enumerate(node.inputs):
                if value is not None and is_float(value):
                    yield from self._at(node, position, value)

    def _at(self, node: ir.Node, position: int, value: ir.Value) -> Iterator[Site]:
        kind, others = node.op_type, [other for other in node.inputs if other not in (value, None)]
        if value in self._scores:
            if (mask := self._masks.get(value.name or "")) and mask.hidden < 0:
                yield Site(node, position, value)
            elif (source := value.producer()) and source.op_type == "Log":
                switch = self._switch(operand(source))
                if switch and self._is_mask(operand(source)):
                    yield Site(node, position, value, switch)
        elif kind == "Equal" and self._scores.issuperset(others) and _is_huge(value):
            # It looks for the mask's constant, so it must change with that.
            yield Site(node, position, value)
        elif not self._scores.isdisjoint(node.outputs) and _is_huge(value):
            if kind == "Mul" and others and (switch := self._switch(others[0])):
                yield Site(node, position, value, switch, others[0])
            elif kind not in _LIMITS and _adds_or_moves(node, position):
                yield Site(node, position, value)

    def _is_mask(self, value: ir.Value) -> bool:
        """Whether a switch is a mask. Another whole number may be a count, whose Log matters."""
        if self._switch(value) == "binary" or value.name in self._masks:
            return True
        node = value.producer()
        moves = node is not None and selected(node.op_type) == slice(1)
        return node is not None and moves and self._is_mask(operand(node))

    def _leads_only_to_softmax(self, value: ir.Value) -> bool:
        uses = [use for use in value.uses() if not _ignores_size(use.node)]
        ends = all(self._passes_on(*use) for use in uses)
        return bool(uses) and ends and not value.is_graph_output()

    def _passes_on(self, node: ir.Node, position: int) -> bool:
        if node.op_type in ("Softmax", "BiasSoftmax"):
            return True
        if not all(result in self._scores for result in node.outputs if result.uses()):
            return False
        if node.op_type in ("Mul", "Div"):
            other = operand(node, 1 - position)
            scales = constant(other) is not None or self._switch(other) is not None
            return scales and (node.op_type == "Mul" or position == 0)
        return _adds_or_moves(node, position) and not self._scores.isdisjoint(node.outputs)

    def _switch(self, value: ir.Value | None) -> Switch | None:
        if value is None or (array := constant(value)) is None:
            return self._switches.get(value) if value is not None else None
        return "whole" if (array == array.astype(float).round()).all() else None

    def _new_switch(self, value: ir.Value) -> Switch | None:
        if value.dtype is not None and not is_float(value):
            return "binary" if value.dtype == ir.DataType.BOOL else "whole"
        if (node := value.producer()) is None:
            mask = self._masks.get(value.name or "")
            return "soft" if mask and mask.hidden >= 0 else None
        computes = node.op_type in (*_SUMS, "Mul")
        operands = node.inputs if computes else node.inputs[selected(node.op_type)]
        switches = list(map(self._switch, operands))
        if not switches or None in switches:
            return None
        return max(filter(None, [*switches, "whole" if computes else None]), key=_SWITCHES.index)


def _adds_or_moves(node: ir.Node, position: int) -> bool:
    return node.op_type in _SUMS or position in range(len(node.inputs))[selected(node.op_type)]


def _ignores_size(node: ir.Node) -> bool:
    """Whether it asks only where the mask is."""
    is_test = node.op_type == "Cast" and node.outputs[0].dtype == ir.DataType.BOOL
    return is_test or node.op_type in ("Shape", "Size", "Equal")


def _is_huge(value: ir.Value) -> bool:
    """Whether it is a constant that hides. One that falls by degrees is a bias."""
    if (array := constant(value)) is None:
        return False
    sizes = np.abs(array.astype(float))
    huge, others = sizes[sizes >= LEAST_MASK], sizes[sizes < LEAST_MASK]
    if not huge.size or not others.size:
        return len(np.unique(huge)) == 1
    return bool(others.max() * _GAP <= huge.min())
