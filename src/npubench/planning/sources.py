"""Find the files that a study names."""

import contextlib
import glob
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from npubench import privacy
from npubench.config import limits
from npubench.errors import InputError, unknown
from npubench.models.formats import ONNX, ORT, TFLITE, of_file
from npubench.paths import HUB_PREFIX, STORE
from npubench.planning import hub
from npubench.worker.raw import items


@dataclass(frozen=True)
class Source:
    path: Path
    # Named by the user, not found in a folder or by a pattern.
    direct: bool
    hub_name: str | None = None
    revision: str | None = None


def find_models(pattern: str, beside: Path | None, *, tflite: bool = True) -> list[Source]:
    """Without `tflite`, such files are found only where there is no ONNX model."""
    if pattern.startswith(HUB_PREFIX):
        path, name, revision = hub.download(pattern.removeprefix(HUB_PREFIX))
        return [Source(path, True, name, revision)]
    models = find_files(pattern, beside, (ONNX.suffix, ORT.suffix, TFLITE.suffix))
    # ONNX Runtime's converter leaves its .ort file beside the model that it was made from.
    originals = {source.path for source in models if of_file(source.path) is ONNX}
    models = [
        source
        for source in models
        if of_file(source.path) is not ORT or source.path.with_suffix(ONNX.suffix) not in originals
    ]
    return [source for source in models if tflite or of_file(source.path) is not TFLITE] or models


def only(sources: Sequence[Source], pattern: str) -> Source:
    if len(sources) > 1:
        raise InputError(f"'{pattern}' holds {len(sources)} files. Name one of them.")
    return sources[0]


def find_files(pattern: str, beside: Path | None, suffixes: tuple[str, ...]) -> list[Source]:
    """A file, a folder or a glob: beside the study file, or else in the working directory."""
    if not pattern.strip():
        raise InputError("the path is empty. Give a file, a folder or a glob.")
    given = Path(pattern.replace("\\", "/")).expanduser()
    for base in ([beside.parent] if beside else []) + [Path()]:
        if (base / given).is_file():
            return _limited([Source(_absolute(base / given), True)])
        # Path.glob takes no absolute pattern.
        matches = glob.glob(str(given), root_dir=base, recursive=True)  # noqa: PTH207
        roots = [base / given] if (base / given).is_dir() else [base / match for match in matches]
        files = {_absolute(file) for root in roots for file in items.walk(root)}
        store = _absolute(STORE)
        files = {f for f in files if f.suffix.lower() in suffixes and not f.is_relative_to(store)}
        if files:
            return _limited([Source(file, False) for file in sorted(files)])
    kinds = " or ".join(suffixes) if len(suffixes) < 4 else ".npz or .npy or raw"
    if given.is_dir() or any(mark in pattern for mark in "*?["):
        raise InputError(f"there is no {kinds} file in '{pattern}'.")
    near = sorted(f.name for f in given.parent.glob("*") if f.suffix.lower() in suffixes)[:20]
    raise InputError(unknown("file", given.name, near) if near else f"'{pattern}' does not exist.")


def find_data(pattern: str, beside: Path | None, *, raw: bool) -> list[Path]:
    """Files of arrays, or raw data. A folder of that stays whole, for its labels.

    With `raw`, a few arrays among more raw files are stray files.
    """
    arrays = []
    with contextlib.suppress(InputError):
        arrays = [source.path for source in find_files(pattern, beside, items.ARRAYS)]
    if pattern.strip() and (folder := find_folder(pattern, beside)) and (raw or not arrays):
        files = items.walk(folder, follows_links=True)
        if sum(file.suffix.lower() in items.ALL_SUFFIXES for file in files) > len(arrays):
            return [folder]
        if not arrays:
            raise InputError(f"there is no .npz or .npy file, image, sound or text in '{pattern}'.")
    return arrays or [
        s.path for s in find_files(pattern, beside, (*items.ARRAYS, *items.ALL_SUFFIXES))
    ]


def find_folder(text: str, beside: Path | None) -> Path | None:
    given = Path(text.replace("\\", "/")).expanduser()
    paths = (base / given for base in ([beside.parent] if beside else []) + [Path()])
    return next((path.resolve() for path in paths if path.is_dir()), None)


def _limited(sources: list[Source]) -> list[Source]:
    for path in (source.path for source in sources if source.path.exists()):
        what = f"{path.name} has {{}} bytes"
        limits.require(path.stat().st_size, limits.MOST_FILE_BYTES, what, "Use a smaller file.")
    return sources


def short_names(sources: Sequence[Source]) -> dict[Path, str]:
    names = privacy.shortest_names(source.path for source in sources)
    return {source.path: source.hub_name or names[source.path] for source in sources}


def _absolute(path: Path) -> Path:
    # The file itself stays unresolved: its side files are beside the link, not its target.
    return path.parent.resolve() / path.name
