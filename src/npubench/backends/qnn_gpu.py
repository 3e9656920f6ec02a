"""A Snapdragon's Adreno GPU, through the onnxruntime-qnn plugin."""

from collections.abc import Mapping

from npubench.backends.options import Rule, switch
from npubench.backends.providers import known
from npubench.backends.providers.base import ProviderBackend, Request
from npubench.specs import Target


class QnnGpu(ProviderBackend):
    name = "qnn_gpu"
    packages = ("onnxruntime", "onnxruntime-qnn")
    option_rules: Mapping[str, Rule] = {"skip_qnn_version_check": switch}

    def request(self, target: Target) -> Request:
        options = {"backend_type": "gpu", **target.options}
        return Request(provider=known.QNN.name, hardware="GPU", options=options)
