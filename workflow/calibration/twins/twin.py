"""A network's layers, its inputs and its forward pass, and how they become an ONNX file."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# The first opset with Gelu.
_OPSET = 20


class Twin(nn.Module):
    def __init__(
        self, layers: Iterable[nn.Module], forward: Callable[..., Any], **inputs: Tensor
    ) -> None:
        super().__init__()
        self.layers, self.inputs, self._forward = nn.ModuleList(layers), inputs, forward

    def forward(self, *inputs: Tensor) -> Any:
        return self._forward(*inputs)


def normalized(image: Tensor) -> Tensor:
    """The published times include this step. Its constants don't matter, but their shape does."""
    shape = (1, 3) + (1,) * (image.dim() - 2)
    mean, deviation = torch.tensor([0.48, 0.45, 0.41]), torch.tensor([0.23, 0.22, 0.21])
    return (image - mean.reshape(shape)) / deviation.reshape(shape)


def corners(boxes: Tensor) -> Tensor:
    """From a centre and a size along the last axis."""
    centre, half = boxes[..., :2], boxes[..., 2:] / 2
    return torch.cat([centre - half, centre + half], -1)


def export(build: Callable[[], Twin], model: Path, inputs: Path) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    # The fused kernel has no ONNX form.
    torch.backends.mha.set_fastpath_enabled(False)
    twin = build().eval().requires_grad_(False)
    _as_if_trained(twin)
    write(twin, twin.inputs, model)
    np.savez(inputs, **{name: tensor.numpy() for name, tensor in twin.inputs.items()})


def write(twin: Twin, sample: dict[str, Tensor], model: Path) -> None:
    feed, names = tuple(sample.values()), list(sample)
    torch.onnx.export(twin, feed, model, input_names=names, opset_version=_OPSET, dynamo=False)


def _as_if_trained(twin: Twin) -> None:
    """Leave no weight that could be optimised away, and no range that the quantizer can't hold."""
    for weights in twin.parameters():
        if weights.min() == weights.max():
            weights += 0.02 * torch.randn_like(weights)

    def fit(norm: Any, given: tuple[Tensor]) -> None:
        norm.running_mean.normal_(0, 0.1 * float(given[0].std()))
        norm.running_var.uniform_(0.9, 1.1).mul_(given[0].square().mean() + 1e-6)

    norms = [layer for layer in twin.modules() if getattr(layer, "running_var", None) is not None]
    hooks = [norm.register_forward_pre_hook(fit) for norm in norms]
    twin(*twin.inputs.values())
    for hook in hooks:
        hook.remove()
