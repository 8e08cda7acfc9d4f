"""Checks the kinds of array that calls take, and that no argument does worse than raise."""

import array
import ctypes
import gc
import inspect
import sys
import tracemalloc
import unittest
import weakref

import numpy as np
import tilewright as tw
from hypothesis import given
from hypothesis import strategies as st
from operands import BFLOAT16, Test, ones, small_integers


class OnlyDlpack:
    def __init__(self, wrapped):
        self.wrapped = wrapped

    def __dlpack__(self, **options):
        return self.wrapped.__dlpack__(**options)


class OldDlpack(OnlyDlpack):
    def __dlpack__(self, stream=None):
        return self.wrapped.__dlpack__()


class EditedDlpack(OnlyDlpack):
    """Stores a byte at some offsets of DLPack's DLTensor, to give what NumPy does not."""

    DEVICE_TYPE, TYPE_CODE, TYPE_LANES = 8, 20, 22

    def __init__(self, wrapped, edits):
        super().__init__(wrapped)
        self.edits = edits

    def __dlpack__(self, **options):
        capsule = self.wrapped.__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        for offset, value in self.edits.items():
            ctypes.c_uint8.from_address(tensor + offset).value = value
        return capsule


class Kinds(Test):
    def test_dlpack_and_buffers_at_any_strides(self):
        lhs, rhs = small_integers(1, (6, 8), "float32")[::-2, ::2], small_integers(2, (5, 4), "float32").T
        for wrap in (OnlyDlpack, OldDlpack, memoryview):
            with self.subTest(wrap.__name__):
                self.assert_same(tw.matmul(wrap(lhs), wrap(rhs)), lhs @ rhs)
                memory = np.zeros((5, 6), "float32")
                out = wrap(memory.T[::2])
                self.assertIs(tw.matmul(wrap(lhs), rhs, out=out), out)
                self.assert_same(memory.T[::2], lhs @ rhs)

    def test_buffers_of_the_standard_library(self):
        vector = array.array("d", [1, 2, 3])
        self.assertEqual(
            tw.matmul(vector, (ctypes.c_double * 2 * 3)((1, 0), (0, 1), (2, -1))).tolist(), [7, -1]
        )
        self.assertEqual(tw.pad(b"ab", [1], [0], 99).tobytes(), b"cab")
        self.assertEqual(tw.pad(b"ab", [1], [0], 99, out=bytearray(3)), b"cab")

    def test_bfloat16_through_dlpack(self):
        x = small_integers(1, (3, 3), BFLOAT16)
        wrapped = EditedDlpack(x.view("uint16"), {EditedDlpack.TYPE_CODE: 4})
        self.assert_same(tw.transpose(wrapped), x.T)

    def test_what_dlpack_may_describe_and_we_cannot_use(self):
        for kind, message, value in [
            (ValueError, "not in the CPU's memory", EditedDlpack(ones(2), {EditedDlpack.DEVICE_TYPE: 2})),
            (TypeError, "its elements are not", EditedDlpack(ones(2), {EditedDlpack.TYPE_LANES: 4})),
            (TypeError, "its elements are not", OnlyDlpack(ones(2, dtype="complex64"))),
            (TypeError, "no valid DLPack capsule", type("Liar", (), {"__dlpack__": lambda self, **_: 3})()),
            (TypeError, "it has a mask", np.ma.array(ones(2), mask=[0, 1])),
        ]:
            self.assert_refused(kind, message, tw.transpose, value)

    def test_a_read_only_out_is_refused(self):
        frozen = np.zeros(2, "uint8")
        frozen.flags.writeable = False
        # NumPy can say that through DLPack since its version 2.1.
        for out in [frozen, memoryview(frozen), b"ab", *[OnlyDlpack(frozen)] * (np.__version__ >= "2.1")]:
            self.assert_refused(ValueError, "out is read-only", tw.transpose, b"cd", out=out)
            self.assertEqual(tw.transpose(out).shape, (2,))

    def test_a_numpy_scalar_cannot_be_written(self):
        self.assert_refused(ValueError, "out is read-only", tw.matmul, ones(3), ones(3), out=ones(2)[0])

    def test_nothing_is_copied(self):
        lhs, rhs, out = ones(1000, 1000)[::2], ones(500, 1000).T, ones(500, 500).T
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        for wrap in (np.asarray, OnlyDlpack, memoryview):
            tw.matmul(wrap(lhs), wrap(rhs), out=wrap(out))
        self.assertLess(tracemalloc.get_traced_memory()[1], out.nbytes / 10)

    def test_nothing_is_kept(self):
        x = ones(2, 2)
        before = sys.getrefcount(x)
        for wrap in (np.asarray, OnlyDlpack, OldDlpack, memoryview):
            result = weakref.ref(tw.matmul(wrap(x), wrap(x), residual=wrap(x)))
            self.assertIsNone(result())
            self.assertRaises(ValueError, tw.matmul, wrap(x), wrap(x), out=wrap(x))
        gc.collect()
        self.assertEqual(sys.getrefcount(x), before)


ARRAYS = [
    *(ones(*shape) for shape in [(), (0,), (2,), (2, 2), (32, 2), (2, 32), (0, 2), (2, 2, 2), (1,) * 20]),
    *(
        ones(2, 2, dtype=dtype)
        for dtype in ["i1", "u1", "i4", "f2", BFLOAT16, "?", "g", "O", "U1", "V4", "M8[s]"]
    ),
    ones(2, dtype="int32"),
    ones(36, dtype="uint8"),
    tw.pack_rhs(ones(2, 2)),
    tw.pack_rhs(ones(2, 2, dtype="int8")),
    tw.pack_rhs(ones(32, 2), "q4_0"),
]
INTEGERS = [-(2**63), -1, 0, 1, 2, 32, 2**31, 2**62, 2**63, 10**400]
OTHERS = [
    None,
    True,
    0.5,
    float("nan"),
    1e300,
    1j,
    "",
    "relu",
    "q4_0",
    "nbits4",
    "f2",
    "\0",
    "\udc80",
    b"",
    {},
    object,
]
LISTS = st.lists(st.sampled_from([*INTEGERS, 0, 1, 1, 2, None]), max_size=3)
ANYTHING = st.sampled_from(ARRAYS) | st.sampled_from(INTEGERS) | st.sampled_from(OTHERS) | LISTS
# A call that works, for each function.
CALLS = [
    (tw.matmul, {"lhs": ones(2, 2), "rhs": ones(2, 2)}),
    (tw.matmul, {"lhs": ones(2, 2, dtype="int8"), "rhs": ones(2, 2, dtype="int8")}),
    (tw.pack_rhs, {"rhs": ones(32, 2), "quantize": "nbits4"}),
    (tw.pack_blocks, {"data": ones(36, dtype="uint8"), "format": "q4_0", "shape": (32, 2)}),
    (tw.pack, {"source": ones(2, 2), "inner_dims_pos": [0], "inner_tiles": [2], "padding_value": 0}),
    (tw.unpack, {"source": ones(2, 2), "inner_dims_pos": [0], "inner_tiles": [2]}),
    (tw.pad, {"source": ones(2), "low": [1], "high": [1]}),
    (tw.transpose, {"source": ones(2, 2)}),
    (tw.pack_rhs(ones(2, 2)).read_columns, {"columns": ones(2, dtype="int32")}),
]


class AnyArguments(Test):
    def check(self, function, arguments):
        # A list with 2**31 asks for gigabytes, which would be granted and filled.
        if any(isinstance(value, list) and 2**31 in value for value in arguments.values()):
            return
        copies = {
            name: value.copy() if name == "out" and hasattr(value, "flags") else value
            for name, value in arguments.items()
        }
        try:
            function(**copies)
        except (TypeError, ValueError, MemoryError) as error:
            self.assertNotIn("incompatible function arguments", str(error))

    def names(self, function):
        names = [name for name in inspect.signature(function).parameters if name != "options"]
        return names + (list(tw._matmul.MatmulOptions.__annotations__) if function is tw.matmul else [])

    def test_each_argument_alone(self):
        for function, arguments in CALLS:
            function(**arguments)
            for name in self.names(function):
                for value in [*ARRAYS, *INTEGERS, *OTHERS, *([each] for each in INTEGERS)]:
                    self.check(function, arguments | {name: value})

    @given(st.data())
    def test_several_at_once(self, data):
        for function, arguments in CALLS:
            changes = st.dictionaries(st.sampled_from(self.names(function)), ANYTHING, min_size=1, max_size=3)
            self.check(function, arguments | data.draw(changes))


if __name__ == "__main__":
    unittest.main()
