"""Compares matmul with NumPy."""

import math
import unittest

import numpy as np
import tilewright as tw
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import broadcastable_shapes, mutually_broadcastable_shapes
from numpy.lib.stride_tricks import as_strided
from operands import BFLOAT16, Test, ones, operands, placed, small_integers

# The types of the lhs and the rhs, and those that the result may have. The first of them is the default.
FLOAT_TYPES = [
    ("float32", "float32", ["float32"]),
    ("float64", "float64", ["float64"]),
    ("float16", "float16", ["float16", "float32"]),
    ("float32", "float16", ["float32", "float16"]),
    (BFLOAT16, BFLOAT16, [BFLOAT16, "float32"]),
    ("float32", BFLOAT16, ["float32", BFLOAT16]),
]
TYPES = [*FLOAT_TYPES, ("int8", "int8", ["int32", "float32"]), ("uint8", "int8", ["int32", "float32"])]
ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x / 2 * (1 + np.tanh(x / 2)),
}
ACTIVATIONS["gelu_erf"] = ACTIVATIONS["gelu"]
EXTENTS = st.integers(1, 9) | st.integers(0, 70)


def exact(array):
    return np.asarray(array).astype("float64")


@st.composite
def shapes(draw):
    """Of a lhs and a rhs, with any batches that NumPy can broadcast. Either may be a vector."""
    m, n, k = draw(EXTENTS), draw(EXTENTS), draw(EXTENTS)
    batches = mutually_broadcastable_shapes(
        num_shapes=2, max_dims=5, min_side=draw(st.integers(0, 1)), max_side=3
    )
    left, right = draw(batches).input_shapes
    return draw(st.sampled_from([(*left, m, k), (k,)])), draw(st.sampled_from([(*right, k, n), (k,)]))


class Products(Test):
    @given(st.data(), shapes(), st.sampled_from(TYPES))
    def test_any_shapes_types_and_strides(self, data, both, types):
        lhs, rhs = data.draw(operands(both[0], types[0])), data.draw(operands(both[1], types[1]))
        want = np.asarray(exact(lhs) @ exact(rhs))
        if rhs.ndim == 2 and data.draw(st.booleans()):
            rhs = tw.pack_rhs(rhs)
        self.assert_same(tw.matmul(lhs, rhs), want.astype(types[2][0]))
        dtype = data.draw(st.sampled_from(types[2]))
        self.assert_same(tw.matmul(lhs, rhs, dtype=dtype, threads=3), want.astype(dtype))
        out = data.draw(placed(np.full(want.shape, 77, dtype)))
        self.assertIs(tw.matmul(lhs, rhs, out=out), out)
        self.assert_same(out, want.astype(dtype))

    def test_batches_that_cannot_be_merged(self):
        lhs = small_integers(1, (2, 1, 4, 1, 3, 5, 6), "float32")
        rhs = small_integers(2, (3, 1, 2, 1, 6, 7), "float32")
        out = small_integers(3, (2, 3, 4, 2, 3, 5, 7), "float32")
        want = lhs @ rhs + out
        self.assert_same(tw.matmul(lhs, rhs, residual=out, out=out), want)

    def test_repeated_operands_and_the_most_dimensions(self):
        lhs = np.broadcast_to(np.float32(2), (5, 3, 4))
        self.assert_same(tw.matmul(lhs, np.broadcast_to(ones(6), (4, 6))), np.full((5, 3, 6), 8, "float32"))
        rank = 32 if np.__version__ < "2" else 64
        self.assert_same(tw.matmul(ones(*[1] * (rank - 1), 3), ones(3)), 3 * ones(*[1] * (rank - 1)))

    def test_a_huge_batch_with_no_elements_takes_no_time(self):
        lhs = np.broadcast_to(ones(0, 2), (10**4, 1, 10**4, 1, 0, 2))
        rhs = np.broadcast_to(ones(2, 2), (10**4, 1, 10**4, 2, 2))
        self.assertEqual(tw.matmul(lhs, rhs).shape, (*[10**4] * 4, 0, 2))

    def test_the_operator(self):
        x, w = small_integers(1, (3, 4), "float32"), small_integers(2, (4, 5), "float32")
        self.assert_same(x @ tw.pack_rhs(w), x @ w)

    @given(st.data(), shapes(), st.sampled_from(FLOAT_TYPES), st.sampled_from(list(ACTIVATIONS)))
    def test_any_epilogue(self, data, both, types, activation):
        lhs, rhs = data.draw(operands(both[0], types[0])), data.draw(operands(both[1], types[1]))
        product = np.asarray(exact(lhs) @ exact(rhs))
        dtype = np.dtype(data.draw(st.sampled_from(types[2])))
        out = data.draw(operands(product.shape, dtype))
        parts = broadcastable_shapes(product.shape, max_dims=product.ndim, min_side=0, max_side=70).filter(
            lambda shape: np.broadcast_shapes(shape, product.shape) == product.shape
        )
        like_out = st.just(out) | parts.flatmap(lambda shape: operands(shape, dtype))
        columns = rhs.shape[-1] if rhs.ndim > 1 else 1
        choices = {
            "alpha": st.sampled_from([0, -0.5, 1, np.float32(2)]),
            "beta": st.sampled_from([0, 1, 0.25]),
            "bias": operands((columns,), "float64" if dtype == "float64" else "float32"),
            "residual": like_out,
            "gate": like_out,
            "min": st.sampled_from([-2, 0.5]),
            "max": st.sampled_from([1, 6.0]),
        }
        options = data.draw(st.fixed_dictionaries({}, optional=choices))
        value = {name: exact(each) for name, each in options.items()}
        bias = value.get("bias", np.zeros(1))
        sums = value.get("alpha", 1) * product + value.get("beta", 0) * exact(out) + value.get("residual", 0)
        want = ACTIVATIONS[activation](sums + (bias if rhs.ndim > 1 and "bias" in value else bias[0]))
        want = np.clip(want * value.get("gate", 1), value.get("min", -np.inf), value.get("max", np.inf))
        tw.matmul(lhs, rhs, activation=activation, out=out, **options)
        tolerance = {2: 2**-8, 4: 2e-6, 8: 1e-13}[dtype.itemsize]
        np.testing.assert_allclose(exact(out), want, rtol=tolerance, atol=tolerance)


class Integers(Test):
    @given(st.data(), EXTENTS, EXTENTS, EXTENTS, st.sampled_from(["int8", "uint8"]))
    def test_scales_and_zero_points(self, data, m, n, k, dtype):
        lhs = data.draw(placed(small_integers(1, (2, m, k), dtype, most=127)))
        rhs = data.draw(placed(small_integers(2, (k, n), "int8", most=127)))
        zeros = {
            f"{side}_zero_point": data.draw(st.integers(0, 9) | operands((count,), "uint8").map(np.int32))
            for side, count in (("lhs", m), ("rhs", n))
        }
        bias = data.draw(operands((n,), "int32"))
        left = exact(lhs) - np.reshape(zeros["lhs_zero_point"], (-1, 1))
        sums = left @ (exact(rhs) - zeros["rhs_zero_point"]) + bias
        right = data.draw(st.sampled_from([rhs, tw.pack_rhs(rhs)]))
        self.assert_same(tw.matmul(lhs, right, bias=bias, **zeros), sums.astype("int32"))

        # Powers of two keep the reference exact.
        scales = {"lhs_scale": 0.25, "rhs_scale": np.exp2(small_integers(3, n, "float32"))}
        real = sums * 0.25 * scales["rhs_scale"]
        got = tw.matmul(lhs, right, bias=bias, activation="relu", **zeros, **scales)
        self.assert_same(got, np.maximum(real, 0).astype("float32"))
        got = tw.matmul(lhs, right, bias=bias, out_scale=512, out_zero_point=5, **zeros, **scales)
        limits = np.iinfo(dtype)
        self.assert_same(got, np.clip(np.rint(real / 512) + 5, limits.min, limits.max).astype(dtype))

    def test_a_float_lhs(self):
        lhs, rhs = small_integers(1, (4, 9), "float32") / 2, small_integers(2, (9, 5), "int8")
        want = (exact(lhs) @ rhs).astype("float32")
        self.assert_same(tw.matmul(lhs, rhs, lhs_scale=0.5, quantize_to="int8"), want)
        self.assert_same(tw.matmul(lhs, rhs, lhs_scale=0.5, lhs_zero_point=100), want)
        np.testing.assert_allclose(tw.matmul(lhs, rhs, find_lhs_scale=True), want, atol=9 * 3 * 3 / 510)
        got = tw.matmul(lhs, rhs, lhs_scale=0.5, quantize_to=np.int8, out_scale=0.5)
        self.assert_same(got, (2 * want).astype("int8"))


class Refusals(Test):
    def refused(self, kind, message, lhs, rhs, **options):
        out = options.get("out")
        before = np.copy(out)
        self.assert_refused(kind, message, tw.matmul, lhs, rhs, **options)
        np.testing.assert_array_equal(out, before)

    def test_shapes(self):
        self.refused(ValueError, "matmul: lhs is 3x5 but rhs is 6x4", ones(3, 5), ones(6, 4))
        self.refused(ValueError, "matmul: lhs is 5 but rhs is 6x4", ones(5), tw.pack_rhs(ones(6, 4)))
        self.refused(ValueError, "lhs is 2x3x5 but rhs is 3x5x4", ones(2, 3, 5), ones(3, 5, 4))
        self.refused(ValueError, "matmul: rhs is a scalar", ones(3), np.float32(1))
        x, w = ones(3, 5), ones(5, 4)
        self.refused(ValueError, "lhs is 3x5 and rhs is 5x4 but out is 1x3x4", x, w, out=ones(1, 3, 4))
        self.refused(ValueError, "bias is 3 but out has 4 columns", x, w, bias=ones(3), out=ones(3, 4))
        self.refused(ValueError, "bias is 3 but out has 4 columns", ones(0, 2, 3, 5), w, bias=ones(3))
        self.refused(ValueError, "residual is 2x3x4 but out is 3x4", x, w, residual=ones(2, 3, 4))

    def test_nothing_is_converted(self):
        x = ones(2, 2)
        self.refused(TypeError, "cannot multiply f64 by f32", ones(2, 2, dtype="float64"), x)
        self.refused(TypeError, "cannot multiply f32 by f32 into f64", x, x, out=np.ones((2, 2)))
        self.refused(
            TypeError, "lhs is f64 but must be f32", np.ones((2, 32)), tw.pack_rhs(ones(32, 2), "q8_0")
        )
        self.refused(TypeError, "rhs is int64 but must be one of float32, ", x, ones(2, 2, dtype="int64"))
        self.refused(TypeError, "lhs is complex64", ones(2, 2, dtype="complex64"), x)
        self.refused(TypeError, "rhs is >f4, whose byte order", x, ones(2, 2, dtype=">f4"))
        self.refused(TypeError, "list has neither DLPack nor the buffer protocol", [[1.0]], x)
        self.refused(TypeError, "dtype is float16 but out is float32", x, x, out=ones(2, 2), dtype="f2")
        self.refused(ValueError, "bias is f64", x, x, bias=np.ones(2))
        bytes_ = ones(2, 2, dtype="int8")
        self.refused(TypeError, "needs lhs_scale or find_lhs_scale", x, bytes_)
        self.refused(
            TypeError, "lhs_zero_point is float but must be an integer", bytes_, bytes_, lhs_zero_point=1.0
        )
        self.refused(ValueError, "so it is no value of int32", bytes_, bytes_, lhs_zero_point=2**32)

    def test_options(self):
        x, bytes_ = ones(2, 2), ones(2, 2, dtype="int8")
        self.refused(ValueError, "activation is 'tanh', but the activations are", x, x, activation="tanh")
        self.refused(ValueError, "threads is 0 but must be at least 1", x, x, threads=0)
        self.refused(TypeError, "there is no option 'biass'", x, x, biass=None)
        self.refused(ValueError, "beta scales what out holds", x, x, beta=1)
        self.refused(ValueError, "rhs_scale is only for an int8 rhs", x, x, rhs_scale=2)
        self.refused(ValueError, "alpha is only for a float or quantized rhs", bytes_, bytes_, alpha=2)
        self.refused(ValueError, "rhs_scale is 0 but must be positive", bytes_, bytes_, rhs_scale=0)

    def test_memory(self):
        x = ones(4, 4)
        frozen = ones(4, 4)
        frozen.flags.writeable = False
        self.refused(ValueError, "matmul: out is read-only", x, x, out=frozen)
        self.refused(ValueError, "out overlaps lhs", x, ones(4, 4), out=x)
        self.refused(ValueError, "out overlaps itself", x, x, out=as_strided(ones(8), (4, 4), (4, 4)))
        field = np.zeros((4, 4), [("value", "f4"), ("flag", "u1")])["value"]
        self.refused(ValueError, "a stride of 5 bytes", field, x)
        self.refused(ValueError, "not aligned", np.zeros(65, "u1")[1:].view("f4").reshape(4, 4), x)
        tall = np.broadcast_to(np.float32(1), (2**29, 1))
        self.refused(MemoryError, "", tall, tall.T)

    def test_overlap_between_the_calls_of_a_batch(self):
        memory = ones(3, 2, 2, 4, 4)
        rhs = ones(2, 1, 4, 4)
        self.refused(ValueError, "out may overlap lhs", memory[:2], rhs, out=memory[1:])
        self.refused(
            ValueError, "out may overlap gate", ones(2, 2, 2, 4, 4), rhs, gate=memory[:2], out=memory[1:]
        )
        repeated = as_strided(memory, (2, 2, 2, 4, 4), (0, *memory.strides[1:]))
        self.refused(ValueError, "out may overlap itself", ones(2, 2, 2, 4, 4), rhs, out=repeated)


if __name__ == "__main__":
    unittest.main()
