"""Each verb's --help ends with an example, and that runs."""

import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

import gguf
import numpy as np
from package.outside import CHECKOUT, run

COMMAND = Path(os.environ["TILEWRIGHT_BUILD"]) / "bin/tilewright"


def write_inputs(folder):
    """The tutorials' files, a shape file, a tuned schedule and a model's weights."""
    tutorial = (CHECKOUT / "docs/tutorial-mlir.md").read_text()
    for name, text in re.findall(r"as `([\w.]+)`:\s*```\w*\n(.*?)^```$", tutorial, re.MULTILINE | re.DOTALL):
        (folder / name).write_text(text)
    shutil.copy(CHECKOUT / "tests/docs/stripes.onnx", folder / "model.onnx")
    for name, shape in {"x": (2, 3), "w": (3, 2), "b": (2,)}.items():
        np.save(folder / f"{name}.npy", np.ones(shape, np.float32))
    (folder / "shapes.csv").write_text("m,n,k\n4,8,4\n")
    (folder / "tuned.toml").write_text("format = 1\n")
    header = (
        b'{"embed": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]},'
        b' "layer": {"dtype": "F32", "shape": [2, 2], "data_offsets": [16, 32]}}'
    ).ljust(160)
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(32))
    writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
    for part in "qkv":
        writer.add_tensor(f"blk.0.attn_{part}.weight", np.ones((2, 2), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class Help(unittest.TestCase):
    def test_every_verb_has_an_example_that_runs(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        write_inputs(folder)
        verbs = re.findall(r"^  (\w+) ", run(COMMAND, "--help").split("Subcommands:")[1], re.MULTILINE)
        self.assertGreaterEqual(
            set(verbs), {"run", "opt", "explain", "compile", "bench", "tune", "pack", "info"}
        )
        for verb in verbs:
            with self.subTest(verb):
                example = run(COMMAND, verb, "--help").split("Example:\n")[1]
                self.assertIn(f"tilewright {verb}", example)
                quick = re.sub(r"--budget \d+", "--budget 3", example)
                path = f"{COMMAND.parent}:{os.environ['PATH']}"
                run("bash", "-ec", quick, cwd=folder, PATH=path, XDG_CACHE_HOME=folder / "cache")
        self.assertTrue((folder / "out/liblayer.a").exists())


if __name__ == "__main__":
    unittest.main()
