"""Random programs under random schedules match NumPy, and so does what `opt` prints for them.

SEEDS=first:end runs others.
"""

import os
import random
import unittest

import numpy as np
from program.random_programs import TYPES, RandomProgram, random_schedule
from program.tool import MLIR_OPT, ToolTest


class RandomPrograms(ToolTest):
    def check(self, text, program, flags, **variables):
        results = self.run_program(text, program.inputs, len(program.results), flags, **variables)
        for got, wanted in zip(results, program.results, strict=True):
            np.testing.assert_array_equal(got, wanted.array, strict=True)

    def test_match_numpy(self):
        isas = self.instruction_sets()
        for seed in range(*map(int, os.environ.get("SEEDS", "0:48").split(":"))):
            choices = random.Random(seed)
            program = RandomProgram(choices)
            flags = ["--schedule", self.write("s.toml", random_schedule(choices))] * (seed % 3 != 0)
            with self.subTest(seed=seed):
                self.check(
                    program.text,
                    program,
                    flags,
                    TILEWRIGHT_ISA=choices.choice(isas),
                    TILEWRIGHT_NUM_THREADS=choices.choice("123"),
                )
                self.call("explain", "p.mlir", *flags)
                printed = self.call("opt", "p.mlir", *flags)
                if MLIR_OPT.exists():
                    self.call(self.write("printed.mlir", printed), program=MLIR_OPT)
                if seed % 4 == 1:
                    self.check(printed, program, [])

    def test_a_static_matmul_has_every_kernel_that_the_stock_rules_call(self):
        isas = self.instruction_sets()
        first, end = map(int, os.environ.get("SEEDS", "0:16").split(":"))
        for seed in range(first, end):
            choices = random.Random(seed)
            m, n, k = (choices.randint(1, choices.choice([8, 70, 300, 900])) for _ in range(3))
            given, summed = choices.choice(
                [("f32", "f32")] * 3 + [("f64", "f64"), ("f16", "f32"), ("i8", "i32")]
            )
            a, b = (np.random.default_rng(seed).integers(-3, 4, shape) for shape in ((m, k), (k, n)))
            turns = choices.random() < 0.3
            lhs, out = f"tensor<{m}x{k}x{given}>", f"tensor<{m}x{n}x{summed}>"
            rhs = f"tensor<{n}x{k}x{given}>" if turns else f"tensor<{k}x{n}x{given}>"
            text = f"""func.func @f(%a: {lhs}, %b: {rhs} {"{tilewright.constant}" * (seed % 3 == 0)}) -> {out} {{
              %zeros = arith.constant dense<0> : {out}
              %c = linalg.matmul{"_transpose_b" * turns} ins(%a, %b : {lhs}, {rhs}) outs(%zeros : {out}) -> {out}
              %twice = linalg.add ins(%c, %c : {out}, {out}) outs(%c : {out}) -> {out}
              return {"%twice" if seed % 2 else "%c"} : {out}
            }}"""
            inputs = [x.astype(TYPES[given], order="C") for x in (a, b.T if turns else b)]
            with self.subTest(seed=seed):
                variables = {
                    "TILEWRIGHT_ISA": choices.choice(isas),
                    "TILEWRIGHT_NUM_THREADS": choices.choice("1237"),
                }
                (got,) = self.run_program(text, inputs, **variables)
                np.testing.assert_array_equal(got, a.astype(float) @ b * (1 + seed % 2))

    def test_threads_change_no_bit(self):
        for m, n, k in ((97, 101, 103), (16, 64, 900), (90, 1, 800), (1000, 120, 1), (60, 64, 160)):
            lhs, rhs, out = f"tensor<{m}x{k}xf32>", f"tensor<{k}x{n}xf32>", f"tensor<{m}x{n}xf32>"
            text = f"""func.func @f(%a: {lhs}, %b: {rhs}) -> {out} {{
              %zeros = arith.constant dense<0.0> : {out}
              %c = linalg.matmul ins(%a, %b : {lhs}, {rhs}) outs(%zeros : {out}) -> {out}
              %r = math.tanh %c : {out}
              return %r : {out}
            }}"""
            a, b = (
                np.random.default_rng(1).standard_normal(shape, np.float32) / 9 for shape in ((m, k), (k, n))
            )
            a[0] = -0.0
            runs = (self.run_program(text, [a, b], TILEWRIGHT_NUM_THREADS=count)[0] for count in "123")
            self.assertEqual(len({result.tobytes() for result in runs}), 1, (m, n, k))


if __name__ == "__main__":
    unittest.main()
