"""The keys that name records: each is a hash of everything that can change the record.

Every field is listed by name, so that adding one to a dataclass can't orphan stored results. A new
setting may join a key only where it differs from its default. tests/store/test_keys.py pins these.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from npubench.specs import (
    FEW_SAMPLES,
    Cell,
    Gate,
    Host,
    Metering,
    Sampling,
    Target,
    UserFunction,
    Value,
    WorkloadSpec,
)

# Raise one of these when a change to the code changes what a probe, a build, a check or a trial of
# advice stores. That costs a user no timings.
_PROBE_PROTOCOL, _BUILD_PROTOCOL, _CHECK_PROTOCOL, _ADVICE_PROTOCOL = 2, 6, 6, 1
# These do: raise one when the model or input that is timed, its session or the timing changes.
# Then let migrations/rounds.py copy what is still good from its old name.
_TIMED_MODEL_PROTOCOL, _TIMED_SESSION_PROTOCOL, _TIMING_PROTOCOL = 1, 1, 2
# So do these: for the way in which raw data is prepared, and in which a repository is exported.
_RAW_PROTOCOL, _EXPORT_PROTOCOL = 1, 1
# And these: for the way in which `wider: auto` chooses layers, and a language model is built.
WIDENING, DECODERS = 2, 2


def fingerprint(*parts: object) -> str:
    """A short hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_digest(paths: Sequence[Path]) -> str:
    """The content of a file and its side files. Their names are no part of it."""
    return fingerprint(*map(file_sha256, paths))


def graph_digest(source: str, params: Mapping[str, Value], *versions: str | None) -> str:
    """`source` is a generator's name, or the digest of a user's files."""
    return fingerprint(source, params, *versions)


def workload_digest(
    graph: str, spec: WorkloadSpec, inputs: Sequence[str], calibration: Sequence[str]
) -> str:
    """The float model and its inputs. It is the same on any machine."""
    cut = spec.cuts if any(spec.cuts) else []
    data = [inputs, calibration, "holds_out"] if spec.holds_out else [inputs, calibration]
    raw = [_RAW_PROTOCOL, spec.processor.digest] if spec.processor else []
    return fingerprint(graph, spec.shapes, spec.types, spec.seed, data, *cut, *raw)


def sizes(processor: str, data: Sequence[str]) -> str:
    return fingerprint(_RAW_PROTOCOL, processor, data)


def export(source: str, shapes: Mapping[str, Sequence[int]], versions: Sequence[str | None]) -> str:
    """`source` is a commit on the Hub, or the digest of a folder's files."""
    return fingerprint(_EXPORT_PROTOCOL, source, shapes, versions)


def workload(
    digest: str,
    versions: Sequence[str | None],
    max_samples: int = FEW_SAMPLES,
    reference_digest: str = "",
) -> str:
    # A lower limit is applied by the check, so it shares the workload and its calibration.
    samples = max(max_samples, FEW_SAMPLES)
    return fingerprint(_BUILD_PROTOCOL, digest, versions, samples, reference_digest)


def recipe(scheme: str | Mapping[str, object], rewrites: Sequence[str], *aim: object) -> str:
    """How a model is made of its workload. A plain preset's is its name.

    `scheme` is a preset's name or a study's own settings, and `aim` is what those choose by.
    """
    plain = isinstance(scheme, str) and not rewrites
    return str(scheme) if plain else fingerprint(scheme, rewrites, *aim)


def model(workload_key: str, recipe: str, *, held_out: bool = False) -> str:
    """With `held_out`, the same model is judged on the workload's other samples."""
    return fingerprint(workload_key, recipe, *(["held_out"] if held_out else []))


def environment(
    machine: Mapping[str, str | int], node: str, packages: Mapping[str, str | None] | None
) -> str:
    """A machine and a backend's versions on it. If either changes, all is measured again."""
    return fingerprint(machine, node, packages)


def check(
    model_key: str,
    target: Target,
    environment: str,
    max_samples: int = FEW_SAMPLES,
    function: UserFunction | None = None,
    parts_s: float = 0,
    device_samples: int | None = None,
) -> str:
    """A check of no samples only compiles."""
    measure = [function.name, function.source] if function and max_samples else None
    asked = max_samples, measure, parts_s, *filter(None, [device_samples])
    return fingerprint(_CHECK_PROTOCOL, model_key, _target(target), environment, *asked)


def session(
    digest: str, versions: Sequence[str | None], recipe: str, target: Target, environment: str
) -> str:
    """A model on a device, as it is timed. How its answers are judged is no part of this."""
    model_key = model(fingerprint(_TIMED_MODEL_PROTOCOL, digest, versions), recipe)
    return fingerprint(_TIMED_SESSION_PROTOCOL, model_key, _target(target), environment)


def timing(session_key: str, cell: Cell, how: Sampling) -> str:
    settings = {
        "warmup": how.warmup,
        "iterations": how.iterations,
        "seconds": how.seconds,
        "max_warmup_seconds": how.max_warmup_seconds,
        "noise_pct": how.noise_pct,
        "min_seconds": how.min_seconds,
        "max_seconds": how.max_seconds,
        "turns": how.turns,
    }
    # With the names, so that two devices or schemes with the same settings are timed separately.
    names = [cell.device.name, cell.mode, cell.scenario]
    own_scheme = [cell.scheme] if cell.definition else []
    return fingerprint(_TIMING_PROTOCOL, session_key, *names, settings, *own_scheme)


def energy(timing_key: str, how: Metering) -> str:
    settings = {"seconds": how.seconds, "idle_seconds": how.idle_seconds, "rail": how.rail}
    return fingerprint(timing_key, settings)


def advice(
    check_key: str, timing_key: str, gate: Gate, seconds: float | None, rewrites: Sequence[str]
) -> str:
    """`rewrites` are all that can be tried, so that a new or a changed one is."""
    limits = gate.min_snr_db, gate.limits()
    return fingerprint(_ADVICE_PROTOCOL, check_key, timing_key, limits, seconds, rewrites)


def probe(target: Target, environment: str) -> str:
    return fingerprint(_PROBE_PROTOCOL, _target(target), environment)


def site(host: Host, backend: str) -> str:
    login = {"ssh": host.ssh, "ssh_options": host.ssh_options}
    return fingerprint({"python": host.python, "folder": host.folder, **login}, backend)


def ceiling(target: Target, mode: str | None, environment: str, *, per_options: bool) -> str:
    """Without `per_options`, a ceiling is the most that any of the device's options reaches."""
    options = [target.options] if per_options else []
    return fingerprint(target.backend, target.chip, target.silicon, mode, *options, environment)


def _target(target: Target) -> dict[str, object]:
    return {
        "backend": target.backend,
        "chip": target.chip,
        "options": target.options,
        "silicon": target.silicon,
    }
