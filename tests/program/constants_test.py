"""What the compiler computes ahead of the calls, against exact arithmetic and NumPy."""

import random
import unittest

import numpy as np
from program import exact_scalars as exact
from program import scalar_cases
from program.tool import ToolTest, function

NAMES = {"bool": "i1", "int8": "i8", "int32": "i32", "int64": "i64", "float16": "f16", "float32": "f32"}


def type_of(array):
    return f"tensor<{''.join(f'{extent}x' for extent in array.shape)}{NAMES[array.dtype.name]}>"


def constant(array, text=None):
    if array.dtype == bool:
        return f"arith.constant dense<{str(array.tolist()).lower()}> : {text or type_of(array)}"
    return f'arith.constant dense<"0x{array.tobytes().hex()}"> : {text or type_of(array)}'


def generic(operands, result, body, sizes=""):
    """%r, of two dimensions. Each operand is a name, a type and its indices; its element is that name and 'e'."""
    maps = ", ".join(f"affine_map<(i, j) -> ({each})>" for each in [*(at for *_, at in operands), "i, j"])
    ins = (
        f"ins({', '.join(n for n, *_ in operands)} : {', '.join(t for _, t, _ in operands)})"
        if operands
        else ""
    )
    named = [*((name, text) for name, text, _ in operands), ("%out", result)]
    elements = ", ".join(f"{name}_e: {text[:-1].rsplit('x', 1)[1]}" for name, text in named)
    return f"""%out = tensor.empty({sizes}) : {result}
        %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel"]}}
            {ins} outs(%out : {result}) {{
          ^bb0({elements}):
          %i = linalg.index 0 : index
          %j = linalg.index 1 : index
          {body}
        }} -> {result}"""


class Constants(ToolTest):
    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(0)

    def explain(self, text):
        return self.call("explain", self.write("p.mlir", text))

    def test_exact_operations_fold_to_their_exact_results(self):
        pick = random.Random(0)
        for name in exact.BITS:
            cases = scalar_cases.Cases(name)
            lines, types, wanted = [], [], []
            for n, case in enumerate(
                each for each in cases.cases if each.is_exact and "fma" not in each.text
            ):
                rows = list(zip(*(cases.operands[word][0] for word in case.operands), strict=True))
                rows = [
                    row for row in pick.sample(rows, min(len(rows), 60)) if case.meaning(*row) is not None
                ]
                if "tofp" in case.text and case.type != "f64":
                    rows = [row for row in rows if 0 <= row[0] < 2**53]
                text = case.text.replace("?", str(len(rows)))
                for word, column in zip(case.operands, zip(*rows, strict=True), strict=True):
                    own = cases.operands[word][1]
                    value = constant(exact.to_array(list(column), own), f"tensor<{len(rows)}x{own}>")
                    lines.append(f"%v{n}_{word} = {value}")
                    text = text.replace(f"%{word}", f"%v{n}_{word}")
                lines.append(f"%r{n} = {text}")
                types.append(f"tensor<{len(rows)}x{case.type}>")
                wanted.append((case, [repr(exact.fitted(case.meaning(*row), case.type)) for row in rows]))
            listed, results = ", ".join(types), ", ".join(f"%r{n}" for n in range(len(types)))
            body = "\n".join(lines)
            program = f"func.func @f() -> ({listed}) {{\n{body}\nreturn {results} : {listed}\n}}"
            self.assertNotIn(": map ", self.explain(program), name)
            for got, (case, values) in zip(self.run_program(program, [], len(types)), wanted, strict=True):
                got = exact.from_array(got.view(exact.to_array([], case.type).dtype), case.type)
                self.assertEqual(list(map(repr, got)), values, case.text)

    def test_random_slices_and_inserts(self):
        def window(shape, sizes):
            steps = [int(self.random.choice([-2, -1, 1, 2])) for _ in sizes]
            spans = [(size - 1) * abs(step) for size, step in zip(sizes, steps, strict=True)]
            starts = [
                int(self.random.integers(extent - span)) + span * (step < 0)
                for extent, span, step in zip(shape, spans, steps, strict=True)
            ]
            index = np.ix_(*(a + c * np.arange(b) for a, b, c in zip(starts, sizes, steps, strict=True)))
            return index, f"{starts} {sizes} {steps}"

        for dtype in [bool, np.int8, np.float16, np.float32, np.int64] * 3:
            source, whole = (self.random.integers(-3, 4, (9, 7, 60)).astype(dtype) for _ in range(2))
            sizes = [int(self.random.integers(1, most)) for most in (6, 5, 31)]
            (taken, slice_text), (put, insert_text) = window(source.shape, sizes), window(whole.shape, sizes)
            big, small = type_of(whole), type_of(source[taken])
            body = f"""%s = {constant(source)}
                %w = {constant(whole)}
                %p = tensor.extract_slice %s{slice_text} : {big} to {small}
                %r = tensor.insert_slice %p into %w{insert_text} : {small} into {big}"""
            whole[put] = source[taken]
            np.testing.assert_array_equal(self.run_program(function([], body, big), [])[0], whole)
            self.assertEqual(self.explain(function([], body, big)).count("fold-constant-layout"), 2)

    def dequantized(self):
        """The text that makes %table, and its value."""
        table = self.random.integers(-128, 128, (600, 64)).astype(np.int8)
        scale = (self.random.integers(1, 9, 64) / 4).astype(np.float32)
        steps = generic(
            [("%q", type_of(table), "i, j"), ("%s", type_of(scale), "j")],
            "tensor<600x64xf32>",
            "%f = arith.sitofp %q_e : i8 to f32\n%v = arith.mulf %f, %s_e : f32\nlinalg.yield %v : f32",
        )
        steps = steps.replace("%r =", "%table =").replace("%out", "%none")
        return f"%q = {constant(table)}\n%s = {constant(scale)}\n{steps}\n", table * scale

    def test_a_dequantized_weight_is_packed_ahead(self):
        steps, table = self.dequantized()
        x = self.random.integers(-3, 4, (5, 600)).astype(np.float32)
        body = f"""{steps} %zero = arith.constant dense<0.0> : tensor<5x64xf32>
            %r = linalg.matmul ins(%a0, %table : {type_of(x)}, {type_of(table)})
                outs(%zero : tensor<5x64xf32>) -> tensor<5x64xf32>"""
        program = function([type_of(x)], body, "tensor<5x64xf32>")
        np.testing.assert_array_equal(self.run_program(program, [x])[0], x @ table)
        self.assertIn("the rhs is packed ahead", self.explain(program))

    def test_a_table_that_is_only_gathered_from_stays_narrow(self):
        steps, table = self.dequantized()
        gather = f"""%row = arith.index_cast %a0_e : i64 to index
            %v = tensor.extract %table[%row, %j] : {type_of(table)}
            linalg.yield %v : f32"""
        body = steps + generic([("%a0", "tensor<3xi64>", "i")], "tensor<3x64xf32>", gather)
        program = function(["tensor<3xi64>"], body, "tensor<3x64xf32>")
        np.testing.assert_array_equal(
            self.run_program(program, [np.array([599, 0, 7])])[0], table[[599, 0, 7]]
        )
        self.assertIn("out of bounds", self.run_program(program, [np.array([600, 0, 7])], status=1))
        plan = self.explain(program)
        self.assertIn("gather-before-map", plan)
        self.assertNotIn("fold-constant-map", plan)

    def test_a_converted_weight_is_packed_in_the_prepare_phase(self):
        x, w = (self.random.integers(-3, 4, shape) for shape in [(5, 9), (9, 20)])
        x, w = x.astype(np.float32), w.astype(np.float16)
        body = """%wide = arith.extf %a1 : tensor<9x20xf16> to tensor<9x20xf32>
            %zero = arith.constant dense<0.0> : tensor<5x20xf32>
            %r = linalg.matmul ins(%a0, %wide : tensor<5x9xf32>, tensor<9x20xf32>)
                outs(%zero : tensor<5x20xf32>) -> tensor<5x20xf32>"""
        program = function([type_of(x), type_of(w) + " {tilewright.constant}"], body, "tensor<5x20xf32>")
        np.testing.assert_array_equal(self.run_program(program, [x, w])[0], x @ w)
        self.assertIn("the rhs is packed ahead", self.explain(program))

    def test_folding_hides_no_division_by_zero(self):
        quotients = """%a = arith.constant dense<[6, 8]> : tensor<2xi32>
            %b = arith.constant dense<[3, 0]> : tensor<2xi32>
            %q = arith.divsi %a, %b : tensor<2xi32>
            %c0 = arith.constant 0 : index
            %r = tensor.extract %q[%c0] : tensor<2xi32>"""
        self.assertIn("division by zero", self.run_program(function([], quotients, "i32"), [], status=1))
        cancelled = """%c0 = arith.constant 0 : index
            %n = tensor.dim %a0, %c0 : tensor<?xi64>
            %r = arith.divsi %n, %n : index"""
        program = function(["tensor<?xi64>"], cancelled, "index")
        self.assertEqual(self.run_program(program, [np.arange(3)]), [1])
        self.assertIn("division by zero", self.run_program(program, [np.arange(0)], status=1))

    def test_an_extract_along_equal_extents_is_an_input(self):
        read = """%at = arith.select %is_one, %c0, %j : index
            %v = tensor.extract %a1[%c0, %at] : tensor<1x?xf32>
            %sum = arith.addf %a0_e, %v : f32
            linalg.yield %sum : f32"""
        body = """%c0 = arith.constant 0 : index
            %c1 = arith.constant 1 : index
            %n = tensor.dim %a0, %c1 : tensor<2x?xf32>
            %own = tensor.dim %a1, %c1 : tensor<1x?xf32>
            %is_one = arith.cmpi eq, %own, %c1 : index
            %same = arith.cmpi eq, %own, %n : index
            CHECK
            """ + generic([("%a0", "tensor<2x?xf32>", "i, j")], "tensor<2x?xf32>", read, "%n")
        unchecked = function(
            ["tensor<2x?xf32>", "tensor<1x?xf32>"], body.replace("CHECK", ""), "tensor<2x?xf32>"
        )
        checked = unchecked.replace("%out =", 'cf.assert %same, "lengths differ"\n%out =')
        x, row = (self.random.random(shape, np.float32) for shape in [(2, 5), (1, 5)])
        self.assertIn("read-as-input", self.explain(checked))
        np.testing.assert_array_equal(self.run_program(checked, [x, row])[0], x + row)
        self.assertIn("lengths differ", self.run_program(checked, [x, row[:, :1]], status=1))
        np.testing.assert_array_equal(self.run_program(unchecked, [x, row[:, :1]])[0], x + row[:, :1])


if __name__ == "__main__":
    unittest.main()
