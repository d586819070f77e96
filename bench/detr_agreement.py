"""Compares Gantry's DETR with the transformers library on the same pictures.

    python bench/detr_agreement.py --model FOLDER PICTURE...

FOLDER holds facebook/detr-resnet-50, or another DETR. Three things are compared with transformers:

    graph  the ONNX file that `gantry model add` writes, on the pixels that transformers prepared
    png    `gantry detect` on a PNG of the picture, which adds Gantry's resizing
    jpeg   `gantry detect` on the JPEG itself, which adds Gantry's decoding

Each box that either side scores above the threshold must be on the other side too, with the same class, a score
within 0.01 and an IoU of 0.95 or more. The exit status is 1 if one is not.
Needs torch, torchvision, timm, transformers, pillow and onnxruntime.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import onnxruntime
import torch
from PIL import Image, ImageOps
from transformers import DetrForObjectDetection, DetrImageProcessor

MAX_SCORE_GAP = 0.01
MIN_IOU = 0.95
# Both sides list boxes down to this far below the threshold, so that one just under it still finds its twin.
MARGIN = 0.1


@dataclass
class Detection:
    class_id: int
    score: float
    box: list[float]


@dataclass
class Tally:
    boxes: int = 0
    failed: int = 0
    worst_gap: float = 0.0
    worst_iou: float = 1.0

    def compare(self, ours: list[Detection], theirs: list[Detection], threshold: float) -> None:
        """Pairs boxes of one class one to one, the most overlapping first."""
        pairs = [(iou(a.box, b.box), i, j) for i, a in enumerate(ours) for j, b in enumerate(theirs)]
        free_ours, free_theirs = set(range(len(ours))), set(range(len(theirs)))
        for overlap, i, j in sorted(pairs, reverse=True):
            if i in free_ours and j in free_theirs and ours[i].class_id == theirs[j].class_id:
                free_ours.remove(i)
                free_theirs.remove(j)
                if max(ours[i].score, theirs[j].score) > threshold:
                    self.add(abs(ours[i].score - theirs[j].score), overlap)
        for alone in [ours[i] for i in free_ours] + [theirs[j] for j in free_theirs]:
            if alone.score > threshold:
                self.add(alone.score, 0.0)

    def add(self, gap: float, overlap: float) -> None:
        self.boxes += 1
        self.failed += gap > MAX_SCORE_GAP or overlap < MIN_IOU
        self.worst_gap = max(self.worst_gap, gap)
        self.worst_iou = min(self.worst_iou, overlap)


def iou(a: list[float], b: list[float]) -> float:
    shared = max(0.0, min(a[2], b[2]) - max(a[0], b[0])) * max(0.0, min(a[3], b[3]) - max(a[1], b[1]))
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return shared / union if union > 0 else 0.0


def detections(
    scores: torch.Tensor, classes: torch.Tensor, boxes: torch.Tensor, picture: Image.Image, floor: float
) -> list[Detection]:
    """Clips the boxes to the picture, as Gantry does."""
    clipped = boxes.clamp(min=0).minimum(torch.tensor(picture.size * 2))
    rows = zip(classes.tolist(), scores.tolist(), clipped.tolist(), strict=True)
    return [Detection(*row) for row in rows if row[1] > floor]


class Reference:
    """DETR as the transformers library runs it."""

    def __init__(self, folder: Path, steps: dict[str, int]) -> None:
        size = {"shortest_edge": steps["height"], "longest_edge": steps["width"]}
        self.processor = DetrImageProcessor(size=size)
        if (folder / "preprocessor_config.json").exists():
            self.processor = DetrImageProcessor.from_pretrained(folder, size=size)
        self.model = DetrForObjectDetection.from_pretrained(folder).eval()

    def detect(self, picture: Image.Image, floor: float) -> list[Detection]:
        with torch.no_grad():
            outputs = self.model(**self.processor(images=picture, return_tensors="pt"))
        found = self.processor.post_process_object_detection(outputs, floor, [(picture.height, picture.width)])[0]
        return detections(found["scores"], found["labels"], found["boxes"], picture, floor)

    def pixels(self, picture: Image.Image) -> torch.Tensor:
        """The resized picture as RGB from 0 to 1."""
        pixels: torch.Tensor = self.processor(images=picture, do_normalize=False, return_tensors="pt")["pixel_values"]
        return pixels


def run_graph(
    session: onnxruntime.InferenceSession, pixels: torch.Tensor, picture: Image.Image, floor: float
) -> list[Detection]:
    rows = torch.from_numpy(session.run(["output0"], {"images": pixels.numpy()})[0][0]).T
    scale = torch.tensor([picture.width / pixels.shape[3], picture.height / pixels.shape[2]])
    centres, halves = rows[:, :2] * scale, rows[:, 2:4] * scale / 2
    scores, classes = rows[:, 4:].max(dim=1)
    return detections(scores, classes, torch.cat([centres - halves, centres + halves], dim=1), picture, floor)


def run_detect(arguments: argparse.Namespace, inputs: list[Path], floor: float) -> list[list[Detection]]:
    command = [arguments.gantry, "detect", "--model", arguments.model, "--engine", "cpu", "--json"]
    command += ["--confidence", str(floor), *inputs]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    by_source = {result["source"]: result["detections"] for result in map(json.loads, lines)}
    return [[Detection(d["class_id"], d["score"], d["box"]) for d in by_source[str(path)]] for path in inputs]


def compare(arguments: argparse.Namespace, scratch: Path) -> dict[str, Tally]:
    add = [arguments.gantry, "model", "add", arguments.model, "--repository", scratch, "--name", "detr"]
    subprocess.run(add, check=True, stdout=subprocess.DEVNULL)
    reference = Reference(arguments.model, json.loads((scratch / "detr_letterbox/1/step.json").read_text()))
    session = onnxruntime.InferenceSession(scratch / "detr/1/model.onnx", providers=["CPUExecutionProvider"])
    floor = max(0.01, arguments.threshold - MARGIN)

    pictures = [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in arguments.pictures]
    pngs = [scratch / f"{index}.png" for index in range(len(pictures))]
    for picture, png in zip(pictures, pngs, strict=True):
        Image.frombytes("RGB", picture.size, picture.tobytes()).save(png)  # the pixels, with no metadata
    expected = [reference.detect(picture, floor) for picture in pictures]
    if arguments.save:
        saved = {path.name: [asdict(d) for d in found] for path, found in zip(arguments.pictures, expected, strict=True)}
        arguments.save.write_text(json.dumps(saved) + "\n")

    results = {
        "graph": [run_graph(session, reference.pixels(picture), picture, floor) for picture in pictures],
        "png": run_detect(arguments, pngs, floor),
        "jpeg": run_detect(arguments, arguments.pictures, floor),
    }
    tallies = {path: Tally() for path in results}
    for path, found in results.items():
        for ours, theirs in zip(found, expected, strict=True):
            tallies[path].compare(ours, theirs, arguments.threshold)
    return tallies


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pictures", type=Path, nargs="+", help="JPEG files")
    parser.add_argument("--model", type=Path, required=True, help="a DETR's folder")
    parser.add_argument("--gantry", default="bin/gantry", help="the program")
    parser.add_argument("--threshold", type=float, default=0.25, help="the score above which boxes are compared")
    parser.add_argument("--save", type=Path, help="write transformers' boxes to this JSON file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tallies = compare(arguments, Path(scratch))

    print(f"{'path':6} {'boxes':>6} {'failed':>7} {'worst score gap':>16} {'worst IoU':>10}")
    for path, tally in tallies.items():
        print(f"{path:6} {tally.boxes:6} {tally.failed:7} {tally.worst_gap:16.6f} {tally.worst_iou:10.5f}")
    return int(any(tally.failed > 0 or tally.boxes == 0 for tally in tallies.values()))


if __name__ == "__main__":
    sys.exit(main())
