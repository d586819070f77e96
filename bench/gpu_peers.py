"""Runs `gantry bench` beside its peers on a GPU machine, and prints each ratio against its pass mark.

    python3 bench/gpu_peers.py [ROW...]

Run it in the folder into which the GPU bundles were unpacked. It exits with 1 if a row misses its mark or fails.
"""

import argparse
import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEER_LINE = re.compile(r"^(.+, batch \d+): [\d.]+ ms, (\d+)/s$", re.MULTILINE)
BROKER_START_SECONDS = 10
MEMORY_LIMIT_BYTES = 1.5e9

Report = dict[str, Any]


class RowFailed(Exception):
    """A row has no figure."""


@dataclass
class Outcome:
    ours: str
    theirs: str
    reached: str
    mark: str
    passed: bool
    report: Report


class Run:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args

    def gantry(self, *words: object, seconds: float = 0, env: dict[str, str] | None = None) -> Report:
        args = self.args
        command = [args.program, "bench", *words, "--model", args.model, "--engine", args.engine, "--json"]
        command += ["--duration", f"{seconds or args.seconds}s", "--warm-up", f"{args.warm_up}s"]
        done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, env=os.environ | (env or {}), check=False)
        if args.reports:
            with open(args.reports, "a") as reports:
                reports.write(done.stdout)
        # A run with errors still has its report, which shows where they came from.
        if not done.stdout or (done.returncode != 0 and not json.loads(done.stdout)["errors"]):
            raise RowFailed(f"gantry exited with {done.returncode}")
        return json.loads(done.stdout)

    @cached_property
    def torch_rates(self) -> dict[str, float]:
        """Runs the peer once, for all the rows chosen. If it fails halfway, what it has printed still counts."""
        command = [sys.executable, str(self.args.peer)]
        command += ["--compile"] if "single" in self.args.rows else []
        command += [str(self.args.picture)] if "jpeg" in self.args.rows else []
        printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
        print(printed, end="", file=sys.stderr, flush=True)
        return {name: float(rate) for name, rate in PEER_LINE.findall(printed)}

    def beside_torch(self, report: Report, line: str, mark: float) -> Outcome:
        if not (theirs := self.torch_rates.get(line)):
            raise RowFailed(f"the peer printed no line for '{line}'; Gantry did {report['per_second']:.0f}/s")
        return compared(report, f"{report['per_second']:.0f}/s", f"{theirs:.0f}/s", report["per_second"] / theirs, mark)


def compared(report: Report, ours: str, theirs: str, ratio: float, mark: float) -> Outcome:
    return Outcome(ours, theirs, f"{ratio:.3f} times", f"{mark:g} times", ratio >= mark, report)


def network(run: Run) -> Outcome:
    return run.beside_torch(run.gantry("network", "--batch", 32, "--size", "640x384"), "CUDA graph, 640x384, batch 32", 2.4)


def single(run: Run) -> Outcome:
    return run.beside_torch(run.gantry("network", "--batch", 1, "--size", "640x640"), "torch.compile, 640x640, batch 1", 1)


def jpeg(run: Run) -> Outcome:
    return run.beside_torch(run.gantry("jpeg", run.args.picture), "JPEG to boxes, batch 32", 2.5)


def grpc(run: Run) -> Outcome:
    report = run.gantry("jpeg", run.args.picture, "--grpc")
    peer = report["beside"]
    return compared(report, f"{report['latency_ms']['p50']:.2f} ms", f"{peer['latency_ms']['p50']:.2f} ms", peer["ratio"], 1.5)


def video(run: Run) -> Outcome:
    report = run.gantry("video", run.args.clip, *(["--streams", run.args.streams] if run.args.streams else []))
    peer = report["beside"]
    outcome = compared(report, f"{report['per_second']:.0f}/s", f"{peer['per_second']:.0f}/s", peer["ratio"], 0.8)
    if list(report.get("decoders", {})) != ["NVDEC"]:
        outcome.passed, outcome.theirs = False, "not NVDEC"
    return outcome


def cameras(run: Run) -> Outcome:
    args = run.args
    with mosquitto() as url:
        report = run.gantry("cameras", args.clip, "--count", args.cameras, "--fps", 15, "--mqtt", url, seconds=args.camera_seconds)
    reached = f"{report['cameras']['share']:.2%}, p99 {report['latency_ms']['p99']:.1f} ms"
    return Outcome(f"{report['per_second']:.0f}/s", "", reached, "99%, 100 ms", report["cameras"]["carried"], report)


def memory(run: Run) -> Outcome:
    report = run.gantry("cameras", run.args.clip, "--count", 8, "--fps", 15, env={"GANTRY_CUDA_PASCAL": "1"})
    if (used := report.get("device_bytes")) is None:
        raise RowFailed("no device memory was reported")
    return Outcome(f"{report['per_second']:.0f}/s", "", f"{used / 1e9:.2f} GB", "1.5 GB", used < MEMORY_LIMIT_BYTES, report)


ROWS: dict[str, tuple[str, Callable[[Run], Outcome]]] = {
    "network": ("Network 640x384, batch 32 / CUDA graph", network),
    "single": ("Network 640x640, batch 1 / torch.compile", single),
    "jpeg": ("JPEG to boxes / PyTorch", jpeg),
    "grpc": ("One JPEG over gRPC, p50 / libjpeg-turbo", grpc),
    "video": ("Streams to boxes / NVDEC alone", video),
    "cameras": ("{cameras} RTSP cameras to MQTT for {camera_seconds:g} s", cameras),
    "memory": ("8 cameras on the GTX 1060's path", memory),
}
DEFAULT_ROWS = [row for row in ROWS if row != "memory"]


@contextlib.contextmanager
def mosquitto() -> Iterator[str]:
    """Runs a broker on a free port of loopback, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.NamedTemporaryFile("w", suffix=".conf") as config:
        # Without set_tcp_nodelay the broker holds messages back from the subscriber, which is no part of publishing.
        config.write(f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nlog_type error\n")
        config.flush()
        broker = subprocess.Popen(["mosquitto", "-c", config.name], stdout=sys.stderr)
        try:
            await_port(port, broker)
            yield f"tcp://127.0.0.1:{port}"
        finally:
            broker.kill()
            broker.wait()


def await_port(port: int, broker: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + BROKER_START_SECONDS
    while broker.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        time.sleep(0.02)
    raise RowFailed("Mosquitto did not start")


def details(report: Report) -> list[str]:
    facts = [report.get("card") or report["processor"], f"{report['engine']} {report['precision']}"]
    facts += [f"{report['width']}x{report['height']}", f"batch {report['mean_batch']:.1f}"]
    facts += [f"{name} {count}" for name, count in report.get("decoders", {}).items()]
    if "device_bytes" in report:
        facts.append(f"{report['device_bytes'] >> 20} MiB")
    facts.append(f"warm-up {report['warm_up_s']:.0f} s")
    stages = [f"{stage['name']} {stage['ms']:.3f}" for stage in report["stages"]]
    stages += [f"{name} {report['latency_ms'][name]:.2f}" for name in ("p50", "p99", "max")]
    lines = [", ".join(facts), "ms: " + ", ".join(stages), *report.get("notes", [])]
    if site := report.get("cameras"):
        late = site["arrival_ms"]["p99"]
        lines.append(f"frames: {site['due']} due, {site['received']} arrived (p99 {late:.1f} ms late), {report['pictures']} analysed")
    if report["errors"]:
        lines.append(f"{report['errors']} errors; the first: {report['first_error']}")
    return lines


def table_line(*cells: str) -> str:
    return "{:<42} {:>10} {:>10} {:>22} {:>12}  {}".format(*cells).rstrip()


def measure(run: Run, row: str) -> tuple[str, bool]:
    """Returns the row's line of the table. It prints the details at once, so that a run cut short leaves them."""
    title, work = ROWS[row]
    title, details_of_row, passed = title.format(**vars(run.args)), [], False
    try:
        got = work(run)
        passed, details_of_row = got.passed and not got.report["errors"], details(got.report)
        line = table_line(title, got.ours, got.theirs, got.reached, got.mark, "pass" if passed else "FAIL")
    except (RowFailed, OSError) as failure:
        line = f"{title:<42} FAIL: {failure}"
    print(line, *details_of_row, sep="\n    ", file=sys.stderr, flush=True)
    return line, passed


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default all but memory")
    parser.add_argument("--engine", default="cuda")
    parser.add_argument("--seconds", type=float, default=3, help="measured in each row but cameras")
    parser.add_argument("--warm-up", type=float, default=120, help="longest wait for tuning, in seconds")
    parser.add_argument("--streams", type=int, help="for the row video")
    parser.add_argument("--cameras", type=int, default=128)
    parser.add_argument("--camera-seconds", type=float, default=60)
    parser.add_argument("--reports", metavar="FILE", help="append Gantry's reports to this file, as JSON lines")
    parser.add_argument("--program", default=ROOT / "bin/gantry")
    parser.add_argument("--model", default=ROOT / "data/models/yolov8s.pt")
    parser.add_argument("--picture", default=ROOT / "clips/720p.jpg")
    parser.add_argument("--clip", default=ROOT / "clips/camera.mp4")
    parser.add_argument("--peer", default=ROOT / "bench/torch_yolov8s.py")
    args = parser.parse_intermixed_args()
    args.rows = args.rows or DEFAULT_ROWS
    if unknown := [row for row in args.rows if row not in ROWS]:
        parser.error(f"no row is called {unknown[0]}; choose among {', '.join(ROWS)}")
    return args


def main() -> int:
    run = Run(arguments())
    os.environ["PATH"] = os.pathsep.join([str(ROOT / "peers"), os.environ.get("PATH", os.defpath), "/usr/sbin"])
    # Shares its tuned kernels with gpu.sh.
    os.environ.setdefault("XDG_CACHE_HOME", str(ROOT / ".cache"))
    measured = [measure(run, row) for row in run.args.rows]
    print(table_line("Work / beside", "Gantry", "Peer", "Reached", "Mark", ""), *(line for line, _ in measured), sep="\n")
    return 0 if all(passed for _, passed in measured) else 1


if __name__ == "__main__":
    sys.exit(main())
