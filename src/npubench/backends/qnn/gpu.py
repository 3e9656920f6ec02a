"""A Snapdragon's Adreno GPU, through the onnxruntime-qnn plugin."""

from npubench.backends.options import Options, switch
from npubench.backends.providers import known
from npubench.backends.providers.base import Request, provider_backend
from npubench.specs import Target


def request(target: Target) -> Request:
    options = {"backend_type": "gpu", **target.options}
    return Request(provider=known.QNN.name, hardware="GPU", options=options)


BACKEND = provider_backend(
    request,
    name="qnn_gpu",
    packages=("onnxruntime", "onnxruntime-qnn"),
    options=Options({"skip_qnn_version_check": switch}),
)
