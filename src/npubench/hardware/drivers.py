"""The NPUs and GPUs that the operating system has a driver for, whether or not a backend does."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from npubench.hardware.sysfs import text

_WINDOWS_CLASSES = {
    "NPU": "{f01a9d53-3ff6-48d2-9f97-c8a7004be10c}",
    "GPU": "{4d36e968-e325-11ce-bfc1-08002be10318}",
}
_LINUX_CLASSES = {"NPU": "class/accel/accel*", "GPU": "class/drm/renderD*"}


@dataclass(frozen=True)
class Driver:
    kind: str
    name: str
    version: str | None


def system_drivers(sysfs: Path = Path("/sys")) -> list[Driver]:
    return list(dict.fromkeys([*_in_registry(), *_in_sysfs(sysfs)]))


def _in_sysfs(root: Path) -> Iterator[Driver]:
    for kind, pattern in _LINUX_CLASSES.items():
        for link in sorted(root.glob(f"{pattern}/device/driver")):
            # A driver that came with the kernel has no version of its own.
            yield Driver(kind, link.resolve().name, text(link / "module" / "version") or None)
    # Qualcomm's NPU is reached by remote calls, and has no class of its own.
    if (root / "class" / "misc" / "fastrpc-cdsp").exists():
        yield Driver("NPU", "fastrpc", None)


def _in_registry() -> list[Driver]:
    drivers: list[Driver] = []
    if sys.platform == "win32":
        import winreg

        for kind, guid in _WINDOWS_CLASSES.items():
            path = rf"SYSTEM\CurrentControlSet\Control\Class\{guid}"
            with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as group:
                for index in range(winreg.QueryInfoKey(group)[0]):
                    # Some of the keys are no device, and some may not be read.
                    with (
                        suppress(OSError),
                        winreg.OpenKey(group, winreg.EnumKey(group, index)) as k,
                    ):
                        name = winreg.QueryValueEx(k, "DriverDesc")[0]
                        version = winreg.QueryValueEx(k, "DriverVersion")[0]
                        drivers.append(Driver(kind, name, version))
    return drivers
