"""A mask's constant, such as -3.4e38, made small enough for the numbers that must hold it.

fp16 ends at 65,504. And no 8-bit or 16-bit scale can hold both that constant and the scores that
it is added to, so for a quantizer it is made only as large as the calibration's scores need.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from npubench.models import runtime
from npubench.models.graph.editor import Editor
from npubench.models.graph.nodes import constant, operand
from npubench.models.graph.view import Graph
from npubench.models.rewrites import mask_sites
from npubench.models.rewrites.mask_sites import LEAST_MASK, Site
from npubench.models.runtime import Array, Feed
from npubench.models.workloads import seeded
from npubench.models.workloads.draft import Answer
from npubench.models.workloads.masks import real_positions

_LARGEST_HALF = float(np.finfo(np.float16).max)
# It hides any score that fp16 can tell from its neighbours, and several of it still add up.
_IN_FLOAT = 5000.0
# Large scores need a large constant. The one that is used is twice the least that was enough.
_BOUNDS = (15.0, 30.0, 60.0, 120.0, 240.0)
_SAME_WITHIN = 1e-3


def clamp_masks(editor: Editor) -> None:
    if not mask_sites.find(editor):
        return
    original = functools.partial(runtime.run_once, editor.session()) if editor.quantizes else None
    _drop_floors(editor)
    sites = mask_sites.find(editor)
    if bound := _least_bound(editor, sites, original) if original else _IN_FLOAT:
        _clamp(editor, sites, bound)
        editor.changed = True


def _least_bound(editor: Editor, sites: Sequence[Site], answer: Answer) -> float | None:
    """One that keeps the answer to every sample and to seeded ones, if there is any."""
    given = ((feed, answer(feed)) for feed in editor.samples())
    bounds, clamped = list(_BOUNDS), None
    for feed, expected in itertools.chain(given, seeded.answered(editor.view, answer)):
        while bounds:
            if clamped is None:
                _clamp(editor, sites, bounds[0])
                clamped = editor.session()
            if _same(editor.view, feed, runtime.run_once(clamped, feed), expected):
                break
            bounds, clamped = bounds[1:], None
        else:
            return None
    return 2 * bounds[0]


def _clamp(editor: Editor, sites: Sequence[Site], bound: float) -> None:
    for site in sites:
        source = site.value.producer()
        if source and source.op_type == "Log":
            new = editor.once(_logarithm, operand(source), site.switch, bound)
        elif site.value.is_graph_input():
            new = editor.once(Editor.op, "Max", site.value, -bound)
        else:
            new = editor.once(_smaller, site.value, bound)
        site.node.replace_input_with(site.position, new)
        if site.other and site.switch == "soft":
            steeper = editor.once(_steeper, site.other, site.value, bound)
            site.node.replace_input_with(1 - site.position, steeper)


def _smaller(editor: Editor, value: ir.Value, bound: float) -> ir.Value:
    array = np.asarray(constant(value))
    small = np.where(np.abs(array) < LEAST_MASK, array, array.clip(-bound, bound))
    return editor.constant(small.astype(array.dtype))


def _logarithm(editor: Editor, mask: ir.Value, switch: str, bound: float) -> ir.Value:
    if switch == "soft":
        return editor.op("Log", editor.op("Max", mask, math.exp(-bound)))
    return editor.op("Mul", editor.op("Sub", mask, 1.0), bound)


def _steeper(editor: Editor, mask: ir.Value, factor: ir.Value, bound: float) -> ir.Value:
    """A value between 0 and 1 must hide as much as it did with the larger factor."""
    size = min(float(np.abs(np.asarray(constant(factor))).max()), _LARGEST_HALF)
    return editor.op("Clip", editor.op("Mul", mask, size / min(size, bound)), -1.0, 1.0)


def _drop_floors(editor: Editor) -> None:
    """Exporters raise masked scores to the lowest float, which a small mask never passes."""
    for node in editor.nodes("Max"):
        arrays = {value: constant(value) for value in node.inputs if value is not None}
        floors = [
            value for value, a in arrays.items() if a is not None and a.size == 1 and a < -1e30
        ]
        if len(arrays) == 2 and len(floors) == 1 and not node.outputs[0].is_graph_output():
            node.outputs[0].replace_all_uses_with(next(v for v in arrays if v not in floors))
            editor.graph.remove(node, safe=True)


def _same(graph: Graph, feed: Feed, actual: list[Array], expected: list[Array]) -> bool:
    real = real_positions(graph, feed, expected)
    for own, right, counts in zip(actual, expected, real, strict=True):
        if own.shape != right.shape:
            return False
        kept = counts & np.isfinite(right)
        own, right = own[kept].astype(float), right[kept].astype(float)
        if not np.linalg.norm(own - right) <= _SAME_WITHIN * np.linalg.norm(right):
            return False
    return True
