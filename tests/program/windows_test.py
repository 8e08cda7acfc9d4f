"""Convolutions and poolings, named or spelt as generics, against NumPy."""

import unittest

import numpy as np
from program.batches import Batch, BatchTest, listed

CONVOLUTIONS = """conv_1d conv_1d_ncw_fcw conv_1d_nwc_wcf conv_2d conv_2d_nchw_fchw conv_2d_nchw_fchw_q
    conv_2d_ngchw_fgchw conv_2d_ngchw_gfchw conv_2d_ngchw_gfchw_q conv_2d_nhwc_fhwc conv_2d_nhwc_fhwc_q
    conv_2d_nhwc_hwcf conv_2d_nhwc_hwcf_q conv_2d_nhwgc_gfhwc conv_2d_nhwgc_gfhwc_q conv_3d conv_3d_ncdhw_fcdhw
    conv_3d_ndhwc_dhwcf conv_3d_ndhwc_dhwcf_q depthwise_conv_1d_ncw_cw depthwise_conv_1d_nwc_wc
    depthwise_conv_1d_nwc_wcm depthwise_conv_2d_nchw_chw depthwise_conv_2d_nhwc_hwc depthwise_conv_2d_nhwc_hwc_q
    depthwise_conv_2d_nhwc_hwcm depthwise_conv_2d_nhwc_hwcm_q depthwise_conv_3d_ncdhw_cdhw
    depthwise_conv_3d_ndhwc_dhwc depthwise_conv_3d_ndhwc_dhwcm""".split()
POOLINGS = """nchw_max nchw_sum ncw_max ncw_sum ndhwc_max ndhwc_min ndhwc_sum nhwc_max nhwc_max_unsigned nhwc_min
    nhwc_min_unsigned nhwc_sum nwc_max nwc_max_unsigned nwc_min nwc_min_unsigned nwc_sum""".split()
MULTIPLY_ADD = "%p = arith.mulf %x0, %x1 : $E\n%s = arith.addf %y0, %p : $E\n%s"


class Geometry:
    """The sizes of one operation, by the letters of its layouts. Those that are not given are random."""

    def __init__(self, b, layout, taps=None, strides=None, dilations=None, spare=None, **sizes):
        def each(given, low, high):
            values = b.random.integers(low, high + 1, 3) if given is None else [given] * 3
            return dict(zip(self.space, map(int, values), strict=False))

        self.layout, self.space = layout, [letter for letter in layout if letter in "dhw"]
        self.sizes = {letter: int(b.random.choice([1, 2, 3, 5])) for letter in "ngcfmdhw"} | sizes
        self.taps, self.strides, self.dilations = each(taps, 1, 3), each(strides, 1, 3), each(dilations, 1, 2)
        # The image may have more than the windows reach.
        self.image = self.sizes | {
            d: max(self.sizes[d] - 1, 0) * self.strides[d] + (self.taps[d] - 1) * self.dilations[d] + 1 + more
            for d, more in each(spare, 0, 2).items()
        }

    def shape(self, layout, sizes=None):
        return [(self.sizes | (sizes or {}))[letter] for letter in layout]

    def attributes(self):
        def dense(steps):
            values = list(steps.values())
            return f"dense<{values[0] if len(set(values)) == 1 else values}> : tensor<{len(values)}xi64>"

        return f"{{strides = {dense(self.strides)}, dilations = {dense(self.dilations)}}}"

    def each_tap(self, image):
        """Yields the tap, and the element of `image` that it has in each window."""
        for index in np.ndindex(*self.taps.values()):
            tap = dict(zip(self.space, index, strict=True))
            seen = image
            for d, at in tap.items():
                seen = seen.take(
                    np.arange(self.sizes[d]) * self.strides[d] + at * self.dilations[d], self.layout.index(d)
                )
            yield tap, seen


def convolution(b, name, dtype=np.float32, sums=None, image=None, **geometry):
    parts = name.removeprefix("depthwise_").split("_")
    is_plain, is_quantized = len(parts) == 2, parts[-1] == "q"
    layout, of_weights = 2 * ["dhw"[-int(parts[1][0]) :]] if is_plain else parts[2:4]
    of_out = layout + "m" * ("m" in of_weights) if "depthwise" in name else layout.replace("c", "f")
    g = Geometry(b, layout, **geometry | ({"strides": 1, "dilations": 1} if is_plain else {}))
    dtype, sums, most = (np.int8, np.int32, 127) if is_quantized else (dtype, sums or dtype, 4)
    image = image or b.integers(g.shape(layout, g.image), dtype, most)
    weights, out = b.integers(g.shape(of_weights, g.taps), dtype, most), b.integers(g.shape(of_out), sums)
    zeros = [b.constant(-7, np.int32), b.argument(np.int32(3), "i32")] if is_quantized else []
    x, w = image.array.astype(np.int64) + 7 * is_quantized, weights.array.astype(np.int64) - 3 * is_quantized
    wanted = out.array.astype(np.int64)
    channels = "".join(letter for letter in of_weights if letter not in g.space)
    for tap, seen in g.each_tap(x):
        factors = w[tuple(tap.get(letter, slice(None)) for letter in of_weights)]
        wanted = wanted + np.einsum(f"{layout},{channels}->{of_out}", seen, factors)
    operands = f"ins({listed([image, weights, *zeros])}) outs({listed([out])})"
    result = b.define(
        f"linalg.{name} {'' if is_plain else g.attributes()} {operands} -> $T", wanted.astype(sums)
    )
    return (
        result,
        f"{name} of {image.array.dtype}{image.array.shape} by {weights.array.shape} {g.attributes()}",
    )


def pooling(b, name, dtype=np.float32, start=None, image=None, **geometry):
    layout, kind, *unsigned = name.split("_")
    g = Geometry(b, layout, **geometry)
    dtype = np.int8 if unsigned else dtype
    image = image or b.integers(g.shape(layout, g.image), dtype, 50)
    out = b.integers(g.shape(layout), dtype) if start is None else b.fill(g.shape(layout), start, dtype)
    seen_as = np.uint8 if unsigned else dtype
    wanted = out.array.view(seen_as)
    for _, seen in g.each_tap(image.array.view(seen_as)):
        wanted = {"sum": np.add, "max": np.maximum, "min": np.minimum}[kind](wanted, seen)
    window = b.argument(np.zeros(list(g.taps.values()), np.float32))
    operands = f"ins({listed([image, window])}) outs({listed([out])})"
    result = b.define(f"linalg.pooling_{name} {g.attributes()} {operands} -> $T", wanted.view(dtype))
    return (
        result,
        f"{name} of {image.array.dtype}{image.array.shape} by {window.array.shape} {g.attributes()}",
    )


def padded(b, image, number):
    """By one pixel on each side."""
    value = b.constant(number, image.array.dtype)
    region = f"{{\n^bb0(%n: index, %c: index, %h: index, %w: index):\ntensor.yield {listed([value])}\n}}"
    wanted = np.pad(image.array, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=number)
    return b.define(
        f"tensor.pad {image.name} low[0, 0, 1, 1] high[0, 0, 1, 1] {region} : {image.type} to $T", wanted
    )


class Named(BatchTest):
    def test_every_convolution(self):
        b = Batch(1)
        for name in CONVOLUTIONS:
            b.expect(*convolution(b, name))
        self.check(b)
        self.check_syntaxes(b)
        self.upstream(self.printed(b.text()))

    def test_every_pooling(self):
        b = Batch(2)
        for number, name in enumerate(POOLINGS):
            b.expect(
                *pooling(b, name, [np.float32, np.int32, np.float64][number % 3], [None, -2][number % 2])
            )
        self.check(b)
        self.check_syntaxes(b)
        self.upstream(self.printed(b.text()))

    def test_dynamic_sizes_as_written_and_printed_and_as_mlir_defines_them(self):
        b = Batch(3, is_dynamic=True)
        for name in ("conv_2d_nchw_fchw", "conv_2d_ngchw_fgchw", "depthwise_conv_2d_nhwc_hwcm_q", "conv_1d"):
            b.expect(*convolution(b, name))
        b.expect(*pooling(b, "nchw_max", start=-np.inf))
        b.expect(*pooling(b, "nwc_min_unsigned"))
        self.check(b)
        self.check_printed(b)
        self.check(b, self.upstream(b.text(), "--linalg-generalize-named-ops"))

    def test_other_types_and_empty_extents(self):
        b = Batch(4)
        for dtype, sums in ((np.float16, None), (np.float64, None), (np.int8, np.int32), (np.int32, np.int8)):
            b.expect(*convolution(b, "conv_2d_nhwc_hwcf", dtype, sums))
        b.expect(*convolution(b, "depthwise_conv_2d_nchw_chw", np.float16, np.float32))
        b.expect(*pooling(b, "nchw_max", np.float16, -np.inf))
        for letter in "nchf":
            b.expect(*convolution(b, "conv_2d_nchw_fchw", **{letter: 0}))
        b.expect(*pooling(b, "nhwc_sum", start=1, w=0))
        self.check(b)
        self.check_printed(b)

    def test_a_network_on_every_instruction_set(self):
        for number, isa in enumerate(self.instruction_sets()):
            b = Batch(5 + number)
            window = {"n": 2, "taps": 3, "dilations": 1, "spare": 0}
            x = padded(b, b.integers((2, 3, 29, 37)), 0)
            x, _ = convolution(b, "conv_2d_nchw_fchw", image=x, c=3, f=35, h=15, w=19, strides=2, **window)
            x = padded(b, x, 0)
            x, _ = convolution(
                b, "depthwise_conv_2d_nchw_chw", image=x, c=35, h=15, w=19, strides=1, **window
            )
            x = padded(b, x, -np.inf)
            x, _ = pooling(b, "nchw_max", start=-np.inf, image=x, c=35, h=8, w=10, strides=2, **window)
            x = padded(b, x, 0)
            b.expect(
                *convolution(b, "conv_2d_nchw_fchw", image=x, c=35, f=18, h=8, w=10, strides=1, **window)
            )
            self.check(b, TILEWRIGHT_ISA=isa, TILEWRIGHT_NUM_THREADS=str(1 + number))
        self.check_printed(b)

    def test_only_the_batch_and_the_space_are_dynamic(self):
        def with_static_channels(array):
            return f"tensor<?x{array.shape[1]}x?x?xf32>" if array.shape[0] == 2 else Batch.type_of(b, array)

        b = Batch(6)
        b.type_of = with_static_channels
        sizes = {"n": 2, "c": 20, "f": 33, "h": 23, "w": 41, "taps": 3, "spare": 2}
        b.expect(*convolution(b, "conv_2d_nchw_fchw", strides=1, **sizes))
        b.expect(*convolution(b, "depthwise_conv_2d_nchw_chw", strides=2, **sizes))
        b.expect(*pooling(b, "nchw_sum", start=0, **sizes))
        self.check(b)

    def test_windows_that_leave_the_image_are_refused(self):
        for is_dynamic in (False, True):
            b = Batch(7, is_dynamic)
            b.expect(*convolution(b, "conv_1d_ncw_fcw", w=4, taps=2, strides=2, dilations=1, spare=0))
            b.lines[0] = b.lines[0].replace("strides = dense<2>", "strides = dense<3>")
            self.assertRegex(self.refusal(b), r"p.mlir:2:\d+: error: linalg.conv_1d_ncw_fcw: .*window")
        b.lines[0] = b.lines[0].replace("strides = dense<3>", "strides = dense<0>")
        self.assertIn("strides must be 1 positive integers", self.refusal(b))


class Generics(BatchTest):
    def test_indexing_maps_with_sums(self):
        for is_dynamic in (False, True):
            b = Batch(8, is_dynamic)
            x, w, out = b.integers((50, 6)), b.integers(4), b.integers((19, 6))
            windows = x.array[2 * np.arange(19)[:, None] + 3 * np.arange(4) + 1]
            sums = out.array + np.einsum("ikc,k->ic", windows, w.array)
            b.expect(
                b.generic("2 * (i + k) + k + 1, c; k; i, c", [x, w], [out], MULTIPLY_ADD, sums), "a filter"
            )
            copies = b.integers(windows.shape)
            b.expect(b.generic("i * 2 + k * 3 + 1, c; i, k, c", [x], [copies], "%x0", windows), "im2col")
            body = "%d = arith.subf %x0, %x1 : $E\n%d"
            differences = x.array[7:26] - x.array[:38:2, 4:5]
            b.expect(b.generic("i + 7, c; i * 2, 4; i, c", [x, x], [out], body, differences), "differences")
            body = "%s = arith.addf %x0, %x1 : $E\n%m = arith.maximumf %s, %y0 : $E\n%m"
            most = np.maximum(out.array, (windows + w.array[:, None]).max(1))
            b.expect(b.generic("i * 2 + k * 3 + 1, c; k; i, c", [x, w], [out], body, most), "a dilation")
            self.check(b)
            self.check_printed(b)

    def test_other_indexing_maps_are_refused(self):
        for index, cause in (
            ("9 - i", "this indexing map is not supported"),
            ("i floordiv 2", "this indexing map is not supported"),
            ("i * 4611686018427387904 * 4", "this indexing map is not supported"),
            ("i * 4611686018427387904", "window"),
            ("i + 6", "window"),
        ):
            b = Batch(9, is_dynamic=True)
            out = b.integers(5)
            b.expect(b.generic(f"{index}; i", [b.integers(10)], [out], "%x0", out.array), "")
            self.assertIn(cause, self.refusal(b))


if __name__ == "__main__":
    unittest.main()
