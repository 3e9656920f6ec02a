"""Check what a sweep sets for a user's files: dimensions, shapes, types, outputs and pins."""

import contextlib
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from npubench.config.document import Document, Key
from npubench.config.schema import Sweep
from npubench.errors import InputError, choose, unknown, whole_number
from npubench.models import formats
from npubench.models.workloads import formulas
from npubench.specs import Signature, Value

_INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
_TYPES = ["float16", "float32", "float64", "bool", *_INTEGERS]
_TRUTHS = {"true": "1", "false": "0"}
_TAKEN_AS_IS = (
    "a TFLite file is taken as it is: its dimensions, shapes, types, outputs and pins can't be set."
)


def open_dimensions(
    signature: Signature, settled: Collection[str] = (), given: Collection[str] = ()
) -> list[str]:
    """The names that need a size, in the inputs that are not `settled`.

    A formula needs those that it is worked out from, unless it is `given` a size of its own.
    """
    dims = (dim for name in signature if name not in settled for dim in signature[name] or ())
    named = (dim for dim in dims if isinstance(dim, str))
    needed = (name for dim in named for name in ([dim] if dim in given else formulas.symbols(dim)))
    return list(dict.fromkeys(needed))


def parse_pins(pins: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """In one spelling, so that `true` and `1` share their results."""

    def number(name: str, text: str) -> str:
        text = _TRUTHS.get(text.strip().lower(), text.strip())
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if math.isnan(value):
            raise InputError(f"pin '{name}' to numbers, true or false, not '{text}'.")
        if math.isinf(value) and "inf" not in text.lower():
            raise InputError(f"the pin of '{name}' is too large for any type of number.")
        # A float would round a long whole number.
        with contextlib.suppress(ValueError):
            return str(int(text))
        return str(value).removesuffix(".0")

    return {name: tuple(number(name, text) for text in texts) for name, texts in pins.items()}


def validate_settings(
    models: Mapping[Path, Signature | None], sweep: Sweep, document: Document, key: Key
) -> tuple[dict[str, list[Value]], dict[str, str]]:
    """Check the names that are set for some files, and return the parsed sizes and types.

    A file that can't be read has None for its signature.
    """
    params, shapes, outputs = sweep.params, sweep.shapes, sweep.outputs or ()
    signatures = [signature for signature in models.values() if signature is not None]
    dims = dict.fromkeys(
        dim
        for s in signatures
        for given in ((), params)
        for dim in open_dimensions(s, shapes, given)
    )
    inputs = dict.fromkeys(name for s in signatures for name in s)
    for setting, names, what, known in (
        ("params", params, "dimension", dims),
        ("shapes", shapes, "input", inputs),
        ("types", sweep.types, "input", inputs),
        ("pin", sweep.pin, "input", inputs),
        ("outputs", outputs, "output", outputs),
        ("bound", sweep.bound, "tensor", sweep.bound),
        ("after", sweep.after or (), "tensor", sweep.after or ()),
    ):
        for name in names:
            if not any(formats.of_file(path).editable for path in models):
                raise document.error((*key, setting), _TAKEN_AS_IS)
            if signatures and name not in known:
                raise document.error((*key, setting, name), unknown(what, name, known))
    sizes: dict[str, list[Value]] = {}
    for dim, values in params.items():
        with document.at(*key, "params", dim):
            sizes[dim] = [whole_number(dim, value, least=0) for value in values]
    with document.at(*key, "types"):
        return sizes, {name: choose("type", dtype, _TYPES) for name, dtype in sweep.types.items()}
