"""Every scalar operation on every type, against exact arithmetic. tests/cross runs the same cases on each target."""

import math
import unittest

import numpy as np
from package.outside import CHECKOUT
from program import exact_scalars as exact
from program import scalar_cases
from program.tool import LINK, TOOL, ToolTest


class ScalarOperations(ToolTest):
    def test_every_operation_in_the_table_has_cases(self):
        for operation in exact.TABLE:
            self.assertTrue(any(scalar_cases.cases_of(operation, name) for name in exact.BITS), operation)

    def test_the_manual_lists_every_math_operation(self):
        manual = (CHECKOUT / "docs/programs.md").read_text().splitlines()
        (row,) = [line for line in manual if line.startswith("| math |")]
        self.assertEqual(
            set(row.split("`")[1::2]),
            {name for name, (dialect, *_) in exact.TABLE.items() if dialect == "math"},
        )

    def test_kernels(self):
        for name in exact.BITS:
            cases = scalar_cases.Cases(name)
            cases.build(self.folder / name, TOOL, LINK)
            for isa in self.instruction_sets():
                with self.subTest(type=name, isa=isa):
                    self.assertEqual("\n".join(cases.faults(TILEWRIGHT_ISA=isa)), "")

    def test_constants_fold(self):
        """The executor computes sizes with the same code."""
        for name in exact.INTEGERS:
            values = scalar_cases.edges(name)
            lines = [f"%c{i} = arith.constant {x} : {name}" for i, x in enumerate(values)]
            for case in scalar_cases.Cases(name).cases:
                if case.type in exact.FORMATS or case.operands == ["truth", "a", "b"] or "absi" in case.text:
                    continue
                for i, j in np.ndindex(len(values), len(values) if len(case.operands) == 2 else 1):
                    if "divisor" in case.operands and values[j] == 0:
                        continue
                    wanted = exact.fitted(
                        case.meaning(*(values[i], values[j])[: len(case.operands)]), case.type
                    )
                    text = case.text.replace("%divisor", "%b").replace("%a", f"%c{i}").replace("%b", f"%c{j}")
                    text, n = text.replace("tensor<?x", "").replace(">", ""), len(lines)
                    lines += [
                        f"%got{n} = {text}",
                        f"%wanted{n} = arith.constant {wanted} : {case.type}",
                        f"%same{n} = arith.cmpi eq, %got{n}, %wanted{n} : {case.type}",
                        f'cf.assert %same{n}, "{text} of {values[i]} and {values[j]} is not {wanted}"',
                    ]
            body = "\n".join(lines)
            program = f"func.func @f() -> {name} {{\n{body}\nreturn %c0 : {name}\n}}"
            self.assertEqual(self.run_program(program, []), [0])

    def test_f32_functions_are_within_three_ulps(self):
        functions = {
            "exp": np.exp,
            "tanh": np.tanh,
            "erf": np.vectorize(math.erf),
            "log": np.log,
            "rsqrt": lambda x: 1 / np.sqrt(x),
        }
        self.enterContext(np.errstate(all="ignore"))
        a = np.concatenate(
            [
                np.arange(0, 2**32, 40_009).astype(np.uint32).view(np.float32),
                np.linspace(-5, 5, 100_001),
                np.linspace(-110, 90, 50_001),
            ]
        ).astype(np.float32)
        types = ", ".join("T" for _ in functions)
        body = "\n".join(f"%{name} = math.{name} %a : T" for name in functions)
        text = f"func.func @f(%a: T) -> ({types}) {{\n{body}\nreturn %{', %'.join(functions)} : {types}\n}}"
        isas = self.instruction_sets()
        for isa in (isas[0], isas[-1]):
            results = self.run_program(
                text.replace("T", "tensor<?xf32>"), [a], len(functions), TILEWRIGHT_ISA=isa
            )
            for (name, function), got in zip(functions.items(), results, strict=True):
                true = function(a.astype(np.float64))
                wanted = true.astype(np.float32)
                finite = np.isfinite(wanted)
                np.testing.assert_array_equal(got[~finite], wanted[~finite], name)
                self.assertLessEqual((np.abs(got - true) / np.spacing(np.abs(wanted)))[finite].max(), 3, name)


if __name__ == "__main__":
    unittest.main()
