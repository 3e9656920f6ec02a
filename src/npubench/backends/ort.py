"""Any other ONNX Runtime provider or plugin, by its name or its library."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

from npubench.backends.options import library
from npubench.backends.providers import installed, known
from npubench.backends.providers.base import HARDWARE, ProviderBackend, Request
from npubench.errors import CellError, InputError, choose
from npubench.specs import Target
from npubench.store.keys import file_sha256

# Our own options. All others go to the runtime as they are.
_PROVIDER, _LIBRARY, _HARDWARE = "provider", "library", "hardware"
# A library has no package whose version would tell the store that it has changed.
_DIGEST, _DIGEST_LENGTH = "library_sha256", 12
# These have backends of their own, or compute nothing on this machine.
_NOT_SURVEYED = (known.CUDA.name, known.WEBGPU.name, known.QNN.name, "Azure")


class Ort(ProviderBackend):
    name = "ort"
    driver_kinds = ("NPU", "GPU")
    stand_in = "the CPU in place of a device"
    precompiled_by = None

    @functools.cached_property
    def packages(self) -> Sequence[str]:  # type: ignore[override]
        return installed.distributions("onnxruntime") or ["onnxruntime"]

    def accelerator(self, target: Target) -> str | None:
        request = self.request(target)
        if request.provider == known.CPU.name:
            return None
        return (
            request.hardware if request.hardware in ("NPU", "GPU") else request.provider or "plugin"
        )

    def validate_options(self, options: Mapping[str, str]) -> dict[str, str]:
        checked = {name: value for name, value in options.items() if name != _DIGEST}
        if not any(checked.get(name, "").strip() for name in (_PROVIDER, _LIBRARY)):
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
        if _LIBRARY in checked:
            checked[_LIBRARY] = library(_LIBRARY, checked[_LIBRARY])
            if (file := Path(checked[_LIBRARY])).is_file():
                checked[_DIGEST] = _digest(file, file.stat().st_mtime_ns)
        return checked

    def completed(self, target: Target) -> Target:
        # Core ML's default format, the older one, takes no fp16 model.
        core_ml = self.request(target).provider == known.CORE_ML.name
        return target.with_defaults({"ModelFormat": "MLProgram"} if core_ml else {})

    def require_unchanged(self, target: Target) -> None:
        if _DIGEST not in target.options:
            return
        file = Path(target.options[_LIBRARY])
        # A missing library has a message of its own, when it is loaded.
        if file.is_file() and file_sha256(file)[:_DIGEST_LENGTH] != target.options[_DIGEST]:
            raise CellError(
                "failed",
                f"The library {file.name} is not the one that the study was planned with. Run "
                "the study again. With `ssh`, the file at that path must be the same on both "
                "machines, or only on the device's.",
                transient=True,
            )

    def request(self, target: Target) -> Request:
        options = {name: value for name, value in target.options.items() if name != _DIGEST}
        return Request(
            provider=options.pop(_PROVIDER, None),
            library=options.pop(_LIBRARY, None),
            hardware=options.pop(_HARDWARE, None),
            options=options,
        )

    def survey(self) -> Sequence[Mapping[str, str]]:
        from npubench.backends.providers.discovery import offered

        found = [
            {_PROVIDER: provider} | ({_HARDWARE: hardware} if hardware else {})
            for provider, hardware in offered(but=_NOT_SURVEYED)
        ]
        # The CPU's provider shows that this backend works, where there is no other to show it.
        others = [options for options in found if options[_PROVIDER] != known.CPU.name]
        return others or found


@functools.cache
def _digest(file: Path, _changed_ns: int) -> str:
    try:
        return file_sha256(file)[:_DIGEST_LENGTH]
    except OSError as error:
        raise InputError(f"the library {file.name} can't be read: {error.strerror}.") from error
