"""Requests: those that a model is given, and those that it makes of other models."""

from __future__ import annotations

import asyncio
import concurrent.futures
import itertools
import json
import operator
import queue
import re
from collections.abc import Iterable
from typing import Any

from gantry_errors import TritonError, TritonModelException
from gantry_link import link
from gantry_response import InferenceResponse, InferenceResponseSender, tensor_list
from gantry_tensor import Tensor

MEMORY_CPU, MEMORY_GPU = 0, 1
RELEASE_ALL = 1

call_numbers = itertools.count(1)


class PreferredMemory:
    """Only a preference: every tensor is on the CPU."""

    def __init__(self, preferred_memory_type: int, preferred_device_id: int = 0) -> None:
        pass


class InferenceTrace:
    """What a request has while tracing is off."""

    def get_context(self, mode: str = "") -> None:
        return None


def read_response(message: dict[str, Any]) -> InferenceResponse:
    error = message.get("error")
    return InferenceResponse(message["tensors"], error and TritonError(error["message"], error["code"]))


def open_call() -> tuple[int, concurrent.futures.Future[InferenceResponse]]:
    number = next(call_numbers)
    answer: concurrent.futures.Future[InferenceResponse] = concurrent.futures.Future()
    answer.set_running_or_notify_cancel()  # so that a cancelled await cannot make set_result fail
    link.calls[number] = lambda message: answer.set_result(read_response(message))
    return number, answer


def is_model_ready(model_name: str, model_version: str = "") -> bool:
    if not re.fullmatch(r"(-1|[0-9]{1,18})?", str(model_version)):
        raise TritonModelException(f"model_version is {model_version!r}, and must be a whole number, or empty for the latest")
    number, answer = open_call()
    link.send({"kind": "call", "id": number, "model": str(model_name), "version": int(model_version or 0)})
    return not answer.result().has_error()


class ResponseIterator:
    """The responses of a call to a decoupled model. Each is acknowledged, so that Gantry sends only a few ahead."""

    def __init__(self, number: int) -> None:
        self._number, self._over = number, False
        self._messages: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        link.calls[number] = self._messages.put

    def __iter__(self) -> ResponseIterator:
        return self

    def __next__(self) -> InferenceResponse:
        if self._over:
            raise StopIteration
        message = self._messages.get()
        self._over = message.get("final", False)
        if message.get("empty"):
            raise StopIteration
        if not self._over:
            link.send({"kind": "taken", "id": self._number})
        return read_response(message)

    def cancel(self) -> None:
        if not self._over:
            link.post({"kind": "cancel", "id": self._number})

    __del__ = cancel


def encode_parameters(parameters: Any) -> str:
    values = json.loads(parameters or "{}") if isinstance(parameters, str) else parameters or {}
    if not isinstance(values, dict) or not all(isinstance(k, str) and isinstance(v, (str, int, float)) for k, v in values.items()):
        raise TritonModelException("parameters must be a dict from strings to strings, numbers or bools")
    return json.dumps(values, separators=(",", ":"), ensure_ascii=False, allow_nan=False)


def unsigned(name: str, value: Any) -> int:
    if not 0 <= operator.index(value) < 1 << 64:
        raise TritonModelException(f"{name} is {value}, and must be from 0 to 2^64-1")
    return int(value)


class InferenceRequest:
    def __init__(
        self, request_id: str = "", correlation_id: int | str = 0, inputs: Iterable[Tensor] = (), requested_output_names: Iterable[str] = (),
        model_name: str = "", model_version: int = -1, flags: int = 0, timeout: int = 0,
        preferred_memory: PreferredMemory | None = None, trace: InferenceTrace | None = None, parameters: Any = None,
    ) -> None:  # fmt: skip
        self._id, self._model, self._version = str(request_id), str(model_name), max(operator.index(model_version), 0)
        self._sequence = correlation_id if isinstance(correlation_id, str) else unsigned("correlation_id", correlation_id)
        self._inputs, self._outputs = tensor_list(inputs, "inputs"), sorted({str(name) for name in requested_output_names})
        self._flags, self._timeout = unsigned("flags", flags), unsigned("timeout", timeout)
        self._parameters = encode_parameters(parameters)
        self._sender: InferenceResponseSender | None = None

    def inputs(self) -> list[Tensor]:
        return list(self._inputs)

    def request_id(self) -> str:
        return self._id

    def correlation_id(self) -> int | str:
        return self._sequence

    def flags(self) -> int:
        return self._flags

    def set_flags(self, flags: int) -> None:
        self._flags = unsigned("flags", flags)

    def timeout(self) -> int:
        return self._timeout

    def parameters(self) -> str:
        return self._parameters

    def requested_output_names(self) -> set[str]:
        return set(self._outputs)

    def trace(self) -> InferenceTrace:
        return InferenceTrace()

    def is_cancelled(self) -> bool:
        return self._sender is not None and self._sender.is_cancelled()

    def get_response_sender(self) -> InferenceResponseSender:
        if self._sender is None:
            raise TritonModelException("only a request that was given to execute has a response sender")
        return self._sender

    def set_release_flags(self, flags: int) -> None:
        if flags != RELEASE_ALL:
            raise TritonModelException("rescheduling a request is not supported; loop in execute, and send each response as it is ready")

    def exec(self, decoupled: bool = False) -> Any:
        return self._stream() if decoupled else self._call().result()

    async def async_exec(self, decoupled: bool = False) -> Any:
        return self._stream() if decoupled else await asyncio.wrap_future(self._call())

    def _call(self) -> concurrent.futures.Future[InferenceResponse]:
        number, answer = open_call()
        self._send(number, False)
        return answer

    def _stream(self) -> ResponseIterator:
        responses = ResponseIterator(next(call_numbers))
        self._send(responses._number, True)
        return responses

    def _send(self, number: int, decoupled: bool) -> None:
        request = {
            "name": self._id, "text" if isinstance(self._sequence, str) else "number": self._sequence, "flags": self._flags,
            "timeout": self._timeout, "parameters": self._parameters, "outputs": self._outputs,
        }  # fmt: skip
        call = {"kind": "call", "id": number, "model": self._model, "version": self._version, "decoupled": decoupled, "request": request}
        link.send(call, self._inputs)


def read_request(message: dict[str, Any]) -> InferenceRequest:
    given = message["request"]
    request = InferenceRequest(
        given["name"], given["text"] or given["number"], message["tensors"], given["outputs"] or (),
        flags=given["flags"], timeout=given["timeout"], parameters=given["parameters"],
    )  # fmt: skip
    request._sender = InferenceResponseSender(message["id"])
    return request
