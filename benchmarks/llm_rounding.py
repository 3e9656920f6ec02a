"""The time and the peak memory of quantizing a language model, and what that leaves of it.

    python benchmarks/llm_rounding.py SCRATCH_FOLDER MODEL SCHEME[+SHARE]...

MODEL is what `npubench llm` takes. `a16w4_blocks+0.25` keeps a quarter of the weights in 8 bits.
Each step is the study's own, in a fresh process. With float activations, it is the CPU's form.
"""

import multiprocessing
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

# As in a worker.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

from npubench.models.decoder import forms, sizes
from npubench.models.schemes.catalog import SCHEMES
from npubench.planning import checkpoints
from npubench.specs import WorkloadSpec
from npubench.worker.jobs import BuildJob, PrepareJob


def step(function, job):
    """The last record, and the seconds and the peak GB at the first one and at the end."""
    began, marks = time.perf_counter(), []
    for record in function(job):
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        marks.append((record, f"{time.perf_counter() - began:.0f} s and {peak_gb:.1f} GB"))
    return marks[-1][0], marks[0][1], marks[-1][1]


def in_fresh_process(function, job):
    job.folder.mkdir(exist_ok=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(step, function, job).result()


def main(folder: str, model: str, *schemes: str) -> None:
    checkpoint, scratch = checkpoints.find(model, None), Path(folder).absolute()
    weights = checkpoints.weight_files(checkpoint)
    spec = WorkloadSpec(
        name=model,
        file=checkpoint.config,
        decoder=checkpoint.decoder,
        weights=weights,
        tokenizer=checkpoints.tokenizer_file(checkpoint) if weights else None,
        chat_files=checkpoints.chat_files(checkpoint),
        params={"context": 512, "chunk": sizes.CHUNK},
    )
    scratch.mkdir(parents=True, exist_ok=True)
    os.chdir(scratch)
    job = PrepareJob(spec=spec, folder=scratch / "workload", max_samples=8)
    workload, _, cost = in_fresh_process(spec.kind.prepare, job)
    print(f"{model}: the float model's answers take {cost}", flush=True)
    for text in schemes:
        name, _, share = text.partition("+")
        scheme = replace(SCHEMES[name], wider_share=float(share or 0))
        build = BuildJob(
            scheme=name,
            definition=scheme,
            workload=workload,
            workload_folder=job.folder,
            folder=scratch / text,
            spec=spec,
            fused=forms.can_be_fused(checkpoint.decoder, scheme),
        )
        built, quantizing, whole = in_fresh_process(spec.kind.build, build)
        kept, divergence = built.accuracy.value("top1_agreement"), built.accuracy.kl_divergence
        print(
            f"{text}: quantizing takes {quantizing}, and with its check on the CPU {whole}. "
            f"It keeps {kept:.1%} of {built.accuracy.tokens} next tokens (KL {divergence:.3f})",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
