"""The work that compiling takes grows no faster than the program. These count code and memory, not seconds."""

import re
import unittest

import numpy as np
from program.exact_scalars import on_integers
from program.tool import TOOL, ToolTest, function
from support.memory import peak_bytes

T = "tensor<37xf32>"


def chain(steps):
    """Each step is a line that makes %y from %x."""
    lines = [
        re.sub(r"%([xy])\b", lambda name, i=i: f"%a{i + (name[1] == 'y')}", step)
        for i, step in enumerate(steps)
    ]
    return "\n".join(lines).replace(f"%a{len(lines)} =", "%r =")


class LargePrograms(ToolTest):
    def code_lines(self, text):
        return self.call("explain", self.write("p.mlir", text), "--isa", "avx2", "--emit", "asm").count("\n")

    def long_body(self, steps):
        body = chain(steps).replace("%a", "%v").replace("%r =", "%last =")
        maps = 'indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]'
        region = f"^bb0(%v0: f32):\n{body}\nlinalg.yield %last : f32"
        return function([T], f"%r = linalg.generic {{{maps}}} outs(%a0 : {T}) {{\n{region}\n}} -> {T}", T)

    def test_a_long_body_is_cut_into_kernels_that_it_shares(self):
        short, long = (self.long_body(["%y = math.tanh %x : f32"] * count) for count in (60, 300))
        self.assertLess(self.code_lines(long), 2 * self.code_lines(short))
        x = wanted = np.linspace(-3, 3, 37, dtype=np.float32)
        for _ in range(300):
            wanted = np.tanh(wanted.astype(float))
        np.testing.assert_allclose(self.run_program(long, [x])[0], wanted, rtol=1e-4)

    def test_values_cross_the_cuts_of_a_long_body(self):
        random = np.random.default_rng(1)
        x = np.linspace(-3, 3, 37, dtype=np.float32)
        values, steps = [x.astype(float)], []
        for i in range(90):
            earlier = random.integers(i // 3 + 1) * 3 if i % 3 else 0
            steps += [["%y = math.tanh %x : f32"], [f"%y = arith.addf %x, %a{earlier} : f32"]][i % 3 != 0]
            values.append(values[-1] + values[earlier] if i % 3 else np.tanh(values[-1]))
        text = self.long_body(steps)
        np.testing.assert_allclose(self.run_program(text, [x])[0], values[-1], rtol=1e-4, atol=1e-5)
        self.assertGreater(self.call("explain", "p.mlir").count("in the workspace"), 1)

    def test_a_long_sum_of_functions_keeps_few_buffers(self):
        steps = ["%y = math.tanh %x : f32"]
        for i in range(40):
            steps.append(f"""%c{i} = arith.constant {i}.5 : f32
              %m{i} = arith.mulf %a0, %c{i} : f32
              %t{i} = math.tanh %m{i} : f32
              %y = arith.addf %x, %t{i} : f32""")
        plan = self.call("explain", self.write("p.mlir", self.long_body(steps)))
        self.assertLessEqual(int(re.search(r"workspace: (\d+) bytes", plan)[1]), 2 * 192)

    def test_a_chain_of_table_reads(self):
        table = np.random.default_rng(1).permutation(50)
        body = chain(["%y = tensor.extract %table[%x] : tensor<50xindex>"] * 60).replace("%r =", "%last =")
        region = f"^bb0(%i: index):\n{body}\ntensor.yield %last : index".replace("%a0", "%i").replace(
            "%table", "%a0"
        )
        text = function(
            ["tensor<50xindex>"],
            f"%r = tensor.generate {{\n{region}\n}} : tensor<50xindex>",
            "tensor<50xindex>",
        )
        wanted = np.arange(50)
        for _ in range(60):
            wanted = table[wanted]
        np.testing.assert_array_equal(self.run_program(text, [table])[0], wanted)

    def test_a_table_read_whose_index_is_used_again(self):
        """Halide lost track of the index's bounds, once the body was long enough for it to name the index."""
        mix = "addi x,shrui one,addi x,shrsi seven,xori j,xori x,addi x,shrui one,addi x,shrsi seven,muli x,addi x"
        steps = [
            step.split()
            for step in ("addi found", *f"{mix},shrui one,addi x,shrui one,addi x".split(",")[1:])
        ]
        lines = "\n".join(
            f"%v{i + 1} = arith.{name} %v{i}, %{other} : i32" for i, (name, other) in enumerate(steps)
        )
        column = "tensor<7x1xi32>"
        body = f"""%one = arith.constant 1 : i32
          %seven = arith.constant 7 : i32
          %r = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}}
              outs(%a0 : {column}) {{
          ^bb0(%x: i32):
            %column = linalg.index 1 : index
            %j = arith.index_cast %column : index to i32
            %low = arith.andi %j, %seven : i32
            %at = arith.index_cast %low : i32 to index
            %found = tensor.extract %a1[%at] : tensor<8xi32>
            {lines.replace("%v0", "%x")}
            linalg.yield %v{len(steps)} : i32
          }} -> {column}"""
        given = np.arange(7, dtype=np.int32).reshape(7, 1) * 50
        (got,) = self.run_program(
            function([column, "tensor<8xi32>"], body, column), [given, np.full(8, 900, np.int32)]
        )
        for x, result in zip(given.flat, got.flat, strict=True):
            wanted, values = int(x), {"x": int(x), "one": 1, "seven": 7, "j": 0, "found": 900}
            for name, other in steps:
                wanted = on_integers("i32")[name](wanted, values[other])
            self.assertEqual(result, wanted)

    def test_equal_static_layers_share_a_kernel(self):
        square = "tensor<16x16xf32>"
        weights = np.random.default_rng(1).integers(-1, 2, (12, 16, 16)).astype(np.float32) / 2

        def layers(count):
            lines = [f"%zeros = arith.constant dense<0.0> : {square}"]
            lines += [
                f'%w{i} = arith.constant dense<"0x{w.tobytes().hex()}"> : {square}'
                for i, w in enumerate(weights)
            ]
            layer = (
                f"%y = linalg.matmul ins(%x, %w{{}} : {square}, {square}) outs(%zeros : {square}) -> {square}"
            )
            return function([square], "\n".join([*lines, chain(map(layer.format, range(count)))]), square)

        self.assertLess(self.code_lines(layers(12)), 1.5 * self.code_lines(layers(2)))
        x = np.eye(16, dtype=np.float32)
        np.testing.assert_array_equal(
            self.run_program(layers(12), [x])[0], np.linalg.multi_dot([x, *weights])
        )

    def test_a_call_tree_past_the_limit_is_refused_before_it_is_built(self):
        text = f"func.func private @f0(%x: {T}) -> {T} {{ return %x : {T} }}\n"
        for level in range(1, 40):
            call = f"call @f{level - 1}"
            text += f"""func.func {"private" * (level < 39)} @f{level}(%x: {T}) -> {T} {{
              %y = {call}(%x) : ({T}) -> {T}
              %z = arith.addf %x, %y : {T}
              %r = {call}(%z) : ({T}) -> {T}
              return %r : {T}
            }}\n"""
        self.assertIn("at most 1000000 operations", self.call("opt", self.write("p.mlir", text), status=1))
        small = peak_bytes([TOOL, "opt", self.folder / self.write("q.mlir", "")])
        self.assertLess(peak_bytes([TOOL, "opt", self.folder / "p.mlir"]) - small, 10 << 20)

    def test_a_constant_takes_at_most_four_times_its_size(self):
        def peak(rows, target):
            row, weight, out = f"tensor<4x{rows}xf32>", f"tensor<{rows}x1024xf32>", "tensor<4x1024xf32>"
            body = f"%r = linalg.matmul ins(%a0, %w : {row}, {weight}) outs(%a1 : {out}) -> {out}"
            data = np.arange(rows * 1024, dtype=np.float32).tobytes().hex()
            text = function([row, out], f'%w = arith.constant dense<"0x{data}"> : {weight}\n{body}', out)
            path = self.folder / self.write("p.mlir", text)
            return peak_bytes(
                [TOOL, "compile", path, "-o", self.folder, "--quiet", "--target", target]
            ) - len(text)

        for target in ("x86-64-linux", "wasm-32-wasi", "arm-64-osx"):
            self.assertLess(peak(9 * 1024, target) - peak(1024, target), 4 * (32 << 20))
            self.assertGreater((self.folder / "libp.a").stat().st_size, 4 << 20)


if __name__ == "__main__":
    unittest.main()
