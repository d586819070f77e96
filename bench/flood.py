"""Measures the cameras' rate in `gantry run` while API clients flood it, in turns with no flood.

    python bench/flood.py --export yolov8s.onnx --other resnet18.onnx --photo photo.jpg VIDEO.mp4

Choose --cameras and --fps that the machine carries with no flood. The other model takes one FP32 tensor of a fixed size.
"""

import argparse
import contextlib
import http.client
import json
import math
import re
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

Call = tuple[str, bytes, dict[str, str]]  # path, body, headers


def send(
    port: int,
    path: str,
    body: bytes | None = None,
    headers: dict[str, str] | None = None,
) -> bytes:
    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    ) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        answer = response.read()
    if response.status != 200:
        raise OSError(f"{path}: {response.status} {answer!r}")
    return answer


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def analysed(port: int) -> float:
    return sum(
        map(
            float,
            re.findall(
                r"^gantry_camera_frames_analysed_total\S* (\S+)$",
                send(port, "/metrics").decode(),
                re.MULTILINE,
            ),
        )
    )


def inference(port: int, model: str, photo: bytes | None = None) -> Call:
    """Sends the photo, or else zeros, as a batch of one."""
    tensor = json.loads(send(port, f"/v2/models/{model}"))["inputs"][0]
    shape = [1] + [size if size > 0 else 640 for size in tensor["shape"][1:]]
    data = (
        struct.pack("<I", len(photo)) + photo if photo else bytes(4 * math.prod(shape))
    )
    tensor |= {"shape": shape, "parameters": {"binary_data_size": len(data)}}
    heading = json.dumps(
        {"inputs": [tensor], "parameters": {"binary_data_output": True}}
    ).encode()
    return (
        f"/v2/models/{model}/infer",
        heading + data,
        {"Inference-Header-Content-Length": str(len(heading))},
    )


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def measure(args: argparse.Namespace, api: int, metrics: int, call: Call | None) -> str:
    stop = threading.Event()
    outcomes: list[bool] = []

    def flood() -> None:
        while call and not stop.is_set():
            try:
                send(api, *call)
                outcomes.append(True)
            except OSError:
                outcomes.append(False)

    clients = [threading.Thread(target=flood) for _ in range(args.clients)]
    before, began = analysed(metrics), time.monotonic()
    for client in clients:
        client.start()
    time.sleep(args.seconds)
    frames, took, answers = (
        analysed(metrics) - before,
        time.monotonic() - began,
        sum(outcomes),
    )
    stop.set()
    for client in clients:
        client.join()
    return f"cameras {frames / took:5.2f} frames/s, API {answers / took:6.2f} answers/s, {outcomes.count(False)} failed"


def write_site(
    args: argparse.Namespace, folder: Path, url: str, api: int, metrics: int
) -> Path:
    subprocess.run(
        [
            args.program,
            "model",
            "add",
            args.export,
            "--name",
            "net",
            "--repository",
            folder / "models",
        ],
        check=True,
    )
    (folder / "models/other/1").mkdir(parents=True)
    shutil.copy(args.other, folder / "models/other/1/model.onnx")
    config = {
        "state_dir": str(folder),
        "models": {"engine": args.engine},
        "server": {
            "http": f"127.0.0.1:{api}",
            "grpc": "off",
            "metrics": f"127.0.0.1:{metrics}",
        },
        "cameras": [
            {"name": f"cam{i}", "url": url, "model": "net", "fps": args.fps}
            for i in range(args.cameras)
        ],
    }
    (folder / "gantry.yaml").write_text(json.dumps(config))
    return folder / "gantry.yaml"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("video")
    for name in ("--export", "--other", "--photo"):
        parser.add_argument(name, required=True)
    parser.add_argument("--program", default="bin/gantry")
    parser.add_argument("--engine", default="cpu")
    parser.add_argument("--fps", type=float, default=1)
    for name, default in (
        ("--cameras", 2),
        ("--clients", 8),
        ("--seconds", 20),
        ("--rounds", 2),
    ):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument(
        "--only", nargs="+", choices=["ensemble", "network", "detect", "other"]
    )
    args = parser.parse_args()
    api, metrics, photo = free_port(), free_port(), Path(args.photo).read_bytes()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        camera = stack.enter_context(
            running(
                [
                    args.program,
                    "simulate",
                    args.video,
                    "--rtsp",
                    "127.0.0.1:0",
                    "--http",
                    "off",
                ]
            )
        )
        config = write_site(
            args, folder, next(camera.stdout or iter([""])).strip(), api, metrics
        )
        server = stack.enter_context(
            running([args.program, "run", "--config", str(config)])
        )
        while True:
            with contextlib.suppress(OSError):
                if analysed(metrics) > 2 * args.cameras:
                    break
            if server.poll() is not None:
                raise SystemExit("gantry run has ended")
            time.sleep(0.5)
        calls: dict[str, Call] = {
            "ensemble": inference(api, "net_pipeline", photo),
            "network": inference(api, "net"),
            "detect": ("/v1/detect", photo, {}),
            "other": inference(api, "other"),
        }
        for name in (args.only or list(calls)) * args.rounds:
            print(f"{'no flood':9}{measure(args, api, metrics, None)}", flush=True)
            print(f"{name:9}{measure(args, api, metrics, calls[name])}", flush=True)


if __name__ == "__main__":
    main()
