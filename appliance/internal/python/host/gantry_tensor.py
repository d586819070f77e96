"""Tensors, as NumPy arrays, as DLPack capsules and as the bytes that cross the socket."""

from __future__ import annotations

import ctypes
import struct
from typing import Any

import numpy as np
from gantry_errors import TritonModelException

# By the numbers of Triton's DataType enum.
NUMPY_TYPES: dict[int, Any] = {
    1: np.bool_, 2: np.uint8, 3: np.uint16, 4: np.uint32, 5: np.uint64, 6: np.int8, 7: np.int16, 8: np.int32, 9: np.int64,
    10: np.float16, 11: np.float32, 12: np.float64, 13: np.object_,
}  # fmt: skip
BOOL, BYTES, BF16 = 1, 13, 14
TYPE_NUMBERS = {np.dtype(kind): number for number, kind in NUMPY_TYPES.items()}

LENGTH = struct.Struct("<I")

DL_CPU, DL_PINNED = 1, 3
DL_BFLOAT, DL_BOOL = 4, 6
DL_KINDS = {0: "i", 1: "u", 2: "f", DL_BFLOAT: "u", DL_BOOL: "b"}


def type_number(dtype: Any) -> int | None:
    dtype = np.dtype(dtype)
    if dtype.kind in "OSUT":
        return BYTES
    return BF16 if dtype.name == "bfloat16" else TYPE_NUMBERS.get(dtype.newbyteorder("="))


def pack_elements(array: np.ndarray) -> bytes:
    pieces = []
    for element in array.ravel().tolist():
        data = element if isinstance(element, bytes) else str(element).encode()
        pieces += [LENGTH.pack(len(data)), data]
    return b"".join(pieces)


def unpack_elements(packed: Any) -> np.ndarray:
    data, elements, end = memoryview(packed).cast("B") if len(packed) else memoryview(b""), [], 0
    while end < len(data):
        start = end + LENGTH.size
        end = start + LENGTH.unpack_from(data, end)[0]
        elements.append(bytes(data[start:end]))
    return np.array(elements, dtype=np.object_)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p), ("device_type", ctypes.c_int32), ("device_id", ctypes.c_int32), ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)), ("strides", ctypes.POINTER(ctypes.c_int64)), ("byte_offset", ctypes.c_uint64),
    )  # fmt: skip


def open_capsule(capsule: Any) -> DLTensor:
    """The result is valid while the capsule lives. NumPy alone cannot do this work, as it knows no BF16."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
    try:
        return DLTensor.from_address(pointer(capsule, b"dltensor"))
    except ValueError:
        raise TritonModelException("from_dlpack needs an unused DLPack capsule, or an object with __dlpack__") from None


class Tensor:
    def __init__(self, name: str, array: np.ndarray) -> None:
        if not isinstance(name, str) or not name:
            raise TritonModelException(f"a tensor's name must be a string that is not empty, and is {name!r}")
        if not isinstance(array, (np.ndarray, np.generic)):
            raise TypeError(f"tensor '{name}' needs a NumPy array, and got {type(array).__name__}")
        number = type_number(array.dtype)
        if number is None:
            raise TritonModelException(f"tensor '{name}' has the NumPy type {array.dtype}, which no Triton type matches")
        self._name, self._type = name, number
        self._array = np.asarray(array, dtype=None if array.dtype.isnative else array.dtype.newbyteorder("="), order="C")
        if number == BF16:
            self._array = self._array.view(np.uint16)
        self._packed = pack_elements(self._array) if number == BYTES else None

    def name(self) -> str:
        return self._name

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def triton_dtype(self) -> int:
        return self._type

    def is_cpu(self) -> bool:
        return True

    def as_numpy(self) -> np.ndarray:
        if self._type == BF16:
            raise TritonModelException(f"tensor '{self._name}' is BF16, which NumPy lacks; use to_dlpack")
        return self._array

    def to_dlpack(self) -> Any:
        if self._type == BYTES:
            raise TritonModelException(f"tensor '{self._name}' is BYTES, which DLPack lacks; use as_numpy")
        array = self._array if self._array.flags.writeable else self._array.copy()
        capsule = (array.view(np.uint8) if self._type == BOOL else array).__dlpack__()
        if self._type in (BOOL, BF16):
            open_capsule(capsule).code = DL_BOOL if self._type == BOOL else DL_BFLOAT
        return capsule

    def __dlpack__(self, stream: Any = None, **_: Any) -> Any:
        return self.to_dlpack()

    def __dlpack_device__(self) -> tuple[int, int]:
        return DL_CPU, 0

    @staticmethod
    def from_dlpack(name: str, source: Any) -> Tensor:
        """Copies the data, and leaves the capsule to free its own."""
        capsule = source.__dlpack__() if hasattr(source, "__dlpack__") else source
        given = open_capsule(capsule)
        if given.device_type not in (DL_CPU, DL_PINNED):
            raise TritonModelException(f"tensor '{name}' is on a GPU, which is not supported; move it to the CPU first")
        if given.code not in DL_KINDS or given.lanes != 1 or given.bits % 8:
            raise TritonModelException(f"tensor '{name}' has DLPack type {given.code} of {given.bits} bits, which no Triton type matches")
        size, shape = given.bits // 8, tuple(given.shape[: given.ndim]) if given.ndim else ()
        layout = {
            "version": 3, "shape": shape, "typestr": f"<{DL_KINDS[given.code]}{size}", "data": ((given.data or 0) + given.byte_offset, True),
            "strides": tuple(step * size for step in given.strides[: given.ndim]) if given.strides and shape else None,
        }  # fmt: skip
        view = np.empty(shape, str(layout["typestr"])) if 0 in shape else type("View", (), {"__array_interface__": layout})()
        tensor = Tensor(name, np.array(view, order="C"))
        if given.code == DL_BFLOAT:
            tensor._type = BF16
        return tensor


def encode_tensor(tensor: Tensor) -> tuple[dict[str, Any], memoryview]:
    data = memoryview(tensor._packed) if tensor._packed is not None else tensor._array.reshape(-1).view(np.uint8).data
    return {"name": tensor._name, "type": tensor._type, "shape": tensor.shape(), "size": len(data)}, data


def decode_tensor(header: dict[str, Any], data: np.ndarray) -> Tensor:
    number = header["type"]
    values = unpack_elements(data) if number == BYTES else data.view(NUMPY_TYPES.get(number, np.uint16))
    tensor = Tensor(header["name"], values.reshape(header["shape"] or ()))
    tensor._type = number
    return tensor
