"""Compares block-quantized matrices with what the makers of their formats compute."""

import itertools
import os
import subprocess
import unittest
from importlib.util import find_spec

import gguf
import numpy as np
from onnx import TensorProto, helper, numpy_helper

APP = [*os.environ.get("EMULATOR", "").split(), os.environ["BLOCKS_APP"]]
NOTHING = np.zeros(0, np.uint8)

# Where a block has its f16 fields. All its other bytes may be anything.
HALVES = {"q4_0": [0], "q4_1": [0, 2], "q5_0": [0], "q5_1": [0, 2], "q8_0": [0]}
HALVES |= {"q4_k": [0, 2], "q5_k": [0, 2], "q6_k": [208]}


def gguf_type(name):
    return gguf.GGMLQuantizationType[name.upper()]


def run_app(name, lhs, n, arrays, kind="raw", block=0):
    """Gives the n x k weights, and the products with `lhs` as floats and as 8-bit numbers."""
    m, k = lhs.shape
    arrays = [*arrays, NOTHING, NOTHING][:3]
    flags = [int(arrays[1].dtype == np.float32), int(arrays[2].size != 0)]
    arguments = [name, k, n, block, *flags, m, kind, *(array.nbytes for array in arrays)]
    given = b"".join(array.tobytes() for array in [*arrays, lhs])
    done = subprocess.run([*APP, *map(str, arguments)], input=given, stdout=subprocess.PIPE, check=True)
    rows = np.frombuffer(done.stdout, np.float32).reshape(k + 2 * m, n)
    return rows[:k].T, rows[k : k + m], rows[k + m :]


def unpack_codes(array, bits):
    return array if bits == 8 else np.stack([array & 15, array >> 4], axis=-1).reshape(len(array), -1)


class Oracles(unittest.TestCase):
    def setUp(self):
        self.random = np.random.default_rng(1)

    def random_bytes(self, *shape):
        return self.random.integers(0, 256, shape, np.uint8)

    def random_floats(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def check(self, results, lhs, weights):
        unpacked, from_floats, from_bytes = results
        # Adding 0 turns -0 into 0, and changes no other bits.
        np.testing.assert_array_equal((unpacked + 0).view(np.uint32), (weights + 0).view(np.uint32))
        product = lhs.astype(np.float64) @ weights.T
        summing = 1e-5 * (np.abs(lhs) @ np.abs(weights).T) + 1e-30
        np.testing.assert_array_less(np.abs(from_floats - product), summing)
        # Each activation moves by at most half a step, and no group's step is above that of its whole row.
        rounding = np.abs(lhs).max(axis=1, keepdims=True) / 254 * np.abs(weights).sum(axis=1)
        np.testing.assert_array_less(np.abs(from_bytes - product), summing + rounding)
        self.assertLess(np.linalg.norm(from_bytes - product), 0.02 * np.linalg.norm(product))

    def test_every_gguf_format_has_the_values_of_gguf_dequantize(self):
        for name, halves in HALVES.items():
            with self.subTest(name):
                block, size = gguf.GGML_QUANT_SIZES[gguf_type(name)]
                n, blocks = 37, 3
                raw = self.random_bytes(n, blocks, size)
                for at in halves:
                    scales = self.random_floats(n, blocks, 1).astype(np.float16)
                    scales[0] *= np.float16(1e-6)  # subnormal
                    raw[..., at : at + 2] = scales.view(np.uint8)
                lhs = self.random_floats(9, blocks * block)
                self.check(
                    run_app(name, lhs, n, [raw]), lhs, gguf.dequantize(raw.reshape(n, -1), gguf_type(name))
                )

    def test_quantizing_gives_the_values_of_gguf_quantize(self):
        n, k = 150, 320
        floats = self.random_floats(n, k) * np.logspace(-9, 3, n, dtype=np.float32)[:, None]
        floats[0] = 0
        # Halves of a step, and extremes that differ only in sign.
        for row, most in enumerate([8, 16, 127, 15, 31], start=1):
            floats[row] = self.random.integers(-2 * most, 2 * most + 1, k) / 2
            floats[row, 3::16] = self.random.choice([-most, most], k // 16)
        halves = floats.astype(np.float16)
        brains = (floats.view(np.uint32) >> 16).astype(np.uint16)
        sources = {
            "f32": (floats, floats),
            "f16": (halves, halves.astype(np.float32)),
            "bf16": (brains, (brains.astype(np.uint32) << 16).view(np.float32)),
        }
        lhs = self.random_floats(1, k)
        for name, (kind, (stored, values)) in itertools.product(list(HALVES)[:5], sources.items()):
            with self.subTest(name, kind=kind):
                expected = gguf.dequantize(gguf.quantize(values, gguf_type(name)), gguf_type(name))
                self.check(run_app(name, lhs, n, [stored], kind), lhs, expected)

    def nbits_cases(self):
        """Every variant, with an odd number of blocks, of which the last is not whole."""
        for bits, block, scale_type, has_zero_points in itertools.product(
            [4, 8], [16, 32, 128], [np.float16, np.float32], [False, True]
        ):
            n, k = 19, 3 * block - 7
            arrays = [self.random_bytes(n, 3, block * bits // 8), self.random_floats(n, 3).astype(scale_type)]
            arrays += [self.random_bytes(n, (3 * bits + 7) // 8)] if has_zero_points else []
            yield bits, block, arrays, self.random_floats(9, k)

    def test_matmul_nbits_has_the_values_of_its_definition(self):
        for bits, block, arrays, lhs in self.nbits_cases():
            codes, scales, *zero_points = arrays
            with self.subTest(bits=bits, block=block, scales=scales.dtype, zero_points=len(zero_points)):
                n, k = len(codes), lhs.shape[1]
                zeros = unpack_codes(zero_points[0], bits)[:, :3, None] if zero_points else 1 << (bits - 1)
                steps = unpack_codes(codes, bits).reshape(n, 3, block).astype(np.float32) - zeros
                weights = (steps * scales[..., None]).reshape(n, -1)[:, :k]
                self.check(run_app(f"nbits{bits}", lhs, n, arrays, block=block), lhs, weights)

    @unittest.skipUnless(find_spec("onnxruntime"), "onnxruntime is not installed")
    def test_matmul_nbits_has_the_values_of_onnx_runtime(self):
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        for bits, block, arrays, lhs in self.nbits_cases():
            with self.subTest(bits=bits, block=block, scales=arrays[1].dtype, arrays=len(arrays)):
                n, k = len(arrays[0]), lhs.shape[1]
                given = [arrays[0], arrays[1].astype(np.float32), *arrays[2:]]
                constants = [numpy_helper.from_array(array, f"c{i}") for i, array in enumerate(given)]
                inputs = ["x", *(constant.name for constant in constants)]
                sizes = {"K": k, "N": n, "bits": bits, "block_size": block}
                node = helper.make_node("MatMulNBits", inputs, ["y"], domain="com.microsoft", **sizes)
                x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
                opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
                graph = helper.make_graph([node], "layer", [x], [y], constants)
                model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
                session = onnxruntime.InferenceSession(
                    model.SerializeToString(), providers=["CPUExecutionProvider"]
                )
                (weights,) = session.run(None, {"x": np.eye(k, dtype=np.float32)})
                unpacked, _, _ = run_app(f"nbits{bits}", lhs, n, arrays, block=block)
                np.testing.assert_allclose(unpacked.T, weights, rtol=1e-6, atol=1e-4)


if __name__ == "__main__":
    unittest.main()
