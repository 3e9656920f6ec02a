"""Run Vela on a file."""

import contextlib
import io
from pathlib import Path

from ethosu.vela import vela

from npubench.backends import native_log
from npubench.backends.vela.systems import System
from npubench.importers.vela import Compiled, read_compiled
from npubench.models import runtime

_REPORTS = ("--verbose-performance", "--verbose-cycle-estimate", "--show-cpu-operations")


def compile_file(file: Path, system: System, scratch: Path) -> Compiled:
    """In the worker itself, so that the worker's time limit ends the compiler too."""
    folder, console, start = scratch / "vela", io.StringIO(), native_log.position()
    refusal = "Vela can't compile the model: {cause}."
    with runtime.failing_as("unsupported", refusal), contextlib.redirect_stdout(console):
        vela.main([str(file), "--output-dir", str(folder), *system.arguments, *_REPORTS])
    summary, layers = (
        "".join(path.read_text(errors="replace") for path in folder.glob(pattern))
        for pattern in ("*_summary_*.csv", "*_per-layer.csv")
    )
    # The reasons for a fallback are printed by native code.
    return read_compiled(native_log.since(start) + console.getvalue(), summary, layers)
