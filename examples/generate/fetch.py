"""Makes the example's model repository: copies its configs and code, and fetches the three models by name."""

import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
GENERATOR = "distilbert/distilgpt2"
CHECKPOINT = ["config.json", "tokenizer.json", "model.safetensors"]

# By the model that reads them: a name on the hub, and its files.
FILES = {
    "encode": (EMBEDDER, ["tokenizer.json"]),
    "embed": (EMBEDDER, ["onnx/model.onnx"]),
    "rerank": (RERANKER, CHECKPOINT),
    "generate": (GENERATOR, CHECKPOINT),
}


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: fetch.py FOLDER")
    repository = Path(sys.argv[1])
    shutil.copytree(Path(__file__).parent / "models", repository, dirs_exist_ok=True)
    for model, (name, files) in FILES.items():
        version = repository / model / "1"
        version.mkdir(exist_ok=True)
        for file in files:
            shutil.copyfile(hf_hub_download(name, file), version / Path(file).name)


if __name__ == "__main__":
    main()
