"""Inputs and outputs that stay in a GPU's memory, and runs that have ended when they return."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime as ort

from npubench.backends.backend import Call
from npubench.models.runtime import Array, Feed

_GRAPH_ID, _NO_CAPTURE = "gpu_graph_id", -1


def off_host(memory: Any) -> bool:
    return bool(memory.name != "Cpu" and memory.device_mem_type == ort.OrtDeviceMemoryType.DEFAULT)


class DeviceBuffers:
    """Makes sets of buffers for one session."""

    def __init__(
        self, session: ort.InferenceSession, memory: str, captures: bool, once: bool = False
    ) -> None:
        self.session, self.memory, self.captures = session, memory, captures
        # Neither a captured graph nor WebGPU's queue may be used by two threads at once.
        alone = captures or memory == "webgpu"
        self.lock = threading.Lock() if alone else contextlib.nullcontext()
        self._graph_ids = itertools.count(1)
        self._once = captures and once
        self._only: Bound | None = None

    def bind(self, feed: Feed) -> "Bound":
        # The one recording reads and writes the first set, so a second would get stale answers.
        if self._only:
            self._only.exchange(feed)
            return self._only
        with self.lock:
            bound = Bound(self, feed, next(self._graph_ids))
        self._only = bound if self._once else None
        return bound

    def copying(self, feed: Feed) -> Call:
        if not self.captures:

            def run() -> object:
                with self.lock:
                    return self.session.run(None, dict(feed))

            return run
        # A captured graph reads and writes fixed addresses, so the copies are ours to make.
        bound = functools.cache(lambda: self.bind(feed))
        return lambda: bound().exchange(feed)


class Bound:
    def __init__(self, owner: DeviceBuffers, feed: Feed, graph_id: int) -> None:
        self._session = session = owner.session
        self._lock = owner.lock
        self._binding = binding = session.io_binding()
        self._inputs = {}
        # Each port is where its operator runs, so that a fallback adds no needless transfer.
        for port, memory in zip(
            session.get_inputs(), session.get_input_memory_infos(), strict=True
        ):
            array = feed[port.name]
            if off_host(memory):
                value = session.create_ortvalue_from_shape_and_type(
                    array.shape, array.dtype.type, owner.memory, memory.device_id
                )
                value.update_inplace(array)
            else:
                value = ort.OrtValue.ortvalue_from_numpy(array.copy())
            binding.bind_ortvalue_input(port.name, value)
            self._inputs[port.name] = value
        outputs = [port.name for port in session.get_outputs()]
        for name, memory in zip(outputs, session.get_output_memory_infos(), strict=True):
            binding.bind_output(name, owner.memory if off_host(memory) else "cpu", memory.device_id)
        webgpu = owner.memory == "webgpu"
        self._wait = _read_back(session) if webgpu else binding.synchronize_outputs
        self._options = ort.RunOptions()
        if owner.captures:
            # A capture needs the output buffers beforehand, and only a run knows their shapes.
            session.run_with_iobinding(binding, _for_graph(_NO_CAPTURE))
            for name, value in zip(outputs, binding.get_outputs(), strict=True):
                binding.bind_ortvalue_output(name, value)
            self._options = _for_graph(graph_id)
        self._wait()

    def run(self) -> None:
        with self._lock:
            self._session.run_with_iobinding(self._binding, self._options)
            self._wait()

    def outputs(self) -> list[Array]:
        with self._lock:
            return list(self._binding.copy_outputs_to_cpu())

    def exchange(self, feed: Feed) -> list[Array]:
        """One run on new inputs, through the same buffers."""
        with self._lock:
            for name, value in self._inputs.items():
                value.update_inplace(feed[name])
            self._binding.synchronize_inputs()
            self._session.run_with_iobinding(self._binding, self._options)
            return list(self._binding.copy_outputs_to_cpu())


def _for_graph(number: int) -> ort.RunOptions:
    options = ort.RunOptions()
    options.add_run_config_entry(_GRAPH_ID, str(number))
    return options


def _read_back(session: ort.InferenceSession) -> Callable[[], None]:
    """WebGPU's `synchronize_outputs` returns at once. A read waits for all that is before it."""
    there = session.create_ortvalue_from_shape_and_type([4], np.float32, "webgpu")
    here = ort.OrtValue.ortvalue_from_numpy(np.zeros(4, np.float32))
    return functools.partial(ort.copy_tensors, [there], [here])
