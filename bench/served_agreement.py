"""Checks that `gantry serve` gives ONNX Runtime's own answers for MiniLM and ResNet-18, batched or not.

Usage: served_agreement.py [--gantry bin/gantry] [--resnet FILE.onnx]
Needs numpy, onnxruntime, huggingface_hub and tritonclient[all]; without --resnet also torch, timm and onnx, to export it.
"""

import argparse
import contextlib
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tritonclient.grpc
import tritonclient.http
from huggingface_hub import hf_hub_download
from tritonclient.utils import np_to_triton_dtype

Tensors = dict[str, np.ndarray]

# A joined batch may sum in another order than its requests do alone.
TOLERANCE = 1e-4
CONFIGS = {
    "auto": "",
    "batched": "max_batch_size: 16 dynamic_batching { preferred_batch_size: 16 max_queue_delay_microseconds: 200000 }",
}


def export_resnet(path: Path) -> None:
    import timm
    import torch

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    axes = {"input": {0: "batch"}, "logits": {0: "batch"}}
    torch.onnx.export(
        model, (torch.zeros(1, 3, 224, 224),), path, input_names=["input"], output_names=["logits"],
        dynamic_axes=axes, opset_version=17, dynamo=False,
    )


def sentences(random: np.random.Generator, rows: int, length: int) -> Tensors:
    mask = (np.arange(length) < random.integers(1, length + 1, (rows, 1))).astype(np.int64)
    ids = random.integers(1000, 30000, (rows, length)) * mask
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def requests_for(model: str) -> list[Tensors]:
    random = np.random.default_rng(6)
    sizes = [1, 1, 3, 1, 4, 2, 1, 3]
    if model == "resnet":
        return [{"input": random.standard_normal((rows, 3, 224, 224), dtype=np.float32)} for rows in sizes]
    return [sentences(random, rows, length) for rows, length in zip(sizes * 2, [24] * 8 + [1, 5, 5, 64, 64, 200, 512, 7])]


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextlib.contextmanager
def serve(gantry: str, repository: Path) -> Iterator[dict[Any, str]]:
    """Yields the address for each of the two client modules."""
    http, grpc = free_port(), free_port()
    flags = [f"--model-repository={repository}", f"--http-port={http}", f"--grpc-port={grpc}", f"--metrics-port={free_port()}"]
    server = subprocess.Popen([gantry, "serve", *flags])
    try:
        deadline = time.monotonic() + 300
        while True:
            with contextlib.suppress(OSError):
                if tritonclient.http.InferenceServerClient(f"127.0.0.1:{http}").is_server_ready():
                    break
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit("the server did not become ready")
            time.sleep(0.2)
        yield {tritonclient.http: f"127.0.0.1:{http}", tritonclient.grpc: f"127.0.0.1:{grpc}"}
    finally:
        server.terminate()
        server.wait()


def infer(protocol: Any, address: str, model: str, request: Tensors, output: str) -> np.ndarray:
    inputs = [
        protocol.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in request.items()
    ]
    with protocol.InferenceServerClient(address) as client:
        return client.infer(model, inputs).as_numpy(output)


def runs(address: str, model: str) -> int:
    with tritonclient.http.InferenceServerClient(address) as client:
        return client.get_inference_statistics(model)["model_stats"][0]["execution_count"]


def compare(addresses: dict[Any, str], model: str, path: Path) -> bool:
    session, requests = onnxruntime.InferenceSession(path), requests_for(model)
    output = session.get_outputs()[0].name
    expected = [session.run([output], request)[0] for request in requests]
    passed = True
    for protocol, address in addresses.items():
        for config, clients in [("auto", 1), ("batched", len(requests))]:
            name = f"{model}_{config}"
            before = runs(addresses[tritonclient.http], name)
            with ThreadPoolExecutor(clients) as pool:
                calls = [pool.submit(infer, protocol, address, name, request, output) for request in requests]
            ran = runs(addresses[tritonclient.http], name) - before
            pairs = [(call.result(), want) for call, want in zip(calls, expected)]
            worst = np.max([np.abs(got - want).max() if got.shape == want.shape else np.inf for got, want in pairs])
            print(f"{name:15} {protocol.__name__:18} {len(requests):2} requests in {ran:2} runs, largest difference {worst:.3g}")
            passed = passed and bool(worst <= TOLERANCE) and (clients == 1 or ran < len(requests))
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gantry", default="bin/gantry")
    parser.add_argument("--resnet", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        models = {
            "minilm": Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")),
            "resnet": arguments.resnet or Path(scratch, "resnet18.onnx"),
        }
        if not arguments.resnet:
            export_resnet(models["resnet"])
        repository = Path(scratch, "models")
        for model, path in models.items():
            for config, text in CONFIGS.items():
                version = repository / f"{model}_{config}" / "1"
                version.mkdir(parents=True)
                shutil.copy(path, version / "model.onnx")
                if text:
                    (version.parent / "config.pbtxt").write_text(text)
        with serve(arguments.gantry, repository) as addresses:
            results = [compare(addresses, model, path) for model, path in models.items()]
    if not all(results):
        sys.exit(f"an answer is more than {TOLERANCE} from ONNX Runtime's, or no requests were batched")


if __name__ == "__main__":
    main()
