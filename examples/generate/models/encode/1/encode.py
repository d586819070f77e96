"""Turns a text into the embedding model's inputs."""

from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb
from tokenizers import Tokenizer

MAX_TOKENS = 256  # the model was trained on no longer texts


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self.tokenizer = Tokenizer.from_file(str(Path(__file__).with_name("tokenizer.json")))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_TOKENS)

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self.encode(request) for request in requests]

    def encode(self, request: Any) -> Any:
        (tensor,) = request.inputs()
        text = tensor.as_numpy()[0].decode(errors="replace")
        tokens = self.tokenizer.encode(text)
        rows = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        return pb.InferenceResponse([pb.Tensor(name, np.array([row], np.int64)) for name, row in rows.items()])
