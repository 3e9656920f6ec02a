"""Write a decoder's graphs in one scheme, and find the error of the scheme alone."""

import functools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.decoder import forms, graphs, sizes
from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.models.schemes import catalog
from npubench.models.schemes.apply import Conversion
from npubench.specs import Scheme, WorkloadSpec
from npubench.store.records import Model
from npubench.worker import pulse, tensors
from npubench.worker.build import convert, describe
from npubench.worker.decoder import folders, quality
from npubench.worker.decoder.prepare import read_weights
from npubench.worker.jobs import MODEL_FILE, BuildJob

# A new text reaches further than the calibration did. 16 bits can spare this factor, and 8 can't.
_HEADROOM = 2.0


def build_model(job: BuildJob) -> Iterator[Model]:
    spec, scheme = job.spec, forms.adapted(job.definition or catalog.SCHEMES[job.scheme])
    if catalog.AUTO in scheme.wider:
        raise CellError(
            "unsupported",
            "`wider: auto` is not for language models. Name the operators, as in layers.*/down.",
        )
    if refined := [name for name in catalog.REFINED if name in catalog.settings(scheme)]:
        raise CellError("unsupported", f"A scheme with `{refined[0]}` is not for language models.")
    start, converts = folders.start(spec, job.workload_folder), catalog.converts(scheme)
    target = job.folder / MODEL_FILE
    source = Path(tempfile.mkdtemp(dir=Path.cwd()), MODEL_FILE) if converts else target
    narrow = catalog.quantizes(scheme)
    graphs.write_graph(read_weights(spec), start, source, fused=job.fused, narrow_cache=narrow)
    conversion = Conversion(
        source=source,
        target=target,
        scratch=Path.cwd(),
        calibration=functools.partial(_calibration, spec, job.workload_folder, source),
        is_ready=True,
        rules=job.rules,
        headroom=functools.partial(_headroom, scheme),
    )
    encodings = convert(job.scheme, scheme, Graph(files.read_model(source)), conversion)
    if not job.fused:
        written = onnx.load(target, load_external_data=False)
        for name, tokens in ((folders.PREFILL_FILE, start.window.chunk), (MODEL_FILE, 1)):
            fixed = graphs.with_tokens(written, start, tokens)
            files.write_model(fixed, job.folder / name)
    model = describe(Graph(files.read_model(target)), (), encodings or {})
    model = replace(model, converted=True, fused=job.fused)
    yield model
    if converts:
        with best_effort("Measuring the scheme's own error"):
            yield _with_scheme_error(job, model)


def _headroom(scheme: Scheme, tensor: str) -> float:
    is_narrow = catalog.bits(scheme.activations) < 16 or tensor.startswith(("past_", "new_"))
    return 1.0 if is_narrow or tensor in ("cos", "sin", "mask") else _HEADROOM


def _calibration(spec: WorkloadSpec, folder: Path, source: Path) -> Iterator[Feed]:
    """The float graph's inputs as it reads the passages."""
    session, seen = runtime.open_literal(source), list[Feed]()

    def step(feed: Feed) -> Sequence[Array]:
        seen.append(feed)
        return runtime.run_once(session, feed)

    loop, chunk = folders.generation(spec, folder, Model(), step), sizes.window_of(spec).chunk
    for (passage,) in pulse.each(tensors.load_all(folder, "calibration")):
        loop.length = 1
        for first in range(0, len(passage), chunk):
            loop.read(passage[first : first + chunk])
            yield seen.pop()


def _with_scheme_error(job: BuildJob, model: Model) -> Model:
    sessions = map(runtime.open_literal, folders.graph_files(model, job.folder))
    steps = (functools.partial(runtime.run_once, session) for session in sessions)
    loop = folders.generation(job.spec, job.workload_folder, model, *steps)
    # All samples, since studies with different limits on them share this record.
    samples = pulse.each(job.workload.tested())
    accuracy = quality.measure(loop, sizes.window_of(job.spec), job.workload_folder, samples)
    snr_db = accuracy.snr_db
    return replace(model, scheme_snr_db=snr_db, least_snr_db=snr_db, accuracy=accuracy)
