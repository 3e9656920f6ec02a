"""Facts about the machine that this process runs on."""

import functools
import hashlib
import os
import platform
import re
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from npubench.hardware import sysfs
from npubench.store.records import Machine


def processor() -> str:
    if sys.platform == "win32":
        import winreg

        # platform.processor() gives a family number here, and x64's under emulation.
        path = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    # Arm boards name their chip in the first file, and not in the second.
    for file, pattern in (
        ("/sys/devices/soc0/machine", r"(.+)"),
        ("/proc/cpuinfo", r"model name\s*: (.+)"),
    ):
        if match := re.search(pattern, sysfs.text(Path(file))):
            return match[1].strip()
    return platform.processor() or platform.machine()


def python_is_emulated() -> bool:
    """Whether this is an x86 Python on a Windows ARM64 machine, whatever it claims to run on."""
    x86 = sysconfig.get_platform() in ("win-amd64", "win32")
    names = f"{processor()} {os.environ.get('PROCESSOR_IDENTIFIER', '')}"
    return x86 and re.search(r"Snapdragon|Qualcomm|\bARMv\d", names) is not None


def usable_cores() -> int:
    """Physical cores, or fewer where this process may use only some."""
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if sys.platform == "darwin":
        return cores
    return min(cores, len(psutil.Process().cpu_affinity()))


def describe() -> dict[str, Any]:
    """What a reader needs to know of the machine, and nothing private."""
    return {
        "processor": processor(),
        "cores": usable_cores(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.release()}",
        "python_platform": sysconfig.get_platform(),
    }


@functools.cache
def identity() -> Machine:
    facts = {name: value for name, value in describe().items() if name != "python_platform"}
    tag = hashlib.sha256(f"{platform.node()} {facts['processor']}".encode()).hexdigest()[:4]
    return Machine(tag=tag, host=platform.node(), **facts)


@functools.cache
def version(package: str) -> str | None:
    # Imported here, because the import is slow and most workers don't need it.
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
