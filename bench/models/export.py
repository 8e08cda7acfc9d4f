"""Exports the benchmark's PyTorch models to ONNX files. It needs torch, torchvision, timm and transformers.

export.py FOLDER
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers

PAST_TOKENS = 127


class CachedStep(torch.nn.Module):  # type: ignore[misc]
    """One token through a language model, with the keys and values of the earlier ones as plain tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, *past: Any) -> tuple[Any, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.model(input_ids, past_key_values=cache, use_cache=True)
        layers = result.past_key_values.layers
        return (result.logits, *(tensor for layer in layers for tensor in (layer.keys, layer.values)))


def mobilenet() -> Any:
    """Its weights are random. Batch norm gets the statistics of a random batch, or the activations would vanish."""
    model = torchvision.models.mobilenet_v2().train()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    model(torch.randn(8, 3, 224, 224))
    return model


def main() -> None:
    torch.manual_seed(0)
    image = (torch.randn(1, 3, 224, 224),)
    step = (torch.tensor([[464]]), *(torch.randn(1, 12, PAST_TOKENS, 64) for _ in range(12)))
    models: dict[str, tuple[Callable[[], Any], tuple[Any, ...]]] = {
        "resnet18": (lambda: timm.create_model("resnet18.a1_in1k", pretrained=True), image),
        "mobilenet_v2": (mobilenet, image),
        "vit_base": (
            lambda: transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"),
            image,
        ),
        "distilgpt2_step": (
            lambda: CachedStep(transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")),
            step,
        ),
    }
    for name, (make, inputs) in models.items():
        path = Path(sys.argv[1], f"{name}.onnx")
        if not path.exists():
            with torch.no_grad():
                torch.onnx.export(make().eval(), inputs, path, dynamo=True, verbose=False)


if __name__ == "__main__":
    main()
