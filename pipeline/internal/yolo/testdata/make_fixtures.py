"""Write the files in this folder: tiny random-weight models as PyTorch and Ultralytics save them.

Run it in this folder, with torch, ultralytics, dill, onnxslim and onnxruntime installed. The tests need none of them.
Each NAME.f32 is Ultralytics' own output for `picture()`, as little-endian float32.
"""

from __future__ import annotations

import copy
import gzip
import os
import pathlib
import tempfile
import zipfile
from typing import Any
from unittest import mock

import dill
import numpy as np
import torch
from torch import nn
from ultralytics import YOLO
from ultralytics.cfg import get_cfg
from ultralytics.nn.modules import Conv, Detect
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.tal import dist2bbox, make_anchors

HERE = pathlib.Path.cwd()
NAMES = {0: "caisse", 1: "l'été \"chaud\"", 2: "托盘\\1"}
LAYERS = [
    *[[-1, 1, "Conv", [8, 3, 2]]] * 4,
    [-1, 1, "C2f", [8, True]],
    [-1, 1, "Conv", [8, 3, 2]],
    [-1, 1, "SPPF", [8, 5]],
    [-1, 1, "nn.Upsample", [None, 2, "nearest"]],
    [[-1, 4], 1, "Concat", [1]],
    [-1, 1, "C2", [8, False]],
]


def picture(channels: int = 3) -> torch.Tensor:
    """The 96x64 input that the Go tests also compute."""
    rgb = (torch.arange(3 * 64 * 96) * 7919 % 251 / 250).reshape(1, 3, 64, 96)
    return rgb if channels == 3 else (rgb * torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1)).sum(1, keepdim=True)


def detector(channels: int = 3) -> Any:
    """A network with every kind of YOLOv8 layer. Its weights are exact in FP16 and BF16, and compress well."""
    torch.manual_seed(0)
    config = {"nc": 3, "backbone": copy.deepcopy(LAYERS), "head": [[[9, 6], 1, "Detect", ["nc"]]]}
    model = DetectionModel(config, ch=channels, verbose=False)
    for branches, outputs in (model.model[-1].cv2, 64), (model.model[-1].cv3, 3):
        for level in range(2):
            branches[level] = nn.Sequential(Conv(8, 4, 3), nn.Conv2d(4, outputs, 1))
    for name, value in model.state_dict().items():
        if name.endswith(("running_var", "bn.weight")):
            value.copy_(torch.randint(3, 7, value.shape) / 4)
        elif value.is_floating_point() and "dfl" not in name:
            value.copy_(torch.randint(-2, 3, value.shape) / (8 if value.dim() == 4 and value.shape[2] == 3 else 4))
    model.names = NAMES
    return model.eval()


def expect(name: str, model: Any, channels: int = 3) -> None:
    with torch.no_grad():
        copy.deepcopy(model).float()(picture(channels))[0].numpy().astype("<f4").tofile(HERE / f"{name}.f32")


def keep(name: str, path: str) -> None:
    (HERE / f"{name}.gz").write_bytes(gzip.compress(pathlib.Path(path).read_bytes(), mtime=0))


def save(name: str, value: Any, **options: Any) -> None:
    torch.save(value, name, **options)
    keep(name, name)


def checkpoints() -> None:
    expect("tiny", detector())
    save("best.pt", {"model": detector().half(), "ema": None, "train_args": {"imgsz": 96}, "version": "8.4"})

    # In mid-training, with what various releases leave in.
    ema, stale = detector(), detector()
    stale.model[0].conv.weight.data.zero_()
    args = get_cfg(overrides={"imgsz": [64, 96]})
    args.save_dir = pathlib.PureWindowsPath("runs/detect/train")
    ema.args = args
    ema.criterion = ema.init_criterion()
    ema.names = [np.str_(name) for name in NAMES.values()]
    optimizer = torch.optim.SGD(stale.model[0].parameters(), lr=0.0, momentum=0.9)
    stale.model[0](picture()).sum().backward()
    optimizer.step()
    extras = {"best_fitness": np.float64(0.5), "maps": np.zeros(3), "seen": {1, 2}, "seed": 2**70}
    save("last.pt", {"model": stale, "ema": ema, "optimizer": optimizer.state_dict(), "train_args": args, **extras})
    save("dill.pt", {"model": detector().half(), **extras}, pickle_module=dill)  # as 8.0 to 8.2 did if it was installed

    # BF16 weights that are strided views of one storage, in the newest pickle protocol.
    model = detector().bfloat16()
    weights = [module.weight for module in model.modules() if isinstance(module, nn.Conv2d)]
    storage = torch.cat([weight.data.permute(0, 2, 3, 1).flatten() for weight in weights])
    for weight, part in zip(weights, storage.split([weight.numel() for weight in weights]), strict=True):
        weight.data = part.view(weight.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
    model.names = {np.int64(index): name for index, name in NAMES.items()}
    save("views.pt", {"model": None, "ema": model, "train_args": {"imgsz": np.int64(90)}}, pickle_protocol=5)

    save("fused.pt", detector().fuse(verbose=False))
    expect("gray", detector(1), channels=1)
    save("gray.pt", {"model": detector(1).half(), "train_args": {"imgsz": 96}})
    save("state_dict.pt", detector().model[0].state_dict())
    torch.jit.trace(nn.ReLU(), torch.zeros(1)).save("traced.pt")
    with zipfile.ZipFile("traced.pt") as traced, zipfile.ZipFile("script.pt", "w") as script:
        for entry in traced.namelist():
            if not entry.endswith("debug_pkl"):  # which holds the paths of this machine's files
                script.writestr(entry, traced.read(entry))
    keep("script.pt", "script.pt")


def head_of_8_0(head: Any, maps: list[torch.Tensor]) -> torch.Tensor:
    """Decode in the order of Ultralytics 8.0 to 8.3, which joins box and class channels before it flattens a level."""
    levels = [torch.cat((box(x), cls(x)), 1) for box, cls, x in zip(head.cv2, head.cv3, maps, strict=True)]
    centres, strides = make_anchors(levels, head.stride, 0.5)
    flat = torch.cat([level.view(levels[0].shape[0], head.no, -1) for level in levels], 2)
    sides, logits = flat.split((4 * head.reg_max, head.nc), 1)
    boxes = dist2bbox(head.dfl(sides), centres.transpose(0, 1).unsqueeze(0), xywh=True, dim=1)
    return torch.cat((boxes * strides.transpose(0, 1), logits.sigmoid()), 1)


def export(name: str, source: str = "best.pt", **options: Any) -> None:
    with mock.patch("ultralytics.engine.exporter.file_size", return_value=1.0):  # it takes a file under 0.1 MB for a failure
        keep(name, YOLO(source).export(format="onnx", imgsz=[64, 96], **options))


def exports() -> None:
    export("fixed.onnx")
    export("batch3_opset20_plain.onnx", batch=3, opset=20, simplify=False)
    export("dynamic.onnx", dynamic=True)
    export("dynamic_opset12_plain.onnx", dynamic=True, opset=12, simplify=False)
    export("half.onnx", half=True)
    export("gray.onnx", "gray.pt")
    export("nms.onnx", nms=True)
    with mock.patch.object(Detect, "forward", head_of_8_0):
        export("old_opset12.onnx", opset=12)
        export("old_dynamic_opset17_plain.onnx", dynamic=True, opset=17, simplify=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        checkpoints()
        exports()
