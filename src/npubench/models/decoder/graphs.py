"""The decoder as an ONNX graph, in the form for an accelerator and in the form for the CPU.

Either takes the embeddings of some tokens and gives their logits. The caller looks the embeddings
up, since a compiler would plan to read the whole table, and keeps the cache. generation.py does so.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import helper, numpy_helper

from npubench.models.decoder.forms import HEAD
from npubench.models.decoder.generation import cache_names
from npubench.models.decoder.rotary import angles
from npubench.models.decoder.weights import Layer, Weights
from npubench.models.graph import files
from npubench.models.graph.architecture import DECODER
from npubench.models.graph.skim import INLINE_BYTES, refer
from npubench.models.runtime import Array
from npubench.specs import Decoder

# The first with RMSNormalization. Spelled out, that norm's squares overflow fp16.
_OPSET = 23
_CONTRIB = "com.microsoft"
_FLOAT, _INT32, _INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT32, onnx.TensorProto.INT64


def write_graph(weights: Weights, context: int, path: Path, *, fused: bool) -> None:
    """The number of tokens is left open. `with_tokens` fixes it for the static form."""
    with path.with_name(files.WEIGHTS_FILE).open("wb") as file:
        model = (_Fused if fused else _Static)(weights.decoder, context, file).model(weights)
    files.write_model(model, path)


def with_tokens(
    model: onnx.ModelProto, decoder: Decoder, context: int, tokens: int
) -> onnx.ModelProto:
    """Prefill and decode differ only in this, so they share their weights and their scales."""
    rows = tokens * decoder.heads // decoder.kv_heads
    known, fixed = {"tokens": tokens, "rows": rows, "span": context + tokens}, onnx.ModelProto()
    fixed.CopyFrom(model)
    del fixed.graph.value_info[:]
    for value in (*fixed.graph.input, *fixed.graph.output):
        for size in (size for size in value.type.tensor_type.shape.dim if size.dim_param):
            size.dim_value = known[size.dim_param]
    return fixed


class _Form:
    """What the two forms share. An operator's name is its layer and its job, as in `3/down`."""

    def __init__(self, decoder: Decoder, context: int, file: BinaryIO) -> None:
        self.decoder, self.context, self._file = decoder, context, file
        self.graph, self.scope = onnx.GraphProto(name=DECODER), ""

    def attention(self, layer: Layer, x: str, past: Sequence[str], new: Sequence[str]) -> str:
        raise NotImplementedError

    def gated(self, layer: Layer, x: str) -> str:
        raise NotImplementedError

    def before_head(self, x: str) -> str:
        return x

    def model(self, weights: Weights) -> onnx.ModelProto:
        decoder = self.decoder
        x = self.input("embedded", 1, "tokens", decoder.width)
        pasts, news = (cache_names(decoder, side) for side in ("past", "new"))
        self.output("logits", 1, "tokens", decoder.vocabulary)
        for index in range(decoder.layers):
            layer, self.scope = weights.layer(index), f"layers.{index}/"
            past, new = (names[2 * index : 2 * index + 2] for names in (pasts, news))
            normed = self.norm("attention_norm", x, layer["attention_norm"])
            mixed = self.attention(layer, normed, past, new)
            x = self.op("Add", "attended", x, self.linear(layer, mixed, "o"))
            gated = self.gated(layer, self.norm("mlp_norm", x, layer["mlp_norm"]))
            x = self.op("Add", "out", x, self.linear(layer, gated, "down"))
        (gain, matrix), self.scope = weights.head(), ""
        self.op("MatMul", HEAD, self.norm("norm", self.before_head(x), gain), matrix, to=["logits"])
        domains = dict.fromkeys(node.domain for node in self.graph.node)
        opsets = [helper.make_opsetid(domain, 1 if domain else _OPSET) for domain in domains]
        return helper.make_model(
            self.graph,
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets, ignore_unknown=True),
            producer_name="npubench",
        )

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

    def op(
        self, op_type: str, job: str, *inputs: Any, to: Sequence[str] = (), **attributes: Any
    ) -> str:
        """Add a node, and return its first output. An input that is no name becomes a constant."""
        name = self.scope + job
        names = [
            one if isinstance(one, str) else self.constant(f"{name}/{position}", one)
            for position, one in enumerate(inputs)
        ]
        outputs = to or [f"{name}/out"]
        self.graph.node.append(helper.make_node(op_type, names, outputs, name, **attributes))
        return outputs[0]

    def constant(self, name: str, values: Any) -> str:
        array = np.asarray(values, order="C")
        if array.nbytes <= INLINE_BYTES:
            self.graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            tensor = self.graph.initializer.add(name=name, data_type=_FLOAT, dims=array.shape)
            offset = self._file.seek(files.aligned(self._file.tell()))
            refer(tensor, files.WEIGHTS_FILE, offset, self._file.write(array.data))
        return name

    def input(self, name: str, *shape: int | str, element_type: int = _FLOAT) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, element_type, shape))
        return name

    def output(self, name: str, *shape: int | str) -> None:
        self.graph.output.append(helper.make_tensor_value_info(name, _FLOAT, shape))


class _Static(_Form):
    """Standard operators on fixed shapes. It reads the whole cache, and gives only what is new."""

    def __init__(self, decoder: Decoder, context: int, file: BinaryIO) -> None:
        super().__init__(decoder, context, file)
        for name in ("cos", "sin"):
            self.input(name, 1, "tokens", 1, decoder.head_size)
        self.input("mask", 1, 1, "rows", "span")

    def attention(self, layer: Layer, x: str, past: Sequence[str], new: Sequence[str]) -> str:
        shared, size, context = self.decoder.kv_heads, self.decoder.head_size, self.context
        group, op = self.decoder.heads // shared, self.op
        self.input(past[0], 1, shared, size, context)
        self.input(past[1], 1, shared, context, size)
        for name in new:
            self.output(name, 1, "tokens", shared, size)
        # Scaling the weights saves an operator, and keeps the scores small.
        last = ["q_norm"] if "q_norm" in layer else ["q", "q_bias"]
        layer = {**layer, **{n: layer[n] / math.sqrt(size) for n in last if n in layer}}
        q = self._rotated("q", self.heads(layer, x, "q"))
        k = self._rotated("k", self.heads(layer, x, "k"), to=new[:1])
        k = op("Transpose", "key", k, perm=[0, 2, 3, 1])
        v = op("Transpose", "value", self.heads(layer, x, "v", to=new[1:]), perm=[0, 2, 1, 3])
        # The queries that share a key-value head become its rows, so the cache is never repeated.
        q = op("Transpose", "q_first", q, perm=[0, 2, 1, 3])
        q = op("Reshape", "q_rows", q, [1, shared, -1, size])
        # The scores are joined and not the keys, which would copy the cache.
        scores = op("MatMul", "past_scores", q, past[0]), op("MatMul", "new_scores", q, k)
        masked = op("Add", "masked", op("Concat", "scores", *scores, axis=3), "mask")
        shares = op("Softmax", "shares", masked, axis=3)
        parts = [
            op("MatMul", f"{part}_mixed", op("Slice", f"{part}_shares", shares, *ends, [3]), values)
            for part, ends, values in (
                ("past", ([0], [context]), past[1]),
                ("new", ([context], [2 * context]), v),
            )
        ]
        mixed = op("Add", "mixed", *parts)
        mixed = op("Reshape", "mixed_heads", mixed, [1, shared * group, -1, size])
        mixed = op("Transpose", "mixed_tokens", mixed, perm=[0, 2, 1, 3])
        return op("Reshape", "mixed_flat", mixed, [1, -1, shared * group * size])

    def gated(self, layer: Layer, x: str) -> str:
        gate = self.linear(layer, x, "gate")
        silu = self.op("Mul", "silu", gate, self.op("Sigmoid", "sigmoid", gate))
        return self.op("Mul", "gated", silu, self.linear(layer, x, "up"))

    def _rotated(self, name: str, x: str, to: Sequence[str] = ()) -> str:
        """The input `sin` has the sign that each half needs."""
        size, op = self.decoder.head_size, self.op
        second = op("Slice", f"{name}_second", x, [size // 2], [size], [3])
        first = op("Slice", f"{name}_first_half", x, [0], [size // 2], [3])
        swapped = op("Concat", f"{name}_swapped", second, first, axis=3)
        parts = op("Mul", f"{name}_cos", x, "cos"), op("Mul", f"{name}_sin", swapped, "sin")
        return op("Add", f"{name}_rotated", *parts, to=to)


class _Fused(_Form):
    """ONNX Runtime's own attention. It reads only the filled cache, and writes to it in place."""

    def __init__(self, decoder: Decoder, context: int, file: BinaryIO) -> None:
        super().__init__(decoder, context, file)
        turns = angles(decoder, context)
        self.constant("cos", np.cos(turns).astype(np.float32))
        self.constant("sin", np.sin(turns).astype(np.float32))
        self.input("last_position", 1, element_type=_INT32)
        self.input("length", element_type=_INT32)
        self.input("wanted", "wanted", element_type=_INT64)

    def before_head(self, x: str) -> str:
        """Of a prompt, only the last token needs logits."""
        self.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "wanted"
        return self.op("Gather", "wanted_tokens", x, "wanted", axis=1)

    def attention(self, layer: Layer, x: str, past: Sequence[str], new: Sequence[str]) -> str:
        decoder = self.decoder
        for taken, given in zip(past, new, strict=True):
            self.input(taken, 1, decoder.kv_heads, self.context, decoder.head_size)
            self.output(given, 1, decoder.kv_heads, self.context, decoder.head_size)
        if decoder.qk_norm:
            q, k = (
                self.op("Reshape", f"{n}_flat", self.heads(layer, x, n), [0, 0, -1]) for n in "qk"
            )
            qkv = [q, k, self.linear(layer, x, "v")]
        else:
            qkv = [self.linear(layer, x, "q", "k", "v"), "", ""]
        return self.op(
            "GroupQueryAttention",
            "attention",
            *(*qkv, *past, "last_position", "length", "cos", "sin"),
            to=[f"{self.scope}attention/out", *new],
            domain=_CONTRIB,
            num_heads=decoder.heads,
            kv_num_heads=decoder.kv_heads,
            do_rotary=1,
        )

    def gated(self, layer: Layer, x: str) -> str:
        gate = self.linear(layer, x, "gate")
        silu = self.op("Mul", "silu", gate, self.op("Sigmoid", "sigmoid", gate))
        return self.op("Mul", "gated", silu, self.linear(layer, x, "up"))
