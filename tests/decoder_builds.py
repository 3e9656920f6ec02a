"""A tiny decoder's workload and model, made in this process by the study's own steps."""

import tempfile
from pathlib import Path

from helpers import plan_of

from npubench.specs import Target
from npubench.worker.decoder import build, prepare
from npubench.worker.jobs import BuildJob, CheckJob, PrepareJob


def spec_of(folder, **more):
    sweep = {"llm": folder, "params": {"context": 48, "chunk": 8}, **more}
    return plan_of([sweep]).cells[0].cell.workload


def build_job(spec, scheme="fp32", **more):
    prepared, folder = Path("workload").absolute(), Path(tempfile.mkdtemp(dir=Path.cwd()))
    prepared.mkdir(exist_ok=True)
    (workload,) = prepare.prepare_workload(PrepareJob(spec=spec, folder=prepared, max_samples=2))
    common = {"workload": workload, "workload_folder": prepared, "spec": spec}
    return BuildJob(scheme=scheme, folder=folder, **common, **more)


def built(spec, scheme="fp32", **more):
    job = build_job(spec, scheme, **more)
    *_, model = build.build_model(job)
    common = {name: getattr(job, name) for name in ("workload", "workload_folder", "spec")}
    return CheckJob(target=Target(backend="cpu"), model=model, model_folder=job.folder, **common)
