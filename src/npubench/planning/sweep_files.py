"""Find the models and the data that a sweep names."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from npubench import privacy
from npubench.errors import InputError
from npubench.planning import repositories, sources
from npubench.planning.contents import Contents
from npubench.planning.repositories import Repository
from npubench.planning.sources import Source
from npubench.planning.sweeps import Axes
from npubench.specs import Processor
from npubench.worker.raw.items import is_raw


@dataclass
class Model:
    # For a repository that must be exported, the path is that of its config.
    source: Source
    repository: Repository | None = None
    needs_export: bool = False
    # The rest is set once it is opened.
    processor: Processor | None = None
    contents: Contents = field(default_factory=Contents)


@dataclass(frozen=True)
class Data:
    inputs: tuple[Path, ...]
    calibration: tuple[Path, ...]

    @property
    def raw(self) -> list[Path]:
        return list(filter(is_raw, (*self.inputs, *self.calibration)))


def data_of(axes: Axes) -> Data:
    sides, sweep, beside = [], axes.sweep, axes.document.file
    with axes.at("model"):
        raw = takes_raw(sweep.model or (), sweep.processor, beside)
    for key in ("inputs", "calibration"):
        with axes.at(key):
            patterns = getattr(axes.sweep, key) or ()
            paths = [p for text in patterns for p in sources.find_data(text, beside, raw=raw)]
            if len(set(map(is_raw, paths))) > 1:
                raise InputError("give either arrays or raw data, not both.")
        sides.append(tuple(paths))
    return Data(*sides)


def takes_raw(models: Sequence[str], processor: str | None, beside: Path | None) -> bool:
    """Whether a folder's images, sounds and texts count, if it holds arrays too."""
    return bool(processor) or any(repositories.find(text, beside) for text in models)


def find(axes: Axes, data: Data, *, tflite: bool) -> Iterator[Model]:
    beside = axes.document.file
    for text in axes.sweep.model or ():
        with axes.at("model"):
            if repository := repositories.as_model(text, beside, has_raw_data=bool(data.raw)):
                path = repository.float_model or repository.folder / "config.json"
                source = Source(path, True, repository.name, repository.revision)
                yield Model(source, repository, needs_export=not repository.float_model)
            else:
                yield from map(Model, sources.find_models(text, beside, tflite=tflite))


def names_of(models: Sequence[Model]) -> dict[Path, str]:
    """Folders of one name get as much of their paths as tells them apart."""
    local = {
        m.source.path: m.repository.folder for m in models if m.repository and not m.source.revision
    }
    longer = privacy.shortest_names(local.values())
    names = sources.short_names([model.source for model in models])
    return names | {path: longer[folder] for path, folder in local.items() if "/" in longer[folder]}
