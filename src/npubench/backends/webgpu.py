"""Any GPU through the WebGPU plugin: Vulkan, Direct3D 12 or Metal."""

from collections.abc import Mapping, Sequence

from npubench.backends.options import Rule, one_of, refused, switch
from npubench.backends.providers import known
from npubench.backends.providers.base import ProviderBackend, Request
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


class WebGpu(ProviderBackend):
    name = "webgpu"
    packages = ("onnxruntime", "onnxruntime-ep-webgpu")
    default_modes = tuned_modes = _MODES[:1]
    # A mode may pick another GPU, so each has a check of its own.
    mode_option = _PREFERENCE
    stand_in = "a software adapter"
    option_rules = _OPTIONS
    short_names: Mapping[str, str] = {"preferredLayout": "layout", "enableGraphCapture": "graph"}
    tuned_options: Mapping[str, Sequence[str]] = {"preferredLayout": ("NCHW",)}

    def validate_mode(self, mode: str) -> str:
        return choose("mode", mode.replace("-", "_"), _MODES)

    def probed_as(self, target: Target) -> Target:
        return Target(backend=self.name)

    def request(self, target: Target) -> Request:
        preference = target.options.get(_PREFERENCE, _MODES[0]).replace("_", "-")
        options = {**target.options, _PREFERENCE: preference}
        return Request(provider=known.WEBGPU.name, options=options)
