"""Uses a server through NVIDIA's tritonclient. The models are those of models_test.go."""

import asyncio
import json
import os
import queue
import time
import unittest
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
import tritonclient.grpc.aio as grpc_aio
import tritonclient.http.aio as http_aio
from numpy.testing import assert_array_equal
from tritonclient import grpc, http
from tritonclient.utils import InferenceServerException, np_to_triton_dtype
from tritonclient.utils import shared_memory as shm

HTTP, GRPC = os.environ["SERVER_HTTP"], os.environ["SERVER_GRPC"]
PATIENCE = 60  # seconds
A = np.arange(8, dtype=np.int32).reshape(2, 4)
B = A * A - 7
EXPECTED = {"addsub": (A + B, A - B), "twice": (2 * A, 2 * B)}


def inputs(api: Any, options: dict[str, Any] | None = None, **arrays: np.ndarray) -> list[Any]:
    tensors = []
    for name, array in arrays.items():
        tensors.append(api.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype)))
        tensors[-1].set_data_from_numpy(array, **(options or {}))
    return tensors


def check_pair(model: str, result: Any) -> None:
    assert_array_equal(result.as_numpy("OUTPUT0"), EXPECTED[model][0], strict=True)
    assert_array_equal(result.as_numpy("OUTPUT1"), EXPECTED[model][1], strict=True)


class Both(unittest.TestCase):
    """What holds over either protocol."""

    api: Any
    address: str
    as_json: dict[str, bool]
    invalid: str
    compressions: tuple[dict[str, str], ...]

    def setUp(self) -> None:
        self.client = self.api.InferenceServerClient(self.address)
        self.addCleanup(self.client.close)

    def pair(self) -> list[Any]:
        return inputs(self.api, INPUT0=A, INPUT1=B)

    def config(self, model: str) -> dict[str, Any]:
        answer = self.client.get_model_config(model, **self.as_json)
        return answer.get("config", answer)

    def test_health(self) -> None:
        self.assertTrue(self.client.is_server_live())
        self.assertTrue(self.client.is_server_ready())
        self.assertTrue(self.client.is_model_ready("plus", "2"))
        self.assertFalse(self.client.is_model_ready("plus", "1"))
        self.assertFalse(self.client.is_model_ready("absent"))

    def test_metadata(self) -> None:
        self.assertIn("binary_tensor_data", self.client.get_server_metadata(**self.as_json)["extensions"])
        metadata = self.client.get_model_metadata("twice", **self.as_json)
        self.assertEqual(metadata["platform"], "ensemble")
        self.assertEqual([int(size) for size in metadata["inputs"][0]["shape"]], [-1, 4])
        self.assertEqual(self.config("addsub")["input"][1]["data_type"], "TYPE_INT32")

    def test_model_and_ensemble(self) -> None:
        for model in EXPECTED:
            check_pair(model, self.client.infer(model, self.pair(), priority=1, timeout=10**8, parameters={"shift": "night"}))

    def test_one_output(self) -> None:
        result = self.client.infer("addsub", self.pair(), outputs=[self.api.InferRequestedOutput("OUTPUT1")], request_id="7")
        assert_array_equal(result.as_numpy("OUTPUT1"), A - B)
        self.assertIsNone(result.as_numpy("OUTPUT0"))
        self.assertEqual(result.get_response(**self.as_json)["id"], "7")

    def test_every_type(self) -> None:
        arrays = [np.array([True, False])]
        arrays += [np.array([np.iinfo(t).min, np.iinfo(t).max], t) for t in ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8"]]
        arrays += [np.array([np.finfo(t).max, np.nan], t) for t in ["f2", "f4", "f8"]]
        named = {np_to_triton_dtype(array.dtype): array for array in arrays}
        result = self.client.infer("types", inputs(self.api, None, **named))
        for name, array in named.items():
            assert_array_equal(result.as_numpy(name + "_OUT"), array, strict=True)

    def test_bytes(self) -> None:
        words = np.array([b"", "Größe".encode(), b"\xff\x00\x01"], dtype=object)
        assert_array_equal(self.client.infer("text", inputs(self.api, INPUT0=words)).as_numpy("OUTPUT0"), words)

    def test_versions(self) -> None:
        for version, want in ("", 13), ("2", 12):
            result = self.client.infer("plus", inputs(self.api, INPUT0=np.array([10], "f4")), model_version=version)
            assert_array_equal(result.as_numpy("OUTPUT0"), [want])

    def test_classification(self) -> None:
        scores = inputs(self.api, INPUT0=np.array([[0.25, 0.5, 0.125, 0.75]], "f4"))
        result = self.client.infer("scores", scores, outputs=[self.api.InferRequestedOutput("OUTPUT0", class_count=2)])
        assert_array_equal(result.as_numpy("OUTPUT0"), [[b"0.750000:3", b"0.500000:1:green"]])

    def test_compression(self) -> None:
        wide = np.arange(400_000, dtype="f4").reshape(2, -1)
        for options in self.compressions:
            assert_array_equal(self.client.infer("scores", inputs(self.api, INPUT0=wide), **options).as_numpy("OUTPUT0"), wide)

    def test_interleaved_sequences(self) -> None:
        for step in range(1, 4):
            for sequence, scale in (41, 1), (42, 100):
                value = inputs(self.api, INPUT=np.array([[step * scale]], "i4"))
                result = self.client.infer("total", value, sequence_id=sequence, sequence_start=step == 1, sequence_end=step == 3)
                assert_array_equal(result.as_numpy("OUTPUT"), [[scale * step * (step + 1) // 2]])

    def test_shared_memory(self) -> None:
        key, size = f"/gantry-clients-{os.getpid()}-{type(self).__name__}", A.nbytes
        region = shm.create_shared_memory_region("all", key, 4 * size)
        self.addCleanup(shm.destroy_shared_memory_region, region)
        shm.set_shared_memory_region(region, [A, B])
        self.client.register_system_shared_memory("all", key, 4 * size)
        self.assertIn(key, str(self.client.get_system_shared_memory_status()))
        tensors = [self.api.InferInput(name, [2, 4], "INT32") for name in ("INPUT0", "INPUT1")]
        tensors += [self.api.InferRequestedOutput(name) for name in ("OUTPUT0", "OUTPUT1")]
        for i, tensor in enumerate(tensors):
            tensor.set_shared_memory("all", size, i * size)
        for model, want in EXPECTED.items():
            self.client.infer(model, tensors[:2], outputs=tensors[2:])
            assert_array_equal(shm.get_contents_as_numpy(region, np.int32, [2, 2, 4], 2 * size).copy(), want)
        self.client.unregister_system_shared_memory("all")
        with self.assertRaises(InferenceServerException):
            self.client.infer("addsub", tensors[:2])

    def test_load_and_unload(self) -> None:
        self.client.unload_model("lookup")
        self.assertFalse(self.client.is_model_ready("lookup"))
        self.client.load_model("lookup")
        assert_array_equal(self.client.infer("lookup", inputs(self.api, INPUT0=np.array([1]))).as_numpy("OUTPUT0"), [20])
        index = self.client.get_model_repository_index(**self.as_json)
        self.assertIn({"name": "lookup", "version": "1", "state": "READY"}, index["models"] if self.as_json else index)
        with self.assertRaises(InferenceServerException):
            self.client.load_model("absent")

    def test_load_with_the_served_config_changed(self) -> None:
        config = self.config("negate") | {"parameters": {"note": {"string_value": type(self).__name__}}}
        self.client.load_model("negate", config=json.dumps(config))
        self.assertEqual(self.config("negate")["parameters"], config["parameters"])

    def test_statistics(self) -> None:
        def items() -> int:
            return int(self.client.get_inference_statistics("addsub", **self.as_json)["model_stats"][0].get("inference_count", 0))

        before = items()
        self.client.infer("twice", self.pair())
        deadline = time.monotonic() + 5  # Triton counts a request after it has answered
        while items() - before < 4 and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertEqual(items() - before, 4)

    def test_error_names_the_input(self) -> None:
        with self.assertRaises(InferenceServerException) as caught:
            self.client.infer("negate", inputs(self.api, INPUT0=np.zeros(3, "f4")))
        self.assertEqual(caught.exception.status(), self.invalid)
        self.assertIn("INPUT0", caught.exception.message())


class Http(Both):
    api, address, as_json, invalid = http, HTTP, {}, "400"
    compressions = tuple({"request_compression_algorithm": a, "response_compression_algorithm": a} for a in ("gzip", "deflate"))

    def test_json_tensors(self) -> None:
        outputs = [http.InferRequestedOutput("OUTPUT0", binary_data=False), http.InferRequestedOutput("OUTPUT1")]
        mixed = inputs(http, {"binary_data": False}, INPUT0=A) + inputs(http, INPUT1=B)
        check_pair("addsub", self.client.infer("addsub", mixed, outputs=outputs))

    def test_async(self) -> None:
        with http.InferenceServerClient(HTTP, concurrency=8) as client:
            for model, pending in [(model, client.async_infer(model, self.pair())) for model in list(EXPECTED) * 8]:
                check_pair(model, pending.get_result())


class Grpc(Both):
    api, address, as_json, invalid = grpc, GRPC, {"as_json": True}, "StatusCode.INVALID_ARGUMENT"
    compressions = tuple({"compression_algorithm": a} for a in ("gzip", "deflate"))

    def setUp(self) -> None:
        super().setUp()
        self.answers: queue.Queue[tuple[Any, Any]] = queue.Queue()

    def collect(self, result: Any, error: Any) -> None:
        self.answers.put((result, error))

    def result(self) -> Any:
        result, error = self.answers.get(timeout=PATIENCE)
        self.assertIsNone(error)
        return result

    def test_async(self) -> None:
        for model in list(EXPECTED) * 8:
            self.client.async_infer(model, self.pair(), self.collect, request_id=model)
        for _ in range(16):
            result = self.result()
            check_pair(result.get_response().id, result)

    def test_stream_keeps_order_and_outlives_an_error(self) -> None:
        self.client.start_stream(self.collect)
        self.client.async_stream_infer("absent", self.pair())
        self.assertIn("absent", self.answers.get(timeout=PATIENCE)[1].message())
        for i, model in enumerate(list(EXPECTED) * 10):
            self.client.async_stream_infer(model, self.pair(), request_id=str(i))
        self.client.stop_stream()
        for i, model in enumerate(list(EXPECTED) * 10):
            result = self.result()
            self.assertEqual(result.get_response().id, str(i))
            check_pair(model, result)

    def test_sequence_on_a_stream(self) -> None:
        self.client.start_stream(self.collect)
        for step in range(1, 21):
            value = inputs(grpc, INPUT=np.array([[step]], "i4"))
            self.client.async_stream_infer("total", value, sequence_id=43, sequence_start=step == 1, sequence_end=step == 20)
        for step in range(1, 21):
            assert_array_equal(self.result().as_numpy("OUTPUT"), [[step * (step + 1) // 2]])


class Asyncio(unittest.IsolatedAsyncioTestCase):
    async def test_both_protocols(self) -> None:
        for api, address in (http_aio, HTTP), (grpc_aio, GRPC):
            async with api.InferenceServerClient(address) as client:
                self.assertTrue(await client.is_server_ready())
                models = list(EXPECTED) * 8
                results = await asyncio.gather(*(client.infer(model, inputs(api, INPUT0=A, INPUT1=B)) for model in models))
                for model, result in zip(models, results):
                    check_pair(model, result)

    async def test_stream(self) -> None:
        async def requests() -> AsyncIterator[dict[str, Any]]:
            for model in EXPECTED:
                yield {"model_name": model, "inputs": inputs(grpc_aio, INPUT0=A, INPUT1=B)}

        async with grpc_aio.InferenceServerClient(GRPC) as client:
            answers = [answer async for answer in client.stream_infer(requests())]
        for model, (result, error) in zip(EXPECTED, answers, strict=True):
            self.assertIsNone(error)
            check_pair(model, result)


del Both  # only its subclasses have a protocol

if __name__ == "__main__":
    unittest.main()
