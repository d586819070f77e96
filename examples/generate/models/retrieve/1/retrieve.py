"""Finds the passages whose embeddings are nearest to the question's."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb


def pool(states: Any) -> np.ndarray:
    """One vector of length 1 from those of a text's tokens."""
    mean = states.as_numpy()[0].mean(axis=0)
    return mean / np.linalg.norm(mean)


def call(model: str, inputs: list[Any], outputs: list[str]) -> list[Any]:
    response = pb.InferenceRequest(model_name=model, inputs=inputs, requested_output_names=outputs).exec()
    if response.has_error():
        raise pb.TritonModelException(response.error().message())
    return response.output_tensors()


def embed(passage: str) -> np.ndarray:
    text = pb.Tensor("text", np.array([passage.encode()], object))
    tokens = call("encode", [text], ["input_ids", "attention_mask", "token_type_ids"])
    return pool(call("embed", tokens, ["last_hidden_state"])[0])


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self.documents = json.loads(Path(__file__).with_name("documents.json").read_bytes())
        self.candidates = int(json.loads(args["model_config"])["parameters"]["candidates"]["string_value"])

    @cached_property
    def index(self) -> np.ndarray:
        """Made at the first request, when the other models have loaded."""
        return np.stack([embed(passage) for passage in self.documents.values()])

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.retrieve(request) for request in requests]

    def retrieve(self, request: Any) -> Any:
        likeness = self.index @ pool(pb.get_input_tensor_by_name(request, "states"))
        nearest = np.array(list(self.documents.items()), object)[np.argsort(-likeness)[: self.candidates]]
        return pb.InferenceResponse([pb.Tensor("titles", nearest[:, 0].copy()), pb.Tensor("passages", nearest[:, 1].copy())])
