"""Random programs under random schedules match NumPy, and so does what `opt` prints for them.

SEEDS=first:end runs others.
"""

import os
import random
import unittest

import numpy as np
from program.random_programs import RandomProgram, random_schedule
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


if __name__ == "__main__":
    unittest.main()
