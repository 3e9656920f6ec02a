"""Tiny models with the faults that real ones have."""

from pathlib import Path

import numpy as np
from helpers import normal, parse, save

from npubench.models.graph.tidy import name_nodes

LOWEST = np.finfo(np.float32).min


def saved(name, graph, opset=21, **constants):
    model = parse(graph, opset=opset, **constants)
    name_nodes(model)
    return save(Path(f"{name}.onnx"), model)


def ints(*values):
    return np.array(values, np.int64)


def detector():
    graph = """g (float[1, 100, 16] x) => (float[1, 100, 14] y) {
        b = MatMul(x, wb) unit = Sigmoid(b) boxes = Mul(unit, pixels)
        c = MatMul(x, wc) scores = Sigmoid(c)
        [join] y = Concat<axis = 2>(boxes, scores) }"""
    weights = {"wb": normal(16, 4) / 4, "wc": normal(16, 10, seed=1) / 4}
    return saved("detector", graph, pixels=np.float32(640), **weights)


def attention(name="attention", low=LOWEST, how="multiplied", tokens="16"):
    mask, lines = {
        "multiplied": (
            "int64",
            "f = Cast<to = 1>(m) off = Sub(one, f) [mask] bias = Mul(off, low) z = Add(s, bias)",
        ),
        "where": ("int64", "shown = Cast<to = 9>(m) [mask] z = Where(shown, s, low)"),
        "added": ("float", "[mask] z = Add(s, m)"),
    }[how]
    graph = f"""g (float[1, {tokens}, 32] x, {mask}[1, {tokens}] attention_mask)
        => (float[1, {tokens}, 32] y) {{
        q = MatMul(x, wq) v = MatMul(x, wv) k = Transpose<perm = [0, 2, 1]>(x) s = MatMul(q, k)
        m = Unsqueeze(attention_mask, axis) {lines} p = Softmax(z) y = MatMul(p, v) }}"""
    weights = {"wq": normal(32, 32) / 24, "wv": normal(32, 32, seed=1)}
    return saved(name, graph, axis=ints(1), one=np.float32(1), low=np.float32(low), **weights)


def rank_6():
    graph = """g (float[8, 64] x) => (float[8, 64] y) {
        p = MatMul(x, w) r = Reshape(p, six) t = Transpose<perm = [0, 2, 4, 3, 5, 1]>(r)
        m = Mul(t, gain) y = Reshape(m, two) }"""
    shapes = {"six": ints(1, 8, 2, 4, 2, 4), "two": ints(8, 64)}
    return saved("rank", graph, w=normal(64, 64), gain=normal(4, 4, 8), **shapes)


def rms_norm(name="norm", shrink=1):
    graph = """g (float[8, 32] x) => (float[8, 32] y) {
        big = MatMul(x, w) a = Mul(big, shrink) [square] square = Pow(a, two)
        mean = ReduceMean(square, last) root = Sqrt(mean) d = Div(a, root) y = MatMul(d, v) }"""
    constants = {"two": np.float32(2), "last": ints(-1), "shrink": np.float32(shrink)}
    return saved(name, graph, w=100 * normal(32, 32), v=normal(32, 32, seed=1), **constants)


def outlier_channel():
    """Channel 3 is large in `wide`, and the next weights undo that."""
    gain = np.where(np.arange(32) == 3, 400, 1).astype(np.float32)
    graph = """g (float[64, 32] x) => (float[64, 32] y) {
        t = Tanh(x) [widen] wide = Mul(t, gain) y = MatMul(wide, w) }"""
    return saved("outlier", graph, gain=gain, w=normal(32, 32) / gain[:, None])


def outlier_weights():
    """The first layer's channel 3 is huge, and is cut off again at once."""
    w = normal(32, 32, 1, 1) / 6 * np.where(np.arange(32) == 3, 500, 1)[:, None, None, None]
    graph = """g (float[1, 32, 8, 8] x) => (float[1, 32, 8, 8] y) {
        [first] c = Conv(x, w) y = Clip(c, zero, six) }"""
    return saved("weights", graph, w=w.astype(np.float32), zero=np.float32(0), six=np.float32(6))


def branches():
    graph = """g (float[2, 32] x, bool[1] cached, float[2, n] unused) => (float[] y, float[] z) {
        [choice] y, z = If(cached) <
            then_branch = a () => (float[2, 32] p, float[2, 32] p2) {
                h = MatMul(x, w) p = Relu(h) p2 = Neg(h) },
            else_branch = b () => (float[2, 32] q, float[2, n] q2) {
                q = MatMul(x, v) q2 = Abs(unused) }> }"""
    return saved("branches", graph, w=normal(32, 32), v=normal(32, 32, seed=1))


def suppression(name="nms", prior=-9):
    """With the default prior it finds no box in seeded inputs."""
    graph = """g (float[1, 64, 16] x) => (float[1, n, 4] y, int64 count) {
        boxes = MatMul(x, wb) raw = MatMul(x, ws) logits = Add(raw, prior) p = Sigmoid(logits)
        scores = Transpose<perm = [0, 2, 1]>(p)
        [nms] chosen = NonMaxSuppression(boxes, scores, most, half, half)
        index = Gather<axis = 1>(chosen, two) kept = Gather<axis = 1>(boxes, index)
        y = MatMul(kept, wy) count = Size(index) }"""
    weights = {"wb": normal(16, 4), "ws": normal(16, 1) / 4, "wy": normal(4, 4)}
    constants = {"most": ints(100), "half": np.float32([0.5]), "two": np.int64(2)}
    return saved(name, graph, prior=np.float32(prior), **weights, **constants)


def fields(name, *parts, rows=100):
    """An output that joins a sigmoid for each (width, gain, offset)."""
    lines, constants = [], {}
    for n, (width, gain, offset) in enumerate(parts):
        lines.append(f"p{n} = MatMul(x, w{n}) s{n} = Sigmoid(p{n})")
        lines.append(f"m{n} = Mul(s{n}, g{n}) f{n} = Add(m{n}, o{n})")
        constants[f"w{n}"] = normal(16, width, seed=n) / 4
        constants |= {f"g{n}": np.float32(gain), f"o{n}": np.float32(offset)}
    joined = ", ".join(f"f{n}" for n in range(len(parts)))
    body = f"{' '.join(lines)} [join] y = Concat<axis = 2>({joined})"
    return saved(name, f"g (float[1, {rows}, 16] x) => (float[] y) {{ {body} }}", **constants)


def after_product(name, body, gain=1, output="float[] y", **constants):
    """`body` reads `p`, the product of seeded inputs and weights."""
    graph = f"g (float[32, 32] x) => ({output}) {{ [product] p = MatMul(x, w) {body} }}"
    constants = {key: np.float32(v) if isinstance(v, float) else v for key, v in constants.items()}
    return saved(name, graph, w=np.float32(gain) * normal(32, 32) / 6, **constants)


def alignment(name, margin):
    """As a speech model spreads phonemes over frames, whose number the data decides."""
    body = """n = Sign(p) lengths = Add(n, two) sums = CumSum(lengths, axis)
        ends = Sub(sums, margin) longest = ReduceMax<keepdims = 0>(lengths)
        count = Mul(longest, width) frames = Range(zero, count, one) column = Unsqueeze(ends, last)
        [align] begun = Less(frames, column) ones = Cast<to = 1>(begun)
        before = Slice(ones, first, last, second) after = Slice(ones, second, end, second)
        y = Sub(after, before)"""
    numbers = {"zero": 0.0, "one": 1.0, "two": 2.0, "width": 7.5, "margin": margin}
    places = {"first": ints(0), "second": ints(1), "last": ints(-1), "end": ints(32)}
    return after_product(name, body, axis=np.int64(1), **numbers, **places)
