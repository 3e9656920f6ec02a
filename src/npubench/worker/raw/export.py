"""Export a repository's model to ONNX in fixed shapes, and check it against the original."""

import ast
import inspect
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from npubench import tasks
from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.graph import files
from npubench.models.runtime import Array
from npubench.specs import DEFAULT_SEED
from npubench.store.records import Export
from npubench.worker import pulse
from npubench.worker.accuracy.snr import snr_db
from npubench.worker.jobs import MODEL_FILE, ExportJob
from npubench.worker.raw import spelling
from npubench.worker.raw.items import TEXT
from npubench.worker.raw.libraries import SAFELY, transformers

# Both sides compute in fp32, and only sum in another order.
_LEAST_SNR_DB = 60.0
# A head's answers. A model that has none of them gives its last hidden state, or all that it has.
_ANSWERS = ("logits", "start_logits", "end_logits", "pred_boxes")


def export_model(job: ExportJob) -> Iterator[Export]:
    with runtime.failing_as("unsupported", "transformers can't load it: {cause}."):
        model = _load(job)
    import torch

    class Flat(torch.nn.Module):
        """Takes and gives plain tensors."""

        def __init__(self) -> None:
            super().__init__()
            self.inner = model

        def forward(self, *tensors: Any) -> tuple[Any, ...]:
            answer = self.inner(**dict(zip(inputs, tensors, strict=True)))
            return tuple(answer[name] for name in outputs)

    inputs = [name for name in job.shapes if name in inspect.signature(model.forward).parameters]
    feeds = [_feed(model, {name: job.shapes[name] for name in inputs}, n) for n in range(2)]
    tensors = [{name: torch.from_numpy(array) for name, array in feed.items()} for feed in feeds]
    with torch.no_grad(), runtime.failing_as("failed", "It fails at these sizes: {cause}."):
        answers = [model(**own) for own in pulse.each(tensors)]
    arrays = [{n: v.numpy() for n, v in own.items() if torch.is_tensor(v)} for own in answers]
    outputs, path = _outputs(arrays[0], job), Path("exported.onnx").absolute()
    with runtime.failing_as("unsupported", "PyTorch's exporter refuses it: {cause}."):
        try:
            example, names = tuple(tensors[0].values()), {"input_names": inputs}
            program = torch.onnx.export(
                Flat().eval(), example, output_names=outputs, verbose=False, **names
            )
        except torch.onnx.OnnxExporterError as error:
            # Its own message only says where to report the cause.
            raise error.__cause__ or error from None
    _name_by_module(program.model.graph)
    program.save(path, external_data=True)
    del program
    spelling.mend(path, path := path.with_name("mended.onnx"))
    files.copy_weights(graph := files.read_model(path), path, job.folder)
    files.write_model(graph, job.folder / MODEL_FILE)
    yield Export(snr_db=_checked(job.folder / MODEL_FILE, feeds, arrays, outputs))


def _load(job: ExportJob) -> Any:
    library = transformers()
    import torch

    config = library.AutoConfig.from_pretrained(job.source, **SAFELY)
    # A base model that could generate would otherwise give its cache too.
    config.use_cache, config.return_dict = False, True
    if (kind := getattr(library, job.architecture, None)) is None:
        raise CellError("unsupported", f"transformers has no {job.architecture}.")
    model, loading = kind.from_pretrained(
        job.source,
        config=config,
        use_safetensors=True,
        dtype=torch.float32,
        # A config may name a kernel to download.
        attn_implementation="eager",
        output_loading_info=True,
        **SAFELY,
    )
    # Weights that the file lacks would be random. As NaN, they show in each output that needs them.
    for name, weights in model.state_dict().items():
        if name in loading["missing_keys"] and weights.is_floating_point():
            weights.fill_(np.nan)
    return model.eval()


def _feed(model: Any, shapes: Mapping[str, tuple[int, ...]], number: int) -> dict[str, Array]:
    """Seeded, so that no data of the user's is traced into the file. Only the first is padded."""
    rng, feed = np.random.default_rng(DEFAULT_SEED + number), {}
    for name, shape in shapes.items():
        is_real = np.broadcast_to(np.arange(shape[-1]) < shape[-1] * (0.75 + number), shape)
        if name == "input_ids":
            tokens = rng.integers(model.config.vocab_size, size=shape)
            if isinstance(end := getattr(model.config, "eos_token_id", None), int):
                # Some heads read the last token, and want the same number of them in each row.
                tokens[tokens == end] = end + 1
                tokens[..., is_real[0].sum() - 1] = end
            feed[name] = np.where(is_real, tokens, getattr(model.config, "pad_token_id", 0) or 0)
        elif name == "token_type_ids":
            feed[name] = ~is_real * (getattr(model.config, "type_vocab_size", 1) > 1)
        elif name.endswith("mask"):
            feed[name] = is_real
        else:
            feed[name] = rng.standard_normal(shape, np.float32)
    return {n: a if a.dtype == np.float32 else a.astype(np.int64) for n, a in feed.items()}


def _outputs(answer: Mapping[str, Array], job: ExportJob) -> list[str]:
    names = [name for name in answer if name in _ANSWERS] if job.task else []
    if job.task == tasks.EMBEDDING:
        # A text model's pooler was trained for another purpose, if at all.
        pooled = job.medium != TEXT and np.isfinite(answer.get("pooler_output", np.nan)).all()
        names = ["last_hidden_state", "pooler_output"] if pooled else ["last_hidden_state"]
    names = [name for name in names if name in answer] or list(answer)
    for name in (name for name in names if np.isnan(answer[name]).any()):
        raise CellError(
            "unsupported",
            f"Its file lacks weights that the output '{name}' needs, so that would be random. "
            f"Check that it was saved from a {job.architecture}.",
        )
    return names


def _name_by_module(graph: Any) -> None:
    """Findings then name a layer. The metadata goes, since it holds this machine's paths."""
    for node in graph.all_nodes():
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        module = "".join(scopes[-2:-1]).removeprefix("inner").strip(".")
        node.name = "/".join(filter(None, [module, node.name.removeprefix("node_")]))
        node.metadata_props.clear()
    results = (value for node in graph.all_nodes() for value in node.outputs)
    for owner in itertools.chain([graph], graph.inputs, graph.initializers.values(), results):
        owner.metadata_props.clear()


def _checked(
    path: Path, feeds: list[dict[str, Array]], answers: list[dict[str, Array]], outputs: list[str]
) -> float:
    """The least SNR. The second feed is not the one that was traced."""
    with runtime.failing_as("unsupported", "ONNX Runtime can't run its export: {cause}."):
        session = runtime.open_literal(path)
        least_db, worst = min(
            (snr_db(actual, expected[name]), name)
            for feed, expected in pulse.each(zip(feeds, answers, strict=True))
            for name, actual in zip(outputs, runtime.run_once(session, feed), strict=True)
        )
    if not least_db >= _LEAST_SNR_DB:
        raise CellError(
            "failed",
            f"Its export is not faithful: '{worst}' matches PyTorch's to only {least_db:.0f} dB. "
            "Export it yourself, and give the ONNX file.",
        )
    return least_db
