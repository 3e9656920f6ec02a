"""Models from the Hugging Face Hub, as `owner/repo[@revision]/path/in/repo.onnx`."""

import contextlib
import re
from pathlib import Path, PurePosixPath, PureWindowsPath

from npubench.errors import CellError, InputError
from npubench.models.graph import files

# A revision may hold slashes, as a pull request's does.
_ADDRESS = re.compile(r"([^/]+)/([^/@]+)(?:@(refs/[^/]+/[^/]+|[^/]+))?/(.+)")


def download(address: str) -> tuple[Path, str, str]:
    """The file in the hub's cache, its name in reports, and the commit that it came from."""
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise InputError(
            'hf:// models need the hub extra. Run `pip install ".[hub]"` in the npubench checkout.'
        ) from error
    if not (parts := _ADDRESS.fullmatch(address)):
        raise InputError(f"'hf://{address}' names no file. Write hf://owner/repo/path/model.onnx.")
    owner, repo, revision, file = parts.groups()

    def fetch(name: str, at: str | None) -> Path:
        try:
            return Path(hf_hub_download(f"{owner}/{repo}", name, revision=at))
        except Exception as error:
            cause = str(error).strip().splitlines()[0] if str(error).strip() else repr(error)
            raise InputError(
                f"can't download '{name}' from {owner}/{repo} ({cause}). "
                "Check the name, the network, and HF_TOKEN if the model is gated."
            ) from error

    path = fetch(file, revision)
    commit = path.parents[file.count("/")].name
    # A file that can't be read becomes a row later, like any other.
    with contextlib.suppress(CellError):
        for location in files.side_file_names(files.read_model(path), path):
            beside = PurePosixPath(file).parent.joinpath(*PureWindowsPath(location).parts)
            fetch(beside.as_posix(), commit)
    return path, f"{owner}/{repo}/{file}", commit
