"""Runs one instance of a model, on the main thread, as Gantry orders."""

from __future__ import annotations

import asyncio
import faulthandler
import inspect
import os
import queue
import signal
import sys
import threading
import traceback
import weakref
from collections.abc import Awaitable
from typing import Any

from gantry_config import ModelConfig
from gantry_errors import TritonModelException, describe
from gantry_import import import_model
from gantry_link import link
from gantry_request import InferenceRequest, read_request
from gantry_response import (
    COMPLETE_FINAL,
    InferenceResponse,
    InferenceResponseSender,
    note_thread_failure,
)

# The pipe for the threads' stacks, which faulthandler writes even while native code holds the interpreter's lock.
STACKS = 4


class Host:
    def __init__(self) -> None:
        self.model: Any = None
        self.orders: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self.senders: weakref.WeakValueDictionary[int, InferenceResponseSender] = weakref.WeakValueDictionary()
        self.loop = asyncio.new_event_loop()
        self.loop_thread: threading.Thread | None = None
        self.module: Any = None

    def listen(self) -> None:
        try:
            while True:
                self.route(link.receive())
        except (EOFError, OSError):
            os._exit(0)
        except BaseException:  # noqa: BLE001 - a deaf process must not live on
            traceback.print_exc()
            os._exit(1)

    def route(self, message: dict[str, Any]) -> None:
        if message["kind"] == "cancel":
            if sender := self.senders.get(message["id"]):
                sender._cancelled = True
        elif message["kind"] == "response":
            (link.calls.pop if message.get("final") else link.calls.__getitem__)(message["id"])(message)
        else:
            # Made here, so that a cancellation which follows at once finds them.
            message["batch"] = [read_request(part) for part in message.get("batch", ())]
            self.senders.update({request._sender._number: request._sender for request in message["batch"]})
            self.orders.put(message)

    def obey(self, order: dict[str, Any]) -> None:
        done: dict[str, Any] = {"kind": "done"}
        try:
            done["text"] = getattr(self, order["kind"])(order) or ""
        except BaseException as error:  # noqa: BLE001 - sys.exit() in a model is a failure like any other
            done.update(error={"message": describe(error), "code": 1}, raised=not isinstance(error, TritonModelException))
        link.send(done)
        if "error" in done:  # Gantry fails these requests
            for request in order["batch"]:
                request._sender._closed = True

    def load(self, order: dict[str, Any]) -> None:
        path, link.model_dir = order["text"], order["args"]["dir"]
        self.module = import_model(path, link.model_dir)
        if not hasattr(getattr(self.module, "TritonPythonModel", None), "execute"):
            raise TritonModelException(f"{path} must define the class TritonPythonModel, with the method execute")

    def complete(self, order: dict[str, Any]) -> str | None:
        model = self.module.TritonPythonModel
        if not hasattr(model, "auto_complete_config"):
            return None
        config = model.auto_complete_config(ModelConfig(order["text"]))
        if not isinstance(config, ModelConfig):
            raise TritonModelException(f"auto_complete_config must return the ModelConfig that it is given, and returned {config!r}")
        return str(config)

    def initialize(self, order: dict[str, Any]) -> None:
        link.decoupled = order.get("decoupled", False)
        self.model = self.module.TritonPythonModel()
        if hasattr(self.model, "initialize"):
            self.settle(self.model.initialize(order["args"]))

    def finalize(self, _: dict[str, Any]) -> None:
        if hasattr(self.model, "finalize"):
            self.settle(self.model.finalize())

    def execute(self, order: dict[str, Any]) -> None:
        requests: list[InferenceRequest] = order["batch"]
        returned = self.model.execute(list(requests))
        if link.decoupled and inspect.isawaitable(returned):
            self.run_beside(returned, requests)
        else:
            answer(requests, self.settle(returned))

    def settle(self, returned: Any) -> Any:
        if not inspect.iscoroutine(returned):
            return returned
        if self.loop_thread:
            return asyncio.run_coroutine_threadsafe(returned, self.loop).result()
        return self.loop.run_until_complete(returned)

    def run_beside(self, execution: Awaitable[Any], requests: list[InferenceRequest]) -> None:
        """A decoupled model's coroutines overlap, so the next batch does not wait for this one."""

        async def run() -> None:
            try:
                answer(requests, await execution)
            except BaseException as error:  # noqa: BLE001 - the loop must go on for the other requests
                link.send({"kind": "log", "level": "error", "text": "execute raised " + describe(error)})
                for request in requests:
                    request.get_response_sender()._fail(describe(error))

        if self.loop_thread is None:
            self.loop_thread = threading.Thread(target=self.loop.run_forever, daemon=True)
            self.loop_thread.start()
        asyncio.run_coroutine_threadsafe(run(), self.loop)


def answer(requests: list[InferenceRequest], returned: Any) -> None:
    """Sends what execute returned. None stands for responses that go through their senders."""
    if returned is None:
        return
    if not isinstance(returned, (list, tuple)):
        raise TritonModelException(f"execute must return a list of InferenceResponse, or None, and returned {type(returned).__name__}")
    if link.decoupled:
        if any(response is not None for response in returned):
            raise TritonModelException("a decoupled model's execute must return None, and answer through get_response_sender()")
        return
    if len(returned) != len(requests):
        raise TritonModelException(f"execute returned {len(returned)} responses for {len(requests)} requests")
    for response in returned:
        if response is not None and not isinstance(response, InferenceResponse):
            raise TritonModelException(f"execute must return a list of InferenceResponse, and it holds {type(response).__name__}")
    for request, response in zip(requests, returned):
        if response is not None:
            request.get_response_sender().send(response, COMPLETE_FINAL)


def main() -> None:
    os.set_inheritable(STACKS, False)
    faulthandler.enable(STACKS)
    faulthandler.register(signal.SIGUSR2, STACKS, chain=True)  # the default action follows, and ends the process
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))  # for a Pool's terminate()
    threading.excepthook = note_thread_failure
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    sys.modules["c_python_backend_utils"] = sys.modules["triton_python_backend_utils"]
    link.open()
    host = Host()
    asyncio.set_event_loop(host.loop)
    threading.Thread(target=host.listen, daemon=True).start()
    link.send({"kind": "done"})
    while True:
        order = host.orders.get()
        host.obey(order)
        if order["kind"] == "finalize":
            return
        del order  # a request that the model has dropped is noticed only once nothing holds it
