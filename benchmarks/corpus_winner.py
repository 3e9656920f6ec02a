"""Check a winner from outside: its `load()` against the original in PyTorch, on new samples.

    python benchmarks/corpus_winner.py OWNER/REPO WINNER

The samples are none of the corpus's, and transformers prepares them. npubench does nothing here
but import that library. The last line has the least cosine of any output, and for a head's scores
how many of the highest are in the same place. For a single score it has the largest difference.
"""

import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.signal
import skimage.data
import soundfile
import torch
from huggingface_hub import hf_hub_download
from PIL import Image

from npubench.worker.raw.libraries import transformers

# Model-written.
PAIRS = (
    ("Who opened the bridge?", "Elena Petrova opened the new bridge in Hamburg last spring."),
    ("What was wrong?", "The soup was cold and the waiter at Marco's ignored us."),
    ("Where did they meet?", "Daniel met a wonderful team from Toyota in Chicago."),
)
WORDS = "open the window"


def samples(library, source, shapes):
    """A large model gets one, since the emulator takes a minute for it."""
    if "input_ids" in shapes:
        tokenizer, length = library.AutoTokenizer.from_pretrained(source), shapes["input_ids"][1]
        padded = {"padding": "max_length", "truncation": True, "max_length": length}
        return [tokenizer(*pair, return_tensors="np", **padded) for pair in PAIRS]
    if "pixel_values" in shapes:
        processor = library.AutoImageProcessor.from_pretrained(source)
        photo = Image.fromarray(skimage.data.chelsea()).rotate(8).crop((60, 20, 380, 280))
        feed = dict(processor(photo, return_tensors="pt"))
        size = shapes["pixel_values"][2:]
        pixels = torch.nn.functional.interpolate(feed["pixel_values"], size, mode="bilinear")
        return [{"pixel_values": pixels.numpy()}]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["espeak-ng", "-w", file := Path(folder, "words.wav"), WORDS], check=True)
        sound, rate = soundfile.read(file)
    extractor, length = library.AutoFeatureExtractor.from_pretrained(source), shapes["input_values"]
    sound = scipy.signal.resample_poly(sound, extractor.sampling_rate, rate)
    sound = np.pad(sound, (0, length[1]))[: length[1]]
    return [extractor(sound, sampling_rate=extractor.sampling_rate, return_tensors="np")]


def main(name, folder):
    source = Path(hf_hub_download(name, "config.json", local_files_only=True)).parent
    library = transformers()
    config = library.AutoConfig.from_pretrained(source)
    program = runpy.run_path(str(Path(folder, "run.py")), run_name="winner")
    has_head = "last_hidden_state" not in program["OUTPUTS"]
    kind = getattr(library, (config.architectures or [""])[0], None) if has_head else None
    kind = kind or (library.AutoModelForImageClassification if has_head else library.AutoModel)
    original, winner = kind.from_pretrained(source).eval(), program["load"]()
    shapes = {n: shape for n, (_, shape) in program["INPUTS"].items()}
    cosines, misses, same = [], [], []
    for sample in samples(library, source, shapes):
        feed = {n: np.asarray(sample[n], dtype) for n, (dtype, _) in program["INPUTS"].items()}
        with torch.no_grad():
            expected = original(**{n: torch.from_numpy(array) for n, array in feed.items()})
        for output, actual in winner(feed).items():
            right, mask = expected[output].numpy(), feed.get("attention_mask")
            if mask is not None and right.shape[:2] == mask.shape:
                actual, right = actual[mask > 0], right[mask > 0]
            if right.size == 1:
                misses.append(abs(actual - right).item())
                continue
            cosines.append((actual * right).sum() / np.linalg.norm(actual) / np.linalg.norm(right))
            if output.endswith("logits"):
                same += np.ravel(actual.argmax(-1) == right.argmax(-1)).tolist()
    found = f"least cosine {min(cosines):.4f}" if cosines else f"scores within {max(misses):.2f}"
    print(found + (f", {sum(same)} of {len(same)} best" if same else ""))


if __name__ == "__main__":
    main(*sys.argv[1:])
