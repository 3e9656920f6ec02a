"""Inputs and outputs in memory that the CPU and the NPU share. The NPU copies any others."""

import ctypes
import functools
from typing import Any

import numpy as np
import onnxruntime as ort

from npubench.models.runtime import Array, Feed


class SharedBuffers:
    """One set of them, for a session that was opened with the shared allocator."""

    def __init__(self, session: ort.InferenceSession, device: Any, feed: Feed) -> None:
        memory = _memory_of(device)
        self._binding = binding = session.io_binding()
        for name, array in feed.items():
            value = _like(array, session, memory)
            value.update_inplace(array)
            binding.bind_ortvalue_input(name, value)
        for port in session.get_outputs():
            name = port.type.removeprefix("tensor(").removesuffix(")")
            empty = np.empty(port.shape, "float32" if name == "float" else name)
            binding.bind_ortvalue_output(port.name, _like(empty, session, memory))
        self.run = functools.partial(session.run_with_iobinding, binding)

    def outputs(self) -> list[Array]:
        return [value.numpy() for value in self._binding.get_outputs()]


def shared_like(
    session: ort.InferenceSession, device: Any, array: Array
) -> tuple[ort.OrtValue, Array]:
    """As `Runner.shared_like`. The view is good for as long as the value lives."""
    value = _like(array, session, _memory_of(device))
    data = (ctypes.c_byte * array.nbytes).from_address(value.data_ptr())
    return value, np.frombuffer(memoryview(data), array.dtype).reshape(array.shape)


def _memory_of(device: Any) -> Any:
    if (memory := device.memory_info(ort.OrtDeviceMemoryType.HOST_ACCESSIBLE)) is None:
        raise RuntimeError("the plugin offers no shared memory")
    return memory


def _like(array: Array, session: ort.InferenceSession, memory: Any) -> ort.OrtValue:
    # The plugin's allocator belongs to the session, whose public methods can't name this memory.
    native = ort.capi.onnxruntime_pybind11_state.OrtDevice
    place = native(
        native.cpu(), int(memory.device_mem_type), memory.device_vendor_id, memory.device_id
    )
    return ort.OrtValue(
        session._sess.create_ortvalue_from_shape_and_type(array.shape, array.dtype.type, place)
    )
