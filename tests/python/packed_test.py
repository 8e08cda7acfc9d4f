"""Checks packed and quantized matrices, their pickles, and weights files."""

import copy
import gc
import pickle
import subprocess
import unittest
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy
import tilewright as tw
from hypothesis import given
from hypothesis import strategies as st
from operands import BFLOAT16, Test, ones, operands, placed, small_integers

# The steps between the least and the greatest weight of a block.
STEPS = {"q4_0": 15, "q4_1": 15, "q5_0": 31, "q5_1": 31, "q8_0": 254, "nbits4": 15, "nbits8": 255}
GGUF_FORMATS = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q4_k", "q5_k", "q6_k"]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def stored_matrices():
    """What format_1.pickle holds. It was written on a CPU with AVX2."""
    plain = np.arange(15).reshape(5, 3) - 7
    blocks = np.arange(64, dtype="float32").reshape(32, 2) // 2 % 16 - 8
    return {
        **{
            name: (plain.astype(name), None) for name in ("float32", "float64", "float16", "bfloat16", "int8")
        },
        **{name: (blocks, name) for name in ("q4_0", "nbits4")},
    }


class Packed(Test):
    @given(
        st.data(), st.integers(0, 40), st.integers(1, 40), st.sampled_from(["f4", "f8", "f2", BFLOAT16, "i1"])
    )
    def test_a_matrix_keeps_its_values(self, data, k, n, dtype):
        plain = data.draw(operands((k, n), dtype))
        packed = tw.pack_rhs(plain)
        self.assertEqual((packed.shape, packed.dtype, packed.format), ((k, n), plain.dtype, None))
        self.assertGreaterEqual(packed.nbytes, plain.nbytes)
        protocol = data.draw(st.integers(2, pickle.HIGHEST_PROTOCOL))
        self.assert_same(pickle.loads(pickle.dumps(packed, protocol)).unpack(), plain)
        columns = np.array(
            data.draw(st.lists(st.integers(0, n - 1), max_size=4)),
            data.draw(st.sampled_from(["int32", "int64"])),
        )
        self.assert_same(packed.read_columns(columns), plain.T[columns])

    @given(st.data(), st.sampled_from(list(STEPS)), st.integers(1, 4), st.integers(1, 40), st.integers(0, 9))
    def test_quantized_products(self, data, format, blocks, n, m):
        k = 32 * blocks - (data.draw(st.integers(0, 31)) if format.startswith("nbits") else 0)
        plain, x = data.draw(placed(normal(k, n))), data.draw(placed(normal(2, m, k)))
        packed = copy.deepcopy(tw.pack_rhs(plain, quantize=format))
        self.assertEqual((packed.shape, packed.dtype, packed.format), ((k, n), "float32", format))
        values = packed.unpack()
        self.assertLessEqual(np.abs(values - plain).max(), 2.2 * np.abs(plain).max() / STEPS[format])
        want = np.maximum(x.astype(float) @ values + 1, 0)
        options = {"bias": ones(n), "activation": "relu"}
        np.testing.assert_allclose(tw.matmul(x, packed, keep_float_lhs=True, **options), want, atol=1e-4)
        bound = np.abs(x).max(initial=0) / 254 * np.abs(values).sum(axis=0).max() + 1e-4
        np.testing.assert_allclose(tw.matmul(x, packed, **options), want, atol=bound)

    def test_blocks_of_gguf(self):
        for format in GGUF_FORMATS:
            kind = gguf.GGMLQuantizationType[format.upper()]
            block, size = gguf.GGML_QUANT_SIZES[kind]
            # With no byte above 63, every scale is finite.
            data = np.random.default_rng(1).integers(0, 64, (5, 512 // block * size), "uint8")
            got = tw.pack_blocks(data, format, (512, 5)).unpack()
            np.testing.assert_allclose(
                got, gguf.dequantize(data, kind).T, rtol=1e-6, atol=1e-5, err_msg=format
            )
            self.assert_refused(ValueError, "bytes", tw.pack_blocks, data[1:], format, (512, 5))

    def test_blocks_of_matmul_nbits(self):
        codes = small_integers(1, (3, 2, 16), "uint8", most=255)
        zeros = small_integers(2, (3, 2), "uint8", most=255)
        for dtype in ("float32", "float16"):
            scales = np.exp2(small_integers(3, (3, 2), dtype))
            packed = tw.pack_blocks(codes, "nbits8", (30, 3), block=16, scales=scales, zero_points=zeros)
            want = (codes.astype("float32") - zeros[..., None]) * scales[..., None]
            self.assert_same(pickle.loads(pickle.dumps(packed)).unpack(), want.reshape(3, 32)[:, :30].T)

    def test_refusals(self):
        for kind, message, matrix, format in [
            (ValueError, "its k must be a multiple of 32", ones(33, 2), "q4_0"),
            (ValueError, "quantize is 'q3', but the formats are q4_0, ", ones(32, 2), "q3"),
            (ValueError, "q4_k", ones(256, 2), "q4_k"),
            (ValueError, "NaN", np.full((32, 2), np.nan, "float32"), "q8_0"),
            (ValueError, "rhs has rank 3", ones(2, 2, 2), None),
            (TypeError, "rhs is uint8 but must be one of", ones(2, 2, dtype="uint8"), None),
        ]:
            self.assert_refused(kind, message, tw.pack_rhs, matrix, format)
        self.assert_refused(ValueError, "2", tw.pack_rhs(ones(2, 2)).read_columns, np.int32([2]))
        self.assert_refused(ValueError, "4294967296", tw.pack_rhs(ones(2, 2)).read_columns, np.int64([2**32]))


class Pickles(Test):
    def test_format_1_opens(self):
        loaded = pickle.loads((Path(__file__).parent / "format_1.pickle").read_bytes())
        for name, (plain, format) in stored_matrices().items():
            self.assertEqual(loaded[name].format, format)
            self.assert_same(loaded[name].unpack(), plain)

    def test_another_instruction_set_multiplies_by_it(self):
        plain = {dtype: small_integers(1, (37, 70), dtype) for dtype in ("float32", "int8")}
        (self.folder / "w").write_bytes(pickle.dumps([(each, tw.pack_rhs(each)) for each in plain.values()]))
        script = """
            import pickle, tilewright as tw
            for plain, packed in pickle.load(open("w", "rb")):
                print((plain.T @ packed == plain.T.astype(int) @ plain).all())
        """
        self.assertEqual(self.python(script, TILEWRIGHT_ISA="generic"), "True\nTrue\n")

    def test_a_damaged_state_is_refused(self):
        for packed in (tw.pack_rhs(ones(32, 3)), tw.pack_rhs(ones(32, 3), "q8_0")):
            state = packed.__getstate__()
            load = tw.PackedRhs.__new__(tw.PackedRhs).__setstate__
            self.assert_refused(
                ValueError, "but its layout needs", load, state | {"data": state["data"][:-1]}
            )
            self.assert_refused(ValueError, "but its layout needs", load, state | {"k": 3200})
            self.assert_refused(ValueError, "negative", load, state | {"n": -1})
            self.assert_refused(ValueError, "pickled in format 2", load, state | {"version": 2})


class WeightsFiles(Test):
    TENSORS = {
        "first.weight": normal(40, 64),
        "half.weight": normal(40, 64).astype("float16"),
        "première.bias": normal(40),
    }

    def packed_file(self, *options):
        safetensors.numpy.save_file(self.TENSORS, self.folder / "in.safetensors", {"source": "a test"})
        command = [
            tw.prefix() / "bin/tilewright",
            "pack",
            "in.safetensors",
            "-o",
            "out.safetensors",
            *options,
        ]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)
        return self.folder / "out.safetensors"

    def test_matrices_tensors_and_metadata(self):
        weights = tw.Weights(self.packed_file())
        self.assertEqual(list(weights), sorted(self.TENSORS))
        self.assertEqual((weights.metadata("source"), weights.metadata("other")), ("a test", None))
        for name in ("first.weight", "half.weight"):
            self.assert_same(weights.rhs(name).unpack(), self.TENSORS[name].T)
            self.assertIsInstance(weights[name], tw.PackedRhs)
        bias = weights["première.bias"]
        self.assert_same(bias, self.TENSORS["première.bias"])
        self.assertRaises(ValueError, bias.setflags, write=True)
        self.assertRaises(KeyError, weights.__getitem__, "missing")
        self.assert_refused(ValueError, "missing", weights.rhs, "missing")
        self.assert_refused(ValueError, "it is not packed", weights.rhs, "première.bias")
        self.assert_refused(ValueError, "null character", weights.rhs, "first.weight\0")

    def test_views_keep_the_file_mapped_for_as_long_as_they_live(self):
        path = self.packed_file("--quantize", "q8_0")
        weights = tw.Weights(path)
        matrix, bias = weights.rhs("first.weight"), weights.tensor("première.bias")[1:]
        del weights
        gc.collect()
        self.assert_same(matrix.unpack(), tw.pack_rhs(self.TENSORS["first.weight"].T, "q8_0").unpack())
        del matrix
        self.assert_same(bias, self.TENSORS["première.bias"][1:])
        self.assertIn(str(path), Path("/proc/self/maps").read_text())
        del bias
        self.assertNotIn(str(path), Path("/proc/self/maps").read_text())

    def test_bad_files(self):
        self.assertRaises(FileNotFoundError, tw.Weights, self.folder / "missing")
        path = self.packed_file()
        path.write_bytes(path.read_bytes()[:-5])
        self.assert_refused(ValueError, "out.safetensors", tw.Weights, path)


if __name__ == "__main__":
    unittest.main()
