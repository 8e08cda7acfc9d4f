"""Models with block-quantized weights: MatMulNBits, a blocked DequantizeLinear and GatherBlockQuantized."""

import unittest

import ml_dtypes
import numpy as np
from program.onnx_models import Model, ModelTest
from program.tool import MLIR_OPT

CONTRIB = "com.microsoft"
INT4, UINT4 = ml_dtypes.int4, ml_dtypes.uint4


def packed(codes, bits):
    """Along the last axis, with the first of each byte's integers in its lowest bits."""
    each = 8 // bits
    whole = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    return (whole.reshape(*codes.shape[:-1], -1, each) << bits * np.arange(each)).sum(-1).astype(np.uint8)


def spread(values, block, extent, axis=-1):
    return np.repeat(values.astype(np.float64), block, axis).take(range(extent), axis)


class BlockTest(ModelTest):
    def scales(self, *shape, dtype=np.float32):
        return (self.floats(*shape) / 16).astype(dtype)

    def nbits(self, k, n, block=32, bits=4, zeros=None, dtype=np.float32):
        """The inputs after the first, the attributes, and the k x n weights that they stand for."""
        blocks = -(-k // block)
        codes = self.random.integers(0, 1 << bits, (n, blocks, block))
        scales = self.scales(n, blocks, dtype=dtype)
        points = self.random.integers(0, 1 << bits, scales.shape) + (0.25 if zeros == "fractions" else 0)
        inputs = [packed(codes, bits), scales, ""]
        if zeros is None:
            points[:] = 1 << (bits - 1)
        else:
            inputs[2] = packed(points, bits) if zeros == "packed" else points.astype(dtype)
        weights = (codes.reshape(n, -1)[:, :k] - spread(points, block, k)) * spread(scales, block, k)
        return inputs, {"K": k, "N": n, "block_size": block, "bits": bits, "domain": CONTRIB}, weights.T

    def layer(self, model, x, k, n, level=0, **coding):
        inputs, attributes, weights = self.nbits(k, n, **coding)
        return model.add("MatMulNBits", x, *inputs, accuracy_level=level, **attributes), weights

    def dequantized(self, model, shape, axis, block, dtype, has_zeros=True):
        """The name of a DequantizeLinear's result, and its values."""
        info = ml_dtypes.iinfo(dtype)
        of_blocks = [-(-extent // block) if d == axis else extent for d, extent in enumerate(shape)]
        codes, zeros = (self.random.integers(info.min, info.max + 1, each) for each in (shape, of_blocks))
        scales = self.scales(*of_blocks)
        inputs = [codes.astype(dtype), scales, zeros.astype(dtype) if has_zeros else ""]
        zeros, scales = (spread(each, block, shape[axis], axis) for each in (zeros * has_zeros, scales))
        return model.add("DequantizeLinear", *inputs, axis=axis, block_size=block), (codes - zeros) * scales

    def explained(self, model, *flags):
        return self.call("explain", self.write("m.onnx", model.proto().SerializeToString()), *flags)

    def assert_near(self, results, expected, tolerance=2e-6):
        """The tolerance is a part of the largest value."""
        for number, (got, want) in enumerate(zip(results, expected, strict=True)):
            self.assertEqual(got.shape, want.shape)
            np.testing.assert_allclose(got, want, 0, tolerance * abs(want).max(), err_msg=f"result {number}")

    def check_blocks(self, model, expected, products, tolerance=2e-6, flags=()):
        """That many products must use the block kernels."""
        self.assertEqual(self.explained(model, *flags).count("packed ahead as nbits"), products)
        results = self.run_model(model, flags=flags)
        self.assert_near(results, expected, tolerance)
        return results


class MatMulNBits(BlockTest):
    def test_bits_blocks_and_zero_points(self):
        model, expected = Model(), []
        for k, n, block, bits, zeros in [
            (96, 35, 32, 4, None),
            (70, 17, 16, 4, "packed"),
            (300, 1, 128, 4, "floats"),
            (5, 48, 256, 4, "packed"),
            (161, 20, 64, 8, "packed"),
            (64, 16, 32, 8, None),
            (150, 19, 32, 2, "packed"),
            (64, 3, 32, 2, None),
        ]:
            x = self.floats(1, k)
            y, weights = self.layer(model, model.input(x), k, n, block=block, bits=bits, zeros=zeros)
            model.output(y)
            expected.append(x @ weights)
        self.check_blocks(model, expected, len(expected))

    def test_a_layer_is_one_step_at_any_number_of_rows(self):
        model, bias = Model(), self.floats(40)
        inputs, attributes, weights = self.nbits(100, 40, zeros="packed")
        x = model.input(self.floats(1, 1, 100), ["batch", "tokens", 100])
        y = model.add("MatMulNBits", x, *inputs, "", bias, **attributes)
        residual = model.input(self.floats(1, 1, 40), ["batch", "tokens", 40])
        model.output(model.add("Add", model.add("Relu", y), residual))
        steps = self.explained(model).split("\nsteps:\n")[1]
        self.assertEqual(steps.count("node with output"), 1)
        self.assertIn("is fused", steps)
        x, residual = self.floats(3, 45, 100), self.floats(3, 45, 40)
        (many,) = self.run_model(model, [x, residual])
        self.assert_near([many], [np.maximum(x @ weights + bias, 0) + residual])
        (one,) = self.run_model(model, [x[:1, :1], residual[:1, :1]])
        np.testing.assert_array_equal(one, many[:1, :1])
        self.assertEqual(self.run_model(model, [x[:, :0], residual[:, :0]])[0].shape, (3, 0, 40))

    def test_operands_may_be_vectors_or_views(self):
        model, vector, cube = Model(), self.floats(64), self.floats(2, 64, 3, 2)
        first, a = self.layer(model, model.input(vector), 64, 24)
        second, b = self.layer(model, model.add("Transpose", model.input(cube), perm=[3, 0, 2, 1]), 64, 24)
        model.output(first, model.add("Neg", model.add("Transpose", second, perm=[3, 1, 0, 2])))
        self.check_blocks(model, [vector @ a, -(cube.transpose(3, 0, 2, 1) @ b).transpose(3, 1, 0, 2)], 2)

    def test_halves(self):
        model, x = Model(), self.floats(3, 80).astype(np.float16)
        y, weights = self.layer(model, model.input(x), 80, 21, dtype=np.float16)
        inputs, attributes, others = self.nbits(80, 21, dtype=ml_dtypes.bfloat16)
        z = model.add("MatMulNBits", model.add("Cast", "in0", to=16), *inputs, **attributes)
        model.output(y, model.add("Cast", z, to=1))
        rounded = x.astype(ml_dtypes.bfloat16).astype(np.float64)
        results = self.check_blocks(model, [x @ weights, rounded @ others], 2, 2**-8)
        self.assertEqual(results[0].dtype, np.float16)

    def test_only_level_4_or_the_flag_rounds_activations(self):
        model, x = Model(), self.floats(2, 128)
        inputs, attributes, weights = self.nbits(128, 32)
        names = [model.input(x), *(model.constant(each) for each in inputs[:2])]
        model.output(*(model.add("MatMulNBits", *names, accuracy_level=n, **attributes) for n in (3, 4)))
        exact, rounded = self.check_blocks(model, [x @ weights] * 2, 2, 0.02)
        self.assert_near([exact], [x @ weights])
        self.assertGreater(abs(rounded - exact).max(), 1e-4)
        for result in self.run_model(model, flags=["--quantize-activations"]):
            np.testing.assert_array_equal(result, rounded)

    def test_what_the_kernels_cannot_take_is_computed_with_a_warning(self):
        model, x = Model(), self.floats(2, 40)
        name = model.input(x)
        fractional, a = self.layer(model, name, 40, 5, block=16, zeros="fractions")
        inputs, attributes, b = self.nbits(40, 5, 16, 2, "packed")
        given = model.add("MatMulNBits", name, *map(model.input, inputs), **attributes)
        (codes, scales, _), attributes, c = self.nbits(40, 5, 16)
        in_order = np.arange(40, dtype=np.int32) // 16
        shuffled = self.random.permutation(in_order)
        grouped = [
            model.add("MatMulNBits", name, codes, scales, "", each, **attributes)
            for each in (in_order, shuffled)
        ]
        model.output(fractional, given, *grouped)
        self.check_blocks(model, [x @ a, x @ b, x @ c, x @ (c / scales.T[in_order] * scales.T[shuffled])], 1)
        self.assertEqual(self.call("explain", "m.onnx", wants_stderr=True).count("which is slow"), 1)

    def test_invalid_ones_are_refused(self):
        (codes, scales, zeros), good, _ = self.nbits(64, 6, zeros="packed")
        for inputs, changes, message in [
            ([codes, scales], {"K": 60}, "input 0 has rows of 64, but 'K' is 60"),
            ([codes, scales], {"N": -1}, "'N' cannot be -1"),
            ([codes, scales], {"N": 2**31 - 1}, "input 1 has 192 bytes of weights, but must have"),
            ([codes, scales], {"block_size": 48}, "must be a power of two from 16"),
            ([codes, scales], {"bits": 3}, "MatMulNBits with bits = 3"),
            ([codes.view(np.int8), scales], {}, "must be uint8"),
            ([codes, scales[:5]], {}, "input 2 has 10 scales, but must have 12"),
            ([codes, scales.astype(np.float16)], {}, "input 0 is float, but input 2 is float16"),
            ([codes, scales, zeros[:5]], {}, "input 3 has 5 bytes of zero points, but must have 6"),
            ([codes, scales, "", np.zeros(63, np.int32)], {}, "'g_idx' has 63 elements"),
            ([codes, scales, "", "", self.floats(7)], {}, "input 5 has 7 elements of bias"),
        ]:
            model = Model()
            model.output(model.add("MatMulNBits", model.input(self.floats(2, 64)), *inputs, **good | changes))
            self.assertIn(message, self.refusal(model))


class BlockedDequantizeLinear(BlockTest):
    def test_before_a_product(self):
        model, x, expected = Model(), self.floats(1, 101), []
        name = model.input(x)
        for dtype, block, has_zeros in [
            (INT4, 32, False),
            (INT4, 96, True),
            (UINT4, 32, False),
            (UINT4, 101, True),
            (np.int8, 32, False),
            (np.uint8, 64, True),
        ]:
            w, weights = self.dequantized(model, (101, 19), 0, block, dtype, has_zeros)
            model.output(model.add("MatMul", name, w))
            expected.append(x @ weights)
        w, weights = self.dequantized(model, (19, 101), 1, 32, UINT4)
        bias = self.floats(19)
        model.output(
            model.add("MatMul", name, model.add("Transpose", w)),
            model.add("Gemm", name, w, bias, transB=1, alpha=2.0),
        )
        expected += [x @ weights.T, 2 * x @ weights.T + bias]
        codes, scales = self.random.integers(-8, 8, (101, 19)), self.scales(19)
        model.output(model.add("MatMul", name, model.add("DequantizeLinear", codes.astype(INT4), scales)))
        self.check_blocks(model, [*expected, x @ (codes * scales)], len(model.outputs))

    def test_elsewhere(self):
        model, x = Model(), self.floats(2, 33)
        name = model.input(x)
        along_n, a = self.dequantized(model, (33, 33), 1, 16, INT4)
        small, b = self.dequantized(model, (33, 5), 0, 8, UINT4)
        shared, c = self.dequantized(model, (33, 5), 0, 32, INT4)
        model.output(*(model.add("MatMul", name, each) for each in (along_n, small, shared)), shared)
        self.check_blocks(model, [x @ a, x @ b, x @ c, c], 1)

    def test_equal_codes(self):
        model, x = Model(), self.floats(1, 64)
        codes, scales = np.tile([[3, -5]], (64, 2)), np.ones((2, 4), np.float32)
        w = model.add("DequantizeLinear", codes.astype(INT4), scales, axis=0, block_size=32)
        self.check_blocks(model.output(model.add("MatMul", model.input(x), w)), [x @ codes], 1)

    def test_four_bits_go_nowhere_else(self):
        codes = np.arange(6).astype(INT4)
        model = Model()
        self.assertIn("element type int4 in Neg", self.refusal(model.output(model.add("Neg", codes))))
        model = Model()
        self.assertIn("cannot have elements of 4 bits", self.refusal(model.output(model.constant(codes))))
        model = Model()
        model.output(model.add("DequantizeLinear", codes, np.float32(1), np.int8(0)))
        self.assertIn("must have the type of input 0", self.refusal(model))


class GatherBlockQuantized(BlockTest):
    def test_rows_of_each_type(self):
        model, expected = Model(), []
        indices = np.array([[4, -1, 0], [5, -6, 2]])
        name = model.input(indices)
        for dtype, bits, has_zeros in [(INT4, 4, False), (UINT4, 4, True), (None, 4, True), (None, 8, False)]:
            least = -8 if dtype is INT4 else 0
            codes, zeros = (self.random.integers(least, least + (1 << bits), (5, n)) for n in (48, 3))
            inputs = [each.astype(dtype) if dtype else packed(each, bits) for each in (codes, zeros)]
            scales = self.scales(5, 3)
            words = [inputs[0], name, scales, inputs[1] if has_zeros else ""]
            model.output(model.add("GatherBlockQuantized", *words, bits=bits, block_size=16, domain=CONTRIB))
            zero = spread(zeros, 16, 48) if has_zeros else 0 if dtype else 1 << (bits - 1)
            table = (codes - zero) * spread(scales, 16, 48)
            expected.append(table[indices % 5] * ((indices >= -5) & (indices < 5))[..., None])
        self.assert_near(self.run_model(model), expected)


class Commands(BlockTest):
    def setUp(self):
        super().setUp()
        self.model, self.x = Model(), self.floats(1, 512)
        hidden, first = self.layer(self.model, self.model.input(self.x), 512, 256, zeros="packed")
        w, second = self.dequantized(self.model, (256, 16), 0, 32, UINT4)
        self.model.output(self.model.add("MatMul", hidden, w))
        self.expected = self.x @ first @ second
        self.write("m.onnx", self.model.proto().SerializeToString())

    def test_opt_prints_ordinary_operations(self):
        text = self.call("opt", "m.onnx")
        if MLIR_OPT.exists():
            self.call(self.write("printed.mlir", text), program=MLIR_OPT)
        self.assert_near(self.run_program(text, [self.x]), [self.expected])

    def test_weights_stay_small_and_every_target_has_the_same(self):
        files = []
        for target, isa in (("x86-64-linux", "sse2"), ("arm-64-linux", "neon")):
            self.call("compile", "m.onnx", "-o", isa, "--weights-file", "--target", target, "--isa", isa)
            files.append((self.folder / isa / "m.safetensors").read_bytes())
        stored = (self.folder / "m.onnx").stat().st_size
        self.assertLess(len(files[0]), 1.06 * stored)
        self.assertEqual(files[0][-stored:], files[1][-stored:])

    def test_the_flag_is_only_for_models(self):
        program = self.write("p.mlir", "func.func @f() { return }")
        self.assertIn("only an ONNX model", self.call("opt", program, "--quantize-activations", status=1))

    def test_tune(self):
        words = ["tune", "m.onnx", "--quantize-activations", "-o", "t.toml", "--budget", 1, "--keys", "block"]
        self.assertIn("--quantize-activations", self.call(*words, XDG_CACHE_HOME=str(self.folder)))
        flags = ["--quantize-activations", "--schedule", "t.toml"]
        self.check_blocks(self.model, [self.expected], 2, 0.03, flags)


if __name__ == "__main__":
    unittest.main()
