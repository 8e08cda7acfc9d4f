"""What the reader accepts of each MLIR version, and that `opt` prints only what mlir-opt accepts."""

import math
import unittest

import numpy as np
from program.tool import MLIR_OPT, ToolTest, function

X = np.array([0.125, 0.5, 0.75, 0.9], np.float32)
N = np.array([-7, 3, 100, -1], np.int32)
T, INTS = "tensor<4xf32>", "tensor<4xi32>"
U = N.view(np.uint32)
REVERSED = U[::-1]

KINDS = {
    **{
        name: ([X], getattr(np, name)(X))
        for name in "exp log abs ceil floor sqrt tanh square reciprocal".split()
    },
    **{name: ([X], getattr(np, name)(X)) for name in "sin cos tan log2 log10 log1p".split()},
    **{f"a{name}": ([X], getattr(np, f"arc{name}")(X)) for name in "sin cos tan sinh tanh".split()},
    "acosh": ([X + 1], np.arccosh(X + 1)),
    "negf": ([X], -X),
    "round": ([X], np.floor(X + 0.5)),
    "rsqrt": ([X], X**-0.5),
    "erf": ([X], [math.erf(x) for x in X]),
    "add": ([X, X], X + X),
    "sub": ([X, 3 * X], X - 3 * X),
    "mul": ([X, X], X * X),
    "div": ([N, N[::-1]], np.trunc(N / N[::-1])),
    "powf": ([X, X], X**X),
    "div_unsigned": ([N, N[::-1]], (U // REVERSED).view(np.int32)),
    "max_signed": ([N, N * 0], np.maximum(N, 0)),
    "min_signed": ([N, N * 0], np.minimum(N, 0)),
    "max_unsigned": ([N, N * 0 + 5], np.maximum(U, 5).view(np.int32)),
    "min_unsigned": ([N, N * 0 + 5], np.minimum(U, 5).view(np.int32)),
    "select": ([N > 0, X, -X], np.where(N > 0, X, -X)),
}


def type_of(array):
    element = "i1" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"


class TextTest(ToolTest):
    def check(self, body, inputs, wanted, types=None, result=None):
        """The program gives `wanted`. So does what `opt` prints for it, which mlir-opt accepts."""
        wanted = np.asarray(wanted)
        text = function(types or map(type_of, inputs), body, result or type_of(wanted))
        printed = self.call("opt", self.write("given.mlir", text))
        if MLIR_OPT.exists():
            self.call(self.write("printed.mlir", printed), program=MLIR_OPT)
        for program in (text, printed):
            (got,) = self.run_program(program, inputs)
            np.testing.assert_allclose(got, wanted, rtol=1e-6 * (wanted.dtype.kind == "f"), strict=True)


class Reading(TextTest):
    def test_every_kind_of_elementwise(self):
        for kind, (inputs, wanted) in KINDS.items():
            types = list(map(type_of, inputs))
            ins = f"{', '.join(f'%a{i}' for i in range(len(inputs)))} : {', '.join(types)}"
            operands = f"ins({ins}) outs(%a{len(inputs) - 1} : {types[-1]}) -> {types[-1]}"
            with self.subTest(kind):
                self.check(
                    f"%r = linalg.elementwise <{kind}> {operands}", inputs, np.array(wanted, inputs[-1].dtype)
                )

    def test_elementwise_with_maps_in_both_spellings(self):
        a = np.arange(8, dtype=np.float32).reshape(2, 4)
        maps = ", ".join(f"affine_map<(i, j) -> ({dims})>" for dims in ("i, j", "j", "i, j"))
        for kind in ("<sub>", "kind=#linalg.elementwise_kind<sub>"):
            operands = f"ins(%a0, %a1 : {type_of(a)}, {T}) outs(%a0 : {type_of(a)}) -> {type_of(a)}"
            self.check(f"%r = linalg.elementwise {kind} indexing_maps = [{maps}] {operands}", [a, X], a - X)

    def test_map_in_each_form(self):
        operands = f"ins(%a0, %a1 : {T}, {T}) outs(%a0 : {T})"
        region = "{\n%d = arith.subf %x, %y : f32\nlinalg.yield %d : f32\n}"
        for text in (
            f"{{ arith.subf }} {operands}",
            f"{{ arith.subf {{fastmath = #arith.fastmath<fast>}} }} {operands}",
            f"{operands} (%x: f32, %y: f32) {region}",
            f"{operands} (%x: f32, %y: f32, %out: f32) {region}",
        ):
            self.check(f"%r = linalg.map {text}", [X, X * X], X - X * X)

    def test_newer_scalar_operations(self):
        self.check(f"%r = math.fpowi %a0, %a1 : {T}, {INTS}", [X, N // 4], (X ** (N // 4)).astype(np.float32))
        self.check(f"%r = arith.maximumnumf %a0, %a1 : {T}", [X, X * np.nan], X)
        self.check(f"%r = arith.minimumnumf %a0, %a1 : {T}", [X * np.nan, X], X)
        half = (X[:3] * 4).astype(np.float16)
        there = "%b = arith.convertf %a0 : tensor<3xf16> to tensor<3xbf16>"
        self.check(f"{there}\n%r = arith.convertf %b : tensor<3xbf16> to tensor<3xf16>", [half], half)

    def test_a_small_constant_exponent(self):
        for exponent in range(-1, 7):
            body = f"%n = arith.constant dense<{exponent}> : {INTS}\n%r = math.fpowi %a0, %n : {T}, {INTS}"
            self.check(body, [-X], (-X) ** exponent)

    def test_a_contraction_of_booleans_adds_by_or(self):
        random = np.random.default_rng(1)
        for k, share in ((3, 0.5), (256, 1), (300, 0.05)):
            a, b, c = (
                random.random(shape) < chance
                for shape, chance in (((5, k), share), ((k, 7), share), ((5, 7), 0.2))
            )
            operands = f"ins(%a0, %a1 : {type_of(a)}, {type_of(b)}) outs(%a2 : {type_of(c)}) -> {type_of(c)}"
            self.check(f"%r = linalg.matmul {operands}", [a, b, c], a @ b | c)

    def test_a_misspelt_attribute_gets_a_warning(self):
        def warnings(on_argument, on_operation):
            text = function([f"{T} {{{on_argument}}}"], f"%r = arith.negf %a0 {{{on_operation}}} : {T}", T)
            return self.call("opt", self.write("p.mlir", text), wants_stderr=True)

        self.assertEqual(warnings("tilewright.constant, other.thing", 'tilewright.name = "x"'), "")
        for on_argument, on_operation, named in (
            ("tilewright.const", "", "tilewright.const"),
            ("Tilewright.Constant", "", "Tilewright.Constant"),
            ("", "tilewright.constant", "tilewright.constant"),
            ("", 'tilewright.nmae = "x"', "tilewright.nmae"),
        ):
            self.assertRegex(
                warnings(on_argument, on_operation), rf"p.mlir:\d:\d+: warning: .*'{named}' is ignored"
            )

    def test_tune_gives_that_warning_too(self):
        text = function([f"{T} {{tilewright.const}}"], f"%r = arith.negf %a0 : {T}", T)
        # The arguments are counted after the program is read, so this stops before any search.
        message = self.call("tune", self.write("p.mlir", text), "a.npy", "b.npy", "-o", "s.toml", status=1)
        self.assertIn("'tilewright.const' is ignored", message)


class Printing(TextTest):
    """mlir-opt refuses each of these programs, as it is given or once its constants are folded in."""

    def test_spare_tiles(self):
        tiling = "inner_dims_pos = [0] inner_tiles = [3] into %e"
        packed = np.array([*X, *[7] * 8], np.float32).reshape(4, 3)
        start = f"%v = arith.constant 7.0 : f32\n%e = tensor.empty() : {type_of(packed)}"
        self.check(
            f"{start}\n%r = linalg.pack %a0 padding_value(%v : f32) {tiling} : {T} -> {type_of(packed)}",
            [X],
            packed,
        )
        self.check(
            f"%e = tensor.empty() : {T}\n%r = linalg.unpack %a0 {tiling} : {type_of(packed)} -> {T}",
            [packed],
            X,
        )

    def test_an_empty_slice_at_the_end(self):
        body = f"%end = arith.constant 4 : index\n%r = tensor.extract_slice %a0[%end] [%a1] [1] : {T} to tensor<?xf32>"
        self.check(body, [X, np.array(0)], X[:0], [T, "index"], "tensor<?xf32>")

    def test_a_contraction_of_indices(self):
        a, square = np.arange(4).reshape(2, 2), "tensor<2x2xindex>"
        body = f"%r = linalg.matmul ins(%a0, %a0 : {square}, {square}) outs(%a0 : {square}) -> {square}"
        self.check(body, [a], a @ a + a, [square], square)

    def test_a_matmul_with_maps_that_it_may_not_have(self):
        a, square = X.reshape(2, 2), "tensor<2x2xf32>"
        maps = ", ".join(f"affine_map<(m, n, k) -> ({dims})>" for dims in ("m, k", "k, n", "n, m"))
        operands = f"ins(%a0, %a0 : {square}, {square}) outs(%a0 : {square}) -> {square}"
        self.check(f"%r = linalg.matmul indexing_maps = [{maps}] {operands}", [a], (a @ a).T + a)

    def test_a_collapse_that_no_size_could_allow_is_refused(self):
        body = "%r = tensor.collapse_shape %a0 [] : tensor<4x?xf32> into tensor<f32>"
        text = function(["tensor<4x?xf32>"], body, "tensor<f32>")
        self.assertIn("cannot become scalar", self.call("opt", self.write("p.mlir", text), status=1))

    def test_a_pack_that_no_tile_could_fit_is_refused(self):
        for packed, cause in (
            ("4x?", "padding_value is needed"),
            ("?x0", "not positive"),
            ("2x8", "too small"),
        ):
            out = f"tensor<{packed}xf32>"
            body = f"%r = linalg.pack %a0 inner_dims_pos = [0] inner_tiles = [%a2] into %a1 : tensor<25xf32> -> {out}"
            text = function(["tensor<25xf32>", out, "index"], body, out)
            self.assertIn(cause, self.call("opt", self.write("p.mlir", text), status=1))


if __name__ == "__main__":
    unittest.main()
