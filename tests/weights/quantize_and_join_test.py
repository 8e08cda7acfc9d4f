"""The options of `tilewright pack` that change a safetensors file's tensors: --quantize, --convert and --join."""

import re
import unittest

import gguf
import numpy as np
from ml_dtypes import bfloat16
from packing import RANDOM, InFolder, matrix, on_the_build_machine
from safetensors.numpy import load_file, save_file

FLOATS = {"f32": np.float32, "f16": np.float16, "bf16": bfloat16}


def normal(*shape, dtype=np.float32):
    return RANDOM.normal(size=shape).astype(dtype)


def relative_error(before, after):
    return np.linalg.norm(after.astype(float) - before.astype(float)) / np.linalg.norm(before.astype(float))


class WithReport(InFolder):
    def assert_reported(self, name, change, before, after):
        pattern = rf"^{re.escape(name)}: {change}, relative error ([^,]+), largest error ([^;\n]+)"
        self.assertRegex(self.report, re.compile(pattern, re.MULTILINE))
        reported = list(map(float, re.search(pattern, self.report, re.MULTILINE).groups()))
        largest = np.abs(after.astype(float) - before.astype(float)).max()
        np.testing.assert_allclose(reported, [relative_error(before, after), largest], rtol=0.006)


@on_the_build_machine
class Quantize(WithReport):
    def test_each_format_is_as_close_as_the_gguf_package_and_says_how_close(self):
        matrices = {name: normal(37, 96, dtype=dtype) for name, dtype in FLOATS.items()}
        save_file(matrices, self.source)
        peers = {name: name for name in ("q4_0", "q4_1", "q5_0", "q5_1", "q8_0")} | {
            "nbits4": "q4_0",
            "nbits8": "q8_0",
        }
        for name, peer in peers.items():
            self.assertEqual(self.pack("--quantize", name)["tilewright.format"], "2")
            kind, found = gguf.GGMLQuantizationType[peer.upper()], self.blocks()
            for source, before in matrices.items():
                theirs = gguf.dequantize(gguf.quantize(before.astype(np.float32), kind), kind)
                self.assertLess(relative_error(before, found[source]), 1.05 * relative_error(before, theirs))
                self.assert_reported(source, f"{source} -> {name}", before, found[source])

    def test_the_result_does_not_depend_on_how_the_floats_are_stored(self):
        weights = normal(531, 4096)
        save_file({"w": weights}, self.source)
        self.pack("--quantize", "q4_0")
        self.assert_reported("w", "f32 -> q4_0", weights, self.blocks()["w"])
        direct = self.packed.read_bytes()
        self.pack()
        self.pack("--quantize", "q4_0", source=self.packed)
        self.assertEqual(self.packed.read_bytes(), direct)
        save_file({"w": weights.T.copy()}, self.source)
        self.pack("--quantize", "q4_0", "--k-by-n", "w")
        self.assertEqual(self.packed.read_bytes(), direct)

    def test_what_cannot_be_quantized_is_packed_as_it_is(self):
        tensors = {
            "ragged": normal(5, 40),
            "i8": matrix(np.int8, 5, 32),
            "embed": normal(5, 32),
            "bias": normal(32),
        }
        save_file(tensors, self.source)
        self.assertEqual(self.pack("--quantize", "q4_0", "--exclude", "embed")["tilewright.format"], "1")
        self.assertIn("ragged: f32; not quantized, as its k of 40 is not a multiple of 32", self.report)
        self.assertIn("i8: i8; not quantized", self.report)
        for name in ("ragged", "i8"):
            self.assert_packed(name, tensors[name].T)
        for name in ("embed", "bias"):
            np.testing.assert_array_equal(load_file(self.packed)[name], tensors[name], strict=True)
        self.pack("--quantize", "nbits8")
        np.testing.assert_allclose(self.blocks()["ragged"], tensors["ragged"], atol=0.03)

    def test_empty_matrices_and_zeros(self):
        tensors = {"no k": normal(3, 0), "no n": normal(0, 32), "zeros": np.zeros((2, 32), np.float32)}
        save_file(tensors, self.source)
        self.pack("--quantize", "q8_0")
        np.testing.assert_equal(self.blocks(), tensors)
        self.assertIn("zeros: f32 -> q8_0, relative error 0, largest error 0", self.report)

    def test_refusals(self):
        for value in (np.nan, -np.inf, 1e30):
            weights = normal(20, 32)
            weights[17, 3] = value
            save_file({"good": normal(2, 32), "odd": weights}, self.source)
            self.assert_refused("tensor 'odd' cannot be quantized to q4_0", "--quantize", "q4_0")
        for options in (["--quantize", "q4_k"], ["--convert", "i8"]):
            self.assertEqual(self.run_pack(*options).returncode, 2)


@on_the_build_machine
class Convert(WithReport):
    def test_every_pair_of_types_rounds_as_numpy_does(self):
        for source, target in ((a, b) for a in FLOATS for b in FLOATS if a != b):
            shapes = {"w": (21, 37), "bias": (21,), "conv": (2, 3, 5), "scalar": ()}
            tensors = {name: normal(*shape, dtype=FLOATS[source]) for name, shape in shapes.items()}
            save_file(
                tensors | {"ids": matrix(np.int32, 4), "wide": normal(3, dtype=np.float64)}, self.source
            )
            self.pack("--convert", target)
            loaded = load_file(self.packed)
            self.assertEqual((loaded["ids"].dtype, loaded["wide"].dtype), (np.int32, np.float64))
            for name, before in tensors.items():
                after = before.astype(np.float32).astype(FLOATS[target])
                self.assert_reported(name, f"{source} -> {target}", before, after)
                if name == "w":
                    self.assert_packed(name, after.T.view(np.uint16) if target == "bf16" else after.T)
                else:
                    np.testing.assert_array_equal(loaded[name], after, strict=True)

    def test_a_tensor_that_is_larger_than_a_piece(self):
        before = normal(2_100_001)
        save_file({"t": before}, self.source)
        self.pack("--convert", "f16")
        np.testing.assert_array_equal(load_file(self.packed)["t"], before.astype(np.float16), strict=True)
        self.assert_reported("t", "f32 -> f16", before, before.astype(np.float16))

    def test_values_that_overflow_are_counted(self):
        save_file({"t": np.array([1, 1e5, -1e9, np.inf, np.nan], np.float32)}, self.source)
        self.pack("--convert", "f16")
        self.assertIn(
            "relative error 0, largest error 0; warning: 2 of its values became infinite", self.report
        )


@on_the_build_machine
class Join(WithReport):
    def save_layers(self, dtype, widths=(21, 5, 7), k=64):
        self.tensors = {"l.0.unrelated_q.weight": matrix(dtype, 2, k)}
        for layer in (0, 1):
            for word, n in zip("qkv", widths, strict=True):
                self.tensors[f"l.{layer}.{word}.weight"] = matrix(dtype, n, k)
                self.tensors[f"l.{layer}.{word}.bias"] = matrix(np.float32, n)
        save_file(self.tensors, self.source)

    def joined(self, pattern):
        return np.concatenate([self.tensors[pattern.format(word)] for word in "qkv"])

    def test_matrices_and_biases_of_every_layer(self):
        for dtype in (np.float32, np.float16, np.int8, np.float64):
            self.save_layers(dtype)
            metadata = self.pack("--join", "qkv=q,k,v")
            loaded = load_file(self.packed)
            self.assertEqual(len(loaded), 5)
            for layer in ("l.0", "l.1"):
                self.assert_packed(f"{layer}.qkv.weight", self.joined(layer + ".{}.weight").T)
                np.testing.assert_array_equal(loaded[f"{layer}.qkv.bias"], self.joined(layer + ".{}.bias"))
                self.assertEqual(metadata[f"tilewright.joined.{layer}.qkv.weight"], "[21,5,7]")

    def test_is_the_same_as_packing_the_joined_matrix(self):
        self.save_layers(np.float32, widths=(1000, 30, 1100), k=1024)
        whole = self.folder / "whole.safetensors"
        save_file({"l.1.qkv.weight": self.joined("l.1.{}.weight")}, whole)
        for options in ([], ["--quantize", "q4_1"], ["--convert", "f16"], ["--exclude", "*"]):
            self.pack(*options, source=whole)
            expected = load_file(self.packed)["l.1.qkv.weight"]
            self.pack(*options, "--join", "1.qkv=1.q,1.k,1.v")
            np.testing.assert_array_equal(load_file(self.packed)["l.1.qkv.weight"], expected, strict=True)

    def test_a_packed_file(self):
        for widths, options in (((21, 5, 7), []), ((16, 48, 7), ["--quantize", "q4_0"])):
            self.save_layers(np.float32, widths, k=32)
            self.pack(*options, "--join", "qkv=q,k,v")
            at_once = self.packed.read_bytes()
            self.pack(*options)
            self.pack("--join", "qkv=q,k,v", source=self.packed)
            self.assertEqual(self.packed.read_bytes(), at_once)
        self.pack("--quantize", "q4_0")
        self.pack("--join", "vq=v,q", source=self.packed)
        self.assertIn("v is packed already; join the original model's matrices", self.report)

    def test_parts_that_differ_stay_apart_with_their_biases(self):
        self.save_layers(np.float32)
        self.tensors["l.1.v.weight"] = matrix(np.float16, 7, 64)
        del self.tensors["l.0.k.bias"]
        save_file(self.tensors, self.source)
        self.pack("--join", "qkv=q,k,v")
        for name, why in (
            ("l.0.qkv.bias", "there is no l.0.k.bias"),
            ("l.1.qkv.weight", "q is f32 with k = 64, but v is f16 with k = 64"),
            ("l.1.qkv.bias", "its layer's matrices stay apart"),
        ):
            self.assertIn(f"warning: {name} is not made, and its parts stay apart: {why}", self.report)
        self.assertLessEqual(
            {"l.0.qkv.weight", "l.0.q.bias", "l.1.v.weight", "l.1.q.bias"}, set(load_file(self.packed))
        )
        self.pack("--join", "qkv=q,k,v", "--convert", "f32")
        self.assert_packed("l.1.qkv.weight", self.joined("l.1.{}.weight").T)

    def test_refusals(self):
        self.save_layers(np.float32)
        self.assert_refused("--join qkv=q,key,v fits nothing", "--join", "qkv=q,key,v")
        self.assert_refused(
            "would make 'l.0.v.weight', but there is such a tensor already", "--join", "v=q,k"
        )
        for text in ("q,k", "qk=q", "=q,k", "qq=q,q", "qk=q,,k"):
            self.assertEqual(self.run_pack("--join", text).returncode, 2, text)


if __name__ == "__main__":
    unittest.main()
