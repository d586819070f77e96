"""Chooses the passage that best answers the question, with a BERT cross-encoder in NumPy."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb
from safetensors.numpy import load_file
from tokenizers import Tokenizer


def gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x)))  # NumPy has no erf


class CrossEncoder:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        self.weights = {name.removeprefix("bert."): value for name, value in load_file(folder / "model.safetensors").items()}
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(self.config["max_position_embeddings"])

    def linear(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self.weights[name + ".weight"].T + self.weights[name + ".bias"]

    def norm(self, name: str, x: np.ndarray) -> np.ndarray:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + self.config["layer_norm_eps"])
        return x * self.weights[name + ".LayerNorm.weight"] + self.weights[name + ".LayerNorm.bias"]

    def attend(self, name: str, x: np.ndarray) -> np.ndarray:
        query, key, value = (
            self.linear(f"{name}.{part}", x).reshape(len(x), self.config["num_attention_heads"], -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / key.shape[-1] ** 0.5
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        return (shares / shares.sum(-1, keepdims=True) @ value).swapaxes(0, 1).reshape(x.shape)

    def score(self, question: str, passage: str) -> float:
        tokens = self.tokenizer.encode(question, passage)
        rows = {"word": tokens.ids, "token_type": tokens.type_ids, "position": list(range(len(tokens.ids)))}
        x = self.norm("embeddings", np.sum([self.weights[f"embeddings.{kind}_embeddings.weight"][at] for kind, at in rows.items()], 0))
        for number in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self.linear(f"{layer}.attention.output.dense", self.attend(f"{layer}.attention.self", x))
            x = self.norm(f"{layer}.attention.output", x + attended)
            wide = gelu(self.linear(f"{layer}.intermediate.dense", x))
            x = self.norm(f"{layer}.output", x + self.linear(f"{layer}.output.dense", wide))
        return float(self.linear("classifier", np.tanh(self.linear("pooler.dense", x[0])))[0])


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self.model = CrossEncoder(Path(__file__).parent)

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.choose(request) for request in requests]

    def choose(self, request: Any) -> Any:
        inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        question, titles, passages = inputs["question"], inputs["titles"], inputs["passages"]
        asked = question[0].decode(errors="replace")
        scores = np.array([self.model.score(asked, passage.decode()) for passage in passages], np.float32)
        best = [scores.argmax()]
        return pb.InferenceResponse([pb.Tensor("title", titles[best]), pb.Tensor("passage", passages[best]), pb.Tensor("scores", scores)])
