"""Prints Ultralytics' boxes in the form of `gantry detect --json`, as a reference for score.py.

    python bench/ultralytics_boxes.py --model yolov8s.pt INPUT... > reference.jsonl

Needs ultralytics.
"""

import argparse
import json
import os

os.environ["YOLO_OFFLINE"] = "1"

PICTURE_ENDINGS = (".jpg", ".jpeg", ".png")


def main() -> None:
    from ultralytics import YOLO

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--model", required=True)
    args = parser.parse_args()
    model = YOLO(args.model)
    for source in args.inputs:
        for frame, result in enumerate(model.predict(source, stream=True, verbose=False, conf=0.25, iou=0.45), 1):
            line: dict[str, object] = {"source": result.path}
            if not result.path.lower().endswith(PICTURE_ENDINGS):
                line["frame"] = frame
            rows = result.boxes.data.tolist()
            line["detections"] = [{"box": row[:4], "score": row[4], "class_id": int(row[5])} for row in rows]
            print(json.dumps(line))


if __name__ == "__main__":
    main()
