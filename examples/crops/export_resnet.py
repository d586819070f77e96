"""Exports microsoft/resnet-50 to FOLDER/model.onnx, with its class names in FOLDER/config.json."""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForImageClassification


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    model.config.save_pretrained(folder)
    torch.onnx.export(
        model,
        (torch.zeros(1, 3, 224, 224),),
        folder / "model.onnx",
        input_names=["pixel_values"],
        output_names=["logits"],
        # A free batch lets the crops of one picture run together.
        dynamic_axes={"pixel_values": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
