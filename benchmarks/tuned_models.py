"""Tune real models, and judge MiniLM's winner on sentences that the search never saw.

python benchmarks/tuned_models.py [--only NAME] [--folder FOLDER]

Each search takes up to 10 minutes. It needs the program espeak-ng, and
`pip install ".[data]" librosa`.

Whisper is calibrated on 8 clips of a synthetic voice, so real speech may differ.
"""

import argparse
import runpy
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import real_models

# isort: split
# After npubench, which turns off the runtime's telemetry.
import librosa
import numpy as np
import onnxruntime as ort
import pooled
import real_model_files as files
import soundfile
from huggingface_hub import hf_hub_download

# Model-written.
SENTENCES = (
    *files.SENTENCES,
    "Where is the nearest pharmacy that is open at night?",
    "The committee put off its vote until the new figures had been checked.",
    "My laptop gets hot whenever I join a video call.",
    "Whales sing to each other across hundreds of miles of ocean.",
    "Fold the egg whites in gently, then bake for twenty minutes.",
    "He scored twice in the second half, but the match still ended in a draw.",
    "The function returns an empty list if the file does not exist.",
    "Thanks, that solved it!",
    "Tenants must give thirty days of notice in writing before they move out.",
    "The painting was found in an attic and sold for more than the house.",
    "Can I change the date of my flight without paying a fee?",
    "Plants use sunlight to turn water and carbon dioxide into sugar.",
    "Our second album took four years and nearly ended the band.",
    "Turn left after the bridge.",
    "The library lends tools and sewing machines as well as books.",
    "Prices of wheat fell after an unusually good harvest in the south.",
    "I forgot my password and the reset link never arrives.",
    "The old king had three daughters, and the youngest wanted to go to sea.",
    "Back up the database before you run the migration.",
    "Is it safe to take both medicines on the same day?",
    "Most of the city was rebuilt in stone after the fire of 1728.",
    "The shoes look good, but they are a size too small.",
    "A prime number has exactly two divisors.",
    "We will meet in the small room on the fourth floor at half past nine.",
)
DATA = "--inputs test.npz --calibration calibration.npz"


def tune(folder: Path, name: str, arguments: str, *more: str) -> Path:
    """Returns the winner's folder."""
    words = ["tune", *arguments.split(), *more, "--device", "qnn:sa8255", "--name", name]
    print("npubench", *words, flush=True)
    began = time.monotonic()
    subprocess.run([*real_models.PROGRAM, *words], cwd=folder, check=True)
    print(f"That took {time.monotonic() - began:.0f} s.\n", flush=True)
    return folder / "results" / name / "winner"


def minilm(folder: Path) -> None:
    calibration, test, unseen = SENTENCES[:16], SENTENCES[16:24], SENTENCES[24:]
    paragraphs = [" ".join(calibration[first : first + 6]) for first in range(0, 12, 3)]
    np.savez(folder / "calibration.npz", **files.minilm_inputs([*calibration, *paragraphs]))
    np.savez(folder / "test.npz", **files.minilm_inputs(test))
    line = f"{real_models.MINILM}/model.onnx --dim batch_size=1 --dim sequence_length=128 {DATA}"
    function = f"{pooled.__file__}:cosine"
    winner = tune(folder, "minilm", f"{line} --min-score 0.999", "--function", function)

    model = runpy.run_path(str(winner / "run.py"), run_name="winner")["load"]()
    original, cosines = ort.InferenceSession(hf_hub_download(files.MINILM, "onnx/model.onnx")), []
    for sentence in unseen:
        feed = {name: a.astype(np.int64) for name, a in files.minilm_inputs([sentence]).items()}
        reference = {"last_hidden_state": original.run(None, feed)[0]}
        cosines.append(pooled.cosine(model(feed), reference, feed))
    print(f"Unseen sentences: a mean cosine of {np.mean(cosines):.5f}, at least {min(cosines):.5f}")


def speech(sentences: Sequence[str], folder: Path) -> np.ndarray:
    """Whisper's log-mel features of 30 seconds, in which a synthetic voice reads the sentences."""
    subprocess.run(["espeak-ng", "-w", folder / "speech.wav", " ".join(sentences)], check=True)
    sound, rate = soundfile.read(folder / "speech.wav", dtype="float32")
    sound = librosa.resample(sound, orig_sr=rate, target_sr=16000)
    sound = librosa.util.fix_length(sound, size=480000)
    power = librosa.feature.melspectrogram(y=sound, sr=16000, n_fft=400, hop_length=160, n_mels=80)
    return 1 + librosa.power_to_db(power[:, :3000]) / 40


def whisper(folder: Path) -> None:
    clips = [speech(SENTENCES[i : i + 1 + i % 7], folder) for i in range(0, 22, 3)]
    np.savez(folder / "calibration.npz", input_features=clips)
    np.savez(folder / "test.npz", input_features=[speech(SENTENCES[26:], folder)])
    sizes = "--dim batch_size=1 --dim feature_size=80 --dim encoder_sequence_length=3000"
    line = f"{real_models.WHISPER}/encoder_model.onnx {sizes} --outputs last_hidden_state {DATA}"
    tune(folder, "whisper", f"{line} --min-cosine 0.99")


def main() -> None:
    searches = {one.__name__: one for one in (minilm, whisper)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=searches, action="append")
    parser.add_argument("--folder", type=Path, help="Keep the inputs and results here.")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in asked.only or searches:
            folder = (asked.folder or Path(scratch)) / name
            folder.mkdir(parents=True, exist_ok=True)
            searches[name](folder)


if __name__ == "__main__":
    main()
