"""The config that auto_complete_config is given to fill in."""

from __future__ import annotations

import json
from typing import Any


class ModelConfig:
    def __init__(self, model_config: str) -> None:
        self._model_config: dict[str, Any] = json.loads(model_config)

    def __str__(self) -> str:
        return json.dumps(self._model_config, default=lambda value: value.tolist())  # dims may be NumPy's integers

    def as_dict(self) -> dict[str, Any]:
        return self._model_config

    def set_max_batch_size(self, max_batch_size: int) -> None:
        written = self._model_config["max_batch_size"]
        if max_batch_size < written:
            raise ValueError(f"the config has max_batch_size {written}, and the model allows only {max_batch_size}")
        self._model_config["max_batch_size"] = max_batch_size

    def set_dynamic_batching(self) -> None:
        if "sequence_batching" in self._model_config:
            raise ValueError("the config has sequence_batching, and the model asks for dynamic_batching")
        self._model_config.setdefault("dynamic_batching", {})

    def set_model_transaction_policy(self, transaction_policy_dict: dict[str, Any]) -> None:
        if set(transaction_policy_dict) - {"decoupled"}:
            raise ValueError(f"a transaction policy has only 'decoupled', and the model gives {sorted(transaction_policy_dict)}")
        merge(self._model_config.setdefault("model_transaction_policy", {}), transaction_policy_dict, "model_transaction_policy")

    def add_input(self, input: dict[str, Any]) -> None:
        self._add("input", input, {"optional"})

    def add_output(self, output: dict[str, Any]) -> None:
        self._add("output", output, set())

    def _add(self, side: str, tensor: dict[str, Any], allowed: set[str]) -> None:
        needed = {"name", "data_type", "dims"}
        if not needed <= set(tensor) <= needed | allowed:
            raise ValueError(f"an {side} needs {sorted(needed)}, and may have {sorted(needed | allowed)}; the model gives {tensor}")
        for written in self._model_config[side]:
            if written["name"] == tensor["name"]:
                merge(written, {**tensor, "dims": list(tensor["dims"])}, f"{side} '{tensor['name']}'")
                return
        self._model_config[side].append(tensor)


def merge(written: dict[str, Any], given: dict[str, Any], what: str) -> None:
    for key, value in given.items():
        if written.get(key) not in (None, [], "TYPE_INVALID", value):
            raise ValueError(f"{what} has {key} {written[key]} in the config, and {value} in the model")
    written.update(given)
