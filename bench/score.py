"""Scores what `gantry detect --json` printed, and exits with 1 if it falls short.

    score.py map INSTANCES.json DETECTIONS.jsonl     COCO mAP, from a run with --confidence 0.001 --iou 0.7
    score.py agree REFERENCE DETECTIONS.jsonl        the share of the reference's confident boxes that were found

A reference is more such lines, or one JSON object of file names to rows of x1, y1, x2, y2, score, class.
"""

import argparse
import contextlib
import io
import json
import sys
from pathlib import Path

LEAST_MAP = 43.2
LEAST_AGREEMENT = 97.0
CONFIDENT = 0.5
SAME_BOX = 0.85  # IoU

Row = list[float]
Pictures = dict[str, list[Row]]


def read(path: Path) -> Pictures:
    text = path.read_text()
    if path.suffix == ".json":
        return json.loads(text)
    pictures = {}
    for picture in map(json.loads, text.splitlines()):
        name = Path(picture["source"]).name + (f"#{picture['frame']}" if "frame" in picture else "")
        pictures[name] = [[*d["box"], d["score"], d["class_id"]] for d in picture["detections"]]
    return pictures


def mean_average_precision(instances: Path, found: Pictures) -> bool:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(instances))
        truth.dataset.setdefault("info", {})
        categories = sorted(truth.getCatIds())
        results = [
            {"image_id": image["id"], "category_id": categories[int(c)], "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
            for image in truth.dataset["images"]
            for x1, y1, x2, y2, score, c in found[image["file_name"]]
        ]
        scorer = COCOeval(truth, truth.loadRes(results), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    value = 100 * float(scorer.stats[0])
    print(f"mAP {value:.2f} on {len(truth.dataset['images'])} pictures")
    return value >= LEAST_MAP


def iou(a: Row, b: Row) -> float:
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    return shared / max((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared, 1e-9)


def agreement(reference: Pictures, found: Pictures) -> bool:
    matches = [
        any(row[5] == wanted[5] and iou(row, wanted) >= SAME_BOX for row in found.get(name, []))
        for name, rows in reference.items()
        for wanted in rows
        if wanted[4] >= CONFIDENT
    ]
    share = 100 * sum(matches) / max(len(matches), 1)
    print(f"found {sum(matches)} of {len(matches)} confident boxes, {share:.1f}%")
    return share >= LEAST_AGREEMENT


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["map", "agree"])
    parser.add_argument("reference", type=Path)
    parser.add_argument("detections", type=Path)
    args = parser.parse_args()
    found = read(args.detections)
    if args.measure == "map":
        return 0 if mean_average_precision(args.reference, found) else 1
    return 0 if agreement(read(args.reference), found) else 1


if __name__ == "__main__":
    sys.exit(main())
