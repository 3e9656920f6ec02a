"""Compile a tiny model."""

from importlib import metadata
from pathlib import Path

from npubench.backends.vela.compilation import compile_file
from npubench.backends.vela.systems import system_of
from npubench.errors import CellError
from npubench.models.tflite.sample import write_sample
from npubench.specs import Target
from npubench.store.records import Probe


def probe(target: Target, scratch: Path) -> Probe:
    compiled = compile_file(write_sample(scratch), system_of(target), scratch / "probe")
    if not compiled.cycles:
        raise CellError(
            "unavailable", "Vela leaves even an 8-bit ADD to the CPU. Install ethos-u-vela again."
        )
    seen = f"Vela {metadata.version('ethos-u-vela')}, which compiled an 8-bit ADD for {target.chip}"
    return Probe(silicon=False, chip=target.chip, seen=(seen,))
