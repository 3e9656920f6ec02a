"""What a sentence calls a workload, a scheme and a device. Tables keep the study's identifiers."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

import pandas as pd

from npubench.analysis.words import capitalized, missing
from npubench.backends.catalog import BACKENDS, CHIPS
from npubench.config.scenarios import BACK_TO_BACK, PHASES
from npubench.models.schemes.catalog import bits, quantizes, scheme_of
from npubench.models.workloads.catalog import WORKLOADS
from npubench.specs import Cell, Device, WorkloadSpec
from npubench.store.labels import spelled
from npubench.store.results import Study

_THREADS = {"single": "one thread", "all": "all cores"}


def chip_title(chip: Any) -> str:
    return CHIPS[chip].title if chip in CHIPS else "NPU"


def imported_title(workload: str) -> str:
    return WORKLOADS[workload].title if workload in WORKLOADS else workload


class Names:
    """A `row` is of any frame that has the columns `label`, `scheme` and `device`."""

    def __init__(self, study: Study) -> None:
        cells = [result.cell for result in study.results]
        self._specs = {study.labels.workload(cell): cell.workload for cell in cells}
        self._settings = {study.labels.workload(c): study.labels.settings(c) for c in cells}
        self._titles = _distinct({spec.name: _title(spec) for spec in self._specs.values()})
        self._cells = {cell.scheme: cell for cell in cells}
        swept = [cell for i, cell in enumerate(cells) if i not in study.ladder_only] or cells
        self._devices = _nouns(cell.device for cell in cells)
        # A ladder's other settings don't make the study's main devices need longer names.
        self._devices |= _nouns(cell.device for cell in swept)
        self._cpus = {cell.device.name for cell in cells if not cell.device.accelerator}

    def title(self, label: str) -> str:
        """The workload without its settings."""
        return self._titles[self._specs[label].name]

    def opening(self, label: str, text: str) -> str:
        """A sentence that starts with this workload. A user's own name keeps its letter case."""
        spec = self._specs[label]
        return capitalized(text) if _is_ours(spec) and self.title(label) != spec.name else text

    def workload(self, label: str) -> str:
        rewrites = "+".join(self._specs[label].rewrites)
        others = {key: value for key, value in self._settings[label].items() if key != "rewrites"}
        settings = " ".join(spelled(others))
        text = f"{self.title(label)} with {settings}" if settings else self.title(label)
        return f"{text} after {rewrites}" if rewrites else text

    def tag(self, label: str, bare: Container[str] = ()) -> str:
        """For a figure's row: the label, but with a short name for a model from the hub."""
        spec = self._specs[label]
        name = self.title(label) if spec.revision else spec.name
        return f"{name} {self.settings(label, bare)}".strip()

    def model(self, row: Any) -> str:
        return self.workload(row.label) if row.scheme == "as_is" else self.model_in_full(row)

    def model_in_full(self, row: Any) -> str:
        """With its scheme even if that converts nothing, to tell it from the other schemes."""
        return f"{self.workload(row.label)} {self.scheme(row)}"

    def scheme(self, row: Any) -> str:
        return "without conversion" if row.scheme == "as_is" else f"in {row.scheme}"

    def explained_scheme(self, row: Any) -> str:
        """For a reader who has not met the scheme's name."""
        formats = _formats(self._cells[row.scheme])
        return f"{formats} ({row.scheme})" if formats else self.scheme(row)

    def device(self, name: str, article: str = "the") -> str:
        return f"{article} {self._devices[name]}"

    def place(self, row: Any) -> str:
        """The device, with its mode and scenario."""
        # A Series has a method of that name.
        mode = row["mode"] if isinstance(row, pd.Series) else row.mode
        text, way = self.device(row.device), row.scenario
        if row.device in self._cpus and mode in _THREADS:
            text = f"{_THREADS[mode]} of {text}"
        elif mode in _THREADS:
            text += f" with {_THREADS[mode]}"
        elif not missing(mode) and mode != "default":
            text += f" in {mode} mode"
        usual = missing(way) or way in (BACK_TO_BACK, *PHASES)
        return text if usual else f"{text} (scenario {way})"

    def check(self, row: Any) -> str:
        return f"{self.model(row)} on {self.device(row.device)}"

    def cell(self, row: Any) -> str:
        return f"{self.model(row)} on {self.place(row)}"

    def settings(self, label: str, bare: Container[str] = ()) -> str:
        return " ".join(spelled(self._settings[label], bare))


def _title(spec: WorkloadSpec) -> str:
    if spec.revision:
        # From the hub: owner/repo, and for an ONNX model the path of its file.
        repository, *path = spec.name.split("/")[1:] or [spec.name]
        return path[-1] if path and PurePosixPath(path[-1]).stem != "model" else repository
    return WORKLOADS[spec.name].title if _is_ours(spec) else spec.name


def _is_ours(spec: WorkloadSpec) -> bool:
    return spec.file is None and spec.name in WORKLOADS


def _distinct(titles: Mapping[str, str]) -> dict[str, str]:
    """A title that two workloads share gives way to their full names."""
    uses = Counter(titles.values())
    return {name: title if uses[title] == 1 else name for name, title in titles.items()}


def _nouns(used: Iterable[Device]) -> dict[str, str]:
    """Each device's kind, and then as much as tells it from the others of that kind."""
    devices = {device.name: device for device in used}

    def noun(device: Device) -> str:
        kind = device.kind
        alike = [other for other in devices.values() if other.kind == kind]
        chip = device.target.chip
        if len(alike) == 1:
            return kind
        if chip in CHIPS and [other.target.chip for other in alike].count(chip) == 1:
            return f"{kind} of the {chip_title(chip)}"
        if {other.family for other in alike} == {device.family} and device.family:
            backend = BACKENDS.get(device.target.backend)
            phrases = backend.options.phrases if backend else {}
            words = device.settings.split()
            joiner = " and " if phrases.keys() & words else " "
            settings = joiner.join(phrases.get(word, word) for word in words)
            return f"{kind} with {settings}" if settings else kind
        return f'{kind} "{device.name}"'

    return {name: noun(device) for name, device in devices.items()}


def _formats(cell: Cell) -> str:
    scheme = scheme_of(cell)
    if scheme.activations == "as_is":
        return ""
    if scheme.wider or scheme.keep_float:
        return "in mixed precision"
    if not quantizes(scheme):
        return f"in {bits(scheme.activations)}-bit floats"
    if scheme.activations in ("fp32", "dynamic"):
        return f"with {bits(scheme.weights)}-bit weights"
    if bits(scheme.activations) == bits(scheme.weights):
        edges = "throughout" if scheme.edges == "integer" else "with float inputs and outputs"
        return f"in {bits(scheme.weights)}-bit integers {edges}"
    return f"with {bits(scheme.activations)}-bit activations and {bits(scheme.weights)}-bit weights"
