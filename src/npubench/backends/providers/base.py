"""A backend that is an ONNX Runtime provider. A subclass says which, and checks its options."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from npubench.backends.backend import Backend, Examiner, Loader
from npubench.backends.providers import known
from npubench.specs import Target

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


class ProviderBackend(Backend):
    accelerator_name = "GPU"
    driver_kinds: Sequence[str] = ("GPU",)
    stand_in_yields = True
    tuned_modes = Backend.default_modes

    @abstractmethod
    def request(self, target: Target) -> Request: ...

    def examiner(self) -> Examiner:
        from npubench.backends.providers.examine import ProviderExamination, probe

        return Examiner(probe, ProviderExamination)

    def loader(self) -> Loader:
        from npubench.backends.providers import session

        return session

    def program_files(self, target: Target) -> Mapping[str, bytes]:
        provider, here = self.request(target).provider, Path(__file__).parent
        if provider == known.WEBGPU.name:
            return {"drivers.py": (here / "drivers.py").read_bytes()}
        if provider == known.QNN.name:
            return {"npu.py": (here.parent / "qnn" / "shipped.py").read_bytes()}
        return {}
