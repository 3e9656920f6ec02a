"""Files from the Hugging Face Hub, as `owner/repo[@revision]/path/in/repo.onnx`."""

import contextlib
import functools
import re
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from npubench.errors import CellError, InputError
from npubench.paths import HUB_PREFIX

# A revision may hold slashes, as a pull request's does.
_REPOSITORY = r"([^/]+/[^/@]+)(?:@(refs/[^/]+/[^/]+|[^/]+))?"
_LISTING_TIMEOUT_S = 10
# Set while nothing may be downloaded.
_MISSING: ContextVar[list[str] | None] = ContextVar("missing", default=None)


class NotCachedError(Exception):
    """A file would have to be downloaded, within `from_cache_only`."""


@contextlib.contextmanager
def from_cache_only() -> Iterator[list[str]]:
    """Use no network. Gives a list that gets the address of each file that the cache lacks."""
    missing: list[str] = []
    token = _MISSING.set(missing)
    try:
        yield missing
    finally:
        _MISSING.reset(token)


def is_offline() -> bool:
    return _MISSING.get() is not None


def require_online(what: str) -> None:
    """Within `from_cache_only`, note what would have to be fetched or made, and stop."""
    if (missing := _MISSING.get()) is not None:
        missing.append(what)
        raise NotCachedError


def names_repository(text: str) -> bool:
    """Whether it is the address of a whole repository, and not of a file in one."""
    return re.fullmatch(rf"{HUB_PREFIX}{_REPOSITORY}(?:/|/config\.json)?", text) is not None


@dataclass(frozen=True)
class Repository:
    name: str
    revision: str | None

    @staticmethod
    def at(address: str) -> "Repository":
        if not (parts := re.fullmatch(rf"{_REPOSITORY}(?:/|/config\.json)?", address)):
            raise InputError(f"'hf://{address}' names no repository. Write hf://owner/repo.")
        return Repository(*parts.groups())

    def fetch(self, file: str) -> Path:
        """The file in the hub's cache."""
        try:
            import huggingface_hub
        except ImportError as error:
            raise InputError(
                'hf:// models need the hub extra. Run `pip install ".[hub]"` in the npubench '
                "checkout."
            ) from error
        if is_offline():
            cached = huggingface_hub.try_to_load_from_cache(self.name, file, revision=self.revision)
            if isinstance(cached, str):
                return Path(cached)
            require_online(f"hf://{self.name}{f'@{self.revision}' if self.revision else ''}/{file}")
        try:
            return Path(huggingface_hub.hf_hub_download(self.name, file, revision=self.revision))
        except Exception as error:
            # The first line has only the status. The server's own words say how to get access.
            first = str(error).strip().partition("\n")[0] or repr(error)
            cause = getattr(error, "server_message", None) or first
            raise InputError(
                f"can't download '{file}' from {self.name} ({cause}). "
                "Check the name, the network, and HF_TOKEN if the model is gated."
            ) from error

    def names(self, snapshot: Path) -> list[str]:
        """The repository's files. Without a network, those in `snapshot`, its cached folder."""
        if listing := self._listing:
            return [file.rfilename for file in listing.siblings or ()]
        return [p.relative_to(snapshot).as_posix() for p in snapshot.rglob("*") if p.is_file()]

    def weight_types(self) -> set[str]:
        """Those in its safetensors files, as far as the Hub tells without a download."""
        counted = getattr(self._listing, "safetensors", None)
        return set(counted.parameters) if counted else set()

    @functools.cached_property
    def _listing(self) -> Any:
        from huggingface_hub import model_info

        with contextlib.suppress(Exception):
            if not is_offline():
                return model_info(self.name, revision=self.revision, timeout=_LISTING_TIMEOUT_S)
        return None

    def fetch_if_there(self, file: str) -> Path | None:
        """None only if the repository has no such file. A lost network is still an error."""
        from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        if try_to_load_from_cache(self.name, file, revision=self.revision) is _CACHED_NO_EXIST:
            return None
        try:
            return self.fetch(file)
        except InputError as error:
            cause = error.__cause__
            if isinstance(cause, LocalEntryNotFoundError) or not isinstance(
                cause, EntryNotFoundError
            ):
                raise
            return None


def download(address: str) -> tuple[Path, str, str]:
    """A model in the hub's cache, its name in reports, and the commit that it came from."""
    from npubench.models.graph import files

    if not (parts := re.fullmatch(rf"{_REPOSITORY}/(.+)", address)):
        raise InputError(f"'hf://{address}' names no file. Write hf://owner/repo/path/model.onnx.")
    repository, file = Repository(parts[1], parts[2]), parts[3]
    path = repository.fetch(file)
    commit = path.parents[file.count("/")].name
    # A file that can't be read becomes a row later, like any other.
    with contextlib.suppress(CellError):
        for location in files.side_file_names(files.read_model(path), path):
            beside = PurePosixPath(file).parent.joinpath(*PureWindowsPath(location).parts)
            replace(repository, revision=commit).fetch(beside.as_posix())
    return path, f"{repository.name}/{file}", commit
