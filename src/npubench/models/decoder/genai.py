"""What onnxruntime-genai needs around a decoder's static graphs: four CPU graphs, and its config.

They do what generation.py does, with the same arithmetic. They avoid these faults of genai 0.18:

- It takes any `pad_token_id` in a prompt for padding. Ours is no token.
- Its count of positions is wrong after a second `append_tokens`. So the graphs keep their own,
  in the first bytes of one more layer of the cache, which starts as zeros.
- A prompt's padding counts against `max_length`. That is left wide, and the graphs end the text.
- Its sliding cache fails, so ours stays in place.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from npubench.models.decoder.generation import Start, cache_names, reaches, rescaling
from npubench.models.graph import files
from npubench.models.graph.builder import Builder
from npubench.models.runtime import Array
from npubench.models.tflite.encoding import Encoding

CONFIG_FILE = "genai_config.json"
# What the static graphs must call their logits, since genai keeps that name for its own.
STORED_LOGITS = "stored_logits"
_PAD, _OPSET = -1, 21
# The count's digits are in this base, which any type of cache holds.
_BASE = 128
_DIGITS = _BASE ** np.arange(3)
_DIGIT_PLACES = np.array([[0, 0, position, 0] for position in range(len(_DIGITS))])


class Pipeline:
    """`encodings` are those of the static graphs' inputs and outputs, in their order."""

    def __init__(
        self, start: Start, encodings: Mapping[str, Encoding], ends: Sequence[int]
    ) -> None:
        self._start, self._encodings, self._ends = start, encodings, list(ends)
        self._decoder, self._context = start.decoder, start.window.context
        self._pasts, self._news = (cache_names(start.decoder, side) for side in ("past", "new"))
        self._counter = f"past_key.{start.decoder.layers}"
        self._dtype = encodings[self._pasts[0]].dtype

    def write(self, folder: Path, npu_stages: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Returns the config. `npu_stages` are its entries for decode and for prefill."""
        news = [STORED_LOGITS, *self._news]
        ports = {
            "inputs": [name for name in self._encodings if name not in ("logits", *self._news)],
            "outputs": news,
        }
        decode, prefill = ({**stage, **ports} for stage in npu_stages)
        stages = {}
        for name, add in (
            ("first_token", self._first_token),
            ("inputs", self._inputs),
            ("cache", self._cache),
            ("logits", self._logits),
        ):
            with _writing(folder / f"{name}.onnx") as builder:
                add(builder)
            stages[name] = {
                "filename": f"{name}.onnx",
                "inputs": [value.name for value in builder.graph.input],
                "outputs": [value.name for value in builder.graph.output],
            }
        in_order = {
            "first_token": stages["first_token"] | {"run_on_token_gen": False},
            "inputs": stages["inputs"],
            "prefill": prefill | {"run_on_token_gen": False},
            "decode": decode | {"run_on_prompt": False},
            "cache": stages["cache"],
            "logits": stages["logits"] | {"is_lm_head": True},
        }
        return self._config(in_order)

    def _config(self, stages: Mapping[str, Any]) -> dict[str, Any]:
        decoder, chunk = self._decoder, self._start.window.chunk
        # Each turn of a conversation may add nearly a chunk of padding.
        longest = self._context * chunk
        window = {"window_size": chunk, "alignment": "left", "slide_inputs": True}
        return {
            "model": {
                "type": "decoder-pipeline",
                "vocab_size": decoder.vocabulary,
                "context_length": longest,
                "bos_token_id": decoder.first_token,
                "eos_token_id": self._ends,
                "pad_token_id": _PAD,
                "decoder": {
                    "hidden_size": decoder.width,
                    "head_size": decoder.head_size,
                    "num_attention_heads": decoder.heads,
                    "num_key_value_heads": decoder.kv_heads,
                    "num_hidden_layers": decoder.layers + 1,
                    "sliding_window": window | {"slide_key_value_cache": False, "pad_value": 0},
                    "inputs": {
                        "input_ids": "input_ids",
                        "past_key_names": "past_key.%d",
                        "past_value_names": "past_value.%d",
                    },
                    "outputs": {
                        "logits": "logits",
                        "present_key_names": "present_key.%d",
                        "present_value_names": "present_value.%d",
                    },
                    "pipeline": [stages],
                },
            },
            "search": {
                "max_length": longest,
                "do_sample": False,
                "past_present_share_buffer": True,
            },
        }

    def _first_token(self, builder: Builder) -> None:
        """Every text starts with it. Its keys and values were computed ahead, in float."""
        firsts = zip(self._pasts, self._start.static_entries, strict=True)
        entries = [self._encodings[name].encode(first)[None] for name, first in firsts]
        self._scatter(builder, np.zeros(1, np.int64), entries)

    def _inputs(self, builder: Builder) -> None:
        start, op, context = self._start, builder.op, self._context
        ids = builder.input("input_ids", (1, "tokens"), "int32")
        ids = op("Cast", op("Reshape", ids, [-1]), to=TensorProto.INT64)
        digits = op("GatherND", self._past(builder, self._counter), _DIGIT_PLACES)
        stored = op("ReduceSum", op("Mul", _whole(builder, digits), _DIGITS), keepdims=0)
        first = op("Max", stored, 1)
        # A text that starts with the first token has it in the cache already.
        is_first = op("Equal", op("Gather", ids, 0), self._decoder.first_token)
        skipped = _whole(builder, op("And", op("Equal", stored, 0), is_first))
        real = op("ReduceSum", _whole(builder, op("Greater", ids, _PAD)), keepdims=0)
        slots = op("Size", ids)
        rows = op("Range", 0, slots, 1)
        end = op("Add", first, op("Sub", real, skipped))
        # The runtime's error names the operator whose index is out of range.
        too_long = f"The text is longer than the context of {context} tokens"
        end = op("Gather", np.arange(context + 1), end, name=too_long)
        ids = op("Gather", ids, op("Min", op("Add", rows, skipped), op("Sub", slots, 1)))
        ids, queries = op("Unsqueeze", op("Max", ids, 0), [0]), op("Add", rows, first)
        for name, table in {"embedded": start.embedding, **start.rotary_tables()}.items():
            at = ids if name == "embedded" else op("Unsqueeze", queries, [0])
            self._give(builder, name, op("Gather", self._encodings[name].encode(table), at))
        # As in `Static`, an empty slot gets a position that lies in every query's future.
        keys = np.arange(context)
        keys_at = op("Where", op("Less", keys, first), keys, context + start.window.chunk)
        distance = op("Sub", op("Unsqueeze", queries, [1]), op("Concat", keys_at, queries, axis=0))
        for own in reaches(self._decoder):
            reach = op("Less", distance, (own and self._decoder.window) or 2 * context)
            is_seen = _whole(builder, op("And", op("Greater", distance, -1), reach))
            added = self._encodings[f"{own}mask"].encode(np.array([start.hidden_score, 0]))
            mask = op("Gather", added, op("Unsqueeze", is_seen, [0, 1]))
            shared = self._decoder.heads // self._decoder.kv_heads
            self._give(builder, f"{own}mask", op("Tile", mask, [1, 1, shared, 1]))
        op("Range", first, end, 1, outputs=[builder.output("positions", ["new"], "int64")])
        op("Unsqueeze", end, [0], outputs=[builder.output("length", [1], "int64")])
        moved = op("Max", op("Sub", rows, skipped), 0)
        op("Identity", moved, outputs=[builder.output("rows", ["tokens"], "int64")])

    def _cache(self, builder: Builder) -> None:
        decoder, op, past = self._decoder, builder.op, self._encodings[self._pasts[0]]
        shape = 1, "tokens", decoder.kv_heads, decoder.head_size
        news = [builder.input(name, shape, self._encodings[name].dtype) for name in self._news]
        positions = builder.input("positions", ["new"], "int64")
        floats = op("Concat", *(op("Cast", new, to=TensorProto.FLOAT) for new in news), axis=0)
        floats = op("Slice", floats, [0], op("Shape", positions), [1])
        pairs = zip(self._news, self._pasts, strict=True)
        by_layer = np.array([rescaling(*map(self._encodings.__getitem__, p)) for p in pairs], "f")
        factors, offsets = by_layer.T[..., None, None, None]
        floats = op("Add", op("Mul", floats, factors), offsets)
        if not past.is_float:
            limits = np.iinfo(past.dtype)
            floats = op("Clip", op("Round", floats), np.float32(limits.min), np.float32(limits.max))
        entries = self._as_cached(builder, floats)
        self._scatter(builder, positions, [op("Gather", entries, n) for n in range(len(news))])
        digits = op("Mod", op("Div", builder.input("length", [1], "int64"), _DIGITS), _BASE)
        self._update(builder, self._counter, _DIGIT_PLACES, self._as_cached(builder, digits))

    def _logits(self, builder: Builder) -> None:
        op, encoding, words = builder.op, self._encodings["logits"], self._decoder.vocabulary
        stored = builder.input(STORED_LOGITS, (1, "tokens", words), encoding.dtype)
        stored = op("Gather", stored, builder.input("rows", ["tokens"], "int64"), axis=1)
        steps = op("Sub", op("Cast", stored, to=TensorProto.FLOAT), np.float32(encoding.zero))
        logits = op("Mul", steps, np.float32(encoding.scale or 1))
        # When the cache is full, the text ends.
        is_full = op("Equal", builder.input("length", [1], "int64"), self._context)
        ending = np.where(np.arange(words) == self._ends[0], np.float32(1e9), np.float32(0))
        added = op("Where", is_full, ending, np.float32(0))
        op("Add", logits, added, outputs=[builder.output("logits", (1, "tokens", words))])

    def _scatter(self, builder: Builder, positions: Array | str, entries: Sequence[Any]) -> None:
        """Each entry is by token, head and channel."""
        op, context, size = builder.op, self._context, self._decoder.head_size
        heads = np.arange(self._decoder.kv_heads)[:, None]
        at = op("Reshape", positions, [-1, 1, 1])
        of_values = op("Add", op("Mul", at, [0, 0, 1]), heads * [0, 1, 0])
        # Keys lie with their tokens last, in a tensor that has the values' shape.
        flat = op("Unsqueeze", op("Add", at, np.arange(size) * context), [3])
        within = op("Mod", op("Div", flat, [1, 1, size, 1]), [1, 1, context, size])
        of_keys = op("Add", within, heads[..., None] * [0, 1, 0, 0])
        for name, entry in zip(self._pasts, entries, strict=True):
            self._update(builder, name, of_keys if "key" in name else of_values, entry)

    def _update(self, builder: Builder, name: str, places: Any, values: Any) -> None:
        """genai gives the output the input's memory, so only the new values are written."""
        present = builder.output(name.replace("past", "present"), self._shape, self._dtype)
        builder.op("ScatterND", self._past(builder, name), places, values, outputs=[present])

    @property
    def _shape(self) -> tuple[int, ...]:
        return 1, self._decoder.kv_heads, self._context, self._decoder.head_size

    def _past(self, builder: Builder, name: str) -> str:
        return builder.input(name, self._shape, self._dtype)

    def _as_cached(self, builder: Builder, values: str) -> str:
        return builder.op("Cast", values, to=helper.np_dtype_to_tensor_dtype(np.dtype(self._dtype)))

    def _give(self, builder: Builder, name: str, values: str) -> None:
        output = builder.output(name, None, self._encodings[name].dtype)
        builder.op("Identity", values, outputs=[output])


def _whole(builder: Builder, values: str) -> str:
    return builder.op("Cast", values, to=TensorProto.INT64)


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[Builder]:
    """Large constants go to a file of the graph's own."""
    with path.with_name(files.WEIGHTS_FILE).open("wb") as file:
        yield (builder := Builder(onnx.GraphProto(name=path.stem), weights_file=file))
    model = builder.model(_OPSET)
    if any(files.stored_tensors(model)):
        files.rename_weights(model, path.parent, f"{path.stem}.bin")
    path.with_name(files.WEIGHTS_FILE).unlink(missing_ok=True)
    files.write_model(model, path)
