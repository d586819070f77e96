"""Answers a question from a passage, a token at a time, with GPT-2 in NumPy."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb
from safetensors.numpy import load_file
from tokenizers import Tokenizer

DEFAULT_TOKENS, MAX_TOKENS = 32, 256


def gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x)))


class GPT2:
    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_bytes())
        self.weights = {name.removeprefix("transformer."): value for name, value in load_file(folder / "model.safetensors").items()}
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def linear(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self.weights[name + ".weight"] + self.weights[name + ".bias"]

    def norm(self, name: str, x: np.ndarray) -> np.ndarray:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + self.config["layer_norm_epsilon"])
        return x * self.weights[name + ".weight"] + self.weights[name + ".bias"]

    def attend(self, layer: str, x: np.ndarray, past: dict[str, np.ndarray]) -> np.ndarray:
        """Adds the new tokens' keys and values to past, so that each token is worked through only once."""
        parts = self.linear(f"{layer}.attn.c_attn", x).reshape(len(x), 3, self.config["n_head"], -1).transpose(1, 2, 0, 3)
        past[layer] = np.concatenate([past[layer], parts[1:]], axis=2) if layer in past else parts[1:]
        key, value = past[layer]
        scores = parts[0] @ key.swapaxes(1, 2) / key.shape[-1] ** 0.5
        scores[:, ~np.tri(len(x), key.shape[1], key.shape[1] - len(x), bool)] = -np.inf
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        return self.linear(f"{layer}.attn.c_proj", (shares / shares.sum(-1, keepdims=True) @ value).swapaxes(0, 1).reshape(x.shape))

    def tokens(self, prompt: str, limit: int) -> Iterator[int]:
        """Yields the likeliest next token each time."""
        new = self.tokenizer.encode(prompt).ids[limit - self.config["n_positions"] :]
        past: dict[str, np.ndarray] = {}
        position = 0
        for _ in range(limit):
            x = self.weights["wte.weight"][new] + self.weights["wpe.weight"][position : position + len(new)]
            for layer in (f"h.{number}" for number in range(self.config["n_layer"])):
                x = x + self.attend(layer, self.norm(f"{layer}.ln_1", x), past)
                x = x + self.linear(f"{layer}.mlp.c_proj", gelu(self.linear(f"{layer}.mlp.c_fc", self.norm(f"{layer}.ln_2", x))))
            token = int((self.weights["wte.weight"] @ self.norm("ln_f", x[-1])).argmax())
            if token == self.config["eos_token_id"]:
                return
            yield token
            position, new = position + len(new), [token]

    def pieces(self, prompt: str, limit: int) -> Iterator[str]:
        """Yields each token's text. One that ends inside a character waits for the next."""
        held: list[int] = []
        for token in self.tokens(prompt, limit):
            held.append(token)
            if not (text := self.tokenizer.decode(held)).endswith("\ufffd"):
                held.clear()
                yield text


def value_of(request: Any, name: str, default: Any = None) -> Any:
    tensor = pb.get_input_tensor_by_name(request, name)
    value = default if tensor is None else tensor.as_numpy()[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self.model = GPT2(Path(__file__).parent)

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            self.answer(request, request.get_response_sender())

    def answer(self, request: Any, sender: Any) -> None:
        limit, stop = int(value_of(request, "max_tokens", DEFAULT_TOKENS)), value_of(request, "stop", "\n")
        if not 1 <= limit <= MAX_TOKENS:
            error = pb.TritonError(f"max_tokens is {limit}, and must be from 1 to {MAX_TOKENS}", pb.TritonError.INVALID_ARG)
            sender.send(pb.InferenceResponse(error=error), flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
            return
        prompt = f"{value_of(request, 'passage')}\nQ: {value_of(request, 'question')}\nA:"
        written = ""
        for piece in self.model.pieces(prompt, limit):
            written += piece
            if sender.is_cancelled() or (stop and stop in written):
                break
            sender.send(pb.InferenceResponse([pb.Tensor("text", np.array([piece.encode()], object))]))
        sender.send(flags=pb.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
