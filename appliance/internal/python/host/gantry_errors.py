"""The errors that a model raises or answers with."""

from __future__ import annotations

import enum
import traceback
from typing import Any


class TritonModelException(Exception):
    """A failure that a model, or this library, reports on purpose."""

    def message(self) -> str:
        return str(self)


class ErrorCode(enum.IntEnum):
    UNKNOWN = 0
    INTERNAL = 1
    NOT_FOUND = 2
    INVALID_ARG = 3
    UNAVAILABLE = 4
    UNSUPPORTED = 5
    ALREADY_EXISTS = 6
    CANCELLED = 7


class TritonError:
    UNKNOWN, INTERNAL, NOT_FOUND, INVALID_ARG, UNAVAILABLE, UNSUPPORTED, ALREADY_EXISTS, CANCELLED = tuple(ErrorCode)

    def __init__(self, message: str, code: int = ErrorCode.INTERNAL) -> None:
        self._message, self._code = str(message), ErrorCode(code)

    def message(self) -> str:
        return self._message

    def code(self) -> ErrorCode:
        return self._code

    def __repr__(self) -> str:
        return f"TritonError({self._message!r}, {self._code.name})"


def encode_error(error: TritonError) -> dict[str, Any]:
    return {"message": error.message(), "code": int(error.code())}


def describe(error: BaseException) -> str:
    """Gives the exception's own line, for a reader of one line, and then its traceback from the model's first frame."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(("<gantry>", "<frozen importlib")):
        frames = frames.tb_next
    whole = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    if frames is None and not isinstance(error, SyntaxError):
        return whole
    return f"{type(error).__name__}: {error}\n\n{whole}"
