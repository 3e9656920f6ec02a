import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import command, needs_qnn
from tiny_decoders import CHAT_WORDS, write_chat_tokenizer, write_checkpoint, write_config

pytestmark = [needs_qnn, pytest.mark.slow]
FLAGS = "--device", "qnn", "--context", 128, "--chunk", 16, "--min-top1-agreement", 0.5
# A program of the user's, which knows nothing of ours.
STOCK = """
import json, sys
import numpy as np, onnxruntime_genai as genai, onnxruntime_qnn as qnn

genai.register_execution_provider_library(qnn.get_ep_name(), qnn.get_library_path())
model = genai.Model(sys.argv[1])

def reading(*tokens):
    generator = genai.Generator(model, genai.GeneratorParams(model))
    generator.append_tokens(list(tokens))
    return generator

def snr_db(one, other):
    right, own = one.get_logits(), other.get_logits()
    return float(10 * np.log10(np.sum(right**2) / (np.sum((right - own) ** 2) + 1e-9)))

# 0 ends a text, and is the usual padding.
start, more, seen = [*range(5, 26), 0, 9], [40, 41, 42], {}
turns = reading(*start)
for token in (70, 0):
    turns.get_logits()
    turns.set_logits(np.eye(259, dtype=np.float32)[token].reshape(1, 1, -1))
    turns.generate_next_token()
turns.append_tokens([0, *more])
seen["second turn"] = snr_db(reading(*start, 70, 0, *more), turns)
seen["first token"] = snr_db(reading(1, *start), reading(*start))
seen["other text"] = snr_db(reading(*start[:-2]), reading(*start))
full, seen["generated"] = reading(*range(2, 124)), 0
while not full.is_done():
    full.generate_next_token()
    seen["generated"] += 1
try:
    reading(*range(2, 140))
except RuntimeError as error:
    seen["too long"] = str(error)
print(json.dumps(seen))
"""


def python(*arguments, typed=""):
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONUTF8": "1"}
    settings = {"input": typed, "env": environment, "encoding": "utf-8", "capture_output": True}
    return subprocess.run([sys.executable, "-B", *map(str, arguments)], check=False, **settings)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    home = tmp_path_factory.mktemp("ship")
    model = write_checkpoint(home / "m", "sliding", vocab_size=CHAT_WORDS, sliding_window=40)
    write_chat_tokenizer(model)
    done = command("llm", "m", *FLAGS, "--ship", "my chät", cwd=home)
    assert done.returncode == 0, done.stderr
    assert "Shipping a16w4_blocks" in done.stderr
    assert "the same 16 tokens" in done.stderr
    return home / "my chät"


def test_the_chat_remembers_its_turns_and_never_passes_the_emulator_for_an_npu(shipped):
    typed = f"One\n{'x' * 200}\n\nTwo\n{'y' * 85}\n"
    done = python(shipped / "chat.py", "--json", "--max-tokens", 3, typed=typed)
    # The emulator prints lines of its own.
    first, second, third = (json.loads(s) for s in done.stdout.splitlines() if s[:1] == "{")
    assert second["text"].startswith(first["text"] + first["answer"])
    assert "One" not in third["text"]
    assert (done.returncode, "the context holds 128" in done.stderr) == (1, True)
    assert (done.stderr.count("no NPU's speed"), "Measured" in done.stderr) == (3, False)
    refused = python(shipped / "chat.py", "--require-npu", "--json", "Hi")
    assert (refused.returncode, "answer" in refused.stdout) == (1, False)
    assert "not on a real NPU" in (shipped / "README.md").read_text("utf-8")


def test_stock_genai_meets_none_of_its_traps(shipped):
    done = python("-c", STOCK, shipped)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout.splitlines()[-1])
    # They differ only in where the chunks begin.
    assert min(seen["second turn"], seen["first token"]) > 28 > 10 > seen["other text"]
    # Five more fill the cache, and then comes the end of the text.
    assert seen["generated"] == 6
    assert "longer than the context of 128 tokens" in seen["too long"]


def test_shipping_again_keeps_what_the_user_changed(shipped):
    (shipped / "README.md").write_text("Mine")
    done = command("llm", "m", *FLAGS, "--ship", shipped.name, cwd=shipped.parent)
    assert done.returncode == 0, done.stderr
    assert (shipped / "README.edited.md").read_text() == "Mine"


def test_a_model_that_fails_the_gate_is_not_shipped(shipped):
    flags = *FLAGS, "--min-snr-db", 70, "--ship", "never"
    done = command("llm", "m", *flags, cwd=shipped.parent)
    assert (done.returncode, "Nothing is shipped" in done.stderr) == (1, True)
    assert not (shipped.parent / "never").exists()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--ship", "m"], "m is in use"),
        (["--ship", "new", "--device", "cpu"], "needs an NPU"),
        (["--ship", "new", "--context", "32,64"], "makes one folder"),
        (["--ship", "new", "--compile-only"], "whose answers were checked"),
        (["--ship", "new"], "trained weights"),
        (["--wider", "auto", "--scheme", "w8"], "4-bit weights"),
    ],
)
def test_what_cannot_be_shipped_is_refused_before_any_work(flags, said):
    write_config("m")
    done = command("llm", "m", *flags)
    assert (done.returncode != 0, said in " ".join(done.stderr.split())) == (True, True)
    assert not Path("results/store/models").exists()
