"""The decoder as an ONNX graph: static for an accelerator, or fused for the CPU.

Either takes the embeddings of some tokens and gives their logits. The caller looks the embeddings
up, since a compiler would plan to read the whole table, and keeps the cache. generation.py does so.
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
from npubench.models.decoder.generation import Start, cache_names
from npubench.models.decoder.rotary import angles
from npubench.models.decoder.weights import Layer, Weights
from npubench.models.graph import files
from npubench.models.graph.architecture import DECODER
from npubench.models.graph.builder import Builder
from npubench.models.runtime import Array

# The first with RMSNormalization. Spelled out, that norm's squares overflow fp16.
_OPSET = 23


def write_graph(
    weights: Weights, start: Start, path: Path, *, fused: bool, narrow_cache: bool
) -> None:
    """The number of tokens is left open. `narrow_cache` gives the fused form one of 8 bits."""
    with path.with_name(files.WEIGHTS_FILE).open("wb") as file:
        builder = Builder(onnx.GraphProto(name=DECODER), weights_file=file)
        (_Fused(builder, start, narrow_cache) if fused else _Static(builder, start)).add(weights)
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
    def attention(self, layer: Layer, x: str, entries: slice) -> str:
        """`entries` picks this layer's keys and values from `cache_names`."""

    def add(self, weights: Weights) -> None:
        decoder, builder, op = self.decoder, self.builder, self.op
        x = builder.input("embedded", (1, "tokens", decoder.width))
        builder.output("logits", (1, self.rows_with_logits, decoder.vocabulary))
        for index in range(decoder.layers):
            layer, self.scope = weights.layer(index), f"layers.{index}/"
            normed = self.norm("attention_norm", x, layer["attention_norm"])
            mixed = self.attention(layer, normed, slice(2 * index, 2 * index + 2))
            x = op("Add", "attended", x, self.linear(layer, mixed, "o"))
            normed = self.norm("mlp_norm", x, layer["mlp_norm"])
            gate, up = (self.linear(layer, normed, name) for name in ("gate", "up"))
            gated = op("Mul", "gated", op("Mul", "silu", gate, op("Sigmoid", "sigmoid", gate)), up)
            x = op("Add", "out", x, self.linear(layer, gated, "down"))
        (gain, matrix), self.scope = weights.head(), ""
        op("MatMul", HEAD, self.norm("norm", self.before_head(x), gain), matrix, to=["logits"])

    def before_head(self, x: str) -> str:
        return x

    def linear(self, layer: Layer, x: str, *names: str) -> str:
        """Several matrices are joined, so that one product does the work of all."""
        job = "_".join(names)
        y = self.op("MatMul", job, x, np.concatenate([layer[name] for name in names], axis=1))
        if names[0] not in self.decoder.biased:
            return y
        return self.op("Add", f"{job}_bias", y, np.concatenate([layer[f"{n}_bias"] for n in names]))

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
        for name in ("cos", "sin"):
            builder.input(name, (1, "tokens", 1, self.decoder.head_size))
        builder.input("mask", (1, 1, "rows", "span"))

    def attention(self, layer: Layer, x: str, entries: slice) -> str:
        decoder, context, op = self.decoder, self.context, self.op
        shared, size = decoder.kv_heads, decoder.head_size
        keys, values = cache_names(decoder, "past")[entries]
        self.builder.input(keys, (1, shared, size, context))
        self.builder.input(values, (1, shared, context, size))
        # From before their transposes, or the NPU refuses the last layer's when it is quantized.
        new_key, new_value = (
            self.builder.output(name, (1, "tokens", shared, size))
            for name in cache_names(decoder, "new")[entries]
        )
        # Scaling the weights saves an operator, and keeps the scores small.
        last = ["q_norm"] if "q_norm" in layer else ["q", "q_bias"]
        layer = {**layer, **{n: layer[n] / math.sqrt(size) for n in last if n in layer}}
        q = self._rotated("q", self.heads(layer, x, "q"))
        k = self._rotated("k", self.heads(layer, x, "k"), to=[new_key])
        k = op("Transpose", "key", k, perm=[0, 2, 3, 1])
        v = op("Transpose", "value", self.heads(layer, x, "v", to=[new_value]), perm=[0, 2, 1, 3])
        # The queries that share a key-value head become its rows, so the cache is never repeated.
        q = op("Transpose", "query", q, perm=[0, 2, 1, 3])
        q = op("Reshape", "query_rows", q, [1, shared, -1, size])
        # The scores are joined and not the keys, which would copy the cache.
        scores = op("MatMul", "past_scores", q, keys), op("MatMul", "new_scores", q, k)
        masked = op("Add", "masked", op("Concat", "scores", *scores, axis=3), "mask")
        shares = op("Softmax", "shares", masked, axis=3)
        past = op("Slice", "past_shares", shares, [0], [context], [3])
        new = op("Slice", "new_shares", shares, [context], [2 * context], [3])
        terms = op("MatMul", "past_mixed", past, values), op("MatMul", "new_mixed", new, v)
        mixed = op(
            "Reshape", "mixed_heads", op("Add", "mixed", *terms), [1, decoder.heads, -1, size]
        )
        mixed = op("Transpose", "mixed_tokens", mixed, perm=[0, 2, 1, 3])
        return op("Reshape", "mixed_flat", mixed, [1, -1, decoder.heads * size])

    def _rotated(self, name: str, x: str, to: Sequence[str] = ()) -> str:
        """The input `sin` has the sign that each half needs."""
        size, op = self.decoder.head_size, self.op
        first = op("Slice", f"{name}_first", x, [0], [size // 2], [3])
        second = op("Slice", f"{name}_second", x, [size // 2], [size], [3])
        swapped = op("Concat", f"{name}_swapped", second, first, axis=3)
        terms = op("Mul", f"{name}_cos", x, "cos"), op("Mul", f"{name}_sin", swapped, "sin")
        return op("Add", f"{name}_rotated", *terms, to=to)


class _Fused(_Form):
    """ONNX Runtime's own attention. It reads only the filled cache, and writes to it in place."""

    # Of a prompt, only the last token needs them.
    rows_with_logits = "wanted"

    def __init__(self, builder: Builder, start: Start, narrow_cache: bool) -> None:
        super().__init__(builder, start)
        self._scales = start.cache_scales[:, None, :, None] if narrow_cache else None
        turns = angles(self.decoder, self.context)
        builder.constant("cos", np.cos(turns).astype(np.float32))
        builder.constant("sin", np.sin(turns).astype(np.float32))
        builder.input("last_position", [1], "int32")
        builder.input("length", [], "int32")
        builder.input("wanted", ["wanted"], "int64")

    def before_head(self, x: str) -> str:
        return self.op("Gather", "wanted_tokens", x, "wanted", axis=1)

    def attention(self, layer: Layer, x: str, entries: slice) -> str:
        decoder, builder = self.decoder, self.builder
        shape = 1, decoder.kv_heads, self.context, decoder.head_size
        dtype = "float32" if self._scales is None else "int8"
        past = [builder.input(n, shape, dtype) for n in cache_names(decoder, "past")[entries]]
        new = [builder.output(n, shape, dtype) for n in cache_names(decoder, "new")[entries]]
        if decoder.qk_norm:
            flat = (
                self.op("Reshape", f"{n}_flat", self.heads(layer, x, n), [0, 0, -1]) for n in "qk"
            )
            qkv = [*flat, self.linear(layer, x, "v")]
        else:
            qkv = [self.linear(layer, x, "q", "k", "v"), "", ""]
        inputs: list[str | Array] = [*qkv, *past, "last_position", "length", "cos", "sin"]
        settings = {"num_heads": decoder.heads, "kv_num_heads": decoder.kv_heads, "do_rotary": 1}
        narrow = {}
        if self._scales is not None:
            inputs += ["", "", "", *self._scales[entries]]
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
