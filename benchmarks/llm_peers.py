"""SmolLM2-135M: our decoder's answers against transformers, and its 4 bits against two peers.

    pip install -e ".[export,genai]" gguf
    python benchmarks/llm_peers.py SCRATCH_FOLDER [CONTEXT]

llama-bench and llama-quantize must be on the PATH. Each contestant runs in a fresh process for each
round, in a new order, on all cores. All read the same prompt and then fill the same context.

Build llama.cpp for the machine: conda-forge's build is five to eight times slower than ours, and no
fair peer. Against llama.cpp our weights were rounded to the nearest, which takes the same kernels.
Attention takes 37% of our prefill and the matrices 60%, and other chunk sizes don't help.
"""

import collections
import functools
import json
import logging
import os
import pickle
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import numpy as np

from npubench.hardware import machine
from npubench.models import runtime
from npubench.models.decoder import sizes
from npubench.models.decoder.config import read_decoder
from npubench.specs import Target, WorkloadSpec
from npubench.worker.decoder import folders, timing
from npubench.worker.jobs import BuildJob, CheckJob, PrepareJob
from npubench.worker.raw import libraries

SCRIPT = Path(__file__).resolve()
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
QUESTION = "Why is the sky blue by day, and red at sunset?"
ROUNDS, GREEDY_TOKENS = 15, 32
CPU = Target(backend="cpu", silicon=True, options={"session.x64quantprecision": "1"})
WORKLOADS = []


def download(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    for name in FILES:
        hf_hub_download(REPOSITORY, name, local_dir=folder)


def ours(scratch: Path, context: int, scheme: str, *, fused: bool) -> CheckJob:
    """Built by the study's own steps."""
    from npubench.worker.decoder import build, prepare

    spec = WorkloadSpec(
        name="smollm2",
        decoder=read_decoder(scratch / "hub/config.json"),
        weights=(scratch / "hub/model.safetensors",),
        tokenizer=scratch / "hub/tokenizer.json",
        chat_files=(scratch / "hub/tokenizer_config.json",),
        params={"context": context, "chunk": sizes.CHUNK},
    )
    prepared, built = scratch / "workload", scratch / f"{scheme}-{fused}"
    for folder in (prepared, built):
        folder.mkdir(exist_ok=True)
    if not WORKLOADS:
        WORKLOADS.extend(prepare.prepare_workload(PrepareJob(spec=spec, folder=prepared)))
    (workload,) = WORKLOADS
    common = {"workload": workload, "workload_folder": prepared, "spec": spec}
    model = next(build.build_model(BuildJob(scheme=scheme, folder=built, fused=fused, **common)))
    return CheckJob(target=CPU, model=model, model_folder=built, **common)


def compare_with_transformers(scratch: Path, context: int) -> None:
    libraries.transformers()
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(scratch / "hub")
    chat = [{"role": "user", "content": QUESTION}]
    text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    ids = tokenizer(text, return_tensors="pt").input_ids
    model = AutoModelForCausalLM.from_pretrained(scratch / "hub", dtype=torch.float32)
    with torch.no_grad():
        right = model(ids).logits[0, 1:].numpy()
        chosen = model.generate(ids, do_sample=False, max_new_tokens=GREEDY_TOKENS)
    # Our loop has the first token in its cache already.
    prompt, expected = ids[0, 1:].numpy(), chosen[0, ids.shape[1] :].tolist()
    print(f"transformers says: {tokenizer.decode(expected)!r}")
    for fused in (True, False):
        loop, _ = timing.open_generation(ours(scratch, context, "fp32", fused=fused), "all")
        error = np.abs(loop.read(prompt) - right).max()
        loop.length = 1
        tokens = [loop.prefill(prompt).argmax()]
        while len(tokens) < GREEDY_TOKENS:
            tokens.append(loop.decode(tokens[-1]).argmax())
        same = sum(np.equal(tokens, expected))
        print(
            f"{'fused' if fused else 'static'}: the logits, of up to {np.abs(right).max():.0f}, "
            f"differ by at most {error:.1e}; {same} of {GREEDY_TOKENS} greedy tokens are the same"
        )


def write_genai(scratch: Path) -> None:
    # Where torchvision doesn't match PyTorch's build, transformers fails to import it.
    program = "import runpy, sys; sys.modules['torchvision'] = None; "
    program += "runpy.run_module('onnxruntime_genai.models.builder', run_name='__main__')"
    builder = [sys.executable, "-c", program, "-p", "int4", "-e", "cpu"]
    folders = ["-i", scratch / "hub", "-o", scratch / "genai", "-c", scratch / "cache"]
    subprocess.run(
        [*builder, *folders, "--extra_options", "hf_token=false"], check=True, capture_output=True
    )


def write_gguf(scratch: Path) -> None:
    """With no vocabulary, and the rotary pairs in our order, since only its speed is used."""
    import gguf
    from safetensors.numpy import load_file

    decoder = read_decoder(scratch / "hub/config.json")
    writer = gguf.GGUFWriter(scratch / "float.gguf", "llama")
    writer.add_context_length(decoder.longest_context)
    writer.add_embedding_length(decoder.width)
    writer.add_block_count(decoder.layers)
    writer.add_feed_forward_length(decoder.hidden)
    writer.add_head_count(decoder.heads)
    writer.add_head_count_kv(decoder.kv_heads)
    writer.add_layer_norm_rms_eps(decoder.norm_eps)
    writer.add_vocab_size(decoder.vocabulary)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, decoder.layers)
    for name, values in load_file(scratch / "hub/model.safetensors").items():
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    # --pure puts the head in 4 bits too, as the other two have it.
    files = [scratch / "float.gguf", scratch / "q4_0.gguf"]
    subprocess.run(["llama-quantize", "--pure", *files, "q4_0"], check=True, capture_output=True)


def compare_agreement(scratch: Path, job: CheckJob) -> None:
    """How often each 4-bit model chooses the float model's next token, on the study's own text."""
    import onnxruntime_genai as genai

    from npubench.models.decoder import forward, texts
    from npubench.worker.decoder import prepare

    tokens = texts.Tokenizer(job.spec.tokenizer, job.spec.decoder.vocabulary).encode(
        texts.own_test()
    )
    (loop, _), theirs = timing.open_generation(job, "all"), genai.Model(str(scratch / "genai"))
    same, weights = {"npubench": [], "onnxruntime-genai": []}, prepare.read_weights(job.spec)
    for piece in texts.spread(len(tokens), 384, 8):
        passage, loop.length = np.insert(tokens[piece], 0, job.spec.decoder.first_token), 1
        right = forward.forward(weights, passage)[1:].argmax(axis=1)
        own = np.concatenate([loop.read(chunk) for chunk in np.split(passage[1:], 3)])
        generator = genai.Generator(theirs, genai.GeneratorParams(theirs))
        generator.append_tokens(passage.astype(np.int32))
        for name, logits in zip(same, (own, generator.get_output("logits")[0, 1:]), strict=True):
            same[name].extend(logits.argmax(axis=1) == right)
    for name, agrees in same.items():
        print(f"{name:18} keeps {np.mean(agrees):.1%} of {len(agrees)} next tokens")


def profile_prefill(job: CheckJob, window: sizes.Window) -> None:
    """Each operator type's share of reading a prompt."""
    options = runtime.session_options(CPU.options)
    options.enable_profiling, options.intra_op_num_threads = True, machine.usable_cores()
    session = runtime.open_session(job.model_file, options)
    step = functools.partial(runtime.run_once, session)
    loop = folders.generation(job.spec, job.workload_folder, job.model, step)
    for _ in range(5):
        loop.length = 1
        loop.prefill(np.arange(window.prompt))
    spent = collections.Counter()
    for event in json.loads(Path(session.end_profiling()).read_bytes()):
        if event["cat"] == "Node":
            spent[event["args"]["op_name"]] += event["dur"]
    print("Prefill:", *(f"{op} {us / spent.total():.0%};" for op, us in spent.most_common(4)))


def time_ours(scratch: Path, window: sizes.Window) -> tuple[float, float]:
    loop, _ = timing.open_generation(pickle.loads((scratch / "ours.pickle").read_bytes()), "all")
    for _ in range(2):
        loop.length, start = 1, time.perf_counter()
        token = loop.prefill(np.arange(window.prompt)).argmax()
        middle = time.perf_counter()
        while loop.length < window.context:
            token = loop.decode(token).argmax()
    return middle - start, time.perf_counter() - middle


def time_genai(scratch: Path, window: sizes.Window) -> tuple[float, float]:
    import onnxruntime_genai as genai

    config = genai.Config(str(scratch / "genai"))
    threads = {"intra_op_num_threads": machine.usable_cores()}
    config.overlay(json.dumps({"model": {"decoder": {"session_options": threads}}}))
    model = genai.Model(config)
    settings = genai.GeneratorParams(model)
    # It computes a token's logits only when it is asked for the token after.
    length = window.context + 1
    settings.set_search_options(do_sample=False, min_length=length, max_length=length)
    for _ in range(2):
        generator, start = genai.Generator(model, settings), time.perf_counter()
        generator.append_tokens(np.arange(1 + window.prompt, dtype=np.int32))
        generator.generate_next_token()
        middle = time.perf_counter()
        for _ in range(window.context - 1 - window.prompt):
            generator.generate_next_token()
    return middle - start, time.perf_counter() - middle


def time_llama_cpp(scratch: Path, window: sizes.Window) -> tuple[float, float]:
    """llama-bench chooses no token, which is a little in its favour."""

    def seconds(*test: object) -> float:
        common = ["-m", scratch / "q4_0.gguf", "-t", machine.usable_cores(), "-r", 1, "-o", "json"]
        command = list(map(str, ["llama-bench", *common, *test]))
        (result,) = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        return result["avg_ns"] / 1e9

    steps = window.context - 1 - window.prompt
    return seconds("-p", window.prompt, "-n", 0), seconds("-p", 0, "-n", steps, "-d", window.prompt)


CONTESTANTS = {"npubench": time_ours, "onnxruntime-genai": time_genai, "llama.cpp": time_llama_cpp}


def race(scratch: Path, window: sizes.Window) -> None:
    tokens = window.prompt, window.context - 1 - window.prompt
    rates: dict[str, list[np.ndarray]] = {name: [] for name in CONTESTANTS}
    for number in range(ROUNDS):
        for name in random.Random(number).sample(list(CONTESTANTS), len(CONTESTANTS)):
            command = [sys.executable, SCRIPT, scratch, str(window.context), name]
            rates[name].append(np.divide(tokens, json.loads(subprocess.check_output(command))))
    print(f"Context {window.context}, medians of {ROUNDS} rounds, {machine.processor()}")
    for name, own in rates.items():
        for phase, index in (("decode", 1), ("prefill", 0)):
            ratios = [a[index] / b[index] for a, b in zip(rates["npubench"], own, strict=True)]
            low, middle, high = statistics.quantiles(ratios, n=4)
            print(
                f"{name:18} {phase:8} {statistics.median(one[index] for one in own):7.1f} tokens/s;"
                f" ours is {middle:.2f}x that (quartiles {low:.2f} to {high:.2f})"
            )


def main(folder: str, context: str = "512", contestant: str | None = None) -> None:
    scratch, window = Path(folder).absolute(), sizes.Window(int(context), sizes.CHUNK)
    if contestant:
        print(json.dumps(CONTESTANTS[contestant](scratch, window)))
        return
    logging.disable(logging.INFO)
    download(scratch / "hub")
    os.chdir(scratch)
    compare_with_transformers(scratch, window.context)
    write_genai(scratch)
    write_gguf(scratch)
    job = ours(scratch, window.context, "w4", fused=True)
    (scratch / "ours.pickle").write_bytes(pickle.dumps(job))
    compare_agreement(scratch, job)
    profile_prefill(job, window)
    race(scratch, window)


if __name__ == "__main__":
    main(*sys.argv[1:])
