"""A language model's files, in a folder or on the Hugging Face Hub.

Weights or a tokenizer in a form that npubench can't read are an error, so that seeded ones never
stand in for what the user gave.
"""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from npubench.errors import InputError, unknown
from npubench.models.decoder.config import (
    CONFIG_FILE,
    FLOAT_TYPES,
    GENERATION_FILE,
    TEMPLATE_FILE,
    TOKENIZER_CONFIG_FILE,
    quantization_key,
    read_decoder,
)
from npubench.models.decoder.known import ARCHITECTURES
from npubench.paths import HUB_PREFIX
from npubench.planning.hub import Repository
from npubench.specs import Decoder

WEIGHTS_FILE, TOKENIZER_FILE = "model.safetensors", "tokenizer.json"
_INDEX_FILE, _ADAPTER_FILE = "model.safetensors.index.json", "adapter_config.json"
_WEIGHT_SUFFIXES = {
    *(".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".pkl", ".distcp", ".nemo", ".pdparams"),
    *(".gguf", ".ggml", ".llamafile", ".h5", ".keras", ".msgpack", ".npz", ".pb", ".mlpackage"),
    *(".onnx", ".ort", ".tflite", ".litertlm", ".task", ".pte", ".dlc", ".engine", ".mnn"),
    *(".zip", ".tar", ".tgz", ".7z"),
}
_OTHER_TOKENIZERS = ("tokenizer.model", "vocab.json", "tekken.json", "tokenizer_config.json")
# What the tools for GPTQ, AWQ and their like leave beside the weights.
_QUANTIZERS_FILES = ("quantize_config.json", "quant_config.json", "hf_quant_config.json")
_OR_SEEDED = "For the speed alone, use seeded weights (--seeded, or `weights: seeded`)."


@dataclass(frozen=True)
class Checkpoint:
    name: str
    decoder: Decoder
    config: Path | None = None
    revision: str | None = None
    # For one on disk: a path that ends in its name.
    place: Path | None = None
    # The names of its files, as in `onnx/model.onnx`. Offline, only of those that are cached.
    names: Callable[[], list[str]] = list
    # The types of its tensors, where the Hub tells them.
    weight_types: Callable[[], set[str]] = set
    # From the name of one of its files to that file, if it has one. It may download it.
    fetch: Callable[[str], Path | None] = lambda _: None


def find(text: str, beside: Path | None) -> Checkpoint:
    if text.startswith(HUB_PREFIX):
        return _on_hub(text.removeprefix(HUB_PREFIX))
    given = Path(text.replace("\\", "/")).expanduser()
    for path in (base / given for base in ([beside.parent] if beside else []) + [Path()]):
        if text.strip() and path.exists():
            return _in_folder(path / CONFIG_FILE if path.is_dir() else path)
    if text.lower() in ARCHITECTURES:
        return Checkpoint(text.lower(), ARCHITECTURES[text.lower()])
    raise InputError(
        f"there is no such folder, and it is an {unknown('architecture', text, ARCHITECTURES)} "
        "For a model on the Hugging Face Hub, write hf://owner/repo."
    )


def _on_hub(address: str) -> Checkpoint:
    repository = Repository.at(address)
    config = repository.fetch(CONFIG_FILE)
    pinned = replace(repository, revision=config.parent.name)
    return Checkpoint(
        pinned.name,
        read_decoder(config),
        config,
        pinned.revision,
        names=functools.cache(lambda: pinned.names(config.parent)),
        weight_types=pinned.weight_types,
        fetch=pinned.fetch_if_there,
    )


def _in_folder(config: Path) -> Checkpoint:
    folder = config.parent.resolve()
    if config.suffix.lower() != ".json" or not config.is_file():
        raise InputError(
            f"a language model is a folder with a Hugging Face {CONFIG_FILE}, and "
            + (f"{config.name} is a file." if config.is_file() else f"{folder.name} has none.")
        )

    def names() -> list[str]:
        # One level down are a trainer's checkpoints and a repository's other formats.
        paths = [*folder.glob("[!.]*"), *folder.glob("[!.]*/[!.]*")]
        return [path.relative_to(folder).as_posix() for path in paths]

    def fetch(name: str) -> Path | None:
        return folder / name if (folder / name).is_file() else None

    place = folder if config.name.lower() == CONFIG_FILE else folder / config.stem
    # The Hub's cache has models--OWNER--REPO/snapshots/COMMIT.
    if folder.parent.name == "snapshots":
        place = Path(folder.name, folder.parents[1].name.rpartition("--")[2])
    decoder = read_decoder(config)
    return Checkpoint(
        place.name, decoder, folder / config.name, place=place, names=names, fetch=fetch
    )


def weight_files(checkpoint: Checkpoint) -> tuple[Path, ...]:
    """Empty only for an architecture, or for a folder that holds no weights in any form."""
    names = sorted(checkpoint.names())
    weights = [name for name in names if _WEIGHT_SUFFIXES & {*PurePath(name.lower()).suffixes}]
    if not weights and not checkpoint.revision:
        return ()
    if _ADAPTER_FILE in names:
        raise InputError(
            f"{checkpoint.name} has an adapter ({_ADAPTER_FILE}), which npubench doesn't apply. "
            f"Merge it into the weights, and save those in another folder. {_OR_SEEDED}"
        )
    if sign := _sign_of_quantization(checkpoint, names):
        raise InputError(
            f"{checkpoint.name} is already quantized: {sign}. Give the float model. {_OR_SEEDED}"
        )
    if files := safetensors(names, checkpoint.fetch):
        return files
    has = f"has {weights[0]}, but" if weights else "has"
    raise InputError(
        f"{checkpoint.name} {has} no {WEIGHTS_FILE} or its shards beside the config. Only those "
        f"are read: save the float model with transformers' save_pretrained. {_OR_SEEDED}"
    )


def _sign_of_quantization(checkpoint: Checkpoint, names: list[str]) -> str | None:
    """From what can be had without the weights."""
    if checkpoint.config and (key := quantization_key(checkpoint.config)):
        return f"its config has a {key}"
    if file := next((name for name in names if name in _QUANTIZERS_FILES), None):
        return f"it has {file}"
    narrow = sorted(checkpoint.weight_types() - {*FLOAT_TYPES})
    return f"its weights include {narrow[0]}" if narrow else None


def safetensors(names: list[str], fetch: Callable[[str], Path | None]) -> tuple[Path, ...]:
    shards = [name for name in names if name.endswith(".safetensors") and "/" not in name]
    cause = "the weights include"
    if WEIGHTS_FILE in names:
        shards = [WEIGHTS_FILE]
    elif _INDEX_FILE in names or not shards:
        # A file that the cache lacks may still be in the repository, so it is asked for.
        if _INDEX_FILE not in names and (whole := fetch(WEIGHTS_FILE)):
            return (whole,)
        if index := fetch(_INDEX_FILE):
            shards, cause = _listed(index), f"{_INDEX_FILE} lists"
    paths = {name: fetch(name) for name in shards}
    for name in (name for name, path in paths.items() if path is None):
        raise InputError(f"{cause} {name}, which is missing. Download it.")
    return tuple(filter(None, paths.values()))


def _listed(index: Path) -> list[str]:
    try:
        # A model from elsewhere must not make us read a file outside its folder.
        files = json.loads(index.read_bytes())["weight_map"].values()
        return sorted({PurePath(name).name for name in files})
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{_INDEX_FILE} is damaged. Download it again.") from error


def chat_files(checkpoint: Checkpoint) -> tuple[Path, ...]:
    names = checkpoint.names()
    own = (n for n in (TOKENIZER_CONFIG_FILE, TEMPLATE_FILE, GENERATION_FILE) if n in names)
    return tuple(filter(None, map(checkpoint.fetch, own)))


def tokenizer_file(checkpoint: Checkpoint) -> Path | None:
    """None only if the model has no tokenizer in any form."""
    if file := checkpoint.fetch(TOKENIZER_FILE):
        return file
    names = checkpoint.names()
    for name in (name for name in (TOKENIZER_FILE, *_OTHER_TOKENIZERS) if name in names):
        raise InputError(
            f"{checkpoint.name} has {name}, but no {TOKENIZER_FILE} that can be read. Save one "
            f"with transformers' AutoTokenizer and save_pretrained. {_OR_SEEDED}"
        )
    return None
