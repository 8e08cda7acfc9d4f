"""Every scalar operation, on awkward values, against Python's integers and NumPy's floats."""

import itertools
import math
import unittest

import numpy as np
from program.tool import ToolTest

INTEGERS = {"i8": np.int8, "i32": np.int32, "i64": np.int64}
FLOATS = {"f16": np.float16, "f32": np.float32, "f64": np.float64}


def program(element, operations, size):
    """Each operation is MLIR on %a and %b, in which T stands for their type, with the type of its result."""
    lines = [f"%r{i} = {text}" for i, (text, _) in enumerate(operations)]
    types = ", ".join(f"tensor<{size}x{result}>" for _, result in operations)
    names = ", ".join(f"%r{i}" for i in range(len(operations)))
    text = (
        f"func.func @f(%a: T, %b: T) -> ({types}) {{\n" + "\n".join(lines) + f"\nreturn {names} : {types}\n}}"
    )
    return text.replace("T", f"tensor<{size}x{element}>")


def pairs(values, dtype):
    return [np.array(side, dtype) for side in zip(*itertools.product(values, repeat=2), strict=True)]


def to_bf16(values):
    """Rounds float64 to the bits of the nearest bf16, ties to even."""
    exponent = np.maximum(np.frexp(values)[1], -125)
    rounded = np.ldexp(np.rint(np.ldexp(values, 8 - exponent)), exponent - 8)
    return (rounded.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)


def integer_operations(bits):
    def unsigned(x):
        return x % 2**bits

    def truncated(a, b):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

    return {
        "addi": lambda a, b: a + b,
        "subi": lambda a, b: a - b,
        "muli": lambda a, b: a * b,
        "divsi": truncated,
        "divui": lambda a, b: unsigned(a) // unsigned(b),
        "ceildivsi": lambda a, b: -(-a // b),
        "ceildivui": lambda a, b: -(-unsigned(a) // unsigned(b)),
        "floordivsi": lambda a, b: a // b,
        "remsi": lambda a, b: a - b * truncated(a, b),
        "remui": lambda a, b: unsigned(a) % unsigned(b),
        "andi": lambda a, b: a & b,
        "ori": lambda a, b: a | b,
        "xori": lambda a, b: a ^ b,
        "shli": lambda a, b: a << min(unsigned(b), bits),
        "shrsi": lambda a, b: a >> min(unsigned(b), bits),
        "shrui": lambda a, b: unsigned(a) >> min(unsigned(b), bits),
        "minsi": min,
        "maxsi": max,
        "minui": lambda a, b: min(a, b, key=unsigned),
        "maxui": lambda a, b: max(a, b, key=unsigned),
        "cmpi sle,": lambda a, b: a <= b,
        "cmpi sgt,": lambda a, b: a > b,
        "cmpi ne,": lambda a, b: a != b,
        "cmpi ult,": lambda a, b: unsigned(a) < unsigned(b),
        "cmpi uge,": lambda a, b: unsigned(a) >= unsigned(b),
    }


def extreme(larger, keeps_nan):
    def function(a, b):
        chosen = (np.fmax if larger else np.fmin)(a, b)
        chosen = np.where(a == b, np.where(np.signbit(a) != larger, a, b), chosen)
        return np.where(np.isnan(a) | np.isnan(b), np.nan, chosen) if keeps_nan else chosen

    return function


EXACT = {
    "arith.addf %a, %b": np.add,
    "arith.subf %a, %b": np.subtract,
    "arith.mulf %a, %b": np.multiply,
    "arith.divf %a, %b": np.divide,
    "arith.remf %a, %b": np.fmod,
    "arith.maximumf %a, %b": extreme(True, True),
    "arith.minimumf %a, %b": extreme(False, True),
    "arith.maxnumf %a, %b": extreme(True, False),
    "arith.minnumf %a, %b": extreme(False, False),
    "math.copysign %a, %b": np.copysign,
    "arith.negf %a": lambda a, _: -a,
    "math.absf %a": lambda a, _: np.abs(a),
    "math.sqrt %a": lambda a, _: np.sqrt(a),
    "math.floor %a": lambda a, _: np.floor(a),
    "math.ceil %a": lambda a, _: np.ceil(a),
    "math.roundeven %a": lambda a, _: np.rint(a),
    "arith.cmpf oge, %a, %b": lambda a, b: a >= b,
    "arith.cmpf one, %a, %b": lambda a, b: (a < b) | (a > b),
    "arith.cmpf ult, %a, %b": lambda a, b: ~(a >= b),
    "arith.cmpf une, %a, %b": lambda a, b: a != b,
    "arith.cmpf uno, %a, %b": lambda a, b: np.isnan(a) | np.isnan(b),
}


class ScalarOperations(ToolTest):
    def setUp(self):
        super().setUp()
        self.enterContext(np.errstate(all="ignore"))
        isas = self.instruction_sets()
        self.isas = itertools.cycle([isas[-1], isas[0], isas[len(isas) > 1]])

    def assert_same(self, got, wanted, what):
        np.testing.assert_array_equal(got, wanted, what, strict=True)
        if got.dtype.kind == "f":
            np.testing.assert_array_equal(
                *(np.signbit(x) & ~np.isnan(x) for x in (got, wanted)), f"the signs of {what}"
            )

    def test_integers(self):
        for element, dtype in INTEGERS.items():
            info = np.iinfo(dtype)
            a, b = pairs([info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 7, 31, 100, info.max], dtype)
            a, b = a[b != 0], b[b != 0]
            functions = integer_operations(info.bits)
            operations = [
                (f"arith.{name} %a, %b : T", "i1" if "cmpi" in name else element) for name in functions
            ]
            results = self.run_program(
                program(element, operations, len(a)), [a, b], len(functions), TILEWRIGHT_ISA=next(self.isas)
            )
            for (name, function), got in zip(functions.items(), results, strict=True):
                wanted = np.array(
                    [function(x, y) % 2**64 for x, y in zip(a.tolist(), b.tolist(), strict=True)], np.uint64
                )
                self.assert_same(got, wanted.astype(got.dtype), f"{name} {element}")

    def test_floats(self):
        for element, dtype in FLOATS.items():
            info = np.finfo(dtype)
            sizes = [0, info.smallest_subnormal, 0.3, 0.5, 1, 2.5, 3, 1234.5, info.max, math.inf]
            a, b = pairs([math.nan, *(sign * float(size) for size in sizes for sign in (1, -1))], dtype)
            operations = [(f"{text} : T", "i1" if "cmpf" in text else element) for text in EXACT]
            results = self.run_program(
                program(element, operations, len(a)), [a, b], len(EXACT), TILEWRIGHT_ISA=next(self.isas)
            )
            for (text, function), got in zip(EXACT.items(), results, strict=True):
                self.assert_same(got, function(a, b).astype(got.dtype), f"{text} {element}")

    def test_f32_functions_are_within_three_ulps(self):
        functions = {
            "exp": np.exp,
            "tanh": np.tanh,
            "erf": np.vectorize(math.erf),
            "log": np.log,
            "rsqrt": lambda x: 1 / np.sqrt(x),
        }
        a = np.concatenate(
            [
                np.arange(0, 2**32, 40_009).astype(np.uint32).view(np.float32),
                np.linspace(-5, 5, 100_001),
                np.linspace(-110, 90, 50_001),
                [math.inf, -math.inf, -0.0],
            ]
        ).astype(np.float32)
        operations = [(f"math.{name} %a : T", "f32") for name in functions]
        for _ in range(2):
            results = self.run_program(
                program("f32", operations, len(a)), [a, a], len(functions), TILEWRIGHT_ISA=next(self.isas)
            )
            for (name, function), got in zip(functions.items(), results, strict=True):
                true = function(a.astype(np.float64))
                wanted = true.astype(np.float32)
                finite = np.isfinite(wanted)
                self.assert_same(got[~finite], wanted[~finite], name)
                self.assertLessEqual((np.abs(got - true) / np.spacing(np.abs(wanted)))[finite].max(), 3, name)

    def test_conversions_round_once(self):
        # Just above a tie of f16, and of bf16: through an f32 they would round down.
        sizes = [
            0,
            1e-42,
            6e-8,
            0.1,
            1 + 2**-11 + 2**-40,
            1 + 2**-8 + 2**-40,
            1 + 2**-8,
            65520,
            3.4e38,
            1e300,
            math.inf,
        ]
        a = np.array([math.nan, *sizes, *(-float(size) for size in sizes)])
        to = f"to tensor<{len(a)}x"
        operations = [(f"arith.truncf %a : T {to}{name}>", name) for name in ("f16", "bf16", "f32")]
        operations += [
            (f"arith.extf %r{i} : {to[3:]}{name}> to T", "f64") for i, name in ((0, "f16"), (2, "f32"))
        ]
        for _ in range(3):
            half, brain, single, *back = self.run_program(
                program("f64", operations, len(a)), [a, a], 5, TILEWRIGHT_ISA=next(self.isas)
            )
            self.assert_same(half, a.astype(np.float16), "f16")
            self.assert_same(single, a.astype(np.float32), "f32")
            self.assert_same(brain.view(np.uint16)[1:], to_bf16(a[1:]), "bf16")
            self.assertGreater(brain.view(np.uint16)[0] & 0x7FFF, 0x7F80)
        # In one kernel, a narrowing and a widening must not cancel.
        text = """func.func @f(%a: tensor<23xf64>) -> tensor<23xf64> {
          %narrow = arith.truncf %a : tensor<23xf64> to tensor<23xf32>
          %wide = arith.extf %narrow : tensor<23xf32> to tensor<23xf64>
          return %wide : tensor<23xf64>
        }"""
        for got, through in zip(
            [*back, *self.run_program(text, [a])], (np.float16, np.float32, np.float32), strict=True
        ):
            self.assert_same(got, a.astype(through).astype(np.float64), "extf")

    def test_conversions_of_integers(self):
        a = np.array([-(2**31), -257, -3, 0, 5, 200, 2049, 2**24 + 1, 2**31 - 1], np.int32)
        casts = {
            "extsi": ("i64", a.astype(np.int64)),
            "extui": ("i64", a.view(np.uint32).astype(np.int64)),
            "trunci": ("i8", a.astype(np.int8)),
            "sitofp": ("f16", a.astype(np.float16)),
            "uitofp": ("f32", a.view(np.uint32).astype(np.float32)),
            "bitcast": ("f32", a.view(np.float32)),
            "index_cast": ("index", a.astype(np.int64)),
        }
        operations = [(f"arith.{name} %a : T to tensor<9x{to}>", to) for name, (to, _) in casts.items()]
        for (name, (_, wanted)), got in zip(
            casts.items(), self.run_program(program("i32", operations, 9), [a, a], len(casts)), strict=True
        ):
            self.assert_same(got, wanted, name)
        a = np.array([-2.9, -0.5, 0.5, 2.9, 127.5], np.float32)
        operations = [
            ("arith.fptosi %a : T to tensor<5xi8>", "i8"),
            ("arith.fptoui %b : T to tensor<5xi32>", "i32"),
        ]
        signed, unsigned = self.run_program(program("f32", operations, 5), [a, np.abs(a) * 3e7], 2)
        self.assert_same(signed, a.astype(np.int8), "fptosi")
        self.assert_same(unsigned.view(np.uint32), (np.abs(a) * 3e7).astype(np.uint32), "fptoui")


if __name__ == "__main__":
    unittest.main()
