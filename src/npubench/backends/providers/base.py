"""A backend that is an ONNX Runtime provider. A subclass says which, and checks its options."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from npubench.backends.backend import Backend, Examination, Runner
from npubench.backends.providers.request import Request
from npubench.errors import InputError, choose
from npubench.specs import Target
from npubench.store.records import Probe

if TYPE_CHECKING:
    from npubench.models.graph.view import Graph
    from npubench.models.runtime import Feed


class ProviderBackend(Backend):
    stand_in_yields: bool = True
    name: str
    default_modes: Sequence[str] = ("default",)
    tuned_modes: Sequence[str] = default_modes

    @abstractmethod
    def validate_options(self, options: Mapping[str, str]) -> dict[str, str]:
        """Raises InputError."""

    @abstractmethod
    def request(self, target: Target) -> Request: ...

    def accelerator(self, target: Target) -> str | None:
        return "GPU"

    def validate(self, chip: str | None, options: Mapping[str, str]) -> Target:
        if chip is not None:
            raise InputError(f"the {self.name} backend uses this machine's device; remove `chip`.")
        return Target(backend=self.name, options=self.validate_options(options))

    def validate_mode(self, mode: str) -> str:
        return choose("mode", mode, self.default_modes)

    def probe(self, target: Target, scratch: Path) -> Probe:
        from npubench.backends.providers.probe import probe

        return probe(self.request(target), scratch)

    def examine(self, target: Target, model: Path, graph: Graph, scratch: Path) -> Examination:
        from npubench.backends.providers.examine import ProviderExamination

        return ProviderExamination(self.request(target), target, model, graph, scratch)

    def load(self, target: Target, mode: str, model: Path, feed: Feed) -> Runner:
        from npubench.backends.providers.session import load

        return load(self.request(target), target, model, feed)

    def program(self, target: Target, mode: str) -> str:
        from npubench.backends.providers.program import program

        return program(self.request(target))
