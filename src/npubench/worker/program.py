"""The parts of a winner that only its device's own Python can make: its set-up and its sample."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from npubench.backends.catalog import BACKENDS
from npubench.models.runtime import Array
from npubench.store.records import Record
from npubench.worker import winner_sample
from npubench.worker.jobs import CheckJob


@dataclass(frozen=True, kw_only=True)
class Program(Record):
    # The lines for device.py.
    set_up: str | None = None
    # An .npz file as text, since nothing but a record comes back from another machine.
    sample_base64: str = ""

    def sample(self) -> tuple[list[Array], dict[str, Array]]:
        """The inputs, and the arrays that check.py judges the answer by."""
        with np.load(io.BytesIO(base64.b64decode(self.sample_base64))) as stored:
            arrays = dict(stored)
        return [arrays.pop(name) for name in list(arrays) if name.startswith("arr_")], arrays


def make_program(job: tuple[CheckJob, str, bool]) -> Iterator[Program]:
    """The last value says whether the stored inputs were generated, and so are nobody's data."""
    checked, mode, is_seeded = job
    shipping = BACKENDS[checked.target.backend].shipping
    set_up = shipping.set_up(checked.target, mode) if shipping and shipping.set_up else ""
    yield Program(set_up=set_up)
    inputs, answers = winner_sample.generate(checked, is_seeded=is_seeded)
    file = io.BytesIO()
    np.savez(file, *inputs, allow_pickle=False, **answers)
    yield Program(set_up=set_up, sample_base64=base64.b64encode(file.getvalue()).decode())
