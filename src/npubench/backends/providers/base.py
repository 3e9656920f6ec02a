"""What makes an ONNX Runtime provider a backend. Each says which provider a target asks for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from npubench.backends.backend import Backend, Hardware, Shipping
from npubench.function import Function
from npubench.specs import Target

GPU = Hardware(driver_kinds=("GPU",), driver_may_appear=True)
# In the order in which a plugin's devices are preferred.
HARDWARE = ("NPU", "GPU", "CPU")
_SESSION_PREFIXES = ("session.", "optimization.", "ep.")


@dataclass(frozen=True, kw_only=True)
class Request:
    # One of the two is enough.
    provider: str | None = None
    library: str | None = None
    hardware: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)

    @property
    def entries(self) -> dict[str, str]:
        """The options that are the session's."""
        return {k: v for k, v in self.options.items() if k.startswith(_SESSION_PREFIXES)}

    @property
    def settings(self) -> dict[str, str]:
        """The options that are the provider's."""
        return {k: v for k, v in self.options.items() if k not in self.entries}

    def is_on(self, option: str | None, default: bool = False) -> bool:
        value = self.options.get(option or "")
        return default if value is None else value.lower() in ("1", "true")


Requester = Callable[[Target], Request]


def provider_backend(request_of: Requester, **declared: Any) -> Backend:
    """It is for a GPU, unless the fields in `declared` say otherwise."""

    def function(name: str) -> Function:
        return Function(f"{__package__}.{name}").given(request_of)

    shared: dict[str, Any] = {
        "accelerator": lambda _: "GPU",
        "probe": function("examine:probe"),
        "examine": function("examine:ProviderExamination"),
        "load": function("session:load"),
        "hardware": GPU,
        "shipping": Shipping(set_up=function("session:program"), files=function("session:files")),
    }
    return Backend(**shared | declared)
