"""Scores tracks against ground truth with py-motmetrics, and prints a line of JSON for each pair of files.

    track_score.py TRUTH TRACKS [TRUTH TRACKS ...]

Both are MOT rows, such as `gantry replay --mot` writes. A match is an IoU of 0.5 or more. Rows of the truth whose
seventh column is 0 are left out.
"""

import argparse
import json
from pathlib import Path

import motmetrics
import numpy as np

LEAST_IOU = 0.5
PERCENTAGES = ["mota", "idf1"]
COUNTS = {"num_false_positives": "false_positives", "num_misses": "misses", "num_switches": "switches"}


def read(path: Path) -> np.ndarray:
    lines = path.read_text().split()
    return np.array([line.split(",")[:7] for line in lines], dtype=float).reshape(-1, 7)


def distances(truth: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """1 - IoU, or NaN for no match. The library's own iou_matrix calls np.asfarray, which NumPy 2 lacks."""
    iou = motmetrics.distances.boxiou(truth[:, None, 2:6], tracks[None, :, 2:6])
    return np.where(iou < LEAST_IOU, np.nan, 1 - iou)


def score(truth: np.ndarray, tracks: np.ndarray) -> dict[str, float]:
    truth = truth[truth[:, 6] != 0]
    accumulator = motmetrics.MOTAccumulator()
    for frame in np.union1d(truth[:, 0], tracks[:, 0]):
        wanted, found = truth[truth[:, 0] == frame], tracks[tracks[:, 0] == frame]
        accumulator.update(wanted[:, 1], found[:, 1], distances(wanted, found), frameid=int(frame))
    result = motmetrics.metrics.create().compute(accumulator, metrics=[*PERCENTAGES, *COUNTS], return_dataframe=False)
    return {name: round(100 * float(result[name]), 1) for name in PERCENTAGES} | {
        name: int(result[metric]) for metric, name in COUNTS.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    files = parser.parse_args().files
    if len(files) % 2:
        parser.error("give the files in pairs: the truth, then the tracks")
    for truth, tracks in zip(files[::2], files[1::2], strict=True):
        print(json.dumps(score(read(truth), read(tracks))))


if __name__ == "__main__":
    main()
