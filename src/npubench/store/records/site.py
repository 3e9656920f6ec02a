"""What planning finds out about a host and its devices."""

from dataclasses import dataclass, field, replace

from npubench.specs import Target
from npubench.store.records.record import Record


@dataclass(frozen=True, kw_only=True)
class Site(Record):
    """A host as its workers see it."""

    described: dict[str, str | int] = field(default_factory=dict)
    node: str = ""
    python: str = ""
    # For each backend, the version of each of its packages.
    packages: dict[str, dict[str, str | None]] = field(default_factory=dict)
    # Likewise of the system's drivers for its hardware.
    drivers: dict[str, dict[str, str]] = field(default_factory=dict)

    def versions(self, backend: str) -> dict[str, str | None]:
        """All that can change the backend's results."""
        return {**self.packages.get(backend, {}), **self.drivers.get(backend, {})}


@dataclass(frozen=True, kw_only=True)
class Probe(Record):
    """What a backend found on this machine."""

    silicon: bool = False
    chip: str | None = None
    # The devices and drivers that it saw, in words that are safe to publish.
    seen: tuple[str, ...] = ()

    def applied_to(self, target: Target) -> Target:
        """Real hardware is never called what the study asked for, but only what was found."""
        chip = self.chip if self.silicon else self.chip or target.chip
        return replace(target, silicon=self.silicon, chip=chip)
