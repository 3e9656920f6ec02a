"""The models and inputs of real_models.py that can't be downloaded as they are."""

import json
from collections.abc import Sequence
from pathlib import Path

import ml_dtypes  # noqa: F401  (lets numpy hold the checkpoint's bfloat16)
import numpy as np
import onnx
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file
from tokenizers import Tokenizer

MINILM, SMOLLM2 = "Xenova/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
# Model-written.
SENTENCES = (
    "The train to the coast was late again, so we walked along the river instead.",
    "Please send the invoice before Friday.",
    "A compiler turns source code into instructions that a processor can run.",
    "How long should rice be boiled?",
    "Heavy snow closed three mountain passes on Tuesday, and more is expected.",
    "She keeps bees behind the old school and sells the honey at the market.",
    "Interest rates rose by a quarter of a point.",
    "The patient was told to rest, drink water, and come back in two weeks.",
)
CONTEXT = 16


class Sketch:
    """A graph under construction."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, op_type: str, *inputs: object, name: str = "", **attributes: object) -> str:
        """An input that is no name becomes a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        name = name or f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [name], name, **attributes))
        return name

    def _constant(self, values: object) -> str:
        array = np.asarray(values)
        array = array if array.dtype.kind == "i" else array.astype(np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def save(self, path: Path, inputs: dict[str, np.ndarray], outputs: list[str]) -> None:
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in inputs.items()
        ]
        results = [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in outputs]
        graph = helper.make_graph(self.nodes, path.stem, ports, results, self.constants)
        opsets = [helper.make_opsetid("", 21)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)


def tokenized(repo: str, text: str) -> list[int]:
    tokenizer = Tokenizer.from_file(hf_hub_download(repo, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return list(tokenizer.encode(text).ids)


def minilm_inputs(sentences: Sequence[str]) -> dict[str, np.ndarray]:
    ids = np.zeros((len(sentences), 128), np.int64)
    for row, sentence in zip(ids, sentences, strict=True):
        tokens = tokenized(MINILM, sentence)
        row[: len(tokens)] = tokens
    return {"input_ids": ids, "attention_mask": ids > 0, "token_type_ids": 0 * ids}


def write_piper_with_margin(path: Path) -> None:
    """Each frame's number is compared with a phoneme's end less 0.5, so the two are never equal."""
    model = onnx.load(hf_hub_download(*PIPER))
    index, less = next((i, n) for i, n in enumerate(model.graph.node) if n.name == "/Less_1")
    model.graph.initializer.append(numpy_helper.from_array(np.float32(0.5), "margin"))
    model.graph.node.insert(index, helper.make_node("Sub", [less.input[1], "margin"], ["ends"]))
    less.input[1] = "ends"
    onnx.save(model, path)


def write_heads(yolo: Path, masked: Path) -> None:
    """With seeded weights: boxes in pixels beside 80 scores, and logits with one column masked."""
    rng, op = np.random.default_rng(0), Sketch()
    unit = op("Sigmoid", op("Conv", "x", rng.normal(0, 0.2, (4, 64, 1, 1))))
    logits = op("Conv", "x", rng.normal(0, 0.2, (80, 64, 1, 1)), np.full(80, -4.0))
    parts = op("Mul", unit, 640.0, name="boxes"), op("Sigmoid", logits, name="scores")
    op("Reshape", op("Concat", *parts, axis=1), [1, 84, 400], name="y")
    op.save(yolo, {"x": np.zeros((1, 64, 20, 20), np.float32)}, ["y"])
    op = Sketch()
    logits = op("MatMul", "x", rng.normal(0, 0.2, (64, 100)))
    op("Add", logits, np.where(np.arange(100) == 7, -1e4, 0), name="y")
    op.save(masked, {"x": np.zeros((8, 64), np.float32)}, ["y"])


def write_decode_step(path: Path, samples: Path) -> None:
    """One token of SmolLM2, and real inputs for it."""
    config = json.loads(Path(hf_hub_download(SMOLLM2, "config.json")).read_bytes())
    stored = load_file(hf_hub_download(SMOLLM2, "model.safetensors"))
    weights = {name.removeprefix("model."): w.astype(np.float32) for name, w in stored.items()}
    heads, shared = config["num_attention_heads"], config["num_key_value_heads"]
    width, op = config["hidden_size"] // heads, Sketch()

    def norm(x: str, name: str) -> str:
        mean = op("ReduceMean", op("Pow", x, 2.0, name=f"{name}/square"), [-1])
        root = op("Sqrt", op("Add", mean, config["rms_norm_eps"]))
        return op("Mul", op("Div", x, root), weights[f"{name}.weight"])

    def linear(x: str, name: str) -> str:
        return op("MatMul", x, weights[f"{name}.weight"].T, name=name)

    def rotated(x: str) -> str:
        turn = np.kron([[0, 1], [-1, 0]], np.eye(width // 2))
        return op("Add", op("Mul", x, "cos"), op("Mul", op("MatMul", x, turn), "sin"))

    x, caches = "embedding", {}
    for layer in (f"layers.{number}" for number in range(config["num_hidden_layers"])):
        normed = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            op("Reshape", linear(normed, f"{layer}.self_attn.{part}_proj"), [1, shared, -1, width])
            for part in "qkv"
        )
        keys = op("Concat", f"{layer}.k", rotated(k), axis=2, name=f"{layer}.keys")
        values = op("Concat", f"{layer}.v", v, axis=2, name=f"{layer}.values")
        caches |= {f"{layer}.k": keys, f"{layer}.v": values}
        scores = op("MatMul", rotated(q), op("Transpose", keys, perm=[0, 1, 3, 2]))
        shares = op("Softmax", op("Add", op("Mul", scores, width**-0.5), "bias"))
        mixed = op("Reshape", op("MatMul", shares, values), [1, 1, -1])
        x = op("Add", x, linear(mixed, f"{layer}.self_attn.o_proj"))
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(normed, f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
        gated = op("Mul", op("Mul", gate, op("Sigmoid", gate)), up)
        x = op("Add", x, linear(gated, f"{layer}.mlp.down_proj"))
    op("MatMul", norm(x, "norm"), weights["embed_tokens.weight"].T, name="logits")

    def feed(token: int, position: int, cache: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        angles = np.tile(position / config["rope_theta"] ** (np.arange(0, width, 2) / width), 2)
        own = {
            "embedding": weights["embed_tokens.weight"][token].reshape(1, 1, -1),
            "cos": np.cos(angles),
            "sin": np.sin(angles),
            "bias": np.where(np.arange(CONTEXT + 1) < CONTEXT - position, -30, 0),
        }
        return {name: array.astype(np.float32) for name, array in (own | cache).items()}

    cache = dict.fromkeys(caches, np.zeros((1, shared, CONTEXT, width)))
    op.save(path, feed(0, 0, cache), list(caches.values()))
    session, feeds = ort.InferenceSession(path), []
    for position, token in enumerate(tokenized(SMOLLM2, SENTENCES[0])[:CONTEXT]):
        feeds.append(feed(token, position, cache))
        cache = {n: a[:, :, 1:] for n, a in zip(caches, session.run(None, feeds[-1]), strict=True)}
    np.savez(samples, **{name: [one[name] for one in feeds[:-9:-1]] for name in feeds[0]})
    op.save(path, feeds[0], ["logits"])
