"""Import transformers so that it reads local files only, and runs nothing that they hold."""

import functools
import importlib.util
import os
from typing import Any, NoReturn

from npubench.errors import CellError

# What every `from_pretrained` gets.
SAFELY = {"local_files_only": True, "trust_remote_code": False}


@functools.cache
def transformers() -> Any:
    # Planning has fetched all that is needed. A config could name another repository, and its code.
    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    os.environ |= {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "TRANSFORMERS_VERBOSITY": "error"}
    if importlib.util.find_spec("torchvision"):
        _import_torchvision()
    if importlib.util.find_spec("torch"):
        import torch

        torch.load = _refuse_pickle
    return importlib.import_module("transformers")


def _refuse_pickle(*_: object, **__: object) -> NoReturn:
    raise CellError("unsupported", "Its config asks for a pickled file, which could run any code.")


def _import_torchvision() -> None:
    """Beside PyTorch's CPU build, PyPI's torchvision lacks its native operators, and won't import.

    timm needs only its Python code, so it is enough to declare the two that the import asks for.
    """
    import torch

    try:
        importlib.import_module("torchvision")
    except RuntimeError:
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
        importlib.import_module("torchvision")
