"""Compile a model ahead of time for Qualcomm's NPU, so that it can be shipped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from npubench.errors import CellError
from npubench.hardware import chips, machine
from npubench.specs import Target
from npubench.store.records import Record


@dataclass(frozen=True, kw_only=True)
class ContextJob:
    target: Target
    model: Path
    context: Path


@dataclass(frozen=True, kw_only=True)
class CompiledContext(Record):
    # What must be the same wherever it is loaded. `processor` is a pattern for that name.
    made_for: dict[str, str] = field(default_factory=dict)


def compile_context(job: ContextJob) -> Iterator[CompiledContext]:
    # Imported here, so that the command that makes the job needs no plugin.
    from npubench.backends.qnn import session as qnn
    from npubench.backends.qnn.shipped import versions
    from npubench.backends.sessions import assigned

    qnn.open_session(job.target, job.model, {}, entries=qnn.writing_context(job.context))
    if assigned(qnn.open_session(job.target, job.context, {}), on_cpu=True):
        raise CellError("failed", "The compiled model is not wholly on the NPU.")
    # A real chip compiles for itself, whatever the target calls it.
    name = machine.processor()
    chip = chips.identify(name) if job.target.silicon else job.target.chip
    known = chips.SNAPDRAGONS.get(chip or "")
    title, pattern = (known.title, known.pattern) if known else (name, f"^{re.escape(name)}$")
    made_for = {"chip": title, "processor": pattern, **versions(job.model.parent)}
    yield CompiledContext(made_for=made_for)
