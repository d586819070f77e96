"""Responses, and the sender through which a request gets them."""

from __future__ import annotations

import functools
import json
import threading
import traceback
from collections.abc import Iterable
from typing import Any

from gantry_errors import TritonError, TritonModelException, describe, encode_error
from gantry_link import link
from gantry_tensor import Tensor

COMPLETE_FINAL = 1

# Its `failure` is the traceback that is ending this thread, if one is.
this_thread = threading.local()


def tensor_list(tensors: Iterable[Tensor], what: str) -> list[Tensor]:
    listed = list(tensors)
    for tensor in listed:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{what} must be a list of Tensor, and holds {type(tensor).__name__}")
    return listed


@functools.lru_cache(maxsize=1)  # so it is said once
def warn_of_parameters() -> None:
    link.send({"kind": "log", "level": "warn", "text": "a response's parameters do not reach its client; give the values as an output tensor"})


class InferenceResponse:
    def __init__(self, output_tensors: Iterable[Tensor] | None = None, error: Any = None, parameters: Any = None) -> None:
        self._parameters = parameters if isinstance(parameters, str) else json.dumps(parameters, default=str) if parameters else ""
        if self._parameters:
            warn_of_parameters()
        self._tensors = tensor_list(output_tensors or (), "output_tensors")
        self._error: TritonError | None = error if error is None or isinstance(error, TritonError) else TritonError(error)

    def output_tensors(self) -> list[Tensor]:
        return list(self._tensors)

    def has_error(self) -> bool:
        return self._error is not None

    def error(self) -> TritonError | None:
        return self._error

    def parameters(self) -> str:
        return self._parameters


class InferenceResponseSender:
    def __init__(self, number: int) -> None:
        self._number, self._lock = number, threading.Lock()
        self._cancelled = self._closed = self._answered = False

    def is_cancelled(self) -> bool:
        return self._cancelled

    def send(self, response: InferenceResponse | None = None, flags: int = 0) -> None:
        final = flags == COMPLETE_FINAL
        if response is not None and not isinstance(response, InferenceResponse):
            raise TypeError(f"send needs an InferenceResponse, and got {type(response).__name__}")
        if flags and not final:
            raise TritonModelException(f"flags is {flags}, and must be 0 or TRITONSERVER_RESPONSE_COMPLETE_FINAL")
        if response is None and not final:
            raise TritonModelException("send needs a response, or the flag TRITONSERVER_RESPONSE_COMPLETE_FINAL")
        with self._lock:
            if self._closed:
                raise TritonModelException("Unable to send response. Response sender has been closed.")
            if not link.decoupled and self._answered == (response is not None):
                raise TritonModelException("a model that is not decoupled must send exactly one response to each request")
            message: dict[str, Any] = {"kind": "response", "id": self._number, "final": final, "empty": response is None}
            if response is not None and response._error is not None:
                link.send({**message, "error": encode_error(response._error)})
            else:
                link.send(message, response._tensors if response else ())
            self._closed, self._answered = final, True

    def _failure(self, text: str) -> dict[str, Any]:
        return {"kind": "response", "id": self._number, "final": True, "error": encode_error(TritonError(text))}

    def _fail(self, text: str) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                link.send(self._failure(text))

    def __del__(self) -> None:
        """Nothing can answer the request any more, so its client need not wait for the time limit."""
        if not self._closed:
            dropped = "the model dropped the request without sending TRITONSERVER_RESPONSE_COMPLETE_FINAL"
            link.post(self._failure(getattr(this_thread, "failure", dropped)))


def note_thread_failure(args: threading.ExceptHookArgs) -> None:
    """Fails the requests that the thread was working on: those in its variables now, and any that end with it."""
    if args.exc_value is not None and not isinstance(args.exc_value, SystemExit):
        this_thread.failure = describe(args.exc_value)
        link.send({"kind": "log", "level": "error", "text": "a thread raised " + this_thread.failure})
        for frame, _ in traceback.walk_tb(args.exc_traceback):
            for value in list(frame.f_locals.values()):
                sender = value._sender if type(value).__module__ == "gantry_request" and hasattr(value, "_sender") else value
                if isinstance(sender, InferenceResponseSender):
                    sender._fail(this_thread.failure)
