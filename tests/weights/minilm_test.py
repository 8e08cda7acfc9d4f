"""examples/minilm on random weights, against NumPy. `make minilm` runs the real model."""

import math
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

RANDOM = np.random.default_rng(1)
LAYERS = [f"encoder.layer.{i}." for i in range(6)]


def random_model():
    shapes = {"embeddings.LayerNorm": (384,)}
    for layer in LAYERS:
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            shapes[f"{layer}attention.{name}"] = (384, 384)
        shapes |= {layer + "intermediate.dense": (1536, 384), layer + "output.dense": (384, 1536)}
        shapes |= {layer + "attention.output.LayerNorm": (384,), layer + "output.LayerNorm": (384,)}
    shapes |= {f"embeddings.{name}_embeddings": (512, 384) for name in ("word", "position", "token_type")}
    model = {}
    for name, shape in shapes.items():
        noise = (RANDOM.random(shape, np.float32) - 0.5) / 6
        model[name + ".weight"] = noise + 1 if name.endswith("Norm") else noise
        model[name + ".bias"] = (RANDOM.random(shape[0], np.float32) - 0.5) / 6
    return model


def embed(model, tokens):
    def linear(name, x):
        return x @ model[name + ".weight"].T + model[name + ".bias"]

    def norm(name, x):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * model[name + "LayerNorm.weight"] + model[name + "LayerNorm.bias"]

    grid = np.linspace(-6, 6, 20001)
    normal_cdf = [(1 + math.erf(x / math.sqrt(2))) / 2 for x in grid]
    rows = {"word": tokens, "position": np.arange(len(tokens)), "token_type": 0}
    x = norm(
        "embeddings.", sum(model[f"embeddings.{name}_embeddings.weight"][at] for name, at in rows.items())
    )
    for layer in LAYERS:
        query, key, value = (
            linear(f"{layer}attention.self.{name}", x).reshape(-1, 12, 32).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        scores = np.exp(query @ key.swapaxes(1, 2) / math.sqrt(32))
        attended = (scores / scores.sum(axis=2, keepdims=True) @ value).swapaxes(0, 1).reshape(-1, 384)
        x = norm(layer + "attention.output.", x + linear(layer + "attention.output.dense", attended))
        inner = linear(layer + "intermediate.dense", x)
        inner *= np.interp(inner, grid, normal_cdf)
        x = norm(layer + "output.", x + linear(layer + "output.dense", inner))
    return x.mean(axis=0) / np.linalg.norm(x.mean(axis=0))


class MiniLm(unittest.TestCase):
    def test_matches_numpy(self):
        model, texts = random_model(), [RANDOM.integers(0, 512, count) for count in (1, 21, 301)]
        path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "model.safetensors"
        save_file(model, path)
        subprocess.run(
            [os.environ["TILEWRIGHT_COMMAND"], "pack", path, "-o", path, "--include", "encoder.*"], check=True
        )
        lines = "\n".join(" ".join(map(str, tokens)) for tokens in texts)
        printed = subprocess.check_output([os.environ["MINILM"], path], input=lines, text=True)
        for tokens, line in zip(texts, printed.splitlines(), strict=True):
            np.testing.assert_allclose(
                np.array(line.split()[2:], float), embed(model, tokens), atol=1e-5, rtol=0
            )


if __name__ == "__main__":
    unittest.main()
