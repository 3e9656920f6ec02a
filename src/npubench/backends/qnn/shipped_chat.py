"""Chat with the model in this folder, on Qualcomm's NPU. It runs without npubench.

Each MESSAGE is one turn. Without any, each line of the standard input is one.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime_genai as genai
import onnxruntime_qnn as qnn

HERE = Path(__file__).resolve().parent
# A conversation is cut at its start until this share of the context is free for the answer.
ROOM_TO_ANSWER = 0.25


def load() -> tuple[Any, bool]:
    """The model, and whether a real NPU runs it. Its graphs are compiled, so no CPU can."""
    import npu  # type: ignore[import-not-found]

    made_for = json.loads((HERE / "made_for.json").read_bytes())
    if qnn.__version__ != made_for["onnxruntime-qnn"]:
        raise RuntimeError(
            f"it was compiled with onnxruntime-qnn {made_for['onnxruntime-qnn']}, and this is "
            f"{qnn.__version__}. Run `pip install -r requirements.txt`."
        )
    # In a process of its own: genai brings a second ONNX Runtime, and the plugin serves only one.
    probe = [sys.executable, "-B", "-c", "import npu; print(npu.is_real())"]
    said = subprocess.run(probe, cwd=HERE, capture_output=True, text=True, errors="replace")
    if said.returncode:
        raise RuntimeError("".join(["the NPU can't be used. ", *said.stderr.splitlines()[-1:]]))
    is_real = said.stdout.split()[-1] == "True"
    if is_real and not re.search(made_for["processor"], npu.processor()):
        raise RuntimeError(
            f"it was made for the {made_for['chip']}, and this is {npu.processor()}."
        )
    paths = npu.in_ascii({"plugin": qnn.get_library_path(), "folder": str(HERE)})
    npu.prefer_folder_of(paths["plugin"])
    genai.register_execution_provider_library(qnn.get_ep_name(), paths["plugin"])
    if is_real:
        try:
            return genai.Model(with_shared_memory(genai.Config(paths["folder"]))), True
        except RuntimeError as error:
            print(f"Each token copies the cache, with no shared memory: {error}", file=sys.stderr)
    return genai.Model(paths["folder"]), is_real


def with_shared_memory(config: Any) -> Any:
    """The NPU then reads the cache in place. The file leaves this off, for the emulator's sake."""
    options = {"provider_options": [{"QNN": {"enable_htp_shared_memory_allocator": "1"}}]}
    stages = {name: {"session_options": options} for name in ("prefill", "decode")}
    config.overlay(json.dumps({"model": {"decoder": {"pipeline": [stages]}}}))
    return config


class Conversation:
    def __init__(self, model: Any) -> None:
        self.model, self.tokenizer = model, genai.Tokenizer(model)
        self.context = json.loads((HERE / "model.json").read_bytes())["context"]
        self.messages: list[dict[str, str]] = []
        self.last: dict[str, Any] = {}

    def answer(self, message: str, most_tokens: int) -> Iterator[str]:
        """The answer, piece by piece. `last` then has its tokens and times."""
        text, prompt, messages = self._prompt(
            [*self.messages, {"role": "user", "content": message}]
        )
        # A new one reads the whole conversation, as the chat template writes it.
        generator = genai.Generator(self.model, genai.GeneratorParams(self.model))
        stream, tokens, pieces = self.tokenizer.create_stream(), list[int](), []
        began = time.perf_counter()
        generator.append_tokens(prompt)
        times = [began]
        while len(tokens) < most_tokens and not generator.is_done():
            generator.generate_next_token()
            times.append(time.perf_counter())
            tokens.append(int(generator.get_next_tokens()[0]))
            if not generator.is_done():
                pieces.append(stream.decode(tokens[-1]))
                yield pieces[-1]
        self.messages = [*messages, {"role": "assistant", "content": "".join(pieces)}]
        self.last = {"messages": [message["content"] for message in messages], "text": text}
        self.last |= {"prompt": prompt.tolist(), "tokens": tokens}
        self.last |= {"answer": "".join(pieces), "prefill_s": times[1] - began}
        self.last |= {"decode_s": times[-1] - times[1]}

    def _prompt(self, messages: list[dict[str, str]]) -> tuple[str, Any, list[dict[str, str]]]:
        while True:
            text = self.tokenizer.apply_chat_template(json.dumps(messages))
            prompt = self.tokenizer.encode(text)
            if len(messages) == 1 or len(prompt) <= self.context * (1 - ROOM_TO_ANSWER):
                break
            print("[The context is full, so the earliest turn is forgotten.]", file=sys.stderr)
            messages = messages[2:]
        if len(prompt) + 1 >= self.context:
            raise ValueError(f"That is {len(prompt)} tokens, and the context holds {self.context}.")
        return text, prompt, messages

    def rates(self, *, is_real: bool) -> str:
        read, steps = len(self.last["prompt"]), len(self.last["tokens"]) - 1
        rates = [f"read {read} tokens at {read / self.last['prefill_s']:,.1f} a second"]
        if steps:
            rates.append(f"generated at {steps / self.last['decode_s']:,.1f} a second")
        where = "Measured on the NPU" if is_real else "On the emulator, which is no NPU's speed"
        is_full = read + steps + 1 >= self.context
        return f"[{where}: {', '.join(rates)}.{' The context is full.' if is_full else ''}]"


def _typed() -> Iterator[str]:
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return
        if line.strip():
            yield line


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", nargs="*", metavar="MESSAGE")
    parser.add_argument("--max-tokens", type=int, default=256, help="of one answer")
    parser.add_argument("--require-npu", action="store_true", help="refuse the emulator")
    parser.add_argument("--json", action="store_true", help="print a JSON line for each turn")
    asked = parser.parse_args()
    if asked.max_tokens < 1:
        parser.error("--max-tokens must be at least 1")
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        model, is_real = load()
    except RuntimeError as error:
        sys.exit(f"The model can't be loaded: {error}")
    if not is_real:
        print("No real NPU was found. Qualcomm's emulator takes seconds a token.", file=sys.stderr)
        if asked.require_npu:
            return 1
    conversation, status = Conversation(model), 0
    for message in asked.messages or _typed():
        try:
            for piece in conversation.answer(message, asked.max_tokens):
                print("" if asked.json else piece, end="", flush=True)
        except ValueError as error:
            print(error, file=sys.stderr)
            status = 1
            continue
        turn = conversation.last | {"emulated": not is_real}
        print(json.dumps(turn) if asked.json else "", flush=True)
        print(conversation.rates(is_real=is_real), file=sys.stderr, flush=True)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
