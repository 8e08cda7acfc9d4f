"""Compares pack, unpack, pad and transpose with NumPy."""

import unittest

import numpy as np
import tilewright as tw
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from operands import BFLOAT16, Test, ones, placed

DTYPES = [
    "bool",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "float16",
    BFLOAT16,
    "uint32",
    "float32",
    "int64",
    "float64",
]


@st.composite
def sources(draw):
    shape = draw(array_shapes(min_dims=0, max_dims=4, min_side=draw(st.integers(0, 1)), max_side=9))
    count = np.arange(np.prod(shape, dtype=int)) % 251
    return draw(placed(count.reshape(shape).astype(draw(st.sampled_from(DTYPES)))))


def padded(source, low, high, value):
    result = np.full([sum(parts) for parts in zip(low, source.shape, high, strict=True)], value, source.dtype)
    result[tuple(slice(first, first + extent) for first, extent in zip(low, source.shape, strict=True))] = (
        source
    )
    return result


def tiled(whole, positions, tiles, permutation):
    """Splits every dimension in two, with tiles of 1 for those that are not cut."""
    sizes = [tiles[positions.index(d)] if d in positions else 1 for d in range(whole.ndim)]
    split = whole.reshape(
        [part for extent, size in zip(whole.shape, sizes, strict=True) for part in (extent // size, size)]
    )
    kept = [2 * d for d in permutation] + [2 * d + 1 for d in positions]
    others = [d for d in range(split.ndim) if d not in kept]
    return split.transpose(kept + others).reshape([split.shape[d] for d in kept])


class Layouts(Test):
    def check(self, data, want, function, *arguments, **named):
        self.assert_same(function(*arguments, **named), want)
        out = data.draw(placed(np.zeros_like(want)))
        self.assertIs(function(*arguments, **named, out=out, threads=2), out)
        self.assert_same(out, want)

    @given(st.data(), sources())
    def test_pack_and_unpack(self, data, source):
        dimensions = st.permutations(range(source.ndim))
        positions = list(data.draw(dimensions))[: data.draw(st.integers(0, source.ndim))]
        tiles = [data.draw(st.integers(1, 5)) for _ in positions]
        permutation = data.draw(st.none() | dimensions)
        high = [
            -source.shape[d] % tiles[positions.index(d)] if d in positions else 0 for d in range(source.ndim)
        ]
        whole = padded(source, [0] * source.ndim, high, 1)
        want = tiled(whole, positions, tiles, permutation or range(source.ndim))
        self.check(data, want, tw.pack, source, positions, tiles, permutation, 1 if any(high) else None)
        packed = data.draw(placed(want))
        self.check(data, whole, tw.unpack, packed, positions, tiles, permutation)
        self.check(data, source, tw.unpack, packed, positions, tiles, permutation, shape=source.shape)
        self.assert_same(tw.unpack(packed, positions, tiles, permutation, out=np.zeros_like(source)), source)

    @given(st.data(), sources())
    def test_pad(self, data, source):
        low, high = ([data.draw(st.integers(0, 3)) for _ in source.shape] for _ in range(2))
        self.check(data, padded(source, low, high, 1), tw.pad, source, low, high, 1)
        self.assert_same(tw.pad(source, low, high), padded(source, low, high, 0))

    @given(st.data(), sources())
    def test_transpose(self, data, source):
        permutation = data.draw(st.none() | st.permutations(range(source.ndim)))
        self.check(data, source.transpose(permutation), tw.transpose, source, permutation)

    def test_pack_converts_when_it_is_asked_to(self):
        source = np.random.default_rng(1).standard_normal((5, 6)).astype("float32")
        for dtype in ("float16", BFLOAT16):
            want = tiled(padded(source, [0, 0], [3, 0], 0.1).astype(dtype), [0], [4], [0, 1])
            self.assert_same(tw.pack(source, [0], [4], padding_value=0.1, dtype=dtype), want)
        self.assert_refused(
            TypeError, "cannot convert float32 to int32", tw.pack, source, [], [], dtype="int32"
        )
        self.assert_refused(TypeError, "out is float16", tw.pack, source, [], [], out=ones(5, 6, dtype="f2"))

    def test_padding_keeps_its_value(self):
        self.assertEqual(tw.pad(ones(1, dtype="uint64"), [1], [0], 2**64 - 1)[0], 2**64 - 1)
        nan = np.array(0x7FC01234, "uint32").view("float32")
        self.assertEqual(tw.pad(ones(1), [1], [0], nan).view("uint32")[0], 0x7FC01234)
        for kind, message, dtype, value in [
            (TypeError, "value is float but must be an integer", "int8", 1.5),
            (ValueError, "not from 0 to 255", "uint8", -1),
            (ValueError, "not from 0 to 1", "bool", 2),
            (ValueError, "too large for float16", "float16", 1e5),
            (TypeError, "value is complex but must be a number", "float32", 1j),
            (TypeError, "value must be a number, or an array of float32", "float32", np.ones(())),
        ]:
            self.assert_refused(kind, message, tw.pad, ones(1, dtype=dtype), [1], [0], value)

    def test_refusals(self):
        x = ones(5, 6)
        for message, function, *arguments in [
            ("padding", tw.pack, x, [0], [4]),
            ("inner_dims_pos has 2 entries but inner_tiles has 1", tw.pack, x, [0, 1], [1]),
            ("outer_dims_perm has 1 entries but must have 2", tw.pack, x, [0], [1], [0]),
            ("inner_dims_pos", tw.pack, x, [2], [1]),
            ("inner_tiles", tw.pack, x, [0], [0]),
            ("too low for 2 tiles", tw.unpack, x, [0, 1], [5, 6]),
            ("inner_dims_pos", tw.unpack, x, [1], [6]),
            ("unpack: ", tw.unpack, x, [0], [4]),
            ("low has 1 entries but must have 2", tw.pad, x, [1], [1, 1]),
            ("negative", tw.pad, x, [-9, 0], [0, 0]),
            ("too large for 64 bits", tw.pad, x, [2**64, 0], [0, 0]),
            ("permutation", tw.transpose, x, [0, 0]),
            ("rank 17", tw.transpose, ones(*[1] * 17)),
        ]:
            with self.subTest(message):
                self.assert_refused(ValueError, message, function, *arguments)
        self.assert_refused(TypeError, "source is object", tw.transpose, np.array([None]))
        self.assert_refused(ValueError, "out overlaps source", tw.transpose, x[:5, :5], out=x[:5, :5])
        self.assert_refused(ValueError, "out is read-only", tw.transpose, x, out=np.broadcast_to(x.T, (6, 5)))


if __name__ == "__main__":
    unittest.main()
