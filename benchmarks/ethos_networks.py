"""Convert the 14 networks to TFLite, and compile each for an Ethos-U85-256.

python benchmarks/ethos_networks.py [SCHEME]
"""

import csv
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from npubench.models.workloads.catalog import NETWORKS

COLUMNS = ("workload", "status", "device_ops", "cpu_ops", "estimate_ms", "scheme_snr_db", "snr_db")


def main(scheme: str = "u8") -> int:
    study = {
        "name": "networks",
        "sweeps": [{"workload": list(NETWORKS), "schemes": [scheme]}],
        "devices": [{"backend": "vela", "chip": "ethos-u85-256"}],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.yaml").write_text(yaml.safe_dump(study), encoding="utf-8")
        program = [sys.executable, "-c", "from npubench.cli.main import main; main()"]
        start = time.perf_counter()
        subprocess.run([*program, "run", "study.yaml"], cwd=folder, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        summary = Path(folder, "results", "networks", "summary.csv").read_text(encoding="utf-8")
    rows = list(csv.DictReader(summary.splitlines()))
    for cells in (COLUMNS, *([row[name] for name in COLUMNS] for row in rows)):
        print("".join(f"{cell:<17}" for cell in cells))
    failed = [row for row in rows if row["status"] != "ok"]
    for row in failed:
        print(f"{row['workload']}: {row['reason']}")
    print(f"{len(rows) - len(failed)} of {len(rows)} are ok, in {seconds:.0f} s.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
