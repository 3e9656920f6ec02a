"""Any other ONNX Runtime provider or plugin, by its name or its library."""

import functools
from dataclasses import replace
from pathlib import Path

from npubench.backends.backend import Formats
from npubench.backends.options import DIGEST, LIBRARY, Options, library
from npubench.backends.providers import known
from npubench.backends.providers.base import GPU, HARDWARE, Request, provider_backend
from npubench.errors import InputError, choose
from npubench.specs import Target
from npubench.store.keys import file_sha256

# With LIBRARY, our own options. All others go to the runtime as they are.
_PROVIDER, _HARDWARE = "provider", "hardware"
# These have backends of their own, or compute nothing on this machine.
_NOT_SURVEYED = (known.CUDA.name, known.WEBGPU.name, known.QNN.name, "Azure")


def request(target: Target) -> Request:
    options = dict(target.without([DIGEST]).options)
    return Request(
        provider=options.pop(_PROVIDER, None),
        library=options.pop(LIBRARY, None),
        hardware=options.pop(_HARDWARE, None),
        options=options,
    )


def _accelerator(target: Target) -> str | None:
    asked = request(target)
    if asked.provider == known.CPU.name:
        return None
    return asked.hardware if asked.hardware in ("NPU", "GPU") else asked.provider or "plugin"


def _checked(target: Target) -> Target:
    checked = dict(target.without([DIGEST]).options)
    if not any(checked.get(name, "").strip() for name in (_PROVIDER, LIBRARY)):
        raise InputError(
            "the ort backend needs a `provider` or a `library` among its `options` in a study "
            "file, as in `options: {provider: OpenVINO}`."
        )
    if _PROVIDER in checked:
        if Path(checked[_PROVIDER]).suffix.lower() in (".so", ".dll", ".dylib"):
            raise InputError("`provider` takes a name. Give a plugin's path as `library`.")
        checked[_PROVIDER] = known.look_up(checked[_PROVIDER]).name
    if _HARDWARE in checked:
        checked[_HARDWARE] = choose(_HARDWARE, checked[_HARDWARE], HARDWARE)
    if LIBRARY in checked:
        checked[LIBRARY] = library(LIBRARY, checked[LIBRARY])
        if (file := Path(checked[LIBRARY])).is_file():
            checked[DIGEST] = _digest(file, file.stat().st_mtime_ns)
    return replace(target, options=checked)


@functools.cache
def _digest(file: Path, _changed_ns: int) -> str:
    try:
        return file_sha256(file)[:12]
    except OSError as error:
        raise InputError(f"the library {file.name} can't be read: {error.strerror}.") from error


def _completed(target: Target) -> Target:
    # Core ML's default format, the older one, takes no fp16 model.
    core_ml = request(target).provider == known.CORE_ML.name
    return target.with_defaults({"ModelFormat": "MLProgram"} if core_ml else {})


def _survey() -> list[dict[str, str]]:
    from npubench.backends.providers.discovery import offered

    devices = [
        {_PROVIDER: provider} | ({_HARDWARE: hardware} if hardware else {})
        for provider, hardware in offered(but=_NOT_SURVEYED)
    ]
    # The CPU's provider shows that this backend works, where there is no other to show it.
    return [options for options in devices if options[_PROVIDER] != known.CPU.name] or devices


BACKEND = provider_backend(
    request,
    name="ort",
    packages=("onnxruntime*",),
    accelerator=_accelerator,
    hardware=replace(
        GPU, stand_in="the CPU in place of a device", driver_kinds=("NPU", "GPU"), survey=_survey
    ),
    options=Options(None, _checked, complete=_completed),
    takes=Formats(precompiled_by=("*",)),
)
