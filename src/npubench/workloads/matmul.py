"""The batched MatMul of usefulsensors/qc_npu_benchmark, with the same inputs."""

import numpy as np

from npubench.runtime import Array, Feed
from npubench.workloads.builder import Builder
from npubench.workloads.draft import Draft, Exact

_INPUT_RANGE = 0.2


def matmul(g: Builder, batch: int, m: int, n: int, k: int) -> Draft:
    a, b = g.input("a", 1, batch, m, k), g.input("b", 1, batch, k, n)

    def draw(rng: np.random.Generator) -> Feed:
        return {x.name: rng.random(x.shape).astype(np.float32) * _INPUT_RANGE for x in (a, b)}

    return g.finish(g.op("MatMul", a, b), exact=Exact(draw=draw, answer=_product))


def _product(feed: Feed) -> list[Array]:
    pairs = zip(feed["a"][0], feed["b"][0], strict=True)
    heads = [(a.astype(np.float64) @ b.astype(np.float64)).astype(np.float32) for a, b in pairs]
    return [np.stack(heads)[np.newaxis]]
