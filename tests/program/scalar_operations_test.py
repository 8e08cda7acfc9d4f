"""Every scalar operation on every type, against exact arithmetic. tests/cross runs the same cases on each target."""

import math
import re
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

    def assert_within_stated_ulps(self, functions, *operands):
        """The bounds are those of the manual's table."""
        manual = (CHECKOUT / "docs/programs.md").read_text()
        rows = re.findall(r"(?m)^\| ((?:`\w+`,? )+)\| ([\d.]+) ulps? \|", manual)
        bounds = {name: float(bound) for names, bound in rows for name in names.split("`")[1::2]}
        words = [f"%a{i}" for i in range(len(operands))]
        types = ", ".join("T" for _ in functions)
        body = "\n".join(f"%{name} = math.{name} {', '.join(words)} : T" for name in functions)
        text = f"""func.func @f({", ".join(f"{word}: T" for word in words)}) -> ({types}) {{
            {body}
            return %{", %".join(functions)} : {types}
        }}""".replace("T", "tensor<?xf32>")
        self.enterContext(np.errstate(all="ignore"))
        truths = {name: f(*(x.astype(np.float64) for x in operands)) for name, f in functions.items()}
        isas = self.instruction_sets()
        for isa in (isas[0], isas[-1]):
            results = self.run_program(text, operands, len(functions), TILEWRIGHT_ISA=isa)
            for (name, true), got in zip(truths.items(), results, strict=True):
                with self.subTest(function=name, isa=isa):
                    wanted = true.astype(np.float32)
                    finite, zero = np.isfinite(wanted), true == 0
                    np.testing.assert_array_equal(got[~finite], wanted[~finite])
                    np.testing.assert_array_equal(got[zero].view(np.uint32), wanted[zero].view(np.uint32))
                    ulps = np.abs(got - true) / np.spacing(np.abs(wanted))
                    self.assertLessEqual(ulps[finite].max(), bounds[name])

    def test_f32_functions_are_as_accurate_as_stated(self):
        functions = {name: getattr(np, name) for name in "exp tanh log log2 log10 log1p sin cos".split()}
        functions |= {"erf": np.vectorize(math.erf), "rsqrt": lambda x: 1 / np.sqrt(x)}
        with np.errstate(invalid="ignore"):
            a = np.concatenate(
                [
                    np.arange(0, 2**32, 40_009).astype(np.uint32).view(np.float32),
                    np.linspace(-5, 5, 100_001),
                    np.linspace(-110, 90, 50_001),
                    np.arange(70_000) * np.pi / 2,
                    # The last is the f32 that lies nearest to a multiple of pi / 2.
                    [-0.0, -1, np.inf, -np.inf, 16367173 * 2.0**72],
                ]
            ).astype(np.float32)
        self.assert_within_stated_ulps(functions, a)

    def test_f32_powers_are_as_accurate_as_stated(self):
        random = np.random.default_rng(0)
        edges = [0, 1e-45, 0.5, 1, 1.5, 2, 3, 2**23 + 1, 2**24, 2**31, 3e38, np.inf, np.nan]
        edges += [-x for x in map(float, edges)]
        # Bases of every size and bases near 1, with exponents that spread the results over all of f32.
        bases = np.concatenate([2 ** random.uniform(-149, 127, 50_000), random.uniform(0.5, 2, 50_000)])
        exponents = random.uniform(-160, 135, bases.size) / np.log2(bases)
        x = np.concatenate([np.repeat(edges, len(edges)), bases, -bases])
        y = np.concatenate([np.tile(edges, len(edges)), exponents, np.round(exponents)])
        self.assert_within_stated_ulps({"powf": np.power}, x.astype(np.float32), y.astype(np.float32))


if __name__ == "__main__":
    unittest.main()
