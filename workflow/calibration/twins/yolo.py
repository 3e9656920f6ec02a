"""Ultralytics' detectors, with boxes and scores kept apart as in Qualcomm's form."""

import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from calibration.twins.twin import Twin, corners


def yolo(model: str, task: str = "Detection", classes: int = 80, size: int = 640) -> Twin:
    # Read on import. It turns off the package's analytics and its checks for updates.
    os.environ["YOLO_OFFLINE"] = "true"
    from ultralytics.nn import tasks

    net = getattr(tasks, f"{task}Model")(f"{model}.yaml", nc=classes, verbose=False)
    head = net.model[-1]
    head.forward = functools.partial(_decoded, head, task)
    return Twin([net], net, image=torch.rand(1, 3, size, size))


def _decoded(head: Any, task: str, maps: Sequence[Tensor]) -> list[Tensor]:
    def joined(branches: Iterable[Any]) -> Tensor:
        return torch.cat([run(x).flatten(2) for run, x in zip(branches, maps, strict=True)], 2)

    cells = sum(int(x.shape[2]) * int(x.shape[3]) for x in maps)
    # Only the shapes of these constants matter.
    anchors = torch.linspace(0.5, 79.5, 2 * cells).reshape(1, 2, cells)
    strides = torch.linspace(8, 32, cells).reshape(1, cells)
    before, after = head.dfl(joined(head.cv2)).chunk(2, 1)
    low, high = anchors - before, anchors + after
    boxes = torch.cat([(low + high) / 2, high - low], 1) * strides
    outputs, scores = [corners(boxes.transpose(1, 2))], joined(head.cv3).sigmoid()
    if head.nc == 1:
        outputs.append(scores.squeeze(1))
    else:
        best, labels = scores.transpose(1, 2).max(-1)
        outputs += [best, labels.byte()]
    if task == "Segmentation":
        outputs += [joined(head.cv4).transpose(1, 2), head.proto(maps[0])]
    if task == "Pose":
        points = joined(head.cv4).reshape(1, 17, 3, cells)
        places = (points[:, :, :2] * 2 + anchors) * strides
        outputs.append(torch.cat([places, points[:, :, 2:].sigmoid()], 2).permute(0, 3, 1, 2))
    return outputs
