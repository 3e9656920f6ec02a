"""Ask a backend what this machine has."""

from collections.abc import Iterator
from pathlib import Path

from npubench.backends.catalog import BACKENDS
from npubench.records import Probe
from npubench.specs import Target


def probe_device(target: Target) -> Iterator[Probe]:
    yield BACKENDS[target.backend].probe(target, Path.cwd())
