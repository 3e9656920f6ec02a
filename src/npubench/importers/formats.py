"""Recognise a file by its content, and read it."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from npubench.config import limits
from npubench.errors import InputError
from npubench.importers import (
    benchmark_app,
    benchmark_log,
    delegates,
    genie,
    litert,
    llama_bench,
    ort_perf_test,
    ort_trace,
    qhas,
    qnn_profile,
    vela,
    vela_console,
)
from npubench.importers.text import CHUNK, REACH, open_text
from npubench.importers.times import PRINTED
from npubench.store.results import Reading

Reader = Callable[[TextIO], Reading]


def _column(name: str) -> str:
    """A pattern for a table's column, which may be its first or its last."""
    return rf'(?i:{name}"? *[,;\t]|[,;\t][ "]*{name})'


# A pattern that only the format has, its reader, and lower-case text that any match contains.
# Looking for that text first is many times quicker than a search with the pattern.
_MARKS: tuple[tuple[str, Reader, str], ...] = (
    (_column("event identifier"), qnn_profile.read_csv, "event identifier"),
    (r"Execute Stats \(\w+\):", qnn_profile.read_text, "execute stats ("),
    (r'"htp_overall_summary"', qhas.read, '"htp_overall_summary"'),
    (r'"cat"\s*:\s*"(?:Session|Node)"', ort_trace.read, '"cat"'),
    (r'"GENIE_PROFILE"', genie.read, '"genie_profile"'),
    (r'"token-generation-rate"\s*:', genie.read, '"token-generation-rate"'),
    (r"\[Step \d+/11\] (?:Parsing and|Dumping stat)", benchmark_app.read, "/11] "),
    (r"Execution Devices:", benchmark_app.read, "execution devices:"),
    (r"Count:\s+\d+ iterations", benchmark_app.read, " iterations"),
    (r"Total inference requests:", ort_perf_test.read, "total inference requests:"),
    (r"Average inference time cost", ort_perf_test.read, "average inference time cost"),
    (_column("accelerator_configuration"), vela.read_summary, "accelerator_configuration"),
    (_column("nng operator"), vela.read_layers, "nng operator"),
    (r"\|\s*test\s*\|\s*t/s\s*\|", llama_bench.read_table, "t/s"),
    (r'"avg_ts"\s*:', llama_bench.read_json, '"avg_ts"'),
    (_column("avg_ts"), llama_bench.read_csv, "avg_ts"),
    (r"Network summary for", vela_console.read, "network summary for"),
    (r"CPU operators = \d", vela_console.read, "cpu operators = "),
    (r"operations falling back to the CPU", vela_console.read, "operations falling back"),
    (r"Replacing \d+ (?:out of|node)", litert.read, "replacing "),
    (r"Partitioned subgraph<", litert.read, "partitioned subgraph<"),
    (r"nodes delegated out of", litert.read, "nodes delegated out of"),
    (r"operations will run on the GPU", litert.read, "operations will run on the gpu"),
    (r"the model graph will", litert.read, "the model graph will"),
    (r"Inference timings in us", litert.read, "inference timings in us"),
    (r"Inference \(avg\):", litert.read, "inference (avg):"),
    (rf"\bmin =\s*{PRINTED}(?: ms)?(?:\s+max|\s*$)", benchmark_log.read, "min ="),
)
# Any program's log may mention the runtime, so this counts only if nothing else is found.
_MENTIONS_LITERT = re.compile(r"TensorFlow Lite|(?:tflite|litert)\s*[:(]|LiteRT|TfLite")
KNOWN = (
    "a QNN or Genie profile, a QHAS summary, an ONNX Runtime trace, the output of "
    "onnxruntime_perf_test, benchmark_app, llama-bench or Vela, or a LiteRT, Tengine or ncnn log"
)


class UnknownFormatError(InputError):
    """No reader knows the file."""


def read_file(path: Path) -> Reading:
    try:
        size, cure = path.stat().st_size, "Cut out the part that matters."
        limits.require(size, limits.MOST_FILE_BYTES, "the file has {} bytes", cure)
        with open_text(path) as file:
            reader = _recognise(file)
            file.seek(0)
            return reader(file)
    except OSError as error:
        raise InputError(f"{path}: can't be read: {error.strerror}.") from error
    except UnknownFormatError as error:
        raise UnknownFormatError(f"{path}: {error}") from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error


def _recognise(file: TextIO) -> Reader:
    """Search the whole file, since in a logcat the line that tells the format can be anywhere."""
    text, blank, mentioned = "", True, False
    while chunk := file.read(CHUNK):
        text = text[-REACH:] + chunk.replace("\N{NO-BREAK SPACE}", " ")
        # As bytes, since one character beyond ASCII would make a string much slower to search.
        lower = text.encode("ascii", "replace").lower()
        for mark, reader, literal in _MARKS:
            if literal.encode() in lower and re.search(mark, text):
                return reader
        blank = blank and not chunk.strip()
        mentioned = mentioned or (b"lite" in lower and bool(_MENTIONS_LITERT.search(text)))
        mentioned = mentioned or delegates.mentions_failure(text)
    if mentioned:
        return litert.read
    cause = "the file is empty." if blank else f"unknown format. It must be {KNOWN}."
    raise UnknownFormatError(cause)
