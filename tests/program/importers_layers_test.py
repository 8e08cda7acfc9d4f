"""The linear layers that importers write reach the fast kernels, with their weights packed ahead."""

import itertools
import unittest

import numpy as np
from program.tool import ToolTest, function

RANDOM = np.random.default_rng(1)
WEIGHT = " {tilewright.constant}"


def generic(name, inputs, out, body):
    """Each input is a value, its type and its map of the loops b, i and j. The body sees x0, x1... and gives %y."""
    loops = ["b", "i", "j"][-out.count("x") :]
    values, types, dims = zip(*inputs, strict=True)
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({each})>" for each in [*dims, ", ".join(loops)])
    elements = [each[:-1].replace("<", "x").split("x")[-1] for each in [*types, out]]
    return f"""{name}_out = tensor.empty() : {out}
    {name} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{", ".join(['"parallel"'] * len(loops))}]}}
        ins({", ".join(values)} : {", ".join(types)}) outs({name}_out : {out}) {{
    ^bb0({", ".join(f"%x{i}: {each}" for i, each in enumerate(elements))}):
      {body}
      linalg.yield %y : {elements[-1]}
    }} -> {out}
    """


def constant(array, written_type):
    return f'%w = arith.constant dense<"0x{array.tobytes().hex()}"> : {written_type}\n'


class BroadcastWeights(ToolTest):
    X, W, B, Y = (f"tensor<{shape}xf32>" for shape in ("3x5x20", "20x33", "3x20x33", "3x5x33"))

    def check(self, lines, given, weight_type):
        x, w = (RANDOM.integers(-9, 10, shape).astype(np.float32) for shape in ((3, 5, 20), (20, 33)))
        product = f"""%zeros = arith.constant dense<0.0> : {self.Y}
          %r = linalg.batch_matmul ins(%a0, %b : {self.X}, {self.B}) outs(%zeros : {self.Y}) -> {self.Y}"""
        stored = np.ascontiguousarray(given(w))
        for text, inputs in (
            (
                function([self.X, weight_type + WEIGHT], lines.replace("%w", "%a1") + product, self.Y),
                [x, stored],
            ),
            (function([self.X], constant(stored, weight_type) + lines + product, self.Y), [x]),
        ):
            np.testing.assert_array_equal(self.run_program(text, inputs)[0], x @ w)
            plan = self.call("explain", "p.mlir")
            self.assertIn("the rhs is packed ahead", plan)
            self.assertIn("fold-batch-broadcast", plan)

    def broadcast(self, source):
        return f"""%e = tensor.empty() : {self.B}
          %b = linalg.broadcast ins({source} : {self.W}) outs(%e : {self.B}) dimensions = [0]
          """

    def copy(self, source, written_type, dims):
        return generic("%b", [(source, written_type, dims)], self.B, "").replace("yield %y", "yield %x0")

    def test_by_broadcast(self):
        self.check(self.broadcast("%w"), np.asarray, self.W)

    def test_by_generic(self):
        self.check(self.copy("%w", self.W, "i, j"), np.asarray, self.W)

    def test_from_a_batch_of_one(self):
        one = "tensor<1x20x33xf32>"
        expand = f"%u = tensor.expand_shape %w [[0, 1], [2]] output_shape [1, 20, 33] : {self.W} into {one}\n"
        collapse = f"%u = tensor.collapse_shape %w [[0, 1], [2]] : {one} into {self.W}\n"
        self.check(expand + self.copy("%u", one, "0, i, j"), np.asarray, self.W)
        self.check(self.copy("%w", one, "0, i, j"), lambda w: w[None], one)
        self.check(collapse + self.broadcast("%u"), lambda w: w[None], one)

    def test_stored_as_outputs_by_inputs(self):
        turned = "tensor<33x20xf32>"
        transpose = f"""%f = tensor.empty() : {self.W}
          %t = linalg.transpose ins(%w : {turned}) outs(%f : {self.W}) permutation = [1, 0]
          """
        self.check(transpose + self.broadcast("%t"), np.transpose, turned)
        self.check(self.copy("%w", turned, "j, i"), np.transpose, turned)


class IntegerLayers(ToolTest):
    M, N, K = 7, 37, 70

    def factor(self, name, source, zero, shape, dtype, zero_shape, dims):
        """Extends, and then subtracts, in two operations."""
        extend = "extui" if dtype == np.uint8 else "extsi"
        narrow, wide = (f"tensor<{shape[0]}x{shape[1]}x{each}>" for each in ("i8", "i32"))
        zero_type = f"tensor<{''.join(f'{size}x' for size in zero_shape)}i8>"
        subtract = f"%z = arith.{extend} %x1 : i8 to i32\n%y = arith.subi %x0, %z : i32"
        lines = generic(
            f"{name}_wide", [(source, narrow, "i, j")], wide, f"%y = arith.{extend} %x0 : i8 to i32"
        )
        lines += generic(name, [(f"{name}_wide", wide, "i, j"), (zero, zero_type, dims)], wide, subtract)
        return lines, narrow, zero_type, wide

    def check(self, lhs_type, rhs_type, lhs_dims, rhs_dims, rhs_is, sums="i32", ending=""):
        def draw(dtype, shape):
            return np.array(RANDOM.integers(0, 256, shape), np.uint8).view(dtype)

        m, n, k = self.M, self.N, self.K
        a, b = draw(lhs_type, (m, k)), draw(rhs_type, (k, n))
        za = draw(lhs_type, {"": (), "i": (m,), "j": (k,)}[lhs_dims])
        zb = draw(rhs_type, (n,) if rhs_dims else ())
        lhs, a_type, za_type, wide_a = self.factor(
            "%lhs", "%a0", "%a1", a.shape, lhs_type, za.shape, lhs_dims
        )
        rhs, b_type, zb_type, wide_b = self.factor("%rhs", "%w", "%a2", b.shape, rhs_type, zb.shape, rhs_dims)
        out = f"tensor<{m}x{n}xi32>"
        body = f"""{lhs}{rhs}%start = arith.constant dense<5> : {out}
          %r = linalg.matmul ins(%lhs, %rhs : {wide_a}, {wide_b}) outs(%start : {out}) -> {out}"""
        if sums != "i32":
            wide = out.replace("i32", sums)
            body = body.replace(out, wide).replace("%r =", "%sums =") + f"\n{ending}".format(
                wide=wide, out=out
            )
        types, inputs = [a_type, za_type, zb_type], [a, za, zb]
        if rhs_is == "constant":
            body = constant(b, b_type) + body
        else:
            body = body.replace("%w ", "%a3 ")
            types.append(b_type + WEIGHT * (rhs_is == "weight"))
            inputs.append(b)
        wanted = (a.astype(int) - (za[:, None] if lhs_dims == "i" else za)) @ (b.astype(int) - zb) + 5
        np.testing.assert_array_equal(self.run_program(function(types, body, out), inputs)[0], wanted)
        return self.call("explain", "p.mlir")

    def test_every_sign_and_zero_point(self):
        kinds = itertools.cycle(["weight", "constant", "argument"])
        signs = (np.uint8, np.int8)
        for *case, kind in (
            (*each, next(kinds)) for each in itertools.product(signs, signs, ("", "i"), ("", "j"))
        ):
            with self.subTest(case=case, kind=kind):
                plan = self.check(*case, kind)
                self.assertIn("narrow-integer-layer", plan)
                self.assertEqual("the rhs is packed ahead" in plan, kind != "argument")

    def test_sums_in_i64_that_are_then_truncated(self):
        truncate = "%r = arith.trunci %sums : {wide} to {out}"
        for kind in ("weight", "constant"):
            self.assertIn(
                "narrow-integer-layer", self.check(np.uint8, np.int8, "", "j", kind, "i64", truncate)
            )

    def test_sums_in_i64_whose_high_half_is_used_are_left_alone(self):
        ending = """%bits = arith.constant dense<20> : {wide}
          %high = arith.shli %sums, %bits : {wide}
          %back = arith.shrsi %high, %bits : {wide}
          %r = arith.trunci %back : {wide} to {out}"""
        self.assertNotIn("narrow-", self.check(np.uint8, np.int8, "", "", "weight", "i64", ending))

    def test_a_zero_point_that_changes_along_k_is_left_alone(self):
        self.assertNotIn("narrow-integer-layer", self.check(np.uint8, np.int8, "j", "", "weight"))


if __name__ == "__main__":
    unittest.main()
