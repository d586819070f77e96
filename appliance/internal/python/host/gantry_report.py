"""A model's log lines and metrics."""

from __future__ import annotations

import enum
import os
import sys
from typing import Any

from gantry_errors import TritonModelException
from gantry_link import link

LONGEST_LINE = 16 << 10


class Level(enum.IntEnum):
    INFO = 0
    WARNING = 1
    ERROR = 2
    VERBOSE = 3


class Logger:
    LogLevel = Level
    INFO, WARNING, ERROR, VERBOSE = tuple(Level)

    @staticmethod
    def log(message: str, level: int = Level.INFO) -> None:
        if os.getpid() != link.owner:
            print(message, file=sys.stderr)
        else:
            link.send({"kind": "log", "level": ("info", "warn", "error", "debug")[level], "text": str(message)[:LONGEST_LINE]})

    @staticmethod
    def log_info(message: str) -> None:
        Logger.log(message, Level.INFO)

    @staticmethod
    def log_warn(message: str) -> None:
        Logger.log(message, Level.WARNING)

    @staticmethod
    def log_error(message: str) -> None:
        Logger.log(message, Level.ERROR)

    @staticmethod
    def log_verbose(message: str) -> None:
        Logger.log(message, Level.VERBOSE)


class MetricFamily:
    """Keeps its values for the model to read, so that a model with metrics of its own still runs."""

    COUNTER, GAUGE, HISTOGRAM = range(3)

    def __init__(self, name: str, description: str, kind: int) -> None:
        self._kind = kind
        Logger.log_warn(f"a model's own metrics are not supported, so {name} will not be in /metrics")

    def Metric(self, labels: Any = None, buckets: Any = None) -> FamilyMember:
        return FamilyMember(self._kind)


class FamilyMember:
    def __init__(self, kind: int) -> None:
        self._kind, self._value = kind, 0.0

    def value(self) -> float:
        return self._value

    def increment(self, value: float) -> None:
        if self._kind == MetricFamily.COUNTER and value < 0:
            raise TritonModelException("a counter cannot go down")
        self._value += value

    def set(self, value: float) -> None:
        if self._kind != MetricFamily.GAUGE:
            raise TritonModelException("only a gauge can be set")
        self._value = float(value)

    def observe(self, value: float) -> None:
        if self._kind != MetricFamily.HISTOGRAM:
            raise TritonModelException("only a histogram can observe")
