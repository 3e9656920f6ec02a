"""A TFLite file in LiteRT, fed with the arrays of the model that it was written from."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from ai_edge_litert import interpreter as litert

from npubench.models.runtime import Array
from npubench.models.tflite.encoding import Encoding

Kernels = Literal["reference", "builtin", "xnnpack"]

_RESOLVERS = {
    "reference": litert.OpResolverType.BUILTIN_REF,
    # By default XNNPACK takes what it can, and its nodes would pass for another delegate's.
    "builtin": litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": litert.OpResolverType.BUILTIN,
}


class Interpreter:
    def __init__(
        self,
        model: Path | bytes,
        kernels: Kernels,
        *,
        threads: int = 1,
        delegates: Sequence[Any] = (),
        keep_tensors: bool = False,
    ) -> None:
        self.native = litert.Interpreter(
            model_content=model if isinstance(model, bytes) else model.read_bytes(),
            num_threads=threads,
            experimental_op_resolver_type=_RESOLVERS[kernels],
            experimental_delegates=list(delegates),
            experimental_preserve_all_tensors=keep_tensors,
        )
        self.native.allocate_tensors()
        self._inputs = [_port(detail) for detail in self.native.get_input_details()]
        self._outputs = [_port(detail) for detail in self.native.get_output_details()]

    def taken(self, arrays: Iterable[Array]) -> list[Array]:
        """A model's inputs in the file's types. A caller does this outside the timed run."""
        return [
            encoding.encode(array) if array.dtype.kind == "f" else _signed_as(array, encoding.dtype)
            for (_, encoding), array in zip(self._inputs, arrays, strict=True)
        ]

    def given(self, arrays: Iterable[Array], dtypes: Iterable[str]) -> list[Array]:
        """The file's outputs in a model's types."""
        return [
            encoding.decode(array) if "float" in dtype else _signed_as(array, dtype)
            for (_, encoding), array, dtype in zip(self._outputs, arrays, dtypes, strict=True)
        ]

    def put(self, arrays: Iterable[Array]) -> None:
        for (index, _), array in zip(self._inputs, arrays, strict=True):
            self.native.set_tensor(index, array)

    def run(self, arrays: Iterable[Array]) -> list[Array]:
        self.put(arrays)
        self.native.invoke()
        return [self.native.get_tensor(index) for index, _ in self._outputs]

    def answer(self, arrays: Iterable[Array], dtypes: Iterable[str]) -> list[Array]:
        """From a model's inputs to its outputs, whatever earlier runs left in its variables."""
        self.native.reset_all_variables()
        return self.given(self.run(self.taken(arrays)), dtypes)


def _port(detail: dict[str, Any]) -> tuple[int, Encoding]:
    dtype = np.dtype(detail["dtype"])
    scale, zero = detail["quantization"] if dtype.kind in "iu" else (0.0, 0)
    return detail["index"], Encoding(dtype.name, scale, zero)


def _signed_as(array: Array, dtype: str) -> Array:
    """Between unsigned integers and the signed ones that are half their range lower."""
    if array.dtype == dtype:
        return array
    shift = np.iinfo(dtype).min - np.iinfo(array.dtype).min
    return np.asarray(array.astype(np.int32) + shift, dtype)
