"""Write the folder that onnxruntime-genai loads, and hold its chat program to our own loop."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from npubench.backends.catalog import BACKENDS
from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.decoder import genai, sizes
from npubench.models.decoder.chat import Chat
from npubench.models.decoder.config import TEMPLATE_FILE, TOKENIZER_CONFIG_FILE
from npubench.models.decoder.genai import STORED_LOGITS
from npubench.models.decoder.generation import Generation, cache_names
from npubench.models.graph import files, tidy
from npubench.worker import pulse
from npubench.worker.decoder import answers, folders, timing
from npubench.worker.jobs import ShipJob, Shipped

_MESSAGES = "What is the capital of France?", "And of Italy?"
# An emulator takes seconds for each, and does so twice.
_TOKENS = 8


def ship_model(job: ShipJob) -> Iterator[Shipped]:
    checked, spec, folder = job.checked, job.spec, job.folder
    shipping, chat = BACKENDS[checked.target.backend].shipping, Chat(spec)
    assert shipping and shipping.genai_stages and spec.tokenizer
    start, encodings = (
        folders.start(spec, checked.workload_folder),
        folders.encodings(checked.model),
    )
    if len({encodings[name].dtype for name in cache_names(start.decoder, "past")}) > 1:
        raise CellError(
            "unsupported",
            "onnxruntime-genai needs one type for the whole cache. Widen only matrices, as in "
            "layers.3/down.",
        )
    graphs = dict(zip(("decode", "prefill"), _graphs(job), strict=True))
    stages = shipping.genai_stages(checked.target, job.mode, graphs, folder)
    ends = chat.ends or [start.decoder.first_token]
    config = genai.Pipeline(start, encodings, ends).write(folder, stages)
    # Without a class, genai refuses the tokenizer.
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", **chat.settings}
    for name, content in {
        genai.CONFIG_FILE: config,
        TOKENIZER_CONFIG_FILE: settings | {"chat_template": chat.template},
        "model.json": {"context": start.window.context},
    }.items():
        (folder / name).write_text(json.dumps(content, indent=2), encoding="utf-8")
    (folder / TEMPLATE_FILE).write_bytes(chat.template.encode())
    shutil.copyfile(spec.tokenizer, folder / "tokenizer.json")
    turns = list(_chatted(folder))
    _require_same(job, chat, turns)
    yield Shipped(
        answers={message: turn["answer"] for message, turn in zip(_MESSAGES, turns, strict=True)},
        tokens=sum(len(turn["tokens"]) for turn in turns),
        emulated=turns[0]["emulated"],
    )


def _graphs(job: ShipJob) -> Iterator[Path]:
    """The checked ones, with another name for their logits: genai takes that one for its own."""
    checked, copies = job.checked, Path("graphs")
    shutil.copytree(checked.model_folder, copies, ignore=shutil.ignore_patterns("ctx-*"))
    for path in folders.graph_files(checked.model, copies.absolute()):
        tidy.rename(model := onnx.load(path, load_external_data=False), {"logits": STORED_LOGITS})
        model.graph.output[0].name = STORED_LOGITS
        files.write_model(model, path)
        yield path


def _chatted(folder: Path) -> Iterator[dict[str, Any]]:
    """What the folder's own program says, in a process that has none of our code."""
    flags = "--json", "--max-tokens", str(_TOKENS)
    command = [sys.executable, "-B", str(folder / "chat.py"), *flags, *_MESSAGES]
    pulse.beat("chatting through onnxruntime-genai")
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    log = done.stderr.decode(errors="replace")
    print(log, file=sys.stderr)
    if done.returncode:
        said = runtime.plain_message("".join(log.strip().splitlines()[-1:]))
        raise CellError("failed", f"Its chat program fails in onnxruntime-genai: {said}.")
    return (json.loads(line) for line in done.stdout.splitlines() if line.startswith(b"{"))


def _require_same(job: ShipJob, chat: Chat, turns: Sequence[dict[str, Any]]) -> None:
    """Our loop runs the graphs that were checked, from their own files."""
    pulse.beat("chatting through our own loop")
    modes = BACKENDS[job.checked.target.backend].modes
    loop, _ = timing.open_generation(job.checked, job.mode or modes.names[0])
    for turn in pulse.each(turns):
        # A template that writes today's date differs for that reason alone.
        if turn["text"] != chat.text(turn["messages"]) and "strftime_now" not in chat.template:
            raise CellError("failed", "onnxruntime-genai reads the chat template in another way.")
        if turn["prompt"] != chat.tokenizer.encode(turn["text"]).tolist():
            raise CellError("failed", "onnxruntime-genai's tokenizer gives other tokens.")
        own = list(_generated(loop, job, turn["prompt"], len(turn["tokens"])))
        if own != turn["tokens"][: len(own)]:
            raise CellError(
                "failed",
                f"onnxruntime-genai answers {turn['answer']!r}, where the model that was checked "
                f"answers {chat.answer(own)!r}.",
            )


def _generated(loop: Generation, job: ShipJob, prompt: list[int], count: int) -> Iterator[int]:
    """In genai's chunks, so that the arithmetic is the same. Its first may hold the first token."""
    window, skipped = sizes.window_of(job.spec), prompt[0] == sizes.built(job.spec).first_token
    chunks = np.split(np.array(prompt), range(window.chunk, len(prompt), window.chunk))
    chunks[0] = chunks[0][skipped:]
    # The token after a full cache is the end of the text, whatever the model says.
    room = window.context - 1 - sum(map(len, chunks))
    return answers.greedy(loop, chunks, min(count, room))
