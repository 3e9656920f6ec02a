"""Recognise a file by its content, and read it."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from npubench.errors import InputError
from npubench.importers import benchmark_log, litert, ort_trace, qnn_csv, vela
from npubench.importers.text import open_text
from npubench.store.results import Reading

# A mark that only the format has, and its reader.
_FORMATS: dict[str, Callable[[TextIO], Reading]] = {
    r"(?i:Msg Timestamp\W+Message)": qnn_csv.read,
    r'"cat"\s*:\s*"(?:Session|Node)"': ort_trace.read,
    r"(?i:accelerator_configuration\W*[,;\t])": vela.read_summary,
    r"(?i:NNG Operator\W?[,;\t])": vela.read_layers,
    r"Network summary for|CPU operators = \d|operations falling back to the CPU": vela.read_console,
    r"Replacing \d+ (?:out of|node)|nodes delegated out of|Inference timings in us": litert.read,
    r"\smin =\s*\d": benchmark_log.read,
}
# Any program's log may mention the runtime, so this counts only if nothing else is found.
_MENTIONS_LITERT = re.compile(r"TensorFlow Lite|\btflite\s*[:(]|LiteRT")
_CHUNK, _OVERLAP = 1 << 20, 1 << 10
KNOWN = "a QNN profile CSV, an ONNX Runtime trace, Vela's output, or a LiteRT, Tengine or ncnn log"


def read_file(path: Path) -> Reading:
    try:
        with open_text(path) as file:
            reader = _recognise(file)
            file.seek(0)
            return reader(file)
    except OSError as error:
        raise InputError(f"{path}: can't be read: {error.strerror}.") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error


def _recognise(file: TextIO) -> Callable[[TextIO], Reading]:
    """Searches on through the file: in a logcat the telling line can be anywhere."""
    text, blank, mentioned = "", True, False
    while chunk := file.read(_CHUNK):
        text = text[-_OVERLAP:] + chunk
        for mark, reader in _FORMATS.items():
            if re.search(mark, text):
                return reader
        blank = blank and not chunk.strip()
        mentioned = mentioned or bool(_MENTIONS_LITERT.search(text))
    if mentioned:
        return litert.read
    raise InputError("the file is empty." if blank else f"unknown format. It must be {KNOWN}.")
