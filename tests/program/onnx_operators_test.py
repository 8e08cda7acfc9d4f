"""ONNX operators with seeded random attributes, against the onnx package's reference or NumPy.

The package's own node tests, which `.ci/run models` runs, have static shapes and few combinations of attributes.
ONNX_CASES sets how many of each family are tried.
"""

import itertools
import os
import unittest

import numpy as np
from program.onnx_models import Model, ModelTest

CASES = int(os.environ.get("ONNX_CASES", "5"))


def transposed_convolution(image, weights, strides, dilations, pads, output_padding, group):
    """Adds each product to its place, as the definition says."""
    space, taps = np.array(image.shape[2:]), np.array(weights.shape[2:])
    whole = (space - 1) * strides + (taps - 1) * dilations + 1 + output_padding
    out = np.zeros((len(image), group, weights.shape[1], *whole), np.float32)
    image = image.reshape(len(image), group, -1, *space)
    weights = weights.reshape(group, -1, *weights.shape[1:])
    for at, tap in itertools.product(np.ndindex(*space), np.ndindex(*taps)):
        place = np.multiply(at, strides) + np.multiply(tap, dilations)
        out[..., *place] += np.einsum("ngi,gio->ngo", image[..., *at], weights[..., *tap])
    kept = (slice(pads[d], whole[d] - pads[d + len(space)]) for d in range(len(space)))
    return out.reshape(len(image), -1, *whole)[..., *kept]


def pooled(image, kernel_shape, strides, dilations, pads, ceil_mode, count_include_pad):
    """The average, the maximum and its index, one window at a time."""
    space, low, high = np.array(image.shape[2:]), *np.reshape(pads, (2, -1))
    room = space + low + high - (np.array(kernel_shape) - 1) * dilations - 1
    counts = (-(-room // strides) if ceil_mode else room // strides) + 1
    counts -= (counts - 1) * strides >= space + low
    shape = (*image.shape[:2], *counts)
    average, largest, index = (
        np.zeros(shape, np.float32),
        np.zeros(shape, np.float32),
        np.zeros(shape, np.int64),
    )
    for at in np.ndindex(*shape):
        taps = [
            np.multiply(at[2:], strides) + np.multiply(t, dilations) - low for t in np.ndindex(*kernel_shape)
        ]
        inside = [(*at[:2], *tap) for tap in taps if ((tap >= 0) & (tap < space)).all()]
        count = sum((tap < space + high).all() for tap in taps) if count_include_pad else len(inside)
        average[at] = sum(image[place] for place in inside) / count
        best = max(inside, key=image.__getitem__)
        largest[at], index[at] = image[best], np.ravel_multi_index(best, image.shape)
    return [average, largest, index]


class Operators(ModelTest):
    def numbers(self, least, most, count):
        return self.random.integers(least, most, count, endpoint=True).tolist()

    def choice(self, *options):
        return options[self.random.integers(len(options))]

    def image(self, model, example):
        """Half of the images have dynamic extents in all but their channels."""
        names = [f"d{len(model.inputs)}_{d}" if d != 1 else n for d, n in enumerate(example.shape)]
        return model.input(example, self.choice(None, names))

    def window(self, rank):
        return {"strides": self.numbers(1, 3, rank), "dilations": self.numbers(1, 2, rank)}

    def test_convolutions(self):
        model = Model()
        for case in range(CASES):
            rank, group = case % 3 + 1, self.choice(1, 2, 3)
            inputs, outputs = self.numbers(1, 3, 2)
            padding = self.choice(
                {"pads": self.numbers(0, 2, 2 * rank)}, {"auto_pad": self.choice("SAME_UPPER", "SAME_LOWER")}
            )
            x = self.image(model, self.floats(2, group * inputs, *self.numbers(5, 8, rank)))
            weights = self.floats(group * outputs, inputs, *self.numbers(1, 3, rank))
            model.output(
                model.add(
                    "Conv", x, weights, self.floats(len(weights)), group=group, **self.window(rank), **padding
                )
            )
        self.check(model)

    def test_transposed_convolutions(self):
        model, expected = Model(), []
        for case in range(CASES):
            rank, group = case % 3 + 1, self.choice(1, 2)
            attributes = self.window(rank) | {"pads": self.numbers(0, 1, 2 * rank), "group": group}
            attributes["output_padding"] = [self.choice(0, stride - 1) for stride in attributes["strides"]]
            x = self.floats(2, 2 * group, *self.numbers(3, 4, rank))
            weights = self.floats(2 * group, 3, *self.numbers(1, 4, rank))
            model.output(model.add("ConvTranspose", self.image(model, x), weights, **attributes))
            expected.append(transposed_convolution(x, weights, **attributes))
        self.check(model, expected=expected)

    def test_poolings(self):
        model, expected = Model(), []
        for case in range(CASES):
            rank, counts_padding = case % 2 + 1, self.choice(0, 1)
            attributes = self.window(rank) | {
                "kernel_shape": self.numbers(2, 3, rank),
                "ceil_mode": self.choice(0, 1),
            }
            attributes["pads"] = self.numbers(0, 1, 2 * rank)
            if counts_padding and attributes["ceil_mode"]:
                attributes["dilations"] = [1] * rank
            x = self.floats(2, 3, *self.numbers(5, 8, rank))
            name = self.image(model, x)
            model.output(model.add("AveragePool", name, count_include_pad=counts_padding, **attributes))
            model.output(*model.add("MaxPool", name, results=2, **attributes))
            expected += pooled(x, count_include_pad=counts_padding, **attributes)
        self.check(model, expected=expected)

    def test_reductions(self):
        model = Model()
        for _ in range(CASES):
            shape = self.numbers(1, 6, self.choice(2, 3, 4))
            axes = (self.random.permutation(len(shape))[: self.choice(1, 2, 4)] - len(shape)).tolist()
            x, small = (
                self.image(model, self.floats(*shape)),
                self.image(model, self.integers(np.uint8, *shape)),
            )
            kind = self.choice("Sum", "Mean", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
            model.output(model.add("Reduce" + kind, x, axes, keepdims=self.choice(0, 1)))
            model.output(model.add(self.choice("ReduceMax", "ReduceMin"), small, axes))
            model.output(
                model.add(
                    self.choice("ArgMax", "ArgMin"), small, axis=axes[0], select_last_index=self.choice(0, 1)
                )
            )
            model.output(
                model.add("CumSum", x, axes[0], exclusive=self.choice(0, 1), reverse=self.choice(0, 1))
            )
        self.check(model)

    def test_resizes(self):
        model = Model()
        for case in range(CASES):
            x = self.image(model, self.floats(1, 2, *self.numbers(3, 6, 2)))
            scales = np.float32([1, 1, self.choice(0.75, 2), self.choice(1.25, 4)])
            mode = ("nearest", "linear", "cubic")[case % 3]
            # The reference misses exact ties in the last of these.
            last = "align_corners" if mode == "nearest" else "half_pixel_symmetric"
            coordinates = self.choice("half_pixel", "asymmetric", "pytorch_half_pixel", last)
            rounding = self.choice("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
            model.output(
                model.add(
                    "Resize",
                    x,
                    "",
                    scales,
                    mode=mode,
                    coordinate_transformation_mode=coordinates,
                    nearest_mode=rounding,
                )
            )
        self.check(model)

    def test_products_broadcast(self):
        model = Model()
        for lhs, rhs in [((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3)), ((1, 3, 4), (4,))]:
            model.output(model.add("MatMul", model.input(self.floats(*lhs)), model.input(self.floats(*rhs))))
        stack = model.input(self.floats(1, 3, 3), ["n", 3, 3])
        model.output(model.add("MatMul", stack, self.floats(2, 3, 4)))
        model.output(
            model.add("Einsum", stack, self.floats(3, 4), self.floats(5, 4), equation="...ii, ij, kj -> k...")
        )
        self.check(model)

    def test_opset_11(self):
        model, x = Model(opset=11), self.floats(2, 3, 4)
        name = model.input(x)
        model.output(model.add("Softmax", name), model.add("Unsqueeze", name, axes=[-1, 0]))
        model.output(
            model.add("ReduceSum", name, axes=[1]), *model.add("Split", name, results=2, axis=1, split=[2, 1])
        )
        rows = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
        self.check(model, expected=[rows, x[None, ..., None], x.sum(1, keepdims=True), x[:, :2], x[:, 2:]])

    def test_unsigned_integers_keep_their_meaning(self):
        model = Model()
        x, y = (model.input(self.integers(np.uint8, 9) | 1) for _ in range(2))
        moved = model.add("Concat", model.add("Where", model.add("Less", x, y), x, y), y, axis=0)
        model.output(model.add("Cast", moved, to=1), model.add("Div", x, y), model.add("Max", x, y))
        self.check(model)

    def test_products_of_dequantized_bytes_are_integer_products(self):
        model = Model()

        def dequantized(source, dtype, *channels, **axis):
            scale = np.abs(self.floats(*channels)) / 100
            return model.add("DequantizeLinear", source, scale, self.integers(dtype, *channels), **axis)

        rows = dequantized(model.input(self.integers(np.uint8, 3, 8)), np.uint8)
        image = dequantized(model.input(self.integers(np.uint8, 1, 4, 5, 5)), np.uint8)
        model.output(model.add("MatMul", rows, dequantized(self.integers(np.int8, 8, 5), np.int8, 5, axis=1)))
        model.output(
            model.add(
                "Gemm",
                rows,
                dequantized(self.integers(np.uint8, 5, 8), np.uint8, 5, axis=0),
                self.floats(5),
                transB=1,
            )
        )
        weights = model.add(
            "DequantizeLinear", self.integers(np.int8, 6, 2, 3, 3), self.floats(6) / 100, axis=0
        )
        model.output(model.add("Conv", image, weights, self.floats(6), group=2, pads=[1, 1, 1, 1]))
        self.check(model)
        self.assertEqual(self.call("explain", "m.onnx").count("narrow-integer-layer"), 3)

    def test_attention(self):
        model = Model(opset=23)
        queries = model.input(self.floats(2, 3, 16), ["batch", "tokens", 16])
        fresh = model.input(self.floats(2, 3, 8), ["batch", "tokens", 8])
        past = model.input(self.floats(2, 2, 4, 4), ["batch", 2, "past", 4])
        positions = model.input(np.int64([[4, 5, 6], [0, 1, 2]]), ["batch", "tokens"])
        keys = model.add(
            "RotaryEmbedding", fresh, self.floats(8, 2), self.floats(8, 2), positions, num_heads=2
        )
        mask = model.input(self.floats(3, 7) > 0, ["tokens", "all"])
        heads = {"q_num_heads": 4, "kv_num_heads": 2}
        model.output(
            *model.add("Attention", queries, keys, fresh, mask, past, past, results=3, is_causal=1, **heads)
        )
        self.check(model)


if __name__ == "__main__":
    unittest.main()
