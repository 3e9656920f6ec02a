"""Say what machine and what packages a worker has."""

import importlib.util
import platform
from collections.abc import Iterator, Sequence

from npubench.backends.catalog import BACKENDS
from npubench.errors import CellError
from npubench.hardware import drivers, machine
from npubench.store.records import Site

_NEEDED = ("numpy", "onnx", "onnx_shape_inference", "onnxruntime")


def site(backends: Sequence[str]) -> Site:
    return Site(
        described=machine.describe(),
        node=platform.node(),
        python=platform.python_version(),
        packages={
            name: {package: machine.version(package) for package in BACKENDS[name].traits.packages}
            for name in backends
        },
        drivers={name: _driver_versions(BACKENDS[name].hardware.driver_kinds) for name in backends},
    )


def _driver_versions(kinds: Sequence[str]) -> dict[str, str]:
    """A driver with no version came with the kernel, whose release describes the machine."""
    return {
        f"{driver.name} driver": driver.version
        for driver in (drivers.system_drivers() if kinds else ())
        if driver.kind in kinds and driver.version
    }


def describe_site(backends: Sequence[str]) -> Iterator[Site]:
    if absent := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
        raise CellError(
            "unavailable",
            f"The device's Python lacks {', '.join(absent)}. Install envs/worker.txt in it.",
        )
    # `doctor` asks about all at once, and a plugin that is absent must not hide the others.
    if not (present := [name for name in backends if name in BACKENDS]):
        raise not_installed(backends[0])
    yield site(present)


def not_installed(backend: str) -> CellError:
    return CellError("unavailable", f"Install the backend {backend} in the device's Python too.")
