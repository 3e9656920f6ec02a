"""Read and write ONNX files, leaving their weights on disk."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import onnx
import onnxruntime as ort
from google.protobuf.message import DecodeError

from npubench.errors import CellError
from npubench.models import runtime
from npubench.models.formats import read_head
from npubench.models.graph import precompiled
from npubench.models.graph.shapes import stored
from npubench.models.graph.skim import INLINE_BYTES, MOST_LEVELS, is_too_deep, refer, skim

WEIGHTS_FILE = "weights.bin"
_CHUNK_BYTES = 1 << 24
# Page-aligned weights can be mapped into memory by the runtime instead of being copied.
_ALIGNMENT = 4096


def read_model(path: Path) -> onnx.ModelProto:
    """The model, with each large tensor as a reference to a file in the model's folder."""
    head = read_head(path)
    try:
        model = skim(path)
    except DecodeError:
        model = onnx.ModelProto()
    if model.graph.output and model.opset_import:
        return model
    if is_too_deep(path):
        raise CellError(
            "unsupported",
            f"{path.name} is nested too deeply for ONNX Runtime to load: protobuf's nesting limit "
            f"is {MOST_LEVELS} levels, which allows about 31 If, Loop or Scan bodies inside one "
            "another. Export the model with less nesting.",
        )
    # Every ONNX writer starts with the IR version, which is field 1.
    if head.startswith(b"\x08"):
        raise CellError(
            "failed", f"{path.name} is truncated or corrupt. Copy or download it again."
        )
    raise CellError("failed", f"{path.name} is not an ONNX model. Export the model as ONNX.")


def side_file_names(model: onnx.ModelProto, path: Path) -> dict[str, int]:
    """The other files that hold the weights of the model at `path`, and how long each must be."""
    needed: dict[str, int] = {}
    for tensor in stored_tensors(model):
        location, offset, length = _place(tensor)
        needed[location] = max(needed.get(location, 0), offset + (length or 0))
    needed |= {os.fsdecode(name.s): 1 for name in precompiled.binary_names(model)}
    needed.pop(path.name, None)
    for location in needed:
        _inside(path, location)
    return needed


def side_files(model: onnx.ModelProto, path: Path) -> list[Path]:
    """The side files, checked to be there and whole."""
    files = []
    for location, size in side_file_names(model, path).items():
        file = _inside(path, location)
        if not file.is_file():
            raise CellError(
                "failed",
                f"{path.name} keeps its weights in the side file '{location}', which is missing. "
                "Put it beside the model.",
            )
        read_head(file, may_be_empty=True)
        if file.stat().st_size < size:
            raise CellError(
                "failed",
                f"The side file '{location}' of {path.name} is truncated: it has "
                f"{file.stat().st_size:,} bytes of {size:,}. Copy or download it again.",
            )
        files.append(file)
    return files


def copy_weights(model: onnx.ModelProto, source: Path, folder: Path) -> None:
    """Gather the weights of the model read from `source` in `folder`, and point it at them."""
    copies: dict[bytes, str] = {}
    for binary in precompiled.binary_names(model):
        if binary.s not in copies:
            copies[binary.s] = f"context-{len(copies)}.bin"
            shutil.copyfile(_inside(source, os.fsdecode(binary.s)), folder / copies[binary.s])
        binary.s = copies[binary.s].encode()
    with (folder / WEIGHTS_FILE).open("wb") as target:
        for tensor in stored_tensors(model):
            location, offset, length = _place(tensor)
            file = source if location == source.name else _inside(source, location)
            left = file.stat().st_size - offset if length is None else length
            refer(tensor, WEIGHTS_FILE, target.seek(aligned(target.tell())), left)
            with file.open("rb") as weights:
                weights.seek(offset)
                while chunk := weights.read(min(left, _CHUNK_BYTES)):
                    left -= target.write(chunk)


def rename_weights(model: onnx.ModelProto, folder: Path, name: str) -> None:
    """Give the file that `copy_weights` wrote another name, so that a second model fits there."""
    (folder / WEIGHTS_FILE).rename(folder / name)
    for tensor in stored_tensors(model):
        _, offset, length = _place(tensor)
        refer(tensor, name, offset, length or 0)


def inline_small_tensors(model: onnx.ModelProto, source: Path) -> None:
    """Load the small tensors from the side files that are there: shape inference reads them."""
    for tensor in stored_tensors(model):
        location, offset, length = _place(tensor)
        size = stored(tensor).nbytes or 0 if length is None else length
        if size <= INLINE_BYTES and (file := _inside(source, location)).is_file():
            with file.open("rb") as weights:
                weights.seek(offset)
                data = weights.read(size)
            if len(data) == size:
                tensor.ClearField("external_data")
                tensor.ClearField("data_location")
                tensor.raw_data = data


def write_model(model: onnx.ModelProto, path: Path) -> None:
    """Write the graph alone. Its references must hold in the folder of `path`."""
    path.write_bytes(model.SerializeToString())


@contextlib.contextmanager
def written_beside(model: onnx.ModelProto, source: Path) -> Iterator[Path]:
    """A temporary file for an edited graph, in the folder of the weights that it refers to."""
    path = source.with_name(f"edited-{uuid.uuid4().hex[:8]}.onnx")
    write_model(model, path)
    try:
        yield path
    finally:
        path.unlink()


def open_edited(model: onnx.ModelProto, source: Path) -> ort.InferenceSession:
    """A session that runs an edited graph as written, on the weights of `source`."""
    with written_beside(model, source) as path:
        return runtime.open_literal(path)


def write_with_weights(model: onnx.ModelProto, path: Path) -> None:
    """Write a model whose weights are in memory. A side file has no size limit."""
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")


def aligned(offset: int) -> int:
    return -(-offset // _ALIGNMENT) * _ALIGNMENT


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """A graph, and the bodies of its loops and branches at any depth."""
    yield graph
    for node in graph.node:
        for subgraph in subgraphs(node):
            yield from all_graphs(subgraph)


def all_nodes(*graphs: onnx.GraphProto) -> list[onnx.NodeProto]:
    return [node for top in graphs for graph in all_graphs(top) for node in graph.node]


def stored_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """The tensors whose bytes are in a file."""
    tops: list[Any] = [model.graph, *model.functions]
    for top in tops:
        for graph in all_graphs(top):
            # A function's body has nodes as a graph does, but no initializers.
            tensors = [*getattr(graph, "initializer", ())]
            tensors += [a.t for node in graph.node for a in node.attribute if a.HasField("t")]
            yield from (t for t in tensors if t.data_location == onnx.TensorProto.EXTERNAL)


def _place(tensor: onnx.TensorProto) -> tuple[str, int, int | None]:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    offset, length = entries.get("offset", "0"), entries.get("length")
    if not (offset + (length or "")).isdecimal():
        raise CellError("failed", f"The tensor '{tensor.name}' has a corrupt side-file reference.")
    return entries.get("location", ""), int(offset), int(length) if length else None


def _linked_homes(model: Path) -> Iterator[Path]:
    """A model may be a link, with its side files linked to the same place."""
    yield model.resolve().parent
    # In Hugging Face's cache, links lead to REPO/blobs, and for large files on to ../blobs.
    folder = (model.parent / model.readlink()).parent.resolve() if model.is_symlink() else None
    if folder and folder.name == "blobs" and folder.parent.name.startswith("models--"):
        yield from (folder, folder.parent.with_name("blobs"))


def _inside(model: Path, location: str) -> Path:
    """Where a side file is. A model from elsewhere must not make us read any other file."""
    given = PureWindowsPath(location)
    file = model.parent.joinpath(*given.parts)
    homes = [model.parent.resolve(), *_linked_homes(model)]
    if (
        given.anchor
        or ".." in given.parts
        or not any(file.resolve().is_relative_to(home) for home in homes)
    ):
        raise CellError(
            "failed",
            f"{model.name} names the side file '{location}', which is outside the model's folder, "
            "so it was refused. Save the model again with its weights beside it.",
        )
    return file
