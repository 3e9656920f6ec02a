"""At what SNR do trained models stop giving the float model's answers? It sets the default gate.

python benchmarks/default_gate.py FOLDER

FOLDER is from classifier_files.py. Each scheme is judged on the CPU, with exact arithmetic between
its roundings. It takes about half an hour.
"""

import os
import sys
from pathlib import Path

from in_process import run_until

from npubench.store.records import Model
from npubench.store.store import Store

SCHEMES = ["u8", "u8_per_channel", "a16w8", "a16w8_per_channel", "dynamic", "w4"]


def main() -> None:
    os.chdir(sys.argv[1])
    print(f"{'Model':24}{'Scheme':20}{'SNR dB':>8}{'Same label':>12}")
    for file in sorted(Path().glob("*.onnx"), key=lambda path: path.stat().st_size):
        data = {"inputs": f"{file.stem}-test.npz", "calibration": f"{file.stem}-calibration.npz"}
        study = {
            "name": "gate",
            "sweeps": [{"model": file.name, "schemes": SCHEMES, **data}],
            "devices": [{"backend": "cpu"}],
            "limits": {"timeout_s": 3600},
        }
        for entry in run_until("build", study).cells:
            if accuracy := Store().read(entry.model, Model).accuracy:
                figures = f"{accuracy.least_snr_db:8.1f}{accuracy.value('top1_agreement'):12.1%}"
                print(f"{file.stem[:22]:24}{entry.cell.scheme:20}{figures}", flush=True)


if __name__ == "__main__":
    main()
