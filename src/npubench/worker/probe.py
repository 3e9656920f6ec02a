"""Probe a backend's device. For `doctor`, also run a self-test on it with a tiny model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from npubench.backends.backend import Backend
from npubench.backends.catalog import BACKENDS
from npubench.errors import CellError
from npubench.specs import Target
from npubench.store.records import Check, Probe, Record
from npubench.worker.describe import not_installed


@dataclass(frozen=True, kw_only=True)
class SelfTest(Record):
    """How far a tiny model got on one device. It is never stored."""

    options: Mapping[str, str] = field(default_factory=dict)
    # The backend's other devices. Each is tried in a worker of its own, since any may crash.
    others: tuple[Mapping[str, str], ...] = ()
    accelerator: str | None = None
    probe: Probe | None = None
    check: Check | None = None
    # Whether its answer was right. None until it has run.
    right: bool | None = None


def probe_device(target: Target) -> Iterator[Probe]:
    yield BACKENDS[target.backend].probe(target, Path.cwd())


def self_test(job: tuple[str, Mapping[str, str] | None]) -> Iterator[SelfTest]:
    """Takes a backend and a device's options, or None for the first device of its survey."""
    name, given = job
    if (backend := BACKENDS.get(name)) is None:
        raise not_installed(name)
    survey = backend.hardware.survey
    options, *others = survey() if survey and given is None else [given or {}]
    target = backend.validate(None, options)
    result = SelfTest(
        options=options, others=tuple(others), accelerator=backend.accelerator(target)
    )
    yield result
    probe = backend.probe(backend.options.for_probe(target), Path.cwd())
    if probe.failure:
        raise CellError(probe.failure.status, probe.failure.reason)
    result = replace(result, probe=probe)
    yield result
    target = probe.applied_to(target)
    check, right = _run_tiny(backend, backend.in_mode(target, backend.modes.names[0]))
    yield replace(result, check=check, right=right)


def _run_tiny(backend: Backend, target: Target) -> tuple[Check, bool]:
    """Try an 8-bit model and then a float one, since some devices take only one of the two."""
    # Imported here: `doctor` imports this module too, and must start where a runtime is broken.
    from npubench.backends import tiny

    accelerator = backend.accelerator(target)
    refusal = CellError(
        "unsupported",
        f"The {accelerator} starts, but leaves a single Add to the CPU. Some pass over so small a "
        "model, so try a real one in a study.",
    )
    taken = []
    for model in (tiny.EIGHT_BIT, tiny.FLOAT):
        scratch = Path.cwd() / f"self-test-{model.dtype}"
        scratch.mkdir()
        try:
            examination = backend.examine(target, model.write(scratch), model.view(), scratch)
        except CellError as error:
            refusal = CellError("unsupported", str(error), finding=error.finding)
            continue
        placed = examination.findings()
        if not accelerator or placed.device_ops:
            taken.append((model, examination))
            if not (accelerator and placed.cpu_ops):
                break
    if not taken:
        raise refusal
    model, examination = taken[-1]
    right = model.is_right(examination.run(model.feed))
    return examination.findings(), right
