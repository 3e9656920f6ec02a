"""What does each refinement of a scheme gain? Each column adds one to those before it.

    python benchmarks/refinements.py FOLDER

FOLDER is from corpus.py. Each scheme is judged on the CPU, with exact arithmetic between its
roundings. It takes about five minutes.
"""

import os
import sys

from in_process import run_until
from tabulate import tabulate

from npubench.models.schemes.catalog import REFINED
from npubench.store.records import Model
from npubench.store.store import Store

MODELS = {
    "timm/resnet18.a1_in1k": "photos",
    "microsoft/resnet-50": "photos",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": "reviews.csv",
}
BASES = ("a16w8_per_channel", "u8_per_channel")
KEYS = ("bias_correction", "equalize", "headroom", "narrow_embeddings")


def snrs(model: str, data: str, base: str) -> list[float]:
    schemes = [
        {"name": f"with{count}", "base": base} | {key: REFINED[key] for key in KEYS[:count]}
        for count in range(1, len(KEYS) + 1)
    ]
    names = [base, *(scheme["name"] for scheme in schemes)]
    study = {
        "name": "refinements",
        "schemes": schemes,
        "sweeps": [{"model": f"hf://{model}", "inputs": f"data/{data}", "schemes": names}],
        "devices": [{"backend": "cpu"}],
    }
    cells = run_until("build", study).cells
    return [Store().read(entry.model, Model).least_snr_db for entry in cells]


def main() -> None:
    os.chdir(sys.argv[1])
    rows = [(m, base, *snrs(m, data, base)) for m, data in MODELS.items() for base in BASES]
    print(tabulate(rows, ("Model", "Scheme", "SNR dB", *KEYS), "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
