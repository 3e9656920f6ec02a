"""Write the winning model, its inputs, and a program that runs it with the same settings."""

import itertools
from pathlib import Path

import numpy as np

from npubench.analysis.summary import demands
from npubench.backends.catalog import BACKENDS
from npubench.console import say
from npubench.models.graph import files
from npubench.store import outputs
from npubench.store.results import Result
from npubench.worker import tensors
from npubench.worker.jobs import MODEL_FILE, CheckJob

_PROGRAM = '''\
"""Runs the model beside this file with the settings that `npubench tune` chose."""

import os
import statistics
import time
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime as ort

HERE = Path(__file__).parent
ASKS_THE_CALLER_FOR = {demands!r}
# For each integer input and output: real value = (integer - zero point) * scale.
SCALE_AND_ZERO_POINT = {{
{encodings}}}

options = ort.SessionOptions()
{setup}
session = ort.InferenceSession(HERE / "{model}", options, enable_fallback=0)

# Put your own arrays here, in the same order, shapes and types.
inputs = list(np.load(HERE / "inputs.npz").values())
binding = session.io_binding()
for port, array in zip(session.get_inputs(), inputs):
    binding.bind_cpu_input(port.name, array)
for port in session.get_outputs():
    binding.bind_output(port.name)

times = []
for _ in range({runs}):
    start = time.perf_counter()
    session.run_with_iobinding(binding)
    times.append(time.perf_counter() - start)
outputs = binding.copy_outputs_to_cpu()
print("Outputs:", [(output.dtype.name, output.shape) for output in outputs])
print(f"{clock}: {{1000 * statistics.median(times):.4g}} ms")
'''


def write_winner(job: CheckJob, result: Result, mode: str, study_folder: Path) -> Path:
    """Returns its folder. An earlier winner that the user has changed is left whole."""
    with outputs.draft_in(study_folder) as draft:
        folder, numbers = draft / "winner", itertools.count(2)
        _write(job, result, mode, folder)
        while changed := outputs.in_the_way(draft, study_folder):
            say(f"{changed[0].as_posix()} was changed, so that folder is left as it is.")
            folder = folder.rename(draft / f"winner-{next(numbers)}")
        outputs.publish(draft, study_folder)
    return study_folder / folder.name


def _write(job: CheckJob, result: Result, mode: str, folder: Path) -> None:
    folder.mkdir()
    model = files.read_model(job.model_file)
    files.copy_weights(model, job.model_file, folder)
    files.write_model(model, folder / MODEL_FILE)
    if not any(files.stored_tensors(model)):
        (folder / files.WEIGHTS_FILE).unlink()
    feed = tensors.encode(job.model.inputs, tensors.load(job.workload_folder, "inputs"))
    np.savez(folder / "inputs.npz", *feed.values())
    ports = (port for port in (*job.model.inputs, *job.model.outputs) if port.scale is not None)
    program = _PROGRAM.format(
        demands=demands(result),
        encodings="".join(f"    {p.name!r}: ({p.scale!r}, {p.zero_point}),\n" for p in ports),
        setup=BACKENDS[job.target.backend].program(job.target, mode),
        model=MODEL_FILE,
        # One run of an emulator can take a minute.
        runs=20 if job.target.silicon else 1,
        clock="Median" if job.target.silicon else "One run (on an emulator, no measure of speed)",
    )
    (folder / "run.py").write_text(program, encoding="utf-8")
