"""Times `gantry detect` beside Ultralytics with its stock ONNX export, on one video and in turns.

    python bench/cpu_speed.py --export yolov8s.onnx VIDEO

Both decode the video, run the same export on ONNX Runtime and suppress boxes. Start-up is left out of both.
Needs ultralytics and onnxruntime.
"""

import argparse
import os
import statistics
import subprocess
import time
from collections.abc import Iterable

os.environ["YOLO_OFFLINE"] = "1"

WARM_UP_FRAMES = 6


def frames_per_second(results: Iterable[object], frames: int) -> float:
    times = [time.perf_counter() for _, _ in zip(range(WARM_UP_FRAMES + frames), results)]
    if len(times) < WARM_UP_FRAMES + frames:
        raise SystemExit(f"got only {len(times)} frames")
    return frames / (times[-1] - times[WARM_UP_FRAMES - 1])


def gantry(args: argparse.Namespace) -> float:
    # More frames than are timed, so that the last ones do not have the machine to themselves.
    limit = str(2 * WARM_UP_FRAMES + args.frames)
    command = [args.program, "detect", "--engine", "cpu", "--json", "--model", args.export, "--max-frames", limit, args.video]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        rate = frames_per_second(process.stdout or [], args.frames)
        process.communicate()
    return rate


def ultralytics(args: argparse.Namespace) -> float:
    from ultralytics import YOLO

    model = YOLO(args.export, task="detect")
    return frames_per_second(model.predict(args.video, stream=True, verbose=False, device="cpu", iou=0.45), args.frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video")
    parser.add_argument("--export", required=True)
    parser.add_argument("--program", default="bin/gantry")
    parser.add_argument("--frames", type=int, default=25)
    parser.add_argument("--rounds", type=int, default=9, help="many short ones, as a shared host's speed drifts")
    args = parser.parse_args()
    ratios = []
    for _ in range(args.rounds):
        ours, theirs = gantry(args), ultralytics(args)
        ratios.append(ours / theirs)
        print(f"Gantry {ours:.2f} frames/s, Ultralytics {theirs:.2f}: {ratios[-1]:.2f} times", flush=True)
    print(f"median {statistics.median(ratios):.2f} times")


if __name__ == "__main__":
    main()
