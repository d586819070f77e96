"""The socket to Gantry. wire.go describes the messages."""

from __future__ import annotations

import json
import os
import queue
import socket
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gantry_errors import TritonModelException
from gantry_tensor import LENGTH, Tensor, decode_tensor, encode_tensor

SOCKET = 3


class Link:
    def __init__(self) -> None:
        self.model_dir = ""
        self.decoupled = False
        self.owner = os.getpid()
        # These take the messages about each open call, by its id.
        self.calls: dict[int, Callable[[dict[str, Any]], None]] = {}
        self._lock = threading.Lock()
        self._posted: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()

    def open(self) -> None:
        self._socket = socket.socket(fileno=SOCKET)
        self._socket.set_inheritable(False)
        self._socket.setblocking(True)
        self._reader = self._socket.makefile("rb")
        threading.Thread(target=self._send_posted, daemon=True).start()

    def send(self, message: dict[str, Any], tensors: Sequence[Tensor] = ()) -> None:
        if os.getpid() != self.owner:
            raise TritonModelException("only the model's own process can answer requests and call models, and this one is a fork of it")
        encoded = [encode_tensor(tensor) for tensor in tensors]
        header = json.dumps({**message, "tensors": [described for described, _ in encoded]}, allow_nan=False).encode()
        with self._lock:
            self._socket.sendall(LENGTH.pack(len(header)) + header)
            for _, data in encoded:
                self._socket.sendall(data)

    def post(self, message: dict[str, Any]) -> None:
        """Sends for a destructor, which may run in a thread that is in the middle of send."""
        self._posted.put(message)

    def _send_posted(self) -> None:
        while True:
            self.send(self._posted.get())

    def receive(self) -> dict[str, Any]:
        message: dict[str, Any] = json.loads(self._read(LENGTH.unpack(self._read(LENGTH.size).tobytes())[0]).tobytes())
        for part in [message, *message.get("batch", ())]:
            part["tensors"] = [decode_tensor(header, self._read(header["size"])) for header in part.get("tensors", ())]
        return message

    def _read(self, size: int) -> np.ndarray:
        data = np.empty(size, np.uint8)
        if self._reader.readinto(data.data) < size:
            raise EOFError
        return data


link = Link()
