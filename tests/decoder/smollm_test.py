"""examples/smollm on tiny random GGUF models, against NumPy. `make smollm` runs the real model."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

WIDTH, INNER, HEADS, KEY_HEADS, SIZE, VOCABULARY, LAYERS, BASE = 64, 96, 4, 2, 24, 50, 2, 500.0
JOINS = ["--join", "attn_qkv=attn_q,attn_k,attn_v", "--join", "attn_qk=attn_q,attn_k"]


def write_model(path, extras=(), end_token=None):
    """Returns the values that the file's tensors stand for."""
    random = np.random.default_rng(1)
    tensors = {
        "token_embd": ((VOCABULARY, WIDTH), Type.Q8_0),
        "output_norm": ((WIDTH,), Type.F32),
        **dict(extras),
    }
    for i in range(LAYERS):
        layer = {
            "attn_norm": ((WIDTH,), Type.F32),
            "attn_q": ((HEADS * SIZE, WIDTH), Type.Q4_0),
            "attn_k": ((KEY_HEADS * SIZE, WIDTH), Type.Q4_0),
            "attn_v": ((KEY_HEADS * SIZE, WIDTH), Type.Q8_0 if i else Type.Q4_0),
            "attn_output": ((WIDTH, HEADS * SIZE), Type.Q5_0),
            "ffn_norm": ((WIDTH,), Type.F32),
            "ffn_gate": ((INNER, WIDTH), Type.Q4_1),
            "ffn_up": ((INNER, WIDTH), Type.Q5_1),
            "ffn_down": ((WIDTH, INNER), Type.Q4_0),
        }
        tensors |= {f"blk.{i}.{name}": tensor for name, tensor in layer.items()}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(LAYERS)
    writer.add_context_length(600)
    writer.add_embedding_length(WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KEY_HEADS)
    writer.add_key_length(SIZE)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(BASE)
    if end_token is not None:
        writer.add_eos_token_id(end_token)
    model = {}
    for name, (shape, kind) in tensors.items():
        values = (
            random.uniform(0.5, 1.5, shape) if len(shape) == 1 else random.normal(0, shape[1] ** -0.5, shape)
        )
        stored = gguf.quantize(values.astype(np.float32), kind)
        writer.add_tensor(name + ".weight", stored, raw_dtype=kind)
        model[name] = gguf.dequantize(stored, kind).astype(np.float64)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return model


def log_probabilities(model, tokens):
    """Row i is for the token after token i."""
    frequencies = BASE ** (-np.arange(0, SIZE, 2) / SIZE) / model.get("rope_freqs", 1)
    turns = np.exp(1j * np.arange(len(tokens))[:, None, None] * frequencies)
    mask = np.tri(len(tokens))

    def norm(name, x):
        return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5) * model[name]

    x = model["token_embd"][tokens]
    for at in (f"blk.{i}." for i in range(LAYERS)):
        normal = norm(at + "attn_norm", x)
        q, k, v = ((normal @ model[f"{at}attn_{part}"].T).reshape(len(x), -1, SIZE) for part in "qkv")
        q, k = ((each.view(complex) * turns).view(float) for each in (q, k))
        q, k, v = (each.repeat(HEADS // each.shape[1], axis=1).swapaxes(0, 1) for each in (q, k, v))
        weights = np.exp(q @ k.swapaxes(1, 2) / np.sqrt(SIZE)) * mask
        attended = (weights @ v / weights.sum(axis=2, keepdims=True)).swapaxes(0, 1).reshape(len(x), -1)
        x = x + attended @ model[at + "attn_output"].T
        normal = norm(at + "ffn_norm", x)
        gate = normal @ model[at + "ffn_gate"].T
        x = x + (gate / (1 + np.exp(-gate)) * (normal @ model[at + "ffn_up"].T)) @ model[at + "ffn_down"].T
    logits = norm("output_norm", x) @ model.get("output", model["token_embd"]).T
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


class SmolLm(unittest.TestCase):
    TEXT = np.random.default_rng(2).integers(0, VOCABULARY, 530).tolist()

    def load(self, joins=JOINS, **options):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.model, self.packed = write_model(folder / "m.gguf", **options), folder / "m.safetensors"
        command = [os.environ["TILEWRIGHT_COMMAND"], "pack", folder / "m.gguf", "-o", self.packed, *joins]
        result = subprocess.run(command, text=True, capture_output=True)
        self.assertEqual(result.returncode, 0, result.stderr)

    def run_line(self, *words):
        line = " ".join(map(str, words))
        return subprocess.run([os.environ["SMOLLM"], self.packed], input=line, text=True, capture_output=True)

    def ask(self, *words):
        result = self.run_line(*words)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return np.array(result.stdout.split(), float)

    def check_scores(self, text, batch):
        expected = log_probabilities(self.model, text)[np.arange(len(text) - 1), text[1:]]
        # The example quantizes its activations to 8 bits, and NumPy does not.
        errors = np.abs(self.ask("score", batch, *text) - expected)
        self.assertLess(errors.max(), 0.15)
        self.assertLess(errors.mean(), 0.025)

    def test_scores_match_numpy_in_any_batches(self):
        self.load()
        for length, batch in ((300, 300), (300, 37), (40, 1)):
            self.check_scores(self.TEXT[:length], batch)

    def test_an_output_matrix_and_frequency_factors_are_used(self):
        extras = {"output": ((VOCABULARY, WIDTH), Type.Q5_0), "rope_freqs": ((SIZE // 2,), Type.F32)}
        self.load(joins=[], extras=extras)
        self.check_scores(self.TEXT[:100], 64)

    def test_generates_the_likeliest_tokens_until_the_end_token(self):
        self.load()
        made = self.ask("generate", 12, *self.TEXT).astype(int).tolist()
        self.assertEqual(len(made), 12)
        expected = log_probabilities(self.model, self.TEXT + made[:-1])[-12:]
        np.testing.assert_allclose(expected[np.arange(12), made], expected.max(axis=1), atol=0.1)
        self.load(end_token=made[5])
        self.assertEqual(self.ask("generate", 12, *self.TEXT).tolist(), made[: made.index(made[5])])
        self.assertEqual((self.ask("time", 2, 1, 2, 3) > 0).tolist(), [True, True])

    def test_refuses_what_it_cannot_run(self):
        self.load()
        for line, message in {
            "generate 1 3 x": "a line must hold",
            "generate 0 3": "a line must hold",
            "score 1 3 50": "token ids run from 0 to 49",
            "generate 2000000000 3": "at most 600 tokens",
            "sing 1 3": "but not sing",
        }.items():
            result = self.run_line(line)
            self.assertEqual(result.returncode, 1)
            self.assertIn(message, result.stderr)
        self.load(extras={"blk.0.attn_q_norm": ((SIZE,), Type.F32)})
        self.assertIn("would ignore", self.run_line("").stderr)


if __name__ == "__main__":
    unittest.main()
