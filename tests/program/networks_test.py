"""Whole models: layouts that pass between layers, loops over blocks, Winograd's form and small weights."""

import os
import re
import unittest

import numpy as np
from onnx.reference import ReferenceEvaluator
from program.onnx_models import Model, ModelTest


class NetworkTest(ModelTest):
    def schedule(self, text):
        return ["--schedule", self.write("s.toml", f"format = 1\n{text}\n")]

    def explained(self, model, *flags):
        return self.call("explain", self.write("m.onnx", model.proto().SerializeToString()), *flags)

    def check_close(self, model, flags=()):
        feeds = {value.name: x for value, x in zip(model.inputs, model.examples, strict=True)}
        with np.errstate(invalid="ignore"):
            expected = ReferenceEvaluator(model.proto()).run(None, feeds)
        results = self.run_model(model, flags=flags)
        for got, want in zip(results, expected, strict=True):
            self.assertEqual(got.shape, want.shape)
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max())
        return results

    def convolved(self, model, x, inputs, outputs, taps=3, **attributes):
        weights = self.floats(outputs, inputs, taps, taps) / np.float32(taps * inputs**0.5)
        return model.add("Conv", x, weights, self.floats(outputs), **({"pads": [taps // 2] * 4} | attributes))


class Convolutions(NetworkTest):
    def residual_block(self, height, width, shape=None):
        model = Model()
        x = model.add(
            "Relu", self.convolved(model, model.input(self.floats(2, 3, height, width), shape), 3, 9)
        )
        y = self.convolved(model, model.add("Relu", self.convolved(model, x, 9, 17)), 17, 9)
        return model.output(self.convolved(model, model.add("Add", x, y), 9, 4, pads=[0, 1, 2, 0]))

    def test_every_size_of_winograd_tile(self):
        for size in range(1, 7):
            with self.subTest(size):
                model = self.residual_block(12, 5 + size, ["n", 3, "h", "w"] if size == 4 else None)
                flags = self.schedule(f"[[convolution]]\nwinograd = {size}")
                self.assertEqual(self.explained(model, *flags).count("19 winograd"), 4 if size > 1 else 0)
                self.check_close(model, flags)

    def test_a_layer_writes_into_the_next_ones_padding_with_its_channels_last(self):
        steps = self.explained(self.residual_block(8, 8)).split("steps:")[1]
        self.assertEqual(
            re.findall(r"': (pad|copy|map) |: (pad|copy|map) ", steps), [("pad", ""), ("copy", "")]
        )

    def test_windows_that_the_walker_cannot_read_are_copied_a_block_at_a_time(self):
        for attributes in [{"dilations": [2, 2]}, {"group": 2}]:
            model = Model()
            x = model.input(self.floats(2, 4, 21, 6))
            model.output(
                model.add("Relu", self.convolved(model, x, 4 // attributes.get("group", 1), 6, **attributes))
            )
            flags = self.schedule("[[reduce]]\nblock = { with_matmul = 900, rows = 1 }")
            self.assertRegex(self.explained(model, *flags), r"for each block of 1x\d rows")
            self.check_close(model, flags)

    def test_a_pointwise_convolution_may_run_a_line_at_a_time(self):
        model = Model()
        x = model.add("Relu", self.convolved(model, model.input(self.floats(2, 3, 5, 13)), 3, 8))
        y = model.add("Relu", self.convolved(model, x, 8, 19, taps=1))
        model.output(
            self.convolved(model, model.add("Add", x, self.convolved(model, y, 19, 8, taps=1)), 8, 2)
        )
        for by_lines, loops in [("true", 2), ("false", 0)]:
            flags = self.schedule(f"[[convolution]]\nwhen = {{ most_depth = 19 }}\nby_lines = {by_lines}")
            self.assertEqual(self.explained(model, *flags).count("for each block of 1x1 rows"), loops)
            self.check_close(model, flags)


class Attention(NetworkTest):
    def attention(self, tokens, shape):
        """As PyTorch exports it. One row of the mask hides every key."""
        model = Model()
        x = model.input(self.floats(2, tokens, 24), [*shape, 24])
        hidden = self.random.random((2, 1, tokens, tokens)) < 0.3
        hidden[1, 0, tokens // 2] = True
        mask = model.input(np.where(hidden, -np.inf, 0).astype(np.float32), [shape[0], 1, shape[1], shape[1]])

        def heads(order):
            split = model.add("Reshape", model.add("MatMul", x, self.floats(24, 24) / 5), [0, 0, 3, 8])
            return model.add("Transpose", split, perm=order)

        query, key = (
            model.add("Mul", heads(order), np.float32(0.6)) for order in ([0, 2, 1, 3], [0, 2, 3, 1])
        )
        weights = model.add("Softmax", model.add("Add", model.add("MatMul", query, key), mask))
        weights = model.add("Where", model.add("IsNaN", weights), np.float32(0), weights)
        mixed = model.add("Transpose", model.add("MatMul", weights, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
        mixed = model.add(
            "Add", model.add("MatMul", model.add("Reshape", mixed, [0, 0, 24]), self.floats(24, 24)), x
        )
        return model.output(model.add("LayerNormalization", mixed, self.floats(24), self.floats(24)))

    def test_any_blocks_give_the_right_result(self):
        for tokens, shape, keys in [
            (37, ["batch", "tokens"], "chains = 3\nblock = { elements = 100, with_matmul = 300, rows = 5 }"),
            (13, [2, 13], "chains = 1\nblock = { elements = 1, with_matmul = 400 }\nthreads = { grain = 1 }"),
        ]:
            with self.subTest(keys):
                self.check_close(self.attention(tokens, shape), self.schedule(f"[[reduce]]\n{keys}"))

    def test_threads_change_no_bit(self):
        model = self.attention(150, ["batch", "tokens"])
        self.check_close(model)
        bits = set()
        for threads in ("1", "5"):
            self.call("run", "m.onnx", "in0.npy", "in1.npy", "-o", "y.npy", TILEWRIGHT_NUM_THREADS=threads)
            bits.add((self.folder / "y.npy").read_bytes())
        self.assertEqual(len(bits), 1)

    def test_the_scores_are_never_stored_whole(self):
        text = self.explained(self.attention(3, [2, 4000]))
        shapes = re.findall(r": ([\dx]+) f32, in the workspace", text)
        self.assertEqual(max(np.prod(list(map(int, shape.split("x")))) for shape in shapes), 2 * 4000 * 24)
        self.assertNotIn(": copy ", text)

    def test_scores_so_large_that_their_rounding_exceeds_one(self):
        model = Model()
        scaled = model.add("Mul", model.input(self.floats(5, 40) * np.float32(1e12)), np.float32(0.3))
        self.check_close(model.output(model.add("Softmax", scaled)))


class SmallWeights(NetworkTest):
    def test_only_weights_whose_pairs_fit_16_bits_are_added_in_those(self):
        for most in (64, 65):
            model = Model()
            x = self.integers(np.uint8, 9, 70)
            weights = self.random.integers(-most, most, (70, 45), np.int8, endpoint=True)
            x[0], weights[:, 0], weights[:, 1] = 255, most, -most
            model.output(model.add("MatMulInteger", model.input(x, ["m", 70]), weights, np.uint8(3)))
            for rows in (x, x[:1]):
                self.check(model, [rows])
            code = self.explained(model, "--target", "x86-64-linux", "--isa", "avx2", "--emit", "asm")
            self.assertEqual("vpmaddubsw" in code, most == 64)


class RandomNetworks(NetworkTest):
    """Chains of layers and views, in which any earlier value may be read again or be a result."""

    def step(self, model, values):
        x, shape = values[-1]
        rank, axis = len(shape), int(self.random.integers(len(shape)))
        other = self.random.choice([name for name, each in values if each == shape])
        kind = self.random.choice(
            "transpose split merge bias residual linear softmax centre pad concat slice".split()
        )
        if kind == "transpose":
            order = self.random.permutation(rank).tolist()
            return model.add("Transpose", x, perm=order), [shape[d] for d in order]
        if kind == "split" and rank < 5:
            part = next((f for f in (2, 3) if shape[axis] % f == 0), 1)
            shape = [*shape[:axis], part, shape[axis] // part, *shape[axis + 1 :]]
            return model.add("Reshape", x, shape), shape
        if kind == "merge" and axis > 0 and rank > 2:
            shape = [*shape[: axis - 1], shape[axis - 1] * shape[axis], *shape[axis + 1 :]]
            return model.add("Reshape", x, shape), shape
        if kind == "residual":
            return model.add("Sub", model.add("Tanh", x), other), shape
        if kind == "linear":
            weights = self.floats(shape[-1], 6) / np.float32(shape[-1] ** 0.5)
            return model.add("MatMul", x, weights), [*shape[:-1], 6]
        if kind == "softmax":
            return model.add("Softmax", x, axis=axis), shape
        if kind == "centre":
            return model.add("Sub", x, model.add("ReduceMean", model.add("Abs", x), [axis])), shape
        longer = {"pad": shape[axis] + 3, "concat": 2 * shape[axis], "slice": (shape[axis] + 1) // 2}.get(
            kind
        )
        if longer is None:
            return model.add(
                "Add", x, self.floats(*(n if self.random.random() < 0.5 else 1 for n in shape))
            ), shape
        operands = {
            "pad": ([1, 2], np.float32(0.5), [axis]),
            "concat": (other,),
            "slice": ([0], [999], [axis], [2]),
        }
        attributes = {"axis": axis} if kind == "concat" else {}
        return model.add(kind.title(), x, *operands[kind], **attributes), [
            *shape[:axis],
            longer,
            *shape[axis + 1 :],
        ]

    def test_against_the_reference(self):
        first, end = map(int, os.environ.get("SEEDS", "0:8").split(":"))
        for seed in range(first, end):
            with self.subTest(seed=seed):
                self.random = np.random.default_rng(seed)
                model = Model()
                shape = self.random.choice([1, 2, 4, 6, 9], 3).tolist()
                names = [n if self.random.random() < 0.7 else f"d{d}" for d, n in enumerate(shape)]
                values = [(model.input(self.floats(*shape), names), shape)]
                for _ in range(14):
                    values.append(self.step(model, values))
                model.output(values[-1][0], values[self.random.integers(1, 14)][0])
                self.check_close(
                    model, self.schedule(f"[[reduce]]\nblock = {{ elements = {4 ** (seed % 6)} }}")
                )


if __name__ == "__main__":
    unittest.main()
