"""Write a decoder's graphs in one scheme, and find the error of the scheme alone."""

import functools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import onnx
import onnxruntime as ort

from npubench import gate
from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.best_effort import best_effort
from npubench.models.decoder import forms, graphs, sizes
from npubench.models.decoder.weights import Weights
from npubench.models.formats import Encodings
from npubench.models.graph import files
from npubench.models.graph.view import Graph
from npubench.models.runtime import Array, Feed
from npubench.models.schemes import catalog, places
from npubench.models.schemes.apply import Conversion
from npubench.specs import Decoder, Scheme
from npubench.store.records import Model
from npubench.worker import pulse, tensors
from npubench.worker.build import convert, describe
from npubench.worker.decoder import answers, folders, quality
from npubench.worker.decoder.prepare import read_weights
from npubench.worker.decoder.rounding import Rounding, matrix_sizes
from npubench.worker.jobs import MODEL_FILE, BuildJob

# A new text reaches further than the calibration did. 16 bits can spare this factor, and 8 can't.
_HEADROOM = 2.0
# The shares of the weights in 8 bits that `wider: auto` tries, until one meets the gate.
_SHARES = (0.0, 0.125, 0.25, 0.5, 1.0)


def build_model(job: BuildJob) -> Iterator[Model]:
    scheme = forms.adapted(job.definition or catalog.SCHEMES[job.scheme])
    if refined := [name for name in catalog.REFINED if name in catalog.settings(scheme)]:
        raise CellError("unsupported", f"A scheme with `{refined[0]}` is not for language models.")
    if forms.is_mixed(scheme) and not forms.can_be_mixed(scheme):
        raise CellError(
            "unsupported",
            "For a language model, `wider: auto` and `wider_share` need a scheme like "
            "a16w4_blocks or w4. In another, name the operators, as in layers.*/down.",
        )
    if forms.is_layered(scheme):
        yield from _layered(job, scheme)
    else:
        yield from _judged(job, scheme, _written(job, scheme, read_weights(job.spec)))


def _layered(job: BuildJob, scheme: Scheme) -> Iterator[Model]:
    # Not in the model's own folder, which each attempt empties.
    weights, kept = read_weights(job.spec), job.workload_folder / f"rounding-{job.folder.name}"
    rounding, decoder = Rounding(weights, scheme, kept), weights.decoder
    widths, counts = _widths(decoder, scheme), dict(matrix_sizes(decoder))
    passages = [tokens for (tokens,) in tensors.load_all(job.workload_folder, "calibration")]
    rounding.calibrate(passages, with_head=widths[forms.HEAD] == catalog.bits(scheme.weights))
    is_auto = catalog.AUTO in scheme.wider
    # The rest of the scheme has only the activations left to quantize.
    named = tuple(name for name in scheme.wider if name != catalog.AUTO)
    rest = replace(scheme, rounding=None, block_size=None, wider=named, wider_share=0)
    for share in _SHARES if is_auto else [scheme.wider_share]:
        wide = [name for name in rounding.most_harmful(share) if widths[name]]
        model = _written(job, rest, rounding.weights(widths | dict.fromkeys(wide, 8)))
        wide_share = sum(counts[name] for name in wide) / sum(counts.values())
        model = replace(model, widened=tuple(wide), wider_share=wide_share)
        if is_auto:
            *_, model = _judged(job, scheme, model)
            if gate.passes(model.accuracy, gate.for_workload(job.workload, job.gate)):
                break
    rounding.discard()
    yield from [model] if is_auto else _judged(job, scheme, model)


def _widths(decoder: Decoder, scheme: Scheme) -> dict[str, int | None]:
    """The bits of each matrix by its operator's name. None leaves it to the rest of the scheme."""
    names, own = [*dict(matrix_sizes(decoder)), forms.HEAD], catalog.bits(scheme.weights)
    patterns = [pattern for pattern in scheme.wider if pattern != catalog.AUTO]
    # With integer activations a pattern may name any operator, and the quantizer checks it.
    matching = functools.partial(places.of_products, names, strict=scheme.activations == "fp32")
    widths: dict[str, int | None] = dict.fromkeys(names, own)
    # Beside 8-bit activations, it is those that get wider.
    if catalog.bits(scheme.activations) > 8:
        widths |= dict.fromkeys(matching(patterns), 8 if own == 4 else None)
    return widths | dict.fromkeys(matching(scheme.keep_float))


def _written(job: BuildJob, scheme: Scheme, weights: Weights) -> Model:
    start, target = folders.start(job.spec, job.workload_folder), job.folder / MODEL_FILE
    for old in job.folder.iterdir():
        old.unlink()
    # Float activations beside weights that are rounded already leave nothing to convert.
    converts = scheme.activations not in ("as_is", "fp32") or scheme.block_size
    narrow = catalog.quantizes(scheme)
    encodings: Encodings | None = None
    with tempfile.TemporaryDirectory(dir=Path.cwd(), ignore_cleanup_errors=True) as scratch:
        source = Path(scratch, MODEL_FILE) if converts else target
        graphs.write_graph(weights, start, source, fused=job.fused, narrow_cache=narrow)
        if converts:
            conversion = Conversion(
                source=source,
                target=target,
                scratch=Path(scratch),
                calibration=functools.partial(_calibration, job, source),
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
    return replace(model, converted=True, fused=job.fused)


def _headroom(scheme: Scheme, tensor: str) -> float:
    is_narrow = catalog.bits(scheme.activations) < 16 or tensor.startswith(("past_", "new_"))
    is_table = tensor.removeprefix("local_") in ("cos", "sin", "mask")
    return 1.0 if is_narrow or is_table else _HEADROOM


def _calibration(job: BuildJob, source: Path) -> Iterator[Feed]:
    """The graph's inputs as it reads passages that fill the context, with float activations."""
    session, seen = runtime.open_literal(source), list[Feed]()

    def step(feed: Feed) -> Sequence[Array]:
        seen.append(feed)
        return runtime.run_once(session, feed)

    spec, folder = job.spec, job.workload_folder
    ports = describe(Graph(files.read_model(source)), (), {})
    loop = folders.generation(spec, folder, replace(ports, fused=job.fused), step)
    chunk = sizes.window_of(spec).chunk
    for (passage,) in tensors.load_all(folder, "ranges"):
        loop.length = 1
        for first in pulse.each(range(0, len(passage), chunk)):
            loop.read(passage[first : first + chunk])
            yield seen.pop()


def _judged(job: BuildJob, scheme: Scheme, model: Model) -> Iterator[Model]:
    yield model
    if not catalog.converts(scheme):
        return
    with best_effort("Measuring the scheme's own error"):
        sessions = map(runtime.open_literal, folders.graph_files(model, job.folder))
        steps = (functools.partial(_pulsing, session) for session in sessions)
        loop = folders.generation(job.spec, job.workload_folder, model, *steps)
        window, folder = sizes.window_of(job.spec), job.workload_folder
        # All samples, since studies with different limits on them share this record.
        accuracy = quality.measure(loop, window, folder, job.workload, job.workload.tested())
        snr_db = accuracy.snr_db
        model = replace(model, scheme_snr_db=snr_db, least_snr_db=snr_db, accuracy=accuracy)
        yield model
        yield replace(model, answers=answers.of_loop(loop, job.spec, job.workload))


def _pulsing(session: ort.InferenceSession, feed: Feed) -> Sequence[Array]:
    pulse.beat()
    return runtime.run_once(session, feed)
