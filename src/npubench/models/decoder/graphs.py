"""The decoder as an ONNX graph: static for an accelerator, or fused for the CPU.

Either takes the embeddings of some tokens and gives their logits. The caller looks the embeddings
up, since a compiler would plan to read the whole table, and keeps the cache. generation.py does so.

The static form gives logits for every token of a prompt, as a vendor's own models do. The fused
form keeps its 8-bit cache for prefill too, since a second graph would hold the weights twice.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from npubench.models.decoder.forms import HEAD
from npubench.models.decoder.generation import Start, cache_names, reach, reaches
from npubench.models.decoder.rotary import angles
from npubench.models.decoder.weights import Layer, Weights, scaled_heads
from npubench.models.graph import files
from npubench.models.graph.architecture import DECODER
from npubench.models.graph.builder import Builder
from npubench.models.graph.view import DEQUANTIZE
from npubench.models.runtime import Array
from npubench.models.schemes import stored

# The first with RMSNormalization. Spelled out, that norm's squares overflow fp16.
_OPSET = 23


def write_graph(
    weights: Weights, start: Start, path: Path, *, fused: bool, narrow_cache: bool
) -> None:
    """The number of tokens is left open. `narrow_cache` gives the fused form one of 8 bits."""
    with path.with_name(files.WEIGHTS_FILE).open("wb") as file:
        builder = Builder(onnx.GraphProto(name=DECODER), weights_file=file)
        (_Fused(builder, start, narrow_cache) if fused else _Static(builder, start)).add(weights)
    # The runtime computes a node's operands from the last in the file to the first. In this order,
    # it dequantizes each matrix just before its use, and not all of them at the start.
    builder.graph.node.sort(key=lambda node: node.op_type != DEQUANTIZE)
    files.write_model(builder.model(_OPSET), path)


def with_tokens(model: onnx.ModelProto, start: Start, tokens: int) -> onnx.ModelProto:
    """Static prefill and decode differ only in this, so they share their weights and scales."""
    rows = tokens * start.decoder.heads // start.decoder.kv_heads
    known = {"tokens": tokens, "rows": rows, "span": start.window.context + tokens}
    fixed = copy.deepcopy(model)
    del fixed.graph.value_info[:]
    for value in (*fixed.graph.input, *fixed.graph.output):
        for size in (size for size in value.type.tensor_type.shape.dim if size.dim_param):
            size.dim_value = known[size.dim_param]
    return fixed


class _Form(ABC):
    rows_with_logits = "tokens"

    def __init__(self, builder: Builder, start: Start) -> None:
        self.builder, self.decoder, self.context = builder, start.decoder, start.window.context
        self.scope = ""

    def op(
        self, op_type: str, job: str, *inputs: Any, to: Sequence[str] = (), **attributes: Any
    ) -> str:
        """An operator is named for its layer and its job, as in `layers.3/down`."""
        name = self.scope + job
        outputs = to or [f"{name}/out"]
        return self.builder.op(op_type, *inputs, name=name, outputs=outputs, **attributes)

    @abstractmethod
    def attention(self, layer: Layer, x: str, index: int) -> str: ...

    def add(self, weights: Weights) -> None:
        decoder, builder, op = self.decoder, self.builder, self.op
        x = builder.input("embedded", (1, "tokens", decoder.width))
        builder.output("logits", (1, self.rows_with_logits, decoder.vocabulary))
        for index in range(decoder.layers):
            layer, self.scope = weights.layer(index), f"layers.{index}/"
            normed = self.norm("attention_norm", x, layer["attention_norm"])
            x = op(
                "Add", "attended", x, self.added(layer, self.attention(layer, normed, index), "o")
            )
            normed = self.norm("mlp_norm", x, layer["mlp_norm"])
            gate, up = (self.linear(layer, normed, name) for name in ("gate", "up"))
            gated = op("Mul", "gated", self.activated(gate), up)
            x = op("Add", "out", x, self.added(layer, gated, "down"))
        (gain, matrix), self.scope = weights.head(), ""
        normed = self.norm("norm", self.before_head(x), gain)
        if cap := decoder.logit_cap:
            self.capped("logits", self.product(HEAD, normed, [matrix]), cap, to=["logits"])
        else:
            self.product(HEAD, normed, [matrix], to=["logits"])

    def activated(self, gate: str) -> str:
        if self.decoder.gelu:
            return self.op("Gelu", "gelu", gate, approximate="tanh")
        return self.op("Mul", "silu", gate, self.op("Sigmoid", "sigmoid", gate))

    def capped(self, job: str, x: str, cap: float, to: Sequence[str] = ()) -> str:
        squashed = self.op(
            "Tanh", f"{job}_tanh", self.op("Mul", f"{job}_in", x, np.float32(1 / cap))
        )
        return self.op("Mul", f"{job}_capped", squashed, np.float32(cap), to=to)

    def added(self, layer: Layer, x: str, name: str) -> str:
        """What attention or the feed-forward network adds to the layer's input."""
        y = self.linear(layer, x, name)
        return self.norm(f"{name}_norm", y, layer[f"{name}_norm"]) if self.decoder.post_norms else y

    def cache(self, side: str, index: int) -> list[str]:
        return cache_names(self.decoder, side)[2 * index : 2 * index + 2]

    def before_head(self, x: str) -> str:
        return x

    def linear(self, layer: Layer, x: str, *names: str) -> str:
        """Several matrices are joined, so that one product does the work of all."""
        job = "_".join(names)
        y = self.product(job, x, [layer[name] for name in names])
        if names[0] not in self.decoder.biased:
            return y
        return self.op("Add", f"{job}_bias", y, np.concatenate([layer[f"{n}_bias"] for n in names]))

    def product(self, job: str, x: str, matrices: Sequence[Any], to: Sequence[str] = ()) -> str:
        """The matrices are floats, or else rounded ones, which `weights.Layer` may hold instead."""
        name = self.scope + job
        return stored.add_product(self.builder, name, x, matrices, to[0] if to else f"{name}/out")

    def norm(self, job: str, x: str, gain: Array) -> str:
        return self.op("RMSNormalization", job, x, gain, epsilon=self.decoder.norm_eps)

    def heads(self, layer: Layer, x: str, name: str, to: Sequence[str] = ()) -> str:
        """Queries, keys or values, by token and head."""
        count = self.decoder.heads if name == "q" else self.decoder.kv_heads
        shape = [1, -1, count, self.decoder.head_size]
        heads = self.op("Reshape", f"{name}_heads", self.linear(layer, x, name), shape, to=to)
        gain = layer.get(f"{name}_norm")
        return heads if gain is None else self.norm(f"{name}_norm", heads, gain)


class _Static(_Form):
    """Standard operators on fixed shapes. It reads the whole cache, and gives only what is new."""

    def __init__(self, builder: Builder, start: Start) -> None:
        super().__init__(builder, start)
        self._ranges = start.channel_ranges
        for own in reaches(self.decoder):
            for name in ("cos", "sin"):
                builder.input(own + name, (1, "tokens", 1, self.decoder.head_size))
            builder.input(f"{own}mask", (1, 1, "rows", "span"))

    def attention(self, layer: Layer, x: str, index: int) -> str:
        decoder, context, op = self.decoder, self.context, self.op
        shared, size, own = decoder.kv_heads, decoder.head_size, reach(decoder, index)
        # onnxruntime-genai gives keys and values one shape. The keys lie in it with their tokens
        # last, as the product with the queries wants them. A Transpose would cost time.
        keys, values = (
            self.builder.input(name, (1, shared, context, size))
            for name in self.cache("past", index)
        )
        keys = op("Reshape", "past_keys", keys, [1, shared, size, context])
        # From before their transposes, or the NPU refuses the last layer's when it is quantized.
        new_key, new_value = (
            self.builder.output(name, (1, "tokens", shared, size))
            for name in self.cache("new", index)
        )
        # The cache has one scale for all channels of a layer's keys, so their ranges are evened
        # out, and the queries make up for it. They also take the scores' own factor.
        ranges = self._ranges[2 * index]
        for_queries = ranges.repeat(decoder.heads // shared, axis=0) / math.sqrt(size)
        layer = scaled_heads(scaled_heads(layer, "k", 1 / ranges), "q", for_queries)
        q = self._rotated("q", own, self.heads(layer, x, "q"))
        k = self._rotated("k", own, self.heads(layer, x, "k"), to=[new_key])
        k = op("Transpose", "key", k, perm=[0, 2, 3, 1])
        v = op("Transpose", "value", self.heads(layer, x, "v", to=[new_value]), perm=[0, 2, 1, 3])
        # The queries that share a key-value head become its rows, so the cache is never repeated.
        q = op("Transpose", "query", q, perm=[0, 2, 1, 3])
        q = op("Reshape", "query_rows", q, [1, shared, -1, size])
        # The scores are joined and not the keys, which would copy the cache.
        terms = op("MatMul", "past_scores", q, keys), op("MatMul", "new_scores", q, k)
        scores = op("Concat", "scores", *terms, axis=3)
        if cap := decoder.score_cap:
            scores = self.capped("scores", scores, cap)
        masked = op("Add", "masked", scores, f"{own}mask")
        shares = op("Softmax", "shares", masked, axis=3)
        past = op("Slice", "past_shares", shares, [0], [context], [3])
        new = op("Slice", "new_shares", shares, [context], [2 * context], [3])
        terms = op("MatMul", "past_mixed", past, values), op("MatMul", "new_mixed", new, v)
        mixed = op(
            "Reshape", "mixed_heads", op("Add", "mixed", *terms), [1, decoder.heads, -1, size]
        )
        mixed = op("Transpose", "mixed_tokens", mixed, perm=[0, 2, 1, 3])
        return op("Reshape", "mixed_flat", mixed, [1, -1, decoder.heads * size])

    def _rotated(self, name: str, own: str, x: str, to: Sequence[str] = ()) -> str:
        """The input `sin` has the sign that each half needs."""
        size, op = self.decoder.head_size, self.op
        first = op("Slice", f"{name}_first", x, [0], [size // 2], [3])
        second = op("Slice", f"{name}_second", x, [size // 2], [size], [3])
        swapped = op("Concat", f"{name}_swapped", second, first, axis=3)
        straight = op("Mul", f"{name}_cos", x, f"{own}cos")
        crossed = op("Mul", f"{name}_sin", swapped, f"{own}sin")
        return op("Add", f"{name}_rotated", straight, crossed, to=to)


class _Fused(_Form):
    """ONNX Runtime's own attention. It reads only the filled cache, and writes to it in place."""

    # Of a prompt, only the last token needs them.
    rows_with_logits = "wanted"

    def __init__(self, builder: Builder, start: Start, narrow_cache: bool) -> None:
        super().__init__(builder, start)
        self._scales = start.cache_scales[:, None, :, None] if narrow_cache else None
        for own in reaches(self.decoder):
            turns = angles(self.decoder, self.context, local=bool(own))
            builder.constant(f"{own}cos", np.cos(turns).astype(np.float32))
            builder.constant(f"{own}sin", np.sin(turns).astype(np.float32))
        builder.input("last_position", [1], "int32")
        builder.input("length", [], "int32")
        builder.input("wanted", ["wanted"], "int64")

    def before_head(self, x: str) -> str:
        return self.op("Gather", "wanted_tokens", x, "wanted", axis=1)

    def attention(self, layer: Layer, x: str, index: int) -> str:
        decoder, builder, own = self.decoder, self.builder, reach(self.decoder, index)
        shape = 1, decoder.kv_heads, self.context, decoder.head_size
        dtype = "float32" if self._scales is None else "int8"
        past = [builder.input(n, shape, dtype) for n in self.cache("past", index)]
        new = [builder.output(n, shape, dtype) for n in self.cache("new", index)]
        if decoder.qk_norm:
            flat = (
                self.op("Reshape", f"{n}_flat", self.heads(layer, x, n), [0, 0, -1]) for n in "qk"
            )
            qkv = [*flat, self.linear(layer, x, "v")]
        else:
            qkv = [self.linear(layer, x, "q", "k", "v"), "", ""]
        inputs: list[str | Array] = [*qkv, *past, "last_position", "length"]
        inputs += [f"{own}cos", f"{own}sin"]
        settings: dict[str, Any] = {"num_heads": decoder.heads, "kv_num_heads": decoder.kv_heads}
        settings |= {"do_rotary": 1, "softcap": float(decoder.score_cap or 0)}
        settings |= {"local_window_size": decoder.window if own else -1}
        narrow = {}
        if self._scales is not None:
            inputs += ["", "", "", *self._scales[2 * index : 2 * index + 2]]
            settings["kv_cache_bit_width"] = 8
            narrow = dict.fromkeys(("k_quant_type", "v_quant_type"), "PER_CHANNEL")
        outputs = [f"{self.scope}attention/out", *new]
        return self.op(
            "GroupQueryAttention",
            "attention",
            *inputs,
            to=outputs,
            domain="com.microsoft",
            **settings,
            **narrow,
        )
