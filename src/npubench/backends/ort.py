"""Any other ONNX Runtime provider or plugin, by its name or its library."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

from npubench.backends.options import library
from npubench.backends.providers import installed, known
from npubench.backends.providers.base import ProviderBackend
from npubench.backends.providers.request import HARDWARE, Request
from npubench.errors import InputError, choose
from npubench.specs import Target
from npubench.store.keys import file_sha256

# Our own options. All others go to the runtime as they are.
_PROVIDER, _LIBRARY, _HARDWARE = "provider", "library", "hardware"
# A library has no package whose version would tell the store that it has changed.
_DIGEST = "library_sha256"
# These have backends of their own, or compute nothing on this machine.
_NOT_SURVEYED = (known.CUDA.name, known.WEBGPU.name, known.QNN.name, "Azure")


class Ort(ProviderBackend):
    name = "ort"
    stand_in: str = "the CPU in place of a device"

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
        settled = {name: value for name, value in options.items() if name != _DIGEST}
        if not any(settled.get(name, "").strip() for name in (_PROVIDER, _LIBRARY)):
            raise InputError(
                "the ort backend needs a `provider` or a `library` among its `options` in a study "
                "file, as in `options: {provider: OpenVINO}`."
            )
        if _PROVIDER in settled:
            if Path(settled[_PROVIDER]).suffix.lower() in (".so", ".dll", ".dylib"):
                raise InputError("`provider` takes a name. Give a plugin's path as `library`.")
            settled[_PROVIDER] = known.look_up(settled[_PROVIDER]).name
        if _HARDWARE in settled:
            settled[_HARDWARE] = choose(_HARDWARE, settled[_HARDWARE], HARDWARE)
        if _LIBRARY in settled:
            settled[_LIBRARY] = library(_LIBRARY, settled[_LIBRARY])
            if (file := Path(settled[_LIBRARY])).is_file():
                settled[_DIGEST] = _digest(file, file.stat().st_mtime_ns)
        return settled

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
        return file_sha256(file)[:12]
    except OSError as error:
        raise InputError(f"the library {file.name} can't be read: {error.strerror}.") from error
