"""List the samples in a folder, a text file or a table. Planning does this too, to hash them."""

import csv
import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from npubench.errors import InputError
from npubench.importers.text import delimiter_of
from npubench.store.keys import file_sha256

# What a model takes. A pair is a question or a query, and a passage.
TEXT, PAIR, IMAGE, SOUND = "text", "text pair", "image", "sound"
ARRAYS = (".npz", ".npy")
# Some of these have no decoder. They are listed so that the report can say that they were left out.
SUFFIXES = {
    **dict.fromkeys((TEXT, PAIR), (".txt", ".csv", ".tsv", ".jsonl", ".ndjson")),
    IMAGE: (
        *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif"),
        *(".ppm", ".pgm", ".heic", ".heif"),
    ),
    SOUND: (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".m4a", ".aac"),
}
ALL_SUFFIXES = tuple(suffix for own in SUFFIXES.values() for suffix in own)
# The names of each field's column, in the order of preference.
_COLUMNS = {
    "text": ("text", "sentence1", "question1", "premise", "question", "query", "sentence"),
    "pair": ("text_pair", "sentence2", "question2", "hypothesis", "sentence"),
    "file": ("file", "file_name", "filename", "path", "image", "audio"),
    "label": ("label", "answer", "transcript", "transcription"),
}
_COLUMNS_OF_PAIRS = _COLUMNS | {
    "text": ("question", "query", *_COLUMNS["text"]),
    "pair": (*_COLUMNS["pair"], "context", "passage", "document", "text"),
}
_LONGEST_FIELD = 2**31 - 1


@dataclass(frozen=True)
class Item:
    # Where the user finds it, as in `cats/1.jpg` or `reviews.csv:7`.
    name: str
    file: Path | None = None
    text: str = ""
    # The second text, for a model that takes a question and a passage.
    pair: str = ""
    label: str = ""


def content(item: Item) -> str | tuple[str, str]:
    """Equal for copies of one sample."""
    if item.file is None:
        return item.text, item.pair
    # A link that leads nowhere is one more file that can't be decoded.
    return file_sha256(item.file) if item.file.is_file() else item.name


def is_raw(path: Path) -> bool:
    """`path` is one that planning has found, so a folder holds no arrays."""
    return path.is_dir() or path.suffix.lower() in ALL_SUFFIXES


def walk(root: Path, *, follows_links: bool = False) -> Iterator[Path]:
    """A hidden folder is usually an environment, and a hidden file a file manager's."""
    if root.is_file():
        yield root
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=follows_links):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def files_in(path: Path, medium: str) -> list[Path]:
    if path.is_file():
        return [path]
    files = (
        file for file in walk(path, follows_links=True) if file.suffix.lower() in SUFFIXES[medium]
    )
    return [file for file in files if file.stem.lower() not in ("readme", "license", "licence")]


def read(paths: Sequence[Path], medium: str) -> list[Item]:
    """Raises InputError."""
    items = []
    for path, label in zip(paths, labels_of(paths), strict=True):
        if not (own := [i for f in files_in(path, medium) for i in _of(f, path, medium, label)]):
            raise InputError(f"the model takes {medium}s, and there are none in {path.name}.")
        items += own
    return items


def labels_of(paths: Sequence[Path]) -> list[str]:
    """Where a pattern's files, or several folders, lie in different folders, those are labels."""
    folders = [(path if path.is_dir() else path.parent).name for path in paths]
    return folders if len({*folders}) > 1 else [""] * len(paths)


def _of(file: Path, root: Path, medium: str, label: str) -> Iterator[Item]:
    """The first folder below `root` is the label."""
    parts = file.relative_to(root).parts or (file.name,)
    item = Item("/".join(parts), label=parts[0] if parts[1:] else label)
    if file.suffix.lower() in SUFFIXES[TEXT]:
        yield from _listed(file, item, medium)
    elif file.suffix.lower() in SUFFIXES[medium]:
        yield replace(item, file=file)


def _listed(file: Path, whole: Item, medium: str) -> Iterator[Item]:
    key = _main_column(medium)
    for line, row in _rows(file, medium):
        name, given = f"{whole.name}:{line}", _fields(row, medium)
        if key not in given:
            raise InputError(
                f"{name} has no '{key}', only {', '.join(map(repr, row)) or 'blanks'}. "
                f"The model takes {medium}s, so name a column '{key}'."
            )
        if any(isinstance(row[column], list | dict) for column in {*row} & {*_COLUMNS[key]}):
            raise InputError(f"{name} has a list or an object as its '{key}'. Give one value.")
        label = given.get("label") or whole.label
        if key == "text" and given["text"]:
            yield Item(name, text=given["text"], pair=given.get("pair", ""), label=label)
        elif key == "file" and given["file"]:
            path = file.parent / Path(given["file"].replace("\\", "/")).expanduser()
            if not path.is_file():
                raise InputError(f"{name} names '{given['file'][:80]}', which is no {medium} file.")
            # A sound's text is its transcript.
            label = label or (given.get("text", "") if medium == SOUND else "")
            yield Item(given["file"], file=path, label=label)


def _main_column(medium: str) -> str:
    return "text" if medium in (TEXT, PAIR) else "file"


def _fields(row: Mapping[str, Any], medium: str) -> dict[str, str]:
    left, fields = {str(key).strip().lower(): value for key, value in row.items()}, {}
    for field, names in (_COLUMNS_OF_PAIRS if medium == PAIR else _COLUMNS).items():
        if name := next((name for name in names if name in left), None):
            value = left.pop(name)
            fields[field] = "" if value is None else str(value).strip()
    return fields


def _rows(file: Path, medium: str) -> Iterator[tuple[int, Mapping[str, Any]]]:
    """Each row that is not blank, after the number of its line."""
    import charset_normalizer

    encodings = ["utf_8", "utf_16", "cp1252"]
    fitting = charset_normalizer.from_path(file, threshold=1, cp_isolation=encodings)
    text = min(fitting, key=lambda own: "utf_8" not in own.could_be_from_charset, default=None)
    if text is None:
        raise InputError(f"{file.name} is not text. Save it as UTF-8.")
    lines, suffix = io.StringIO(str(text).lstrip("\ufeff"), newline=None), file.suffix.lower()
    if suffix in (".csv", ".tsv"):
        yield from _table(file, list(lines), medium)
        return
    for number, line in enumerate(lines, 1):
        if line.strip() and suffix == ".txt":
            first, _, second = (line, "", "") if medium == TEXT else line.strip().partition("\t")
            yield (
                number,
                {_main_column(medium): first, "text_pair" if medium == PAIR else "label": second},
            )
        elif line.strip():
            try:
                yield number, {**json.loads(line)}
            except (ValueError, TypeError) as error:
                raise InputError(f"{file.name}:{number} is no JSON object.") from error


def _table(file: Path, lines: list[str], medium: str) -> Iterator[tuple[int, Mapping[str, Any]]]:
    """The header is the first line that names the main column. A title may stand above it."""
    key = _main_column(medium)
    headers = ([name.strip(' "\n') for name in line.split(delimiter_of(line))] for line in lines)
    top = next(
        (n for n, own in enumerate(headers) if key in _fields(dict.fromkeys(own), medium)), None
    )
    if top is None:
        first = next((line.strip() for line in lines if line.strip()), "")
        raise InputError(
            f"{file.name} has no column '{key}'. It starts with '{first[:80]}'. Name the columns "
            "in its first line."
        )
    delimiter = delimiter_of(lines[top])
    (_, names), *rows = _records(file, lines, top, delimiter)
    for number, row in rows:
        if len(names) == 1:
            row = [delimiter.join(row)]
        if any(row[len(names) :]):
            raise InputError(
                f"{file.name}:{number} has more fields than the header. Put quotes around each "
                f"text that holds {delimiter!r}."
            )
        yield number, dict(zip(names, [*row, *[""] * len(names)], strict=False))


def _records(file: Path, lines: list[str], top: int, delimiter: str) -> list[tuple[int, list[str]]]:
    csv.field_size_limit(_LONGEST_FIELD)
    reader = csv.reader(lines[top:], delimiter=delimiter, strict=True)
    try:
        rows = [(top + reader.line_num, row) for row in reader]
    except csv.Error as error:
        if delimiter != "\t":
            where = f"{file.name}:{top + reader.line_num}"
            raise InputError(f"{where} can't be read: {error}. Check its quotes.") from error
        # Data sets with tabs quote nothing, so a quote is part of the text.
        rows = [(n, line.rstrip("\n").split("\t")) for n, line in enumerate(lines[top:], top + 1)]
    return [(number, row) for number, row in rows if any(map(str.strip, row))]
