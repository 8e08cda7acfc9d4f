"""Uses the installed package as someone without the checkout would. tests/wheel/run starts it, on any Python from 3.10."""

import json
import os
import re
import signal
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
import tilewright as tw
from package.outside import CHECKOUT, App, multiply_with_pkg_config, run

SCRIPTS = Path(sys.executable).parent
COMMAND = SCRIPTS / "tilewright"
MODEL = CHECKOUT / "tests/docs/stripes.onnx"
LHS = np.arange(12, dtype=np.float32).reshape(3, 4)
RHS = np.arange(20, dtype=np.float32).reshape(4, 5)
MULTIPLY = """
import numpy as np, tilewright as tw
assert tw.matmul(np.ones((13, 7), np.float32), np.ones((7, 5), np.float32)).tolist() == [[7] * 5] * 13
print(open("/proc/self/maps").read())
"""


class InFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)


class Package(unittest.TestCase):
    def test_lies_in_this_environment(self):
        self.assertTrue(Path(tw.prefix()).is_relative_to(sys.prefix), tw.prefix())
        self.assertTrue(Path(tw.prefix(), "py.typed").is_file())
        self.assertTrue(Path(tw.prefix(), "_native.pyi").is_file())

    def test_holds_the_licences_of_what_it_bundles(self):
        for project in ("halide", "nanobind", "fmt", "cli11", "toml", "protozero", "nlohmann"):
            self.assertTrue(list(Path(tw.prefix()).glob(f"share/doc/tilewright/*{project}*/*")), project)

    def test_a_product_loads_our_library_and_no_halide(self):
        maps = run(sys.executable, "-c", MULTIPLY)
        self.assertIn(f"{tw.prefix()}/lib/libtilewright_c.so.0", maps)
        self.assertNotIn("Halide", maps)

    def test_libraries_are_found_only_from_their_own_folder(self):
        for file in ("_native.abi3.so", "bin/tilewright"):
            paths = re.findall(r"\((R\w*PATH)\).*\[(.*)\]", run("readelf", "-d", Path(tw.prefix(), file)))
            self.assertRegex(" ".join(map("=".join, paths)), r"^RUNPATH=\$ORIGIN/[./\w]+$")


class Command(unittest.TestCase):
    def test_both_spellings_print_the_prefix(self):
        for command in ([COMMAND], [sys.executable, "-m", "tilewright"]):
            self.assertEqual(Path(run(*command, "--prefix").removesuffix("\n")), Path(tw.prefix()).resolve())

    def test_starts_without_numpy(self):
        imports = run(COMMAND, "--version", PYTHONPROFILEIMPORTTIME=1)
        self.assertIn("_tilewright_command", imports)
        self.assertNotIn("numpy", imports)

    def test_keeps_the_exit_status(self):
        for arguments, status in (["explain", "missing.onnx"], 1), (["--no-such-option"], 2):
            self.assertEqual(subprocess.run([COMMAND, *arguments], capture_output=True).returncode, status)

    def test_a_closed_pipe_ends_it(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb") as pipe:
            self.assertEqual(subprocess.run([COMMAND, "info"], stdout=pipe).returncode, -signal.SIGPIPE)


class WithNoCompiler(InFolder):
    def setUp(self):
        super().setUp()
        across = np.float32(np.indices((1, 8, 8))[1] % 2)
        np.save(self.folder / "images.npy", [across, across.transpose(0, 2, 1)])

    def call(self, *command):
        run(*command, cwd=self.folder, PATH=SCRIPTS)

    def assert_tells_the_stripes_apart(self):
        np.testing.assert_allclose(np.load(self.folder / "chances.npy"), np.eye(2), atol=0.01)

    def test_compile_from_python(self):
        script = """
import sys, numpy as np, tilewright as tw
np.save("chances.npy", tw.compile(sys.argv[1])(np.load("images.npy")))
"""
        self.call(sys.executable, "-c", script, MODEL)
        self.assert_tells_the_stripes_apart()

    def test_run(self):
        self.call(COMMAND, "run", MODEL, "images.npy", "-o", "chances.npy")
        self.assert_tells_the_stripes_apart()

    def test_compile(self):
        self.call(COMMAND, "compile", MODEL, "-o", "out", "--isa", "sse2")
        self.assertIn(" T stripes_run_program\n", run("nm", self.folder / "out/libstripes.a"))

    def test_pack(self):
        entry = {"dtype": "F32", "shape": RHS.T.shape, "data_offsets": [0, RHS.nbytes]}
        header = json.dumps({"layer.weight": entry}).encode()
        (self.folder / "in.safetensors").write_bytes(
            struct.pack("<Q", len(header)) + header + RHS.T.tobytes()
        )
        self.call(COMMAND, "pack", "in.safetensors", "-o", "packed.safetensors")
        packed = tw.Weights(self.folder / "packed.safetensors").rhs("layer.weight")
        np.testing.assert_array_equal(tw.matmul(LHS, packed), LHS @ RHS)


class WithACompiler(InFolder):
    def test_find_package(self):
        app = App(self.folder, CMAKE_PREFIX_PATH=tw.prefix())
        app.build("multiply", "network_app")
        app.test("^(multiply|compiled_program)$")

    def test_pkg_config(self):
        multiply_with_pkg_config(Path(tw.prefix()), self.folder)

    def test_a_tuned_library_takes_the_place_of_the_stock_one(self):
        (self.folder / "shapes.csv").write_text("m,n,k\n13,5,7\n")
        tune = ["tune", "--shapes", "shapes.csv", "-o", "tuned.toml", "--budget", 1, "--keys", "order"]
        self.assertIn("f32 13x5x7", run(COMMAND, *tune, cwd=self.folder))
        run(COMMAND, "library", "--schedule", "tuned.toml", "-o", "tuned", cwd=self.folder)

        libraries = self.folder.resolve() / "tuned/lib"
        for name in ("libtilewright_c.so", "libtilewright_cblas.so"):
            self.assertTrue((libraries / name).samefile(libraries / f"{name}.0"), name)
        maps = run(sys.executable, "-c", MULTIPLY, LD_LIBRARY_PATH=libraries)
        self.assertIn(f"{libraries}/libtilewright_c.so.0", maps)
