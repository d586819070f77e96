"""Calls the models of server_test.go with NVIDIA's tritonclient. Usage: triton_client.py http|grpc HOST:PORT"""

import importlib
import queue
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

PROTOCOL, ADDRESS = sys.argv[1:]
OVER_HTTP = PROTOCOL == "http"
api = importlib.import_module(f"tritonclient.{PROTOCOL}")
client = api.InferenceServerClient(ADDRESS)


def make_input(name: str, values: Any, **options: Any) -> Any:
    tensor = api.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return tensor.set_data_from_numpy(values, **options)


def expect_error(call: Callable[[], Any], http_status: str, grpc_status: str, text: str = "") -> None:
    try:
        call()
    except InferenceServerException as error:
        assert error.status() == (http_status if OVER_HTTP else f"StatusCode.{grpc_status}"), error
        assert text in error.message(), error
    else:
        raise AssertionError(f"no error, where {grpc_status} was expected")


def check_metadata() -> None:
    as_json = {} if OVER_HTTP else {"as_json": True}
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("pair") and client.is_model_ready("pair", "1")
    assert not client.is_model_ready("absent") and not client.is_model_ready("pair", "3")
    assert "binary_tensor_data" in client.get_server_metadata(**as_json)["extensions"]
    metadata = client.get_model_metadata("pair", **as_json)
    assert metadata["versions"] == ["1", "2"] and [int(size) for size in metadata["inputs"][0]["shape"]] == [-1, 2]
    config = client.get_model_config("picture", **as_json)
    config = config if OVER_HTTP else config["config"]
    assert config["input"][0]["data_type"] == "TYPE_STRING"
    assert [step["model_name"] for step in config["ensemble_scheduling"]["step"]] == ["decode", "UINT8"]


def check_types() -> None:
    samples: list[Any] = [np.array([True, False]), np.array([b"", "é".encode()], dtype=object), np.zeros(0, np.int32)]
    for name in ("uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"):
        samples.append(np.array([np.iinfo(name).min, 1, np.iinfo(name).max], dtype=name))
    for name in ("float16", "float32", "float64"):
        samples.append(np.array([0.1, -3, np.inf, np.nan], dtype=name))
    for values in samples:
        model = np_to_triton_dtype(values.dtype)
        got = client.infer(model, [make_input("x", values)]).as_numpy("y")
        np.testing.assert_array_equal(got, values, strict=True)
        if OVER_HTTP and model != "FP16":
            outputs = [api.InferRequestedOutput("y", binary_data=False)]
            got = client.infer(model, [make_input("x", values, binary_data=False)], outputs=outputs).as_numpy("y")
            np.testing.assert_array_equal(got, [v.decode() for v in values] if model == "BYTES" else values)

    # This is more than gRPC takes by default.
    image = np.random.default_rng(1).random(3 * 640 * 640, dtype=np.float32)
    np.testing.assert_array_equal(client.infer("FP32", [make_input("x", image)]).as_numpy("y"), image)


def check_requests() -> None:
    a, b = np.arange(12, dtype=np.int32).reshape(2, 3, 2)
    outputs = [api.InferRequestedOutput("d")]
    result = client.infer("pair", [make_input("b", b), make_input("a", a)], "1", outputs, request_id="seven")
    response = result.get_response() if OVER_HTTP else result.get_response(as_json=True)
    assert (response["id"], response["model_version"]) == ("seven", "1") and result.as_numpy("c") is None
    np.testing.assert_array_equal(result.as_numpy("d"), b)

    jpeg = b"\xff\xd8\xff\x00binary\x00"
    result = client.infer("picture", [make_input("image_raw", np.array([jpeg], dtype=object))])
    assert result.as_numpy("y").tobytes() == jpeg

    result = client.infer("parameters", [make_input("x", a[0])], parameters={"confidence": 0.5, "n": 3, "s": "text"})
    assert result.as_numpy("y")[0].endswith(b'{"confidence":0.5, "n":3, "s":"text"}'), result.as_numpy("y")


def check_errors() -> None:
    small, large = [make_input("x", np.zeros(1, np.int32))], [make_input("x", np.zeros(2_000_000, np.int32))]
    expect_error(lambda: client.infer("absent", large), "404", "NOT_FOUND", "Request for unknown model")
    expect_error(lambda: client.infer("FP32", small), "400", "INVALID_ARGUMENT", "expects 'FP32'")
    expect_error(lambda: client.infer("failing", small), "500", "INTERNAL", "the engine broke")


def check_extensions() -> None:
    as_json = {} if OVER_HTTP else {"as_json": True}
    scores = [make_input("x", np.array([[0.25, 0.5]], np.float32))]
    result = client.infer("scores", scores, outputs=[api.InferRequestedOutput("y", class_count=1)])
    assert result.as_numpy("y").tolist() == [[b"0.500000:1:dog"]]
    assert int(client.get_inference_statistics("scores", **as_json)["model_stats"][0]["inference_count"]) > 0
    values = np.arange(100_000, dtype=np.int32)
    for algorithm in ("gzip", "deflate"):
        compression: dict[str, Any] = {"request_compression_algorithm" if OVER_HTTP else "compression_algorithm": algorithm}
        np.testing.assert_array_equal(client.infer("INT32", [make_input("x", values)], **compression).as_numpy("y"), values)


def check_stream() -> None:
    answers: queue.Queue[Any] = queue.Queue()
    client.start_stream(lambda result, error: answers.put(error or result))
    for model in ("absent", "INT32"):
        client.async_stream_infer(model, [make_input("x", np.array([7], np.int32))], request_id=model)
    client.stop_stream()
    assert "Request for unknown model" in answers.get(timeout=60).message()
    assert answers.get(timeout=60).as_numpy("y").tolist() == [7]


check_metadata()
check_types()
check_requests()
check_errors()
check_extensions()
if not OVER_HTTP:
    check_stream()
client.close()
