"""Print what NVIDIA's tritonclient gets from yolov8s_pipeline: a JSON line for each protocol and picture."""

import json
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import tritonclient.grpc
import tritonclient.http


def report(protocol: ModuleType, address: str, pictures: list[str]) -> None:
    with protocol.InferenceServerClient(address) as client:
        for picture in pictures:
            image = protocol.InferInput("image_raw", [1], "BYTES")
            image.set_data_from_numpy(np.array([Path(picture).read_bytes()], dtype=object))
            result = client.infer("yolov8s_pipeline", [image])
            columns = (result.as_numpy(name).tolist() for name in ("class_ids", "scores", "boxes"))
            detections = [{"class_id": c, "score": s, "box": b} for c, s, b in zip(*columns, strict=True)]
            print(json.dumps({"detections": detections}))


if __name__ == "__main__":
    http_address, grpc_address, *paths = sys.argv[1:]
    report(tritonclient.http, http_address, paths)
    report(tritonclient.grpc, grpc_address, paths)
