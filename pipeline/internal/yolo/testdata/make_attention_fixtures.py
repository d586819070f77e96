"""Write this folder's tiny YOLO11 and YOLO26, as make_fixtures.py writes its YOLOv8. Run it in the same way."""

from __future__ import annotations

import os
import tempfile
from typing import Any

import torch
from make_fixtures import HERE, NAMES, expect, export, picture, save
from torch import nn
from ultralytics.nn.modules import Conv, DWConv
from ultralytics.nn.modules.block import Attention
from ultralytics.nn.tasks import DetectionModel


def detector(nms_free: bool = False) -> Any:
    """A network with every kind of YOLO11 layer, and with YOLO26's head if it is to need no NMS."""
    torch.manual_seed(0)
    layers = [
        *[[-1, 1, "Conv", [8, 3, 2]] for _ in range(4)],
        [-1, 1, "C3k2", [8, False]],
        [-1, 1, "C3k2", [16, True]],
        [-1, 1, "C2PSA", [16]],
        [-1, 1, "Conv", [8, 3, 2]],
    ]
    bins = 1 if nms_free else 16
    config = {"nc": 3, "backbone": layers, "head": [[[6, 7], 1, "Detect", ["nc"]]], "end2end": nms_free, "reg_max": bins}
    model = DetectionModel(config, verbose=False)
    attention = model.model[6].m[0].attn = Attention(8, num_heads=2)
    for name, branches in model.model[-1].named_children():
        for level, channels in enumerate((16, 8)):
            if name.endswith("cv2"):
                branches[level] = nn.Sequential(Conv(channels, 4, 1), nn.Conv2d(4, 4 * bins, 1))
            elif name.endswith("cv3"):
                branches[level] = nn.Sequential(nn.Sequential(DWConv(channels, channels, 3), Conv(channels, 4, 1)), nn.Conv2d(4, 3, 1))
    for name, value in model.state_dict().items():
        if name.endswith(("running_var", "bn.weight")):
            value.copy_(torch.randint(3, 7, value.shape) / 4)
        elif value.is_floating_point() and "dfl" not in name:
            value.copy_(torch.randint(-2, 3, value.shape) / 4)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():  # with the picture's own statistics, no value fades out or saturates
        model.train()(picture())
    model.half().float()
    attention.qkv.bn.weight.data *= 2  # so that a query prefers a few keys
    if nms_free:
        for branch in model.model[-1].one2one_cv2:
            branch[-1].weight.data /= 8
            branch[-1].bias.data += 2  # no box is inside out
        model.end2end = True
    model.names = NAMES
    return model.eval()


def main() -> None:
    expect("yolo11", detector())
    save("yolo11.pt", {"model": detector().half(), "train_args": {"imgsz": 96}})
    export("yolo11_fixed.onnx", "yolo11.pt")
    export("yolo11_dynamic_opset12_plain.onnx", "yolo11.pt", dynamic=True, opset=12, simplify=False)
    export("yolo11_half.onnx", "yolo11.pt", half=True)

    with torch.no_grad():  # rows of x1, y1, x2, y2, score and class
        detector(True)(picture())[0].numpy().astype("<f4").tofile(HERE / "yolo26.f32")
    save("yolo26.pt", {"model": detector(True).half(), "train_args": {"imgsz": 96}})
    export("yolo26_fixed.onnx", "yolo26.pt", nms=False)
    export("yolo26_dynamic.onnx", "yolo26.pt", nms=False, dynamic=True)
    export("yolo26_agnostic.onnx", "yolo26.pt", nms=False, agnostic_nms=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
