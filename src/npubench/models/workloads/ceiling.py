"""Workloads that each measure one limit of a device."""

from npubench.models.workloads import blocks
from npubench.models.workloads.draft import Draft
from npubench.models.workloads.network import Network

_EDGE_WIDTH, _SIDE = 8, 32


def chain(g: Network, width: int, layers: int, rows: int, form: str) -> Draft:
    """Arithmetic: layer after layer of constant weights, between a thin input and output."""
    widths = [*[width] * (layers + 1), _EDGE_WIDTH]
    if form == "conv":
        x = g.input("x", 1, _EDGE_WIDTH, -(-rows // _SIDE), _SIDE)
        for filters in widths:
            x = blocks.conv(g, x, filters, act=None)
    else:
        x = g.input("x", rows, _EDGE_WIDTH)
        for units in widths:
            x = g.op("MatMul", x, g.weight(x.shape[-1], units, deviation=x.shape[-1] ** -0.5))
    return g.finish(x)


def stream(g: Network, mega_elements: int) -> Draft:
    """Bandwidth: one addition per three elements moved."""
    shape = (1, 32 * mega_elements, _SIDE, 1024)
    return g.finish(g.op("Add", g.input("a", *shape), g.input("b", *shape)))


def dispatch(g: Network) -> Draft:
    """The cost of a call."""
    return g.finish(g.op("Add", g.input("a", 1, _SIDE), g.input("b", 1, _SIDE)))
