"""Writes tiny/: a seeded DETR of a few kilobytes as transformers saves it, and what transformers computes with it.

Needs torch and transformers. Run it from any folder.
"""

import json
from pathlib import Path

import torch
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

BATCH, HEIGHT, WIDTH = 2, 70, 101


def build() -> DetrForObjectDetection:
    torch.manual_seed(1)
    backbone = ResNetConfig(embedding_size=4, hidden_sizes=[8, 8, 16, 16], depths=[1, 2, 1, 1], out_features=["stage4"])
    config = DetrConfig(
        backbone_config=backbone,
        d_model=16,
        encoder_layers=1,
        decoder_layers=2,
        encoder_attention_heads=2,
        decoder_attention_heads=4,
        encoder_ffn_dim=8,
        decoder_ffn_dim=8,
        num_queries=5,
        id2label={0: "N/A", 1: "bolt", 2: "nut"},
    )
    model = DetrForObjectDetection(config).eval()
    # The usual start, with unit gains and zero biases, would hide a layer that was left out.
    for name, tensor in model.state_dict().items():
        if tensor.dim() > 1:
            tensor.normal_(0, 1.2 / tensor[0].numel() ** 0.5)
        elif name.endswith(("running_var", "weight")):
            tensor.uniform_(0.7, 1.3)
        elif tensor.is_floating_point():
            tensor.normal_(0, 0.1)
    return model


def main() -> None:
    folder = Path(__file__).parent / "tiny"
    model = build()
    model.save_pretrained(folder)
    images = (torch.arange(BATCH * 3 * HEIGHT * WIDTH) ** 2 // 977 % 256 / 255).reshape(BATCH, 3, HEIGHT, WIDTH)
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).reshape(2, 3, 1, 1)
    with torch.no_grad():
        outputs = model(pixel_values=(images - mean) / deviation)
    boxes = outputs.pred_boxes * torch.tensor([WIDTH, HEIGHT, WIDTH, HEIGHT])
    output0 = torch.cat([boxes, outputs.logits.softmax(-1)[..., :-1]], dim=2).transpose(1, 2)
    expected = {"input_shape": list(images.shape), "output0": [round(v, 6) for v in output0.flatten().tolist()]}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
