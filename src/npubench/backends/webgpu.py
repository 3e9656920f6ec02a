"""Any GPU through the WebGPU plugin: Vulkan, Direct3D 12 or Metal."""

from collections.abc import Mapping, Sequence

from npubench.backends.options import Rule, one_of, refused, switch, validate_options
from npubench.backends.providers import known
from npubench.backends.providers.base import ProviderBackend
from npubench.backends.providers.request import Request
from npubench.errors import choose
from npubench.specs import Target

_MODES = ("high_performance", "low_power")
_PREFERENCE = "powerPreference"
_OPTIONS: dict[str, Rule] = {
    "preferredLayout": one_of("NHWC", "NCHW"),
    "enableGraphCapture": switch,
    "enableInt64": switch,
    "validationMode": one_of("disabled", "wgpuOnly", "basic", "full"),
    "storageBufferCacheMode": one_of("disabled", "lazyRelease", "simple", "bucket"),
    _PREFERENCE: refused("list high_performance or low_power under `modes`."),
}
_SHORT_NAMES = {"preferredLayout": "layout", "enableGraphCapture": "graph"}
_TUNED = {"preferredLayout": ("NCHW",)}


class WebGpu(ProviderBackend):
    name = "webgpu"
    packages: Sequence[str] = ("onnxruntime", "onnxruntime-ep-webgpu")
    default_modes: Sequence[str] = _MODES[:1]
    # A mode may pick another GPU, so each has a check of its own.
    mode_option: str | None = _PREFERENCE
    stand_in: str = "a software adapter"
    short_names: Mapping[str, str] = _SHORT_NAMES
    tuned_modes: Sequence[str] = default_modes
    tuned_options: Mapping[str, Sequence[str]] = _TUNED

    def validate_options(self, options: Mapping[str, str]) -> dict[str, str]:
        return validate_options(options, _OPTIONS)

    def validate_mode(self, mode: str) -> str:
        return choose("mode", mode.replace("-", "_"), _MODES)

    def probed_as(self, target: Target) -> Target:
        return Target(backend=self.name)

    def request(self, target: Target) -> Request:
        preference = target.options.get(_PREFERENCE, _MODES[0]).replace("_", "-")
        options = {**target.options, _PREFERENCE: preference}
        return Request(provider=known.WEBGPU.name, options=options)
