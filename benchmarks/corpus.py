"""Take a corpus of models from their names to a score and a predicted time, and print one table.

    python benchmarks/corpus.py [--tune] FOLDER [OWNER/REPO ...] [-- MORE FLAGS OF THE COMMAND]

It needs `pip install ".[export]" scikit-image scikit-learn` and espeak-ng, and downloads 3 GB.
Each model gets one `npubench bench` line, or with --tune one `npubench tune` line. Only its task
chooses its data. The seconds are of that line, without the download, and they are from nothing
only if FOLDER is new. Each winner is then checked from outside, by corpus_winner.py.

At 320 by 320 pixels DETR passes in mixed precision, but is then predicted at 8.2 ms, against 5.1 in
float. With `--device intel` under wine, a line takes 2 to 4 minutes, and DETR's 9.
"""

import csv
import math
import re
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path

import corpus_data
from tabulate import tabulate

from npubench.paths import ready_studies
from npubench.planning import repositories

GALLERY = ready_studies()["gallery"].read_text(encoding="utf-8")
CORPUS = tuple(dict.fromkeys(re.findall(r"hf://([\w./-]+)", GALLERY)))
BY_MEDIUM = {"image": "photos", "sound": "speech.csv", "text": "sentences.txt"}
TEXTS_BY_TASK = {
    "classification": "reviews.csv",
    "question-answering": "questions.csv",
    "reranking": "passages.csv",
}
HEADER = ("Model", "Scheme", "Status", "On the NPU", "Measure", "Score", "Float", "Same", "Ties")
HEADER += ("Emulated", "Predicted ms", "Seconds")
OF_A_WINNER = ("Model", "Scheme", "Status", "On the NPU", "Measure", "Score", "Same", "Ties")
TUNE_HEADER = (*OF_A_WINNER, "Estimated ms", "Gain", "Predicted ms", "Gain")
TUNE_HEADER += ("First winner, s", "Seconds", "Against PyTorch")


def run(verb, name, folder, flags):
    """The study's folder, the rows of the NPU, the seconds, and what the command printed."""
    repository = repositories.find(f"hf://{name}", None)
    repository.float_model or repository.weights()
    data = BY_MEDIUM[repository.medium]
    if repository.medium == "text":
        data = TEXTS_BY_TASK.get(repository.task, data)
    study = folder / "results" / name.rpartition("/")[2][:50]
    command = [verb, f"hf://{name}", "--inputs", f"data/{data}", *flags, "--name", study.name]
    print(f"$ npubench {shlex.join(command)}", file=sys.stderr, flush=True)
    began, said = time.monotonic(), []
    program = [Path(sys.executable).with_name("npubench"), *command]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(program, cwd=folder, **pipes) as process:
        for text in process.stdout:
            said.append((time.monotonic() - began, text))
            print(f"{said[-1][0]:4.0f} s  {text}", end="", file=sys.stderr, flush=True)
    if process.returncode > 1 or not (study / "summary.csv").exists():
        return study, [], 0, said
    with (study / "summary.csv").open(encoding="utf-8-sig") as table:
        rows = [row for row in csv.DictReader(table) if row["backend"] != "cpu"]
    return study, rows, time.monotonic() - began, said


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


def bench(name, folder, flags):
    _, rows, seconds, _ = run("bench", name, folder, flags)
    return [line(name, row, seconds) for row in rows]


def tune(name, folder, flags):
    study, rows, seconds, said = run("tune", name, folder, flags)
    by_role = {row["role"]: row for row in rows}
    if not (winner := by_role.get("winner")):
        return []
    start, gains = by_role.get("start", winner), []
    for column in ("estimate_ms", "predicted_ms"):
        before, after = (float(row[column] or "nan") for row in (start, winner))
        gains += [f"{before:.3g} to {after:.3g}", before / after]
    first_s = next((at for at, text in said if "usable winner" in text), seconds)
    check = [sys.executable, Path(__file__).with_name("corpus_winner.py"), name, study / "winner"]
    done = subprocess.run(check, capture_output=True, text=True, check=False)
    outside = (done.stderr if done.returncode else done.stdout).strip().rpartition("\n")[2]
    print(f"From outside: {outside}", file=sys.stderr, flush=True)
    own = dict(zip(HEADER, line(name, winner, seconds), strict=True))
    return [(*map(own.get, OF_A_WINNER), *gains, round(first_s), round(seconds), outside)]


def main(arguments):
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    folder, *names = (word for word in arguments[:cut] if word != "--tune")
    tunes, flags, lines = "--tune" in arguments[:cut], arguments[cut + 1 :], []
    if not Path(folder, "data").exists():
        corpus_data.write_all(Path(folder, "data"))
    for name in names or CORPUS:
        lines += (tune if tunes else bench)(name, Path(folder), flags) or [(name, "", "no result")]
    shown = [[f"{c:.2f}x" if isinstance(c, float) else c for c in own] for own in lines]
    print(tabulate(shown, TUNE_HEADER if tunes else HEADER, "github", disable_numparse=True))
    for kind in ("Estimated", "Predicted") if tunes else ():
        place = TUNE_HEADER.index(f"{kind} ms") + 1
        gains = [own[place] for own in lines if own[place:] and not math.isnan(own[place])]
        mean = statistics.geometric_mean(gains or [1])
        print(f"{kind} gain: {mean:.2f}x, the geometric mean of {len(gains)} models")


if __name__ == "__main__":
    main(sys.argv[1:])
