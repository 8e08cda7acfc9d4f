"""What the tests of `tilewright pack` share."""

import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from safetensors import safe_open

COMMAND = os.environ["TILEWRIGHT_COMMAND"]
TARGET = os.environ["TILEWRIGHT_TARGET"]
EMULATOR = shlex.split(os.environ["EMULATOR"])
TYPES = {"f32": np.float32, "f64": np.float64, "f16": np.float16, "bf16": np.uint16, "i8": np.int8}
RANDOM = np.random.default_rng(1)


def matrix(dtype, *shape):
    return RANDOM.integers(-128, 128, shape).astype(dtype)


def pack_as_documented(weights, description):
    """The bytes of a K x N matrix, from docs/weights.md alone."""
    name, *fields = description.split()
    layout = dict(field.split("=") for field in fields)
    k, n, tile_k, tile_n = (int(layout[key]) for key in ("k", "n", "tile_k", "tile_n"))
    assert (weights.shape, weights.dtype) == ((k, n), TYPES[name])
    padded = np.pad(weights, [(0, -k % tile_k), (0, -n % tile_n)])
    tiles = padded.reshape(len(padded) // tile_k, tile_k, padded.shape[1] // tile_n, tile_n)
    parts = [tiles.transpose(["KkNn".index(letter) for letter in layout["order"]]).tobytes()]
    if name == "i8":
        parts.append(weights.sum(axis=0, dtype=np.int32).tobytes())
    return b"".join(part + bytes(-len(part) % 64) for part in parts)


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.source, self.packed = self.folder / "in.safetensors", self.folder / "out.safetensors"

    def run_pack(self, *options, source=None):
        command = [COMMAND, "pack", source or self.source, "-o", self.packed, *options]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def pack(self, *options, source=None):
        done = self.run_pack(*options, source=source)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.report = done.stderr
        with safe_open(self.packed, "numpy") as file:
            return file.metadata()

    def assert_packed(self, name, k_by_n):
        with safe_open(self.packed, "numpy") as file:
            description = file.metadata()[f"tilewright.packed.{name}"]
            self.assertEqual(file.get_tensor(name).tobytes(), pack_as_documented(k_by_n, description))

    def assert_refused(self, cause, *options):
        self.packed.write_text("old")
        before = set(self.folder.iterdir())
        done = self.run_pack(*options)
        self.assertEqual(done.returncode, 1)
        self.assertIn(cause, done.stderr)
        self.assertEqual(self.packed.read_text(), "old")
        self.assertEqual(set(self.folder.iterdir()), before)

    def blocks(self):
        """The block-quantized matrices of the packed file as N x K floats, as an app on the target reads them."""
        output = subprocess.check_output([*EMULATOR, os.environ["BLOCKS_APP"], self.packed])
        matrices = {}
        while output:
            line, output = output.split(b"\n", 1)
            k, n, name = line.decode().split(" ", 2)
            matrices[name] = np.frombuffer(output, np.float32, int(k) * int(n)).reshape(int(n), int(k))
            output = output[matrices[name].nbytes :]
        return matrices


on_the_build_machine = unittest.skipIf(EMULATOR, "the command is tested in the build machine's own build")
