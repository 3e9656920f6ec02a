"""A Hugging Face or timm repository, on the Hub or in a folder: its files, and what it is for.

Only JSON files, vocabularies, safetensors and ONNX files are ever fetched or read.
"""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from npubench import tasks
from npubench.errors import CellError, InputError
from npubench.paths import HUB_PREFIX
from npubench.planning import checkpoints, hub, sources
from npubench.worker.raw.items import IMAGE, SOUND, TEXT

_CONFIG = "config.json"
# The config, the tokenizer, the processor, and the pooling of sentence-transformers.
_SETTINGS = re.compile(r"[^/.][^/]*\.(json|txt|model)|1_Pooling/config\.json")
_NOT_FLOAT = re.compile(r"quant|(?<![a-z])[qu]*int\d|fp16|bnb|(^|[_-])(q\d|qdq|O\d)", re.IGNORECASE)
# By the end of a transformers class's name. Other heads have no task.
_TASKS = {
    "(Sequence|Image|Audio)Classification(WithTeacher)?": tasks.CLASSIFICATION,
    "TokenClassification": tasks.ENTITIES,
    "QuestionAnswering": tasks.SPANS,
    "ObjectDetection": tasks.DETECTION,
    "CTC": tasks.SPEECH,
}
# Such a head only served to train the model below it.
_ENCODER = re.compile(r".*For(MaskedLM|PreTraining|MaskedImageModeling)|(?!.*For[A-Z]).*Model")
_GENERATOR = re.compile(r".*(ForCausalLM|LMHeadModel|ForConditionalGeneration|EncoderDecoderModel)")


@dataclass(frozen=True, eq=False)
class Repository:
    name: str
    folder: Path
    # The commit, for one on the Hub.
    revision: str | None
    config: Mapping[str, Any]
    names: list[str]
    # From the name of one of its files to that file. It may download it.
    fetch: Callable[[str], Path | None]

    @functools.cached_property
    def settings(self) -> list[Path]:
        """The small files, which are all that its processor needs."""
        return list(filter(None, map(self.fetch, sorted(filter(_SETTINGS.fullmatch, self.names)))))

    @functools.cached_property
    def float_model(self) -> Path | None:
        """Its own ONNX file, if there is one that is the whole model in floats."""
        from npubench.models.graph import files, qdq
        from npubench.models.graph.view import Graph

        floats = [n for n in self.names if n.endswith(".onnx") and not _NOT_FLOAT.search(n)]
        usual = [name for name in ("model.onnx", "onnx/model.onnx") if name in floats]
        for name in usual or (floats if len(floats) == 1 else ()):
            address = f"{self.name}@{self.revision}/{name}"
            path = hub.download(address)[0] if self.revision else self.folder / name
            # A file that can't be read becomes a row later, like any other.
            with contextlib.suppress(CellError):
                if qdq.is_quantized(Graph(files.read_model(path))):
                    continue
            return path
        return None

    @property
    def architecture(self) -> str:
        """The class of transformers that loads the part which is run."""
        if "architecture" in self.config and "model_type" not in self.config:
            has_head = self.config.get("num_classes") != 0
            return "TimmWrapperForImageClassification" if has_head else "TimmWrapperModel"
        named = self.config.get("architectures")
        name = str(named[0]) if isinstance(named, list) and named else "AutoModel"
        is_encoder = _ENCODER.fullmatch(name) and not _GENERATOR.fullmatch(name)
        return "AutoModel" if is_encoder else name

    @property
    def task(self) -> str | None:
        name = self.architecture
        if name in ("AutoModel", "TimmWrapperModel"):
            return tasks.EMBEDDING
        task = next((task for end, task in _TASKS.items() if re.search(f"For{end}$", name)), None)
        labels = self.config.get("id2label")
        has_one_score = isinstance(labels, dict) and len(labels) == 1 and "Sequence" in name
        return tasks.RERANKING if has_one_score else task

    @property
    def medium(self) -> str:
        """Raises CellError."""
        if self.architecture.startswith("Timm"):
            return IMAGE
        if "text_config" in self.config and {"vision_config", "audio_config"} & {*self.config}:
            raise CellError("unsupported", f"{self.name} takes two kinds of input at once.")
        named = (path for path in self.settings if path.name.endswith("processor_config.json"))
        if settings := "".join(path.read_text("utf-8", "replace") for path in named):
            return SOUND if '"sampling_rate"' in settings else IMAGE
        if "vocab_size" not in self.config and "num_channels" in self.config:
            raise CellError("unsupported", f"{self.name} has no preprocessor_config.json.")
        return TEXT

    def require_exportable(self) -> None:
        """Raises CellError with the reason, before any weights are downloaded."""
        named = str(self.config.get("architectures") or "")
        is_headless = self.architecture == "AutoModel"
        if "adapter_config.json" in self.names:
            why = "It has an adapter. Merge that into the weights, and save them in another folder"
        elif "quantization_config" in self.config:
            why = "It is already quantized. Give the float model"
        elif any(key.startswith("AutoModel") for key in self.config.get("auto_map") or ()):
            why = "It needs its own code, which npubench never runs. Give an ONNX file of it"
        elif re.search("CausalLM|LMHead", named) and not self.config.get("is_encoder_decoder"):
            why = "It is a language model, which generates in a loop. Use `npubench llm`"
        elif _GENERATOR.fullmatch(self.architecture) or (
            is_headless and self.config.get("is_encoder_decoder")
        ):
            why = "It generates in a loop, as several graphs. Give an ONNX file of each"
        elif any(name.endswith(".safetensors") for name in self.names) or hub.is_offline():
            return
        elif any(name.endswith((".bin", ".pt", ".pth", ".ckpt")) for name in self.names):
            why = "Its weights are pickled, which could run any code. Save them as safetensors"
        else:
            why = "It has neither weights in safetensors nor one float ONNX file"
        raise CellError("unsupported", f"{self.name} can't be exported. {why}.")

    def weights(self) -> tuple[Path, ...]:
        return checkpoints.safetensors(sorted(self.names), self.fetch)


def find(text: str, beside: Path | None) -> Repository | None:
    """None if the text names neither a repository on the Hub, nor a folder of one."""
    if hub.names_repository(text):
        return _on_hub(text.removeprefix(HUB_PREFIX), hub.is_offline())
    folder = sources.find_folder(text, beside) if text.strip() else None
    return in_folder(folder) if folder else None


def as_model(text: str, beside: Path | None, *, has_raw_data: bool) -> Repository | None:
    """A folder's model files are run as they are, unless raw data needs its processor."""
    repository = find(text, beside)
    if repository is None or repository.revision or has_raw_data:
        return repository
    try:
        listed = [source.path for source in sources.find_models(text, beside)]
    except InputError:
        return repository
    return repository if listed == [repository.float_model] else None


def holding(source: sources.Source) -> Repository | None:
    """The repository that a model's file is part of, if it has a config."""
    folder, name = source.path.parent, "/".join((source.hub_name or "").split("/")[:2])
    with contextlib.suppress(InputError):
        if name:
            return find(f"{HUB_PREFIX}{name}@{source.revision}", None)
        return in_folder(folder.parent if folder.name == "onnx" else folder)
    return None


def in_folder(folder: Path) -> Repository | None:
    if not (folder / _CONFIG).is_file():
        return None
    paths = [*folder.glob("[!.]*"), *folder.glob("[!.]*/[!.]*")]
    names = [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
    # Another program's config.json may lie beside an ONNX file, and may hold anything.
    has_weights = any(name.endswith((".safetensors", ".bin")) for name in names)
    try:
        config = _read_config(folder / _CONFIG, folder.name)
    except InputError:
        if has_weights and not any(name.endswith((".onnx", ".ort", ".tflite")) for name in names):
            raise
        return None

    def fetch(name: str) -> Path | None:
        return folder / name if (folder / name).is_file() else None

    # The Hub's cache has models--OWNER--REPO/snapshots/COMMIT.
    name = folder.parents[1].name.rpartition("--")[2] if folder.parent.name == "snapshots" else ""
    return Repository(name or folder.name, folder, None, config, names, fetch)


@functools.cache
def _on_hub(address: str, _offline: bool) -> Repository:
    """A search plans many times, and must stay with one commit."""
    given = hub.Repository.at(address)
    config = given.fetch(_CONFIG)
    pinned, folder = replace(given, revision=config.parent.name), config.parent
    settings, names = _read_config(config, given.name), pinned.names(folder)
    return Repository(given.name, folder, pinned.revision, settings, names, pinned.fetch_if_there)


def _read_config(file: Path, name: str) -> Mapping[str, Any]:
    try:
        config = {**json.loads(file.read_bytes())}
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"the {_CONFIG} of {name} is no JSON object: {error}.") from error
    if not {"model_type", "architecture"} & {*config}:
        raise InputError(f"the {_CONFIG} of {name} is neither transformers' nor timm's.")
    return config
