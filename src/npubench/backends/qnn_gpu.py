"""A Snapdragon's Adreno GPU, through the onnxruntime-qnn plugin."""

from collections.abc import Mapping, Sequence

from npubench.backends.options import switch, validate_options
from npubench.backends.providers import known
from npubench.backends.providers.base import ProviderBackend
from npubench.backends.providers.request import Request
from npubench.specs import Target


class QnnGpu(ProviderBackend):
    name = "qnn_gpu"
    packages: Sequence[str] = ("onnxruntime", "onnxruntime-qnn")

    def validate_options(self, options: Mapping[str, str]) -> dict[str, str]:
        return validate_options(options, {"skip_qnn_version_check": switch})

    def request(self, target: Target) -> Request:
        options = {"backend_type": "gpu", **target.options}
        return Request(provider=known.QNN.name, hardware="GPU", options=options)
