"""Uses a server through KServe's own clients. The models are those of models_test.go."""

import os
import unittest
from typing import Any

import grpc
import httpx
import numpy as np
from kserve import (
    InferenceGRPCClient,
    InferenceRESTClient,
    InferInput,
    InferRequest,
    RESTConfig,
)
from numpy.testing import assert_array_equal

URL, GRPC = "http://" + os.environ["SERVER_HTTP"], os.environ["SERVER_GRPC"]
A = np.arange(8, dtype=np.int32).reshape(2, 4)
B = A * A - 7
EXPECTED = {"addsub": (A + B, A - B), "twice": (2 * A, 2 * B)}


def request(model: str, binary: bool) -> InferRequest:
    inputs = [InferInput(name, [2, 4], "INT32") for name in ("INPUT0", "INPUT1")]
    for tensor, array in zip(inputs, (A, B)):
        tensor.set_data_from_numpy(array, binary_data=binary)
    return InferRequest(model, inputs, request_id="7")


class Both(unittest.IsolatedAsyncioTestCase):
    """What holds over either protocol."""

    async def send(self, message: InferRequest) -> Any:
        raise NotImplementedError

    async def test_infer(self) -> None:
        for model, want in EXPECTED.items():
            for binary in False, True:
                with self.subTest(model=model, binary=binary):
                    response = await self.send(request(model, binary))
                    self.assertEqual((response.id, response.model_name), ("7", model))
                    assert_array_equal([response.get_output_by_name(name).as_numpy() for name in ("OUTPUT0", "OUTPUT1")], want)

    async def test_infer_text(self) -> None:
        response = await self.send(InferRequest("text", [InferInput("INPUT0", [2], "BYTES", ["dock", "Größe"])]))
        words = [word if isinstance(word, str) else word.decode() for word in response.outputs[0].as_numpy()]
        self.assertEqual(words, ["dock", "Größe"])


class Rest(Both):
    async def asyncSetUp(self) -> None:
        self.client = InferenceRESTClient(RESTConfig(protocol="v2", retries=0))
        self.addAsyncCleanup(self.client.close)

    async def send(self, message: InferRequest) -> Any:
        return await self.client.infer(URL, message, model_name=message.model_name)

    async def test_health(self) -> None:
        self.assertTrue(await self.client.is_server_live(URL))
        self.assertTrue(await self.client.is_server_ready(URL))
        self.assertTrue(await self.client.is_model_ready(URL, "twice"))

    async def test_error_text(self) -> None:
        with self.assertRaisesRegex(httpx.HTTPStatusError, "unknown model"):
            await self.send(request("absent", False))


class Grpc(Both):
    async def asyncSetUp(self) -> None:
        self.client = InferenceGRPCClient(GRPC)
        self.addAsyncCleanup(self.client.close)

    async def send(self, message: InferRequest) -> Any:
        return await self.client.infer(message)

    async def test_health(self) -> None:
        self.assertTrue(await self.client.is_server_live())
        self.assertTrue(await self.client.is_server_ready())
        self.assertTrue(await self.client.is_model_ready("twice"))
        self.assertFalse(await self.client.is_model_ready("absent"))

    async def test_error_code(self) -> None:
        with self.assertRaises(grpc.RpcError) as caught:
            await self.send(request("absent", False))
        self.assertEqual(caught.exception.code(), grpc.StatusCode.NOT_FOUND)


del Both  # only its subclasses have a protocol

if __name__ == "__main__":
    unittest.main()
