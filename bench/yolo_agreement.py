"""Compares `gantry detect` with Ultralytics on the models that yolo_seeded.py wrote, and exits 1 if they disagree.

    python bench/yolo_agreement.py [--engine cuda --score 0.03 --pixels 2 --share 0.9] MODEL...

A box agrees if the other side has one of its class, within the tolerances. The last column compares Ultralytics with
itself with its attention made uniform, which shows what a fault there would score.
"""

import argparse
import json
import pathlib
import subprocess
import sys

CONFIDENCE = 0.25

# Rows of x1, y1, x2, y2, score and class, by the picture's name.
Boxes = dict[str, list[list[float]]]


def detect(args: argparse.Namespace, model: pathlib.Path, names: list[str]) -> Boxes:
    command = [args.gantry, "--log-level", "warn", "detect", "--json", "--engine", args.engine, "--model", str(model)]
    output = subprocess.run([*command, *(str(model.parent / name) for name in names)], check=True, stdout=subprocess.PIPE).stdout
    lines = [json.loads(line) for line in output.splitlines()]
    return {pathlib.Path(line["source"]).name: [[*d["box"], d["score"], d["class_id"]] for d in line["detections"]] for line in lines}


def compare(first: Boxes, second: Boxes, args: argparse.Namespace) -> tuple[float, float, float]:
    """Return the share of both sides' boxes that agree, and the largest difference among those in pixels and in score."""
    total, differences = 0, []
    for ours, theirs in (first, second), (second, first):
        for name, rows in ours.items():
            for row in rows:
                if row[4] < CONFIDENCE + args.score:  # the other side may have it just under the threshold
                    continue
                total += 1
                offs = [(max(abs(row[i] - other[i]) for i in range(4)), abs(row[4] - other[4])) for other in theirs[name] if other[5] == row[5]]
                differences += sorted(off for off in offs if off[0] <= args.pixels and off[1] <= args.score)[:1]
    return len(differences) / max(total, 1), max((d[0] for d in differences), default=0), max((d[1] for d in differences), default=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=pathlib.Path)
    parser.add_argument("--gantry", default="bin/gantry")
    parser.add_argument("--engine", default="cpu")
    parser.add_argument("--score", type=float, default=0.02, help="tolerance")
    parser.add_argument("--pixels", type=float, default=2, help="tolerance")
    parser.add_argument("--share", type=float, default=0.9, help="of the boxes that must agree")
    args = parser.parse_args()
    print(f"{'model':36} boxes  theirs   agree  pixels   score  without attention")
    passed = True
    for model in args.models:
        expected = json.loads(model.with_name(f"{model.name}.json").read_text())
        found = detect(args, model, list(expected["boxes"]))
        share, pixels, score = compare(found, expected["boxes"], args)
        control = compare(expected["without_attention"], expected["boxes"], args)[0]
        ours, theirs = (sum(map(len, boxes.values())) for boxes in (found, expected["boxes"]))
        print(f"{model.name:36} {ours:5} {theirs:7} {share:7.1%} {pixels:7.3f} {score:7.4f} {control:18.1%}", flush=True)
        passed &= share >= args.share > control
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
