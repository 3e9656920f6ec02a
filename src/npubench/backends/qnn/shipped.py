"""Finds Qualcomm's NPU, and tells a real one from the emulator. It runs without npubench."""

import ctypes
import functools
import hashlib
import os
import platform
import re
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import onnxruntime_qnn as qnn

HERE = Path(__file__).resolve().parent
# Only a chip makes remote calls and has vector threads.
_OF_A_CHIP = rb",[1-9]\d*,.*,(RPC \(execute\) time|Number of HVX threads used)"


def set_up(
    options: ort.SessionOptions, settings: Mapping[str, str], for_emulator: Mapping[str, str]
) -> str:
    """Returns why the NPU is no real one, or "" if it is."""
    real = is_real()
    # A real chip describes itself. Only the emulator must be told which one it stands for.
    chip = for_emulator if real is False else {}
    add_npu(options, {**chip, **settings})
    if real is None:
        return "QNN wrote no profile, so this may be its emulator and not an NPU."
    return "" if real else "This is Qualcomm's emulator, and not an NPU."


def add_npu(options: ort.SessionOptions, settings: Mapping[str, str]) -> None:
    """Naming the provider in `providers=[...]` instead would run on the CPU."""
    settings = {"backend_path": qnn.get_qnn_htp_path(), **settings}
    prefer_folder_of(settings["backend_path"])
    options.add_provider_for_devices(devices(), in_ascii(settings))


def prefer_folder_of(library: str) -> None:
    """Have the NPU load the code that was made for this library.

    Otherwise Windows may take the driver's older QNN, and a board whatever its shell names. Call it
    before the process's first session, which loads that code.
    """
    folders = [
        _short(str(Path(library).parent)),
        *os.environ.get("ADSP_LIBRARY_PATH", "").split(";"),
    ]
    os.environ["ADSP_LIBRARY_PATH"] = ";".join(dict.fromkeys(filter(None, folders)))


def in_ascii(settings: Mapping[str, str]) -> dict[str, str]:
    """On Windows, the plugin finds no path with other letters, such as a user's name may have."""
    return {name: _short(value) for name, value in settings.items()}


def _short(path: str) -> str:
    """With the 8.3 names that Windows keeps on its own drive. The file need not exist yet."""
    if sys.platform != "win32" or path.isascii():
        return path
    if Path(path).name.isascii():
        return str(Path(_short(str(Path(path).parent)), Path(path).name))
    short = ctypes.create_unicode_buffer(32_768)
    ctypes.windll.kernel32.GetShortPathNameW(path, short, len(short))
    if not short.value or not short.value.isascii():
        raise RuntimeError(
            "Qualcomm's plugin takes only ASCII paths, and this drive keeps no short names. Move "
            "the project and its environment to a folder with only English letters in its path"
        )
    return short.value


def require_match(made_for: Mapping[str, str]) -> None:
    """The runtime may accept a context for another chip or version, and say nothing."""
    for what, version in versions(HERE).items():
        if version != made_for[what]:
            raise RuntimeError(f"it was made with {what} {made_for[what]}, and this is {version}.")
    # The emulator runs any chip's context.
    if is_real() is not False and not re.search(made_for["processor"], processor()):
        raise RuntimeError(f"it was made for the {made_for['chip']}, and this is {processor()}.")


def versions(folder: Path) -> dict[str, str]:
    """Of the runtime, of the model's files, and of the context that was compiled from them."""
    by_name = {"onnxruntime": ort.__version__, "onnxruntime-qnn": qnn.__version__}
    for name in ("model.onnx", "weights.bin", "context.onnx"):
        by_name[name] = "missing"
        with suppress(FileNotFoundError), (folder / name).open("rb") as file:
            by_name[name] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return by_name


def devices() -> list[Any]:
    name = qnn.get_ep_name()
    # A second registration fails, and another model or the application may have made the first.
    if all(device.ep_name != name for device in ort.get_ep_devices()):
        ort.register_execution_provider_library(name, qnn.get_library_path())
    listed = [device for device in ort.get_ep_devices() if device.ep_name == name]
    if not listed:
        raise RuntimeError("The QNN plugin finds no device. Install the NPU's driver.")
    return [device for device in listed if device.device.type.name == "NPU"] or listed[:1]


@functools.cache
def is_real() -> bool | None:
    """From the profile of a tiny model, or None if there is none.

    Neither the device's type nor Python's architecture can tell: x64 Python drives a real NPU.
    """
    # On Windows, the runtime may still hold the profile open.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        file, options = Path(folder, "profile.csv"), ort.SessionOptions()
        profiling = {"profiling_level": "detailed", "profiling_file_path": str(file)}
        add_npu(options, {"offload_graph_io_quantization": "0", **profiling})
        session = ort.InferenceSession(str(HERE / "probe.onnx"), options, enable_fallback=0)
        session.run(None, {"x": np.zeros((1, 8), np.uint8)})
        del session
        return shows_a_chip(file.read_bytes() if file.exists() else b"")


def shows_a_chip(profile: bytes) -> bool | None:
    return bool(re.search(_OF_A_CHIP, profile)) if b"(execute" in profile else None


def processor() -> str:
    if sys.platform == "win32":
        import winreg

        # platform.processor() gives a family number here, and x64's under emulation.
        path = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    for file, pattern in (
        ("/sys/devices/soc0/machine", r"(.+)"),
        ("/proc/cpuinfo", r"model name\s*: (.+)"),
    ):
        with suppress(OSError):
            if match := re.search(pattern, Path(file).read_text("utf-8", "replace")):
                return match[1].strip()
    return platform.processor() or platform.machine()
