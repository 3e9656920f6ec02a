"""One vocabulary for what kernels compute in: `fp16`, `int8`, `int16xint8`, `int8+fp32`."""

import re
from collections import Counter
from collections.abc import Iterable

_NAMES = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16", "float64": "fp64"}
# Unknown types, and those of conditions and indices.
_NO_ARITHMETIC = re.compile(r"\?|bool|int32|int64")


def of_operands(*dtypes: str) -> str:
    """From numpy's names. Signed and unsigned integers of one width are one precision."""
    return "x".join(dict.fromkeys(_NAMES.get(name, name.removeprefix("u")) for name in dtypes))


def of_graph(kernels: Iterable[str]) -> str | None:
    """Every precision that is used, the commonest first."""
    counts = Counter(kernel for kernel in kernels if not _NO_ARITHMETIC.search(kernel))
    return "+".join(sorted(counts, key=lambda name: (-counts[name], name))) or None
