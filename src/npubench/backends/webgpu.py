"""Any GPU through the WebGPU plugin: Vulkan, Direct3D 12 or Metal."""

from dataclasses import replace

from npubench.backends.options import Modes, Options, Rule, one_of, refused, switch
from npubench.backends.providers import known
from npubench.backends.providers.base import GPU, Request, provider_backend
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


def request(target: Target) -> Request:
    preference = target.options.get(_PREFERENCE, _MODES[0]).replace("_", "-")
    return Request(provider=known.WEBGPU.name, options={**target.options, _PREFERENCE: preference})


BACKEND = provider_backend(
    request,
    name="webgpu",
    packages=("onnxruntime", "onnxruntime-ep-webgpu"),
    hardware=replace(GPU, stand_in="a software adapter"),
    # A mode may pick another GPU, so each has a check of its own.
    modes=Modes(
        _MODES, parse=lambda m: choose("mode", m.replace("-", "_"), _MODES), option=_PREFERENCE
    ),
    options=Options(
        _OPTIONS,
        tuned={"preferredLayout": ("NCHW",)},
        short_names={"preferredLayout": "layout", "enableGraphCapture": "graph"},
        probed=(),
    ),
)
