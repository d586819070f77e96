"""Writes YOLO models with seeded random weights, some pictures, and Ultralytics' boxes in them, for yolo_agreement.py.

    python bench/yolo_seeded.py --images DIR --out DIR [NAME...]

A name is an architecture, then any options after hyphens, then .pt or .onnx: yolo11x.pt, yolo11n-classes100.pt,
yolo26n-nmsfree-dynamic.onnx. Needs ultralytics, onnx, onnxslim and onnxruntime.
"""

import argparse
import json
import os
import pathlib
import shutil
import tempfile
from typing import Any

os.environ["YOLO_OFFLINE"] = "1"

import cv2
import numpy as np
import torch
from ultralytics import YOLO
from ultralytics.nn.modules.block import Attention
from ultralytics.nn.tasks import DetectionModel, yaml_model_load

USUAL = [
    *(f"yolo11{size}.pt" for size in "nsmlx"),
    "yolo11n-classes100.pt",
    "yolo11n.onnx",
    "yolo11n-dynamic.onnx",
    "yolo26n.onnx",
    "yolo26n-nmsfree.onnx",
    "yolo26n-nmsfree-dynamic.onnx",
    "yolov10n-nmsfree.onnx",
]
EXPORT_OPTIONS = {"dynamic": {"dynamic": True}, "half": {"half": True}, "nmsfree": {"nms": False}, "plain": {"simplify": False}}
SCORES_ABOVE_THRESHOLD = 12  # in each level of each picture, about


def normalise(model: Any, pictures: torch.Tensor) -> Any:
    """Give batch norms the pictures' statistics, without which the picture fades out within a few layers."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.weight.uniform_(0.35, 0.65)
            module.bias.normal_(1.5, 0.1)  # where SiLU bends more, a deep random network is chaotic, and rounding decides its output
    for module in model.modules():
        if isinstance(module, Attention):
            module.qkv.bn.weight.uniform_(1.0, 2.0)  # so that a query prefers a few keys
            module.qkv.bn.bias.zero_()
            module.pe.bn.weight.mul_(0.5)
    model.train()(pictures)
    return model.eval()


def spread_outputs(model: Any, pictures: torch.Tensor) -> None:
    """Scale the head's last convolutions to give boxes of many sizes, and a few dozen scores above 0.25."""
    head = model.model[-1]

    def scale(conv: Any, _: Any, output: torch.Tensor) -> None:
        is_class = conv in class_convs
        gain = (1.5 if is_class else 0.5) / output.std((0, 2, 3))
        conv.weight.mul_(gain.view(-1, 1, 1, 1))
        conv.bias.sub_(output.mean((0, 2, 3))).mul_(gain)
        if is_class:
            logits = (output - output.mean((0, 2, 3), keepdim=True)) * gain.view(-1, 1, 1)
            conv.bias.sub_(logits.flatten().topk(SCORES_ABOVE_THRESHOLD * len(output)).values[-1] + 1.1)
        elif head.reg_max == 1:
            conv.bias.add_(4)

    branches = {name: [level[-1] for level in levels] for name, levels in head.named_children() if "cv" in name}
    class_convs = [conv for name, convs in branches.items() if name.endswith("cv3") for conv in convs]
    hooks = [conv.register_forward_hook(scale) for convs in branches.values() for conv in convs]
    model(pictures)
    for hook in hooks:
        hook.remove()


def write_pictures(sources: list[pathlib.Path], size: int, folder: pathlib.Path) -> list[pathlib.Path]:
    """Save the pictures as PNG at the network's size, since random weights magnify the last bit of JPEG decoding and of scaling.

    Each gets the same contrast, or one would have all the boxes, and noise, or flat areas would tie.
    """
    random = np.random.default_rng(0)
    paths = [folder / f"{source.stem}.png" for source in sources]
    for source, path in zip(sources, paths, strict=True):
        picture = cv2.resize(cv2.imread(str(source)), (size, size * 3 // 4 // 32 * 32)).astype(float)
        picture = 128 + 30 * (picture - picture.mean((0, 1))) / picture.std((0, 1)) + random.normal(0, 25, picture.shape)
        cv2.imwrite(str(path), picture.clip(0, 255).astype(np.uint8))
    return paths


def write_checkpoint(architecture: str, classes: int, images: list[pathlib.Path], size: int, path: pathlib.Path) -> None:
    torch.manual_seed(0)
    pictures = torch.stack([torch.from_numpy(cv2.imread(str(image))) for image in images]).flip(3).permute(0, 3, 1, 2) / 255
    model = DetectionModel(yaml_model_load(f"{architecture}.yaml"), nc=classes, verbose=False)
    with torch.no_grad():
        spread_outputs(normalise(model, pictures), pictures)
    torch.save({"model": model.half(), "train_args": {"imgsz": size}}, path)


def answers(checkpoint: pathlib.Path, images: list[pathlib.Path], nms_free: bool, attend: bool = True) -> dict[str, list[list[float]]]:
    model = YOLO(checkpoint)
    for module in model.model.modules():
        if isinstance(module, Attention) and not attend:
            module.scale = 0.0
    options = {"nms": False} if nms_free else {}
    return {image.name: model.predict(image, conf=0.25, iou=0.45, verbose=False, **options)[0].boxes.data.tolist() for image in images}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=USUAL)
    parser.add_argument("--images", type=pathlib.Path, required=True)
    parser.add_argument("--out", type=pathlib.Path, required=True)
    parser.add_argument("--count", type=int, default=4, help="how many of the pictures")
    parser.add_argument("--size", type=int, default=640)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    images = write_pictures(sorted(args.images.glob("*.jpg"))[: args.count], args.size, args.out)
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.names:
            architecture, *options = pathlib.Path(name).stem.split("-")
            classes = next((int(option.removeprefix("classes")) for option in options if option.startswith("classes")), 80)
            checkpoint = pathlib.Path(scratch, f"{architecture}-{classes}.pt")
            if not checkpoint.exists():
                write_checkpoint(architecture, classes, images, args.size, checkpoint)
            export = {key: value for option in options for key, value in EXPORT_OPTIONS.get(option, {}).items()}
            shutil.copy(checkpoint if name.endswith(".pt") else YOLO(checkpoint).export(format="onnx", **export), args.out / name)
            nms_free = "nmsfree" in options
            expected = {"boxes": answers(checkpoint, images, nms_free), "without_attention": answers(checkpoint, images, nms_free, False)}
            (args.out / f"{name}.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main()
