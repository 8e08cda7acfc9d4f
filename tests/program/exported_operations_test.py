"""The other operations that exporters write, and what a user is told of those that are not supported."""

import unittest

import numpy as np
from program.batches import Batch, BatchTest, element_of, listed


def concat(b, parts, axis):
    names, types = listed(parts).split(" : ")
    wanted = np.concatenate([part.array for part in parts], axis)
    return b.define(f"tensor.concat dim({axis}) {names} : ({types}) -> $T", wanted)


def from_elements(b, array):
    """Of scalars that are known only at the call."""
    names = ", ".join(b.argument(each, element_of(array.dtype)).name for each in array.flat)
    kind = Batch(0).type_of(array)
    result = b.define(f"tensor.from_elements {names} : {kind}", array)
    result.type = kind
    return result


def reshape(b, x, shape):
    wanted = np.resize(x.array, shape.array)
    return b.define(f"tensor.reshape {x.name}({shape.name}) : ({x.type}, {shape.type}) -> $T", wanted)


class Tensors(BatchTest):
    def check_in_every_form(self, b):
        self.check(b)
        self.check_syntaxes(b)
        self.check_printed(b)

    def test_concat(self):
        for is_dynamic in (False, True):
            b = Batch(1, is_dynamic)
            for axis, lengths, dtype in (
                (0, [2, 0, 3], np.float32),
                (1, [1], np.int64),
                (2, [17, 1, 5], np.int8),
            ):
                parts = [
                    b.integers([n if d == axis else 3 + d for d in range(3)], dtype, 100) for n in lengths
                ]
                joined = concat(b, parts, axis)
                b.expect(joined, f"along {axis}")
            b.expect(concat(b, [joined, b.fill((3, 2, 23), 7, np.int8), joined], 1), "nested")
            self.check_in_every_form(b)

    def test_reshape(self):
        for is_dynamic in (False, True):
            b = Batch(2, is_dynamic)
            x = b.integers((6, 4, 5), most=100)
            operands = f"ins({listed([x])}) outs({listed([b.integers((5, 6, 4))])})"
            turned = b.define(
                f"linalg.transpose {operands} permutation = [2, 0, 1]", x.array.transpose(2, 0, 1)
            )
            b.expect(reshape(b, x, from_elements(b, np.int64([8, 15]))), "to computed sizes")
            b.expect(
                reshape(b, turned, b.argument(np.int32([2, 1, 15, 4]), "tensor<4xi32>")), "of a transpose"
            )
            b.expect(reshape(b, b.integers((3, 0)), from_elements(b, np.int64([0, 7]))), "of nothing")
            self.check_in_every_form(b)

    def test_from_elements_splat_and_insert(self):
        b = Batch(3, is_dynamic=True)
        table = from_elements(b, np.float32([[1.5, -0.0, 3], [np.inf, 5, 6]]))
        b.expect(table, "floats")
        b.expect(from_elements(b, np.array(True)), "no dimensions")
        value, rows, columns = (
            b.argument(np.float32(9), "f32"),
            b.argument(1, "index"),
            b.argument(2, "index"),
        )
        b.expect(
            b.define(f"tensor.splat {value.name}[{rows.name}, {columns.name}] : $T", np.float32([[9, 9]])),
            "splat",
        )
        x = b.integers((3, 4))
        wanted = x.array.copy()
        wanted[1, 2] = 9
        b.expect(
            b.define(f"tensor.insert {value.name} into {x.name}[{rows.name}, {columns.name}] : $T", wanted),
            "insert",
        )
        b.expect(x, "what was inserted into")
        self.check_in_every_form(b)

    def test_shapes_that_disagree_are_refused(self):
        for is_dynamic in (False, True):
            b = Batch(4, is_dynamic)
            b.expect(reshape(b, b.integers((3, 4)), from_elements(b, np.int64([5, 2]))), "")
            self.assertRegex(self.refusal(b), "tensor.reshape: 3x4 cannot become 5x2")
            b = Batch(4, is_dynamic)
            names, types = listed([b.integers((3, 4)), b.integers((2, 5))]).split(" : ")
            b.expect(
                b.define(f"tensor.concat dim(0) {names} : ({types}) -> $T", np.zeros((5, 4), np.float32)), ""
            )
            self.assertRegex(self.refusal(b), "tensor.concat: .*2x5")


class Formulas(BatchTest):
    def test_each_against_numpy(self):
        sizes = [0, 1e-30, 1e-9, 0.3, 0.999, 1, 2.5, 17, 89, 710.2, np.inf]
        functions = {
            name: getattr(np, name) for name in "trunc exp2 expm1 sinh cosh isnan isinf isfinite".split()
        }
        for dtype, tolerance in ((np.float32, 2e-7), (np.float64, 1e-15)):
            b = Batch(0)
            grid = np.meshgrid(*2 * [np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)])
            x, y = map(b.argument, grid)
            with np.errstate(over="ignore"):
                for name, function in functions.items():
                    wanted = function(x.array.astype(float))
                    wanted = wanted if name.startswith("is") else wanted.astype(dtype)
                    b.expect(b.define(f"math.{name} {listed([x])}", wanted), name)
            b.expect(b.define(f"math.atan2 {y.name}, {x.name} : $T", np.arctan2(y.array, x.array)), "atan2")
            for got, (wanted, name, _) in zip(
                self.run_program(b.text(), b.inputs(), len(b.results)), b.results, strict=True
            ):
                np.testing.assert_allclose(got, wanted.array, tolerance, err_msg=name, strict=True)
                zeros = wanted.array == 0
                np.testing.assert_array_equal(np.signbit(got[zeros]), np.signbit(wanted.array[zeros]), name)
        self.check_syntaxes(b)

    def test_integer_powers(self):
        b = Batch(0)
        x, n = map(
            b.argument, np.meshgrid(np.int32([-3, -1, 1, 2, 7]), np.int32([-3, -2, 0, 1, 5, 31, 2**31 - 1]))
        )
        wanted = np.where((n.array >= 0) | (abs(x.array) == 1), x.array ** abs(n.array), 0)
        b.expect(b.define(f"math.ipowi {x.name}, {n.name} : $T", wanted), "ipowi")
        self.check(b)


UNSUPPORTED = """func.func private @unused(%x: f32) -> f32 {
  %r = math.erfc %x : f32
  return %r : f32
}
func.func private @helper(%x: f32) -> f32 {
  %root = math.cbrt %x : f32
  %low, %high = "some.pair"(%x) {other.flag, other.key = 1.5 : f32} : (f32) -> (f32, f32) loc("a.b"("f.py":1:2))
  return %root : f32
}
func.func @f(%x: f32 {tilewright.constant}, %n: index, %t: tensor<4xi32>) -> f32 {
  %sum = scf.for %i = %n to %n step %n iter_args(%s = %x) -> (f32) {
    %c = math.cbrt %s fastmath<fast> : f32  // not math.ctlz
    %d = func.call @helper(%c) : (f32) -> f32
    scf.yield %d : f32
  }
  %w = arith.constant dense_resource<torch_tensor_4_torch.int32> : tensor<4xi32>
  %bits = linalg.map { math.ctpop } ins(%t : tensor<4xi32>) outs(%w : tensor<4xi32>)
  return %sum : f32
}"""


class Unsupported(BatchTest):
    def message(self, text):
        return self.call("opt", self.write("p.mlir", text), status=1)

    def test_all_are_listed_at_once(self):
        lines = self.message(UNSUPPORTED).splitlines()
        self.assertEqual(lines[0], "p.mlir:11:10: error: the operation 'scf.for' is not supported")
        listing = [
            "  math.cbrt: 2 times, first at 6:11 (%root)",
            "  some.pair: once, at 7:17 (%low)",
            "  scf.for: once, at 11:10 (%sum)",
            "  scf.yield: once, at 14:5",
            "  math.ctpop: once, at 17:24",
        ]
        self.assertEqual(lines[4:], listing)

    def test_an_unsupported_type_hides_none(self):
        message = self.message(UNSUPPORTED.replace("%n: index", "%n: memref<4xf32>"))
        self.assertRegex(message, "(?s)the type 'memref' is not supported.*math.cbrt: 2 times")

    def test_the_torch_dialect_gets_the_command_that_lowers_it(self):
        kind = "!torch.vtensor<[?,4],f32>"
        for operation, pipeline in (
            (f"torch.aten.relu %x : {kind} -> {kind}", "torchdynamo-export"),
            (f'torch.operator "onnx.Relu"(%x) : ({kind}) -> {kind}', "torch-onnx"),
        ):
            message = self.message(
                f"func.func @f(%x: {kind}) -> {kind} {{\n%r = {operation}\nreturn %r : {kind}\n}}"
            )
            self.assertIn(
                f"torch-mlir-opt --pass-pipeline='builtin.module({pipeline}-to-torch-backend-pipeline,",
                message,
            )
            self.assertIn("ONNX file", message)


if __name__ == "__main__":
    unittest.main()
