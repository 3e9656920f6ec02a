import importlib.util
import io
import signal
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path
from unittest import mock

import filelock
import numpy as np
import onnx
import onnx.parser
import pytest
import yaml

from npubench.analysis.status import diagnosis, why_unchecked
from npubench.analysis.view import View
from npubench.cli.main import main
from npubench.config.document import from_values
from npubench.execution.launcher import Launcher
from npubench.execution.process import Task
from npubench.paths import STORE
from npubench.planning.planner import make_plan
from npubench.store.index import study_of
from npubench.store.store import Store
from npubench.workflow import steps
from npubench.workflow.advising import advise
from npubench.workflow.context import Context
from npubench.workflow.progress import Progress
from npubench.workflow.todo import find_todo

ROOT = Path(__file__).resolve().parents[1]
PUBLIC_DATA = ROOT.parent / "shared" / "data"
NPUBENCH = [sys.executable, "-c", "from npubench.cli.main import main; main()"]
SNAKEMAKE = [sys.executable, "-m", "snakemake", "-s", str(ROOT / "Snakefile")]

CPU = {"name": "cpu", "backend": "cpu"}
NPU = {"name": "npu", "backend": "qnn"}
TINY = {"workload": "matmul", "params": {"batch": 2, "m": 32, "n": 32, "k": 64}}

needs_public_data = pytest.mark.skipif(not PUBLIC_DATA.is_dir(), reason="no public data folder")
needs_qnn = pytest.mark.skipif(
    importlib.util.find_spec("onnxruntime_qnn") is None, reason="no QNN plugin for this system"
)


def parse(graph, opset=21, ir=10, **weights):
    model = onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["" : {opset}]> {graph}')
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    return model


def save(path, model, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **options)
    return str(path)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def dense(rows="4", seed=0):
    graph = f"g (float[{rows}, 32] x) => (float[{rows}, 32] y) {{ p = MatMul(x, w) y = Relu(p) }}"
    return parse(graph, w=normal(32, 32, seed=seed))


def plan_document(document):
    store = Store()
    with Launcher() as launcher:
        plan = make_plan(document, store, launcher)
    store.flush()
    return plan


def plan_of(sweeps, devices=(CPU,), **more):
    return plan_document(from_values({"sweeps": sweeps, "devices": list(devices), **more}))


def context_of(plan, launcher, forced=()):
    store = Store()
    plan = replace(plan, todo=find_todo(plan, store, forced))
    return Context(plan, store, launcher, Progress(plan))


def make_records(plan, until="check", forced=(), indexed=False):
    """On one slot, since tests run side by side."""
    with Launcher() as launcher:
        context = context_of(plan, launcher, forced)
        steps.make_records(context, 1, until)
        if plan.settings.advice:
            advise(context)
        if indexed:
            steps.write_index(context)


def stored_study(plan):
    return study_of(plan.stored_index(Store()), Store().read)


def run_plan(plan, timed=False, forced=()):
    make_records(plan, "time" if timed else "check", forced)
    return View(stored_study(plan))


def run_worker(function, job, kind, timeout_s=60):
    with Launcher() as launcher:
        return launcher.run(Task(function, job, timeout_s), kind)[0]


def rows_of(sweeps, devices=(CPU,), **more):
    return rows_in(run_plan(plan_of(sweeps, devices, **more)))


def rows_in(view):
    """The summary's rows. `why` is the finding that explains an inaccurate or unchecked one."""
    study = view.study
    why = [diagnosis(r, study) or why_unchecked(r, study.gate) for r in study.results]
    return list(view.summary.assign(why=why).itertuples())


def remedies_of(finding):
    return [(remedy.key, remedy.value) for part in finding.walk() for remedy in part.remedies]


def command(*arguments, cwd="."):
    """Run `npubench` in this process, which has done the imports and has workers waiting."""
    words, out, err = ["npubench", *map(str, arguments)], io.StringIO(), io.StringIO()
    on_terminate, status = signal.getsignal(signal.SIGTERM), 0
    with chdir(cwd), mock.patch("sys.argv", words), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as end:
            status = end.code or 0
        finally:
            # What the end of a process would undo.
            signal.signal(signal.SIGTERM, on_terminate)
            lock = (STORE / "lock").absolute()
            filelock.FileLock(lock, is_singleton=True, thread_local=False).release(force=True)
    return subprocess.CompletedProcess(words, status, out.getvalue(), err.getvalue())


def command_process(*arguments, **options):
    """For a test of what a process starts with, or of all that reaches its output."""
    return subprocess.run(
        [*NPUBENCH, *map(str, arguments)], capture_output=True, encoding="utf-8", **options
    )


def snakemake(folder, *flags, cores=2, **options):
    arguments = [*SNAKEMAKE, "--cores", str(cores), *map(str, flags)]
    # A run that waits for a lock would hold up the tests for ever.
    options.setdefault("timeout", 300)
    return subprocess.run(arguments, cwd=folder, capture_output=True, encoding="utf-8", **options)


def write_study(folder, ks, rounds=1, **more):
    sweep = {**TINY, "params": {**TINY["params"], "k": ks}}
    timing = {"rounds": rounds, "iterations": 2}
    study = {"name": "s", "sweeps": [sweep], "devices": [CPU], "timing": timing, **more}
    study["report"] = {"formats": "svg"}
    (folder / "config.yaml").write_text(yaml.safe_dump(study))


def measurements(folder):
    paths = [
        p for kind in ("checks", "rounds") for p in folder.glob(f"results/store/{kind}/*.json")
    ]
    return {path: path.stat().st_mtime_ns for path in paths}
