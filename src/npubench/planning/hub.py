"""Models from the Hugging Face Hub, as `owner/repo[@revision]/path/in/repo.onnx`."""

import contextlib
import posixpath
from pathlib import Path

from npubench.errors import CellError, InputError
from npubench.models.graph import files


def download(address: str) -> tuple[Path, str, str]:
    """The file in the hub's cache, its name in reports, and the commit that it came from."""
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise InputError(
            'hf:// models need the hub extra. Run `pip install ".[hub]"` in the npubench checkout.'
        ) from error
    if address.count("/") < 2:
        raise InputError(f"'hf://{address}' names no file. Write hf://owner/repo/path/model.onnx.")
    owner, repo, file = address.split("/", 2)
    repo, _, revision = repo.partition("@")

    def fetch(name: str, at: str | None) -> Path:
        try:
            return Path(hf_hub_download(f"{owner}/{repo}", name, revision=at))
        except Exception as error:
            cause = str(error).strip().splitlines()[0] if str(error).strip() else repr(error)
            raise InputError(
                f"can't download '{name}' from {owner}/{repo} ({cause}). "
                "Check the name, the network, and HF_TOKEN if the model is gated."
            ) from error

    path = fetch(file, revision or None)
    commit = path.parents[file.count("/")].name
    # A file that can't be read becomes a row later, like any other.
    with contextlib.suppress(CellError):
        for location in files.side_file_names(files.read_model(path), path):
            fetch(posixpath.join(posixpath.dirname(file), location), commit)
    return path, f"{owner}/{repo}/{file}", commit
