"""What it takes to ship a model: --dim, its own names and types, bench, and a weights file."""

import json
import re
import unittest
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, helper
from program.tool import BUILD, LINK, ToolTest

NETWORK = Path(__file__).with_name("network.onnx")
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror", "-fsyntax-only", LINK[1], "-I."]
ONE_ISA = ["--isa", "sse2"]


def model(nodes, inputs, outputs, element=TensorProto.FLOAT, **weights):
    """The inputs and the outputs map names to shapes."""
    given, made = (
        [helper.make_tensor_value_info(name, element, shape) for name, shape in each.items()]
        for each in (inputs, outputs)
    )
    constants = [onnx.numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "graph */ name", given, made, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def layer(w):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"], "product")]
    return model(nodes, {"x": ["rows", w.shape[0]]}, {"y": ["rows", w.shape[1]]}, w=w)


def small_integers(*shape, seed=1):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


class Dimensions(ToolTest):
    def setUp(self):
        super().setUp()
        self.w = small_integers(3, 5)
        self.write("m.onnx", layer(self.w))

    def test_every_verb_takes_them(self):
        self.assertIn("tensor<?x3xf32>", self.call("opt", "m.onnx"))
        self.assertIn("tensor<7x3xf32>", self.call("opt", "m.onnx", "--dim", "rows=7"))
        self.assertIn("7x5x3", self.call("explain", "--dim", "rows=7", "m.onnx"))
        self.call("compile", "m.onnx", "--dim", "rows=7", "-o", ".", *ONE_ISA)
        self.assertIn("const float* x, float* y,", (self.folder / "m.h").read_text())
        x = small_integers(7, 3)
        self.call("run", "m.onnx", "--dim", "rows=7", self.write("x.npy", x), "-o", "y.npy")
        np.testing.assert_array_equal(np.load(self.folder / "y.npy"), x @ self.w)
        message = self.call("run", "m.onnx", "--dim", "rows=6", "x.npy", "-o", "y.npy", status=1)
        self.assertIn('x.npy: error: it holds 7x3 float32, but "x" is 6x3 float32', message)

    def test_tune_takes_a_model_and_repeats_them_in_its_advice(self):
        words = ["tune", "m.onnx", "--dim", "rows=7", "-o", "t.toml", "--budget", 1, "--keys", "block"]
        advice = self.call(*words, XDG_CACHE_HOME=str(self.folder))
        self.assertRegex(advice, r"tilewright tune m\.onnx .*--dim '?rows=7")
        self.assertIn("7x5x3", self.call("explain", "m.onnx", "--dim", "rows=7", "--schedule", "t.toml"))

    def test_bad_ones_are_refused(self):
        for word in ("rows", "rows=", "=1", "rows=-1", "rows=1x", "rows=1.5", f"rows={2**63}"):
            self.assertIn("takes NAME=N", self.call("opt", "m.onnx", "--dim", word, status=2), word)
        self.assertIn("twice", self.call("opt", "m.onnx", "--dim", "rows=1", "--dim", "rows=1", status=2))
        self.assertIn("columns", self.call("opt", "m.onnx", "--dim", "columns=1", status=1))
        message = self.call("tune", "--machine", "--dim", "rows=1", "-o", "t.toml", status=2)
        self.assertIn("--dim goes with a model", message)


class NamesAndTypes(ToolTest):
    def header_of(self, content):
        """After checking that it compiles as C and as C++, behind the headers that apps often include."""
        self.call("compile", self.write("m.onnx", content), "-o", ".", *ONE_ISA)
        headers = ("complex", "errno", "float", "limits", "math", "signal", "stdio", "stdlib", "time")
        self.write("app.c", "".join(f"#include <{name}.h>\n" for name in headers) + '#include "m.h"\n')
        for standard in ("c99", "gnu17"):
            self.call(f"-std={standard}", *STRICT, "app.c", program="cc")
        self.call("-std=gnu++20", *STRICT, "-xc++", "m.h", program="c++")
        return (self.folder / "m.h").read_text()

    def test_unsigned_tensors_stay_unsigned(self):
        add = helper.make_node("Add", ["pixels", "pixels"], ["twice"])
        content = model([add], {"pixels": ["n"]}, {"twice": ["n"]}, TensorProto.UINT8)
        header = self.header_of(content)
        self.assertIn("const uint8_t* pixels, const int64_t pixels_shape[1], uint8_t* twice,", header)
        self.assertRegex(header, r"pixels +u8\[n\]\n \* +twice +u8\[n\], a result\n")
        self.call("run", "m.onnx", self.write("x.npy", np.uint8([1, 100])), "-o", "y.npy")
        np.testing.assert_array_equal(np.load(self.folder / "y.npy"), np.uint8([2, 200]), strict=True)
        message = self.call("run", "m.onnx", self.write("x.npy", np.int8([1])), "-o", "y.npy", status=1)
        self.assertIn('it holds 1 int8, but "pixels" is ? uint8', message)

    def test_names_change_only_where_they_must(self):
        kept = ["input_ids", "X", "a_b", "mask", "_x", "in_int", "IMAGE", "result"]
        changed = {"input.1": "input_1", "a.b": "in_a_b", "0": "in_0", "class": "in_class", "data": "in_data"}
        changed |= {"mask_shape": "in_mask_shape", "m_run": "in_m_run", "NULL": "in_NULL"}
        others = [
            "int",
            "I",
            "EOF",
            "errno",
            "linux",
            "size_t",
            "context",
            "tilewright_view",
            "__LINE__",
            "EINVAL",
        ]
        others += [
            "m_run_program",
            "TILEWRIGHT_F32",
            "INT_MAX",
            "M_PI",
            "a-b",
            "\u00e9",
            "x" * 100_000,
            "x" * 300,
        ]
        names = [*changed.keys() - {"mask_shape"}, *kept, "mask_shape", *others]
        nodes = [helper.make_node("Sum", names, ["bytes"])]
        header = self.header_of(model(nodes, dict.fromkeys(names, ["n"]), {"bytes": ["n"]}))
        signature = header.split("tilewright_status m_run(")[1].split("{")[0]
        chosen = dict(zip([*names, "bytes"], re.findall(r"float\* (\w+)", signature), strict=True))
        wanted = {name: name for name in kept} | changed | {"bytes": "out_bytes"}
        self.assertEqual({name: chosen[name] for name in wanted}, wanted)

    def test_names_stay_text(self):
        texts = ["*/ #error one", "/* two", "\n#error three\n", "??/", "ends in \\", "{} %s", "\x1b[2J", '"']
        nodes = [helper.make_node("Neg", [text], [text + "!"], text) for text in texts]
        inputs = {text: [text] for text in texts}
        header = self.header_of(model(nodes, inputs, {text + "!": [text] for text in texts}))
        self.assertRegex(header, r"\A[\n -~]*\Z")
        message = self.call("run", "m.onnx", "-o", "y.npy", status=1)
        self.assertRegex(message, r'\A[ -~]*the model has 8 inputs \("\*/ #error one", [ -~]*\n\Z')


class Bench(ToolTest):
    STEP = re.compile(r"^ *(\d+) +[\d.]+ [mu]?s +([\d.]+)% +([\d.]*)  (\S+)(.*)$", re.MULTILINE)

    def test_the_steps_add_up(self):
        text = self.call("bench", NETWORK, "--size", 3, "--threads", 2, "--seconds", 0.01)
        self.assertIn('"image": 3x3x6x6 float32\n"token_ids": 3x9 int64\n', text)
        self.assertRegex(text, r"on 2 threads.*\nA call takes [\d.]+ [mu]?s, as the median of \d+")
        steps, kinds = (self.STEP.findall(part) for part in text.split("\nSteps "))
        self.assertEqual([int(row[0]) for row in steps], list(range(1, len(steps) + 1)))
        self.assertEqual({row[3]: int(row[0]) for row in kinds}, Counter(row[3] for row in steps))
        for rows in (steps, kinds):
            self.assertAlmostEqual(sum(float(row[1]) for row in rows), 100, delta=0.05 * len(rows) + 0.01)

    def test_it_takes_files_and_names_the_operation(self):
        self.write("m.onnx", layer(small_integers(30, 50)))
        text = self.call("bench", "m.onnx", self.write("x.npy", small_integers(70, 30)), "--seconds", 0.01)
        ((_, _, rate, _, rest),) = (
            row for row in self.STEP.findall(text.split("\nSteps ")[0]) if row[3] == "matmul"
        )
        self.assertGreater(float(rate), 0)
        self.assertRegex(rest, r"70x50x30.*product")

    def test_bad_requests_are_refused(self):
        for option in ("--size=0", "--threads=-1", "--threads=1025", "--seconds=0", "--seconds=nan"):
            self.assertIn(option.split("=")[0], self.call("bench", NETWORK, option, status=2))
        self.assertIn("too large for memory", self.call("bench", NETWORK, "--size", 2**31 - 1, status=1))
        image = self.write("image.npy", small_integers(1, 3, 6, 6))
        self.assertIn("the model has 2 inputs", self.call("bench", NETWORK, image, status=1))


class WeightsFile(ToolTest):
    # The shapes are static and small, so that the program is one kernel, which has a way of its own in.
    APP = r"""
    #include <stdio.h>
    #include <string.h>
    #include "m.h"
    #define CHECK(call) { tilewright_status s = call; if (s.code) return fputs(s.message, stderr), 1; }
    int main(int argc, char** argv) {
      const float x[] = {1, 2, 3};
      float y[5], z[5];
      tilewright_weights* file;
      tilewright_view tensor;
      tilewright_selected selected;
      const void* prepared = NULL;
      CHECK(tilewright_weights_open(argv[1], &file));
      if (argc == 2) {
        CHECK(m_run_find_weights(file, &prepared));
      } else if (strcmp(argv[2], "null") != 0) {
        CHECK(tilewright_weights_tensor(file, "tilewright.constants", &tensor));
        prepared = (const char*)tensor.data + (strcmp(argv[2], "moved") == 0);
      }
      CHECK(m_run(prepared, x, y, NULL));
      CHECK(m_run_select(prepared, NULL, &selected));
      if (m_run_unchecked(&selected, x, z) != TILEWRIGHT_OK) return 2;
      for (int i = 0; i < 5; ++i) printf("%g %g ", y[i], z[i]);
    }"""

    def compile(self, w, folder, *more, status=0):
        words = ["compile", self.write("m.onnx", layer(w)), "--dim=rows=1", "--weights-file", "-o", folder]
        return self.call(*words, *more, status=status)

    def test_an_app_takes_its_own_file_and_no_other(self):
        w = small_integers(3, 5)
        self.compile(w, ".")
        self.compile(small_integers(3, 5, seed=2), "stale")
        libraries = ["libm.a", BUILD / "lib/libtilewright_weights.a", *LINK[1:]]
        self.call(self.write("app.c", self.APP), *libraries, "-o", "app", program="cc")
        app = self.folder / "app"
        for isa in self.instruction_sets():
            printed = self.call("m.safetensors", program=app, TILEWRIGHT_ISA=isa)
            np.testing.assert_array_equal(np.float32(printed.split()), np.repeat([1, 2, 3] @ w, 2))

        whole = (self.folder / "m.safetensors").read_bytes()
        start = 8 + int.from_bytes(whole[:8], "little")
        self.assertEqual(start % 64, 0)
        self.assertEqual(json.loads(whole[8:start])["__metadata__"], {"tilewright.format": "1"})
        ((name, tensor),) = safetensors.numpy.load(whole).items()
        self.write("cut", whole[:-1])
        self.write("short", safetensors.numpy.save({name: tensor[:64]}))
        self.write("other", safetensors.numpy.save({"w": w}))
        for words, cause in [
            (["stale/m.safetensors"], "not from the file that was compiled with this library"),
            (["stale/m.safetensors", "unchecked"], "not from the file that was compiled with this library"),
            (["m.safetensors", "null"], "the weights are null"),
            (["m.safetensors", "moved"], "multiple of 64"),
            (["cut"], "weights: cut: "),
            (["short"], "another size"),
            (["other"], "no such tensor"),
        ]:
            self.assertIn(cause, self.call(*words, program=app, status=1), words)

    def test_the_library_leaves_the_weights_out(self):
        w = small_integers(512, 512)
        self.compile(w, ".", *ONE_ISA)
        self.assertLess((self.folder / "libm.a").stat().st_size, w.nbytes / 8)
        self.assertAlmostEqual((self.folder / "m.safetensors").stat().st_size / w.nbytes, 1, delta=0.05)
        # Its own earlier file may be replaced.
        self.compile(small_integers(3, 5), ".", *ONE_ISA)
        self.assertLess((self.folder / "m.safetensors").stat().st_size, 4096)

    def test_a_failure_writes_nothing(self):
        w = small_integers(3, 5)
        (self.folder / "blocked/m.safetensors").mkdir(parents=True)
        self.assertIn("cannot write it", self.compile(w, "blocked", *ONE_ISA, status=1))
        self.assertEqual([path.name for path in (self.folder / "blocked").iterdir()], ["m.safetensors"])

        original = safetensors.numpy.save({"w": w})
        self.write("m.safetensors", original)
        self.assertIn("it holds other weights", self.compile(w, ".", status=1))
        self.assertEqual((self.folder / "m.safetensors").read_bytes(), original)

        words = [
            "compile",
            NETWORK.with_name("layers.mlir"),
            "--function=forward",
            "--weights-file",
            "-o",
            "out",
        ]
        self.assertIn("is marked tilewright.constant", self.call(*words, status=1))
        self.assertFalse((self.folder / "out").exists())


class LinkLine(ToolTest):
    """tests/cross runs the lines for the other targets."""

    def test_links_an_app_whatever_the_folder_is_called(self):
        self.write("app.c", '#include "m.h"\nint main(void) { return m_run(0, 0, 0).code == TILEWRIGHT_OK; }')
        model = self.write("m.onnx", layer(small_integers(3, 5)))
        for folder in ("out", "-it's $HOME; `x`"):
            printed = self.call("compile", model, "--dim=rows=1", f"--output={folder}", *ONE_ISA)
            heading, line = printed.splitlines()
            self.assertEqual(heading, "To link it into an app:")
            self.call("-c", f"rm -f app && {line} && ./app", program="sh")
        self.assertEqual(self.call("compile", model, "-o", "out", "--quiet", *ONE_ISA), "")

    def test_with_no_compiler_the_lines_install_one(self):
        model = self.write("m.onnx", layer(small_integers(3, 5)))
        words = ["compile", model, "--dim=rows=1", "-o", "out", "--target", "x86-64-windows", "--isa", "sse2"]
        _, install, library, link = self.call(*words, PATH=str(self.folder)).splitlines()
        self.assertEqual(install, "  pip install ziglang")
        self.assertEqual(
            library, "  tilewright library --target x86-64-windows --isa sse2 -o out/x86-64-windows"
        )
        self.assertRegex(link, r"^  python3 -m ziglang cc -target x86_64-windows-gnu app\.c .* -o app\.exe$")

    def test_options_for_webassembly_are_refused_elsewhere(self):
        words = ["compile", self.write("m.onnx", layer(small_integers(3, 5))), "-o", "out"]
        for options, message in [
            (["--module"], "--module goes with --target wasm-32-wasi"),
            (["--relaxed-simd"], "--relaxed-simd goes with --target wasm-32-wasi"),
            (["--cxx", "c++"], "--cxx goes with --module"),
            (["--target", "wasm-32-wasi", "--module", "--weights-file"], "a module holds its weights"),
        ]:
            self.assertIn(message, self.call(*words, *options, status=2))
        message = self.call(*words, "--target", "wasm-32-wasi", "--module", status=1, PATH=str(self.folder))
        self.assertIn("pip install ziglang", message)
        self.assertFalse((self.folder / "out").exists())


if __name__ == "__main__":
    unittest.main()
