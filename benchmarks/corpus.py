"""Take a corpus of models from their names to a score and a predicted time, and print one table.

    python benchmarks/corpus.py FOLDER [OWNER/REPO ...] [-- MORE FLAGS OF BENCH]

It needs `pip install ".[export]" scikit-image scikit-learn` and espeak-ng, and downloads 3 GB.
Each model gets one `npubench bench` line. Only its task chooses its data. The seconds are of that
line, without the download, and they are from nothing only if FOLDER is new.
"""

import csv
import shlex
import subprocess
import sys
import time
from pathlib import Path

import corpus_data
from tabulate import tabulate

from npubench.planning import repositories

CORPUS = (
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "distilbert/distilbert-base-cased-distilled-squad",
    "dslim/bert-base-NER",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "timm/resnet18.a1_in1k",
    "microsoft/resnet-50",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
    "facebook/detr-resnet-50",
    "facebook/wav2vec2-base-960h",
)
BY_MEDIUM = {"image": "photos", "sound": "speech.csv", "text": "sentences.txt"}
TEXTS_BY_TASK = {
    "classification": "reviews.csv",
    "question-answering": "questions.csv",
    "reranking": "passages.csv",
}
HEADER = ("Model", "Scheme", "Status", "On the NPU", "Measure", "Score", "Float", "Same", "Ties")
HEADER += ("Emulated", "Predicted ms", "Seconds")


def bench(name, folder, flags):
    """The rows of the NPU, and the seconds."""
    repository = repositories.find(f"hf://{name}", None)
    repository.float_model or repository.weights()
    data = BY_MEDIUM[repository.medium]
    if repository.medium == "text":
        data = TEXTS_BY_TASK.get(repository.task, data)
    study = name.rpartition("/")[2][:50]
    command = ["bench", f"hf://{name}", "--inputs", f"data/{data}", *flags, "--name", study]
    print(f"$ npubench {shlex.join(command)}", file=sys.stderr, flush=True)
    began = time.monotonic()
    program = Path(sys.executable).with_name("npubench")
    if (
        subprocess.run([program, *command], cwd=folder, stdout=sys.stderr, check=False).returncode
        > 1
    ):
        return [], 0
    seconds = time.monotonic() - began
    with (folder / "results" / study / "summary.csv").open(encoding="utf-8-sig") as table:
        rows = [row for row in csv.DictReader(table) if row["backend"] != "cpu"]
    return rows, seconds


def line(name, row, seconds):
    def shown(column, digits=4):
        return f"{float(row[column]):.{digits}g}" if row[column] else ""

    placed, fallen = (int(row[column] or 0) for column in ("device_ops", "cpu_ops"))
    counted = row["answers"] and row["task"] != "embedding"
    return (
        name.rpartition("/")[2],
        " ".join([row["scheme"], row["rewrites"]]).strip(),
        row["status"],
        f"{placed} of {placed + fallen}",
        row["score_name"],
        shown("score", 5),
        shown("reference_score"),
        f"{shown('same_answers')} of {shown('answers')}" if counted else "",
        shown("near_ties") if counted else "",
        f"{row['device_samples']} of {row['score_samples']}" if row["score_samples"] else "",
        shown("predicted_ms", 2),
        round(seconds),
    )


def main(arguments):
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    (folder, *names), flags, lines = arguments[:cut], arguments[cut + 1 :], []
    if not Path(folder, "data").exists():
        corpus_data.write_all(Path(folder, "data"))
    for name in names or CORPUS:
        rows, seconds = bench(name, Path(folder), flags)
        lines += [line(name, row, seconds) for row in rows] or [(name, "", "refused")]
    print(tabulate(lines, HEADER, "github", disable_numparse=True))


if __name__ == "__main__":
    main(sys.argv[1:])
