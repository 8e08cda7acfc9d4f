"""Packs and unpacks in compiled programs: kernels for their own tiles, and which of them may stream."""

import unittest

import numpy as np
from program.tool import ToolTest, function

TYPES = {"i8": np.int8, "i16": np.int16, "f32": np.float32, "f64": np.float64}


def round_trip(kind, rows, columns, side, tile):
    """A program that packs one argument and unpacks another, as a lhs or a rhs in tiles of `tile` by 1."""
    plain = f"tensor<{rows}x{columns}x{kind}>"
    if side == "lhs":
        tiling = f"inner_dims_pos = [0] inner_tiles = [{tile}]"
        packed = f"tensor<{rows // tile}x{columns}x{tile}x{kind}>"
    else:
        tiling = f"outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [{tile}]"
        packed = f"tensor<{columns // tile}x{rows}x{tile}x{kind}>"
    return f"""func.func @f(%a: {plain}, %b: {packed}) -> ({packed}, {plain}) {{
      %p = linalg.pack %a {tiling} into %b : {plain} -> {packed}
      %u = linalg.unpack %b {tiling} into %a : {packed} -> {plain}
      return %p, %u : {packed}, {plain}
    }}"""


class Moves(ToolTest):
    def check(self, kind, rows, columns, side, tile, **variables):
        plain = np.random.default_rng(tile).integers(-128, 128, (rows, columns)).astype(TYPES[kind])
        if side == "lhs":
            packed = plain.reshape(-1, tile, columns).transpose(0, 2, 1).copy()
        else:
            packed = plain.reshape(rows, -1, tile).transpose(1, 0, 2).copy()
        text = round_trip(kind, rows, columns, side, tile)
        results = self.run_program(text, [plain, ~packed.astype(np.int8) * TYPES[kind](1)], 2, **variables)
        np.testing.assert_array_equal(results[0], packed)
        np.testing.assert_array_equal(results[1], ~plain.astype(np.int8))

    def test_a_static_tile_of_any_size_gives_the_right_elements(self):
        cases = [
            ("i8", 5),
            ("i8", 7),
            ("i16", 10),
            ("f32", 5),
            ("f32", 9),
            ("f32", 20),
            ("f64", 7),
            ("i8", 31),
        ]
        sets = self.instruction_sets()
        for number, (kind, tile) in enumerate(cases):
            for side in ("lhs", "rhs"):
                with self.subTest(kind=kind, tile=tile, side=side):
                    self.check(kind, 13 * tile, 15 * tile, side, tile, TILEWRIGHT_ISA=sets[-1 - number % 2])

    def test_an_odd_tile_gets_a_kernel_of_its_own(self):
        for tile, side, kernel in (
            (5, "lhs", "5x8 cells of 1"),
            (5, "rhs", "4x4 cells of 5"),
            (8, "lhs", None),
            (20, "lhs", None),
        ):
            plan = self.call(
                "explain", self.write("p.mlir", round_trip("f32", 80, 80, side, tile)), "--isa", "avx2"
            )
            self.assertIn(f"with a kernel for {kernel}", plan) if kernel else self.assertNotIn(
                "with a kernel", plan
            )

    def test_a_result_beyond_the_caches_is_streamed_whole(self):
        self.check("f32", 1400, 1205, "lhs", 5, TILEWRIGHT_CACHES="16K,128K")

    def test_what_a_later_step_reads_is_never_streamed(self):
        pad = "%{1} = tensor.pad %{0} nofold low[0] high[0] {{\n^bb0(%i: index):\ntensor.yield %a1 : i8\n}} : tensor<?xi8> to tensor<?xi8>\n"
        text = function(["tensor<?xi8>", "i8"], pad.format("a0", "x") + pad.format("x", "r"), "tensor<?xi8>")
        steps = [
            line for line in self.call("explain", self.write("p.mlir", text)).splitlines() if ": pad " in line
        ]
        self.assertEqual(["streamed if large" in step for step in steps], [False, True])


if __name__ == "__main__":
    unittest.main()
