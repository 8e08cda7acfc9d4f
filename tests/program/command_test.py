"""The tilewright command on programs, as a user meets it: files, errors, limits, and what it compiles."""

import io
import os
import re
import resource
import shutil
import unittest
from pathlib import Path

import numpy as np
from program.tool import BUILD, LINK, MLIR_OPT, ToolTest, function

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]

MATMUL = """\
func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %sums = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %sums : tensor<?x?xf32>
}
"""
A, B, C = (np.arange(m * n, dtype=np.float32).reshape(m, n) for m, n in ((3, 5), (5, 4), (3, 4)))


def identity(written_type):
    return f"func.func @f(%x: {written_type}) -> {written_type} {{ return %x : {written_type} }}"


def saved(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, **options)
    return file.getvalue()


class Files(ToolTest):
    def test_npy_files_work_as_numpy_writes_them(self):
        array = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
        variants = [np.asfortranarray(array), array.astype(">i4"), np.asfortranarray(array.astype(">u4"))]
        for variant in [*variants, saved(array, version=(2, 0)), saved(array, version=(3, 0))]:
            np.testing.assert_array_equal(
                self.run_program(identity("tensor<2x?x4xi32>"), [variant])[0], array, strict=True
            )
        for written_type, value in (
            ("index", np.array(-5)),
            ("i1", np.array(True)),
            ("tensor<0x3xf16>", np.zeros((0, 3), np.float16)),
        ):
            np.testing.assert_array_equal(
                self.run_program(identity(written_type), [value])[0], value, strict=True
            )
        brain = np.array([0x7F81, 0x8000], "<u2")
        for variant in (brain, brain.view("V2")):
            self.assertEqual(
                self.run_program(identity("tensor<2xbf16>"), [variant])[0].tobytes(), brain.tobytes()
            )

    def test_a_program_may_come_on_standard_input(self):
        def piped(text):
            path = self.folder / self.write("piped.mlir", text)
            return lambda: os.dup2(os.open(path, os.O_RDONLY), 0)

        self.assertIn("linalg.matmul", self.call("opt", "-", "--isa", "SSE2", before=piped(MATMUL)))
        self.assertRegex(self.call("opt", "-", before=piped("\n)"), status=1), "^<stdin>:2:1: error")
        text = identity("tensor<2xf32>")
        self.assertIn("needs --name", self.call("compile", "-", "-o", "out", before=piped(text), status=2))
        self.call("compile", "-", "-o", "out", "--name", "net", "--isa", "SSE2,Avx2", before=piped(text))
        self.assertTrue((self.folder / "out/libnet.a").exists())

    def test_a_wrong_npy_file_is_named_with_the_cause(self):
        for content, cause in [
            (saved(A)[:-1], "it has 59 bytes of data, but its shape needs 60"),
            (saved(A)[:40], "the file ends inside its header"),
            (b"1,2,3\n4,5,6\n7,8,9\n", "this is not a .npy file"),
            (A.astype(np.complex64), 'the element type "<c8" is not supported'),
            (A.astype(np.float64), "it holds 3x5 float64, but %x is tensor<3x5xf32>"),
            (A.T, "it holds 5x3 float32, but %x is tensor<3x5xf32>"),
        ]:
            self.assertEqual(
                self.run_program(identity("tensor<3x5xf32>"), [content], status=1),
                f"in0.npy: error: {cause}\n",
            )

    def test_a_program_may_be_saved_in_any_way(self):
        clean = self.call("opt", self.write("p.mlir", MATMUL))
        for text in (
            "\ufeff" + MATMUL.replace("\n", "\r\n"),
            MATMUL.replace("\n", "\r"),
            "\n// é\n" + MATMUL.replace("  ", "\t").rstrip(),
        ):
            self.assertEqual(self.call("opt", self.write("p.mlir", text)), clean)
        self.assertIn("UTF-16", self.call("opt", self.write("p.mlir", MATMUL.encode("utf-16")), status=1))

    def test_a_full_disk_leaves_no_output_and_spoils_no_old_one(self):
        def small_disk():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        text = "func.func @f(%x: f32, %y: tensor<999xf32>) -> (f32, tensor<999xf32>) { return %x, %y : f32, tensor<999xf32> }"
        inputs = [
            self.write("p.mlir", text),
            self.write("x.npy", np.float32(1)),
            self.write("y.npy", np.ones(999, np.float32)),
        ]
        self.write("old.npy", "old")
        self.assertIn(
            "cannot write",
            self.call("run", *inputs, "-o", "old.npy", "-o", "new.npy", status=1, before=small_disk),
        )
        self.assertIn(
            "No space left", self.call("run", *inputs, "-o", "old.npy", "-o", "/dev/full", status=1)
        )
        self.assertEqual((self.folder / "old.npy").read_text(), "old")
        (self.folder / "libp.a").symlink_to("/dev/full")
        self.assertIn("No space left", self.call("compile", "p.mlir", "-o", ".", status=1))
        self.assertEqual(
            sorted(path.name for path in self.folder.iterdir()), sorted([*inputs, "old.npy", "libp.a"])
        )

    def test_a_tensor_too_large_for_memory_is_refused(self):
        text = """func.func @f(%n: index) -> tensor<?x?xf32> {
          %e = tensor.empty(%n, %n) : tensor<?x?xf32>
          return %e : tensor<?x?xf32>
        }"""
        for size in (2**24, 2**32, 2**62):
            self.assertIn("too large for", self.run_program(text, [np.int64(size)], status=1))


class Errors(ToolTest):
    def test_show_the_line_with_a_caret(self):
        message = self.call("opt", self.write("p.mlir", MATMUL.replace("%a, %b", "%a, %d")), status=1)
        self.assertEqual(
            message.splitlines()[0::2], ["p.mlir:2:33: error: %d is not defined", " " * 32 + "^"]
        )
        self.assertIn("ins(%a, %d", message.splitlines()[1])
        message = self.run_program(MATMUL, [A, A, C], status=1)
        self.assertEqual(
            message.splitlines()[0::2],
            ["p.mlir:2:11: error: linalg.matmul: lhs is 3x5 but rhs is 3x5", " " * 10 + "^"],
        )

    def test_bad_usage_exits_with_2(self):
        self.write("p.mlir", MATMUL)
        for words in (
            ["run"],
            ["compile", "p.mlir"],
            ["explain", "p.mlir", "--emit", "x"],
            ["compile", "p.mlir", "-o", ".", "--target", "z80"],
        ):
            self.call(*words, status=2)
        self.assertIn(
            "has 3 arguments, but the command names 1 input file", self.run_program(MATMUL, [A], status=1)
        )

    def test_a_number_of_threads_that_is_no_number_gets_a_warning(self):
        for text, is_bad in (
            ("", False),
            ("3", False),
            (" 3 ", False),
            ("four", True),
            ("2x", True),
            ("-1", True),
        ):
            message = self.call("info", wants_stderr=True, TILEWRIGHT_NUM_THREADS=text)
            self.assertEqual(f'warning: TILEWRIGHT_NUM_THREADS is "{text}"' in message, is_bad, text)

    def test_a_missing_function_is_met_with_those_that_exist(self):
        self.write("p.mlir", "func.func @f() { return }\nfunc.func @g() { return }")
        self.assertIn("The file has @f, @g", self.call("opt", "p.mlir", "--function", "h", status=1))

    def test_what_is_not_supported_is_named(self):
        for body, cause in [
            ("scf.for %i = %n to %n step %n {}", "the operation 'scf.for' is not supported"),
            ("%e = tensor.empty() : memref<4xf32>", "the type 'memref' is not supported"),
            ("call @f(%n) : (index) -> ()", "recursion is not supported"),
            (f"%e = tensor.empty() : tensor<{'1x' * 17}f32>", "rank may be at most 16"),
            (f"%m = affine.apply affine_map<(d) -> ({'(' * 99}d{')' * 99})>(%n)", "nested at most 64 deep"),
        ]:
            text = f"func.func @f(%n: index) {{\n{body}\nreturn\n}}"
            self.assertRegex(
                self.call("opt", self.write("p.mlir", text), status=1), f"^p.mlir:2:[0-9]+: error: .*{cause}"
            )

    def test_a_fold_hides_no_error(self):
        text = """func.func @f(%x: tensor<4xi32>, %low: index, %high: index) -> tensor<4xi32> {
          %zero = arith.constant 0 : i32
          %same = tensor.pad %x low[%low] high[%high] {
          ^bb0(%i: index):
            tensor.yield %zero : i32
          } : tensor<4xi32> to tensor<4xi32>
          %ones = arith.divsi %same, %x : tensor<4xi32>
          %none = arith.constant dense<0> : tensor<4xi32>
          %r = arith.muli %ones, %none : tensor<4xi32>
          return %r : tensor<4xi32>
        }"""
        x = np.arange(4, dtype=np.int32)
        self.assertIn("negative", self.run_program(text, [x + 1, np.int64(-1), np.int64(1)], status=1))
        self.assertIn(
            "p.mlir:7:19: error: division by zero",
            self.run_program(text, [x, np.int64(0), np.int64(0)], status=1),
        )

    def test_an_assertion_on_a_computed_value_gives_its_own_text(self):
        text = """func.func @f(%x: tensor<2xf32>, %i: index) -> f32 {
          %roots = math.sqrt %x : tensor<2xf32>
          %root = tensor.extract %roots[%i] : tensor<2xf32>
          %is_number = arith.cmpf ord, %root, %root : f32
          cf.assert %is_number, "100%s {} */"
          return %root : f32
        }"""
        x = np.array([9, -1], np.float32)
        self.assertEqual(self.run_program(text, [x, np.int64(0)])[0], 3)
        self.assertIn("p.mlir:5:11: error: 100%s {} */\n", self.run_program(text, [x, np.int64(1)], status=1))
        self.assertIn("out of bounds", self.run_program(text, [x, np.int64(2)], status=1))

    def test_a_long_file_name_cuts_no_message_short(self):
        reason = "why " * 50 + "not"
        name = "p" * 240 + ".mlir"
        self.write(name, f'func.func @f(%ok: i1) {{\n  cf.assert %ok, "{reason}"\n  return\n}}')
        message = self.call("run", name, self.write("ok.npy", np.bool_(False)), status=1)
        self.assertIn(f"{name}:2:3: error: {reason}\n", message)

    def test_a_wrong_rule_is_refused_at_its_line(self):
        program = MATMUL.replace(
            "  return %sums", "  %twice = arith.addf %sums, %sums : tensor<?x?xf32>\n  return %twice"
        )
        for rule, cause in [
            ('[[matmul]]\ntile = [2, 3, 0]\nlhs = { pack = "tile" }', "no static bound"),
            ('[[map]]\ntile = [2, 0]\nout = { pack = "tile" }', "no static bound"),
            ('[[matmul]]\nwhen = { name = "sum" }', 'no operation named "sum"'),
            ('[[map]]\ntile = [2]\nwhen = { name = "%twice" }', "has 1 sizes, but .* has 2 loops"),
            ("[[map]]\ntile = [2, 99999]", "65536"),
            ("[[matmul]]\nwhen = { m = [8, 1] }", "8 is more than 1"),
            ('[[matmul]]\nwhen = { isa = "avx" }', "They are .*avx2"),
            ('[[map]]\ntile = [9999, 9999]\nins = { pack = "tile" }', "at most 16777216 elements"),
        ]:
            schedule = self.write("s.toml", f"format = 1\n{rule}\n")
            message = self.call("explain", self.write("p.mlir", program), "--schedule", schedule, status=1)
            self.assertRegex(message, f"^s.toml:3:[0-9]+: error: .*{cause}")


class Plans(ToolTest):
    NETWORK = CHECKOUT / "examples/network/network.mlir"

    def test_a_network_is_two_fused_steps_on_weights_that_were_packed_once(self):
        plan = self.call("explain", self.NETWORK, "--schedule", self.NETWORK.with_name("schedule.toml"))
        prepare, run = plan.split("steps as the weights are prepared:")[1].split("\nsteps:")
        self.assertIn("pack 32x10 of %w2 into 1x32x1x16 of prepared %w2", prepare)
        self.assertEqual(
            [line.split()[1] for line in run.splitlines() if line[2:3].isdigit()], ["matmul", "matmul"]
        )
        self.assertIn("%hidden is fused", run)
        self.assertNotIn("pack the", run)
        self.assertEqual(run.count("schedule.toml:4"), 1)

    def test_a_copy_is_shown_in_the_loop_that_makes_it(self):
        rule = 'format = 1\n[[matmul]]\ntile = [2, 4, 1]\nblock = [6, 8, 5]\norder = "KMNmn"\nlhs = { pack = "block" }\nrhs = { pack = "block" }'
        lines = [
            line.strip()
            for line in self.call(
                "explain", self.write("p.mlir", MATMUL), "--schedule", self.write("s.toml", rule)
            ).splitlines()
        ]
        at = lines.index("for each block of 6 along m:")
        wanted = [
            "pack the lhs into a buffer of 3x5x2x1 (MKmk)",
            "for each block of 8 along n:",
            "pack the rhs into a buffer of 2x5x1x4 (NKkn)",
        ]
        self.assertEqual(lines[at + 1 : at + 4], wanted)

    def test_buffers_that_are_never_alive_together_share_the_workspace(self):
        pad = "%x{1} = tensor.pad %x{0} nofold low[0] high[0] {{\n^bb0(%i: index):\ntensor.yield %v : i8\n}} : tensor<640xi8> to tensor<640xi8>\n"
        pads = "".join(pad.format(i, i + 1) for i in range(50))
        text = f"func.func @f(%x0: tensor<640xi8>, %v: i8) -> tensor<640xi8> {{\n{pads}return %x50 : tensor<640xi8>\n}}"
        self.assertIn("workspace: 1280 bytes", self.call("explain", self.write("p.mlir", text)))

    def test_the_final_unpack_is_fused_and_the_users_tiles_are_kept(self):
        text = """!out = tensor<4x2x8x16xf32>
        func.func @f(%a: tensor<4x9x8x2xf32>, %b: tensor<2x9x16x2xf32>, %c: !out, %d: tensor<30x20xf32>) -> tensor<30x20xf32> {
          %s = linalg.mmt4d ins(%a, %b : tensor<4x9x8x2xf32>, tensor<2x9x16x2xf32>) outs(%c : !out) -> !out
          %r = linalg.unpack %s inner_dims_pos = [0, 1] inner_tiles = [8, 16] into %d : !out -> tensor<30x20xf32>
          return %r : tensor<30x20xf32>
        }"""
        plan = self.call("explain", self.write("p.mlir", text))
        self.assertIn("the unpack at 4:16 is fused", plan)
        self.assertIn("workspace: 0 bytes", plan)

    def test_an_epilogue_in_registers_keeps_nan(self):
        text = MATMUL.replace("?x?", "4x4").replace(
            "  return %sums",
            "  %zeros = arith.constant dense<0.0> : tensor<4x4xf32>\n  %r = arith.maximumf %sums, %zeros : tensor<4x4xf32>\n  return %r",
        )
        a = np.diag(np.array([1, -1, np.inf, 2], np.float32))
        with np.errstate(invalid="ignore"):
            wanted = np.maximum((a[:, :, None] * np.eye(4)).sum(axis=1), 0)
        for isa in self.instruction_sets():
            np.testing.assert_array_equal(
                self.run_program(
                    text, [a, np.eye(4, dtype=np.float32), np.zeros_like(a)], TILEWRIGHT_ISA=isa
                )[0],
                wanted,
            )

    def test_emit_gives_each_listing_of_the_kernels(self):
        self.write("p.mlir", MATMUL.replace("?x?", "8x8"))
        for listing, text in (("stmt", "func "), ("llvm", "<8 x float>"), ("asm", "vfmadd")):
            self.assertIn(text, self.call("explain", "p.mlir", "--isa", "avx2", "--emit", listing))
        self.assertIn("fmla", self.call("explain", "p.mlir", "--target", "arm-64-linux", "--emit", "asm"))

    @unittest.skipUnless(MLIR_OPT.exists(), "needs mlir-opt")
    def test_the_generic_syntax_means_the_same(self):
        generic = self.call(
            self.NETWORK, "--mlir-print-op-generic", "--mlir-print-debuginfo", program=MLIR_OPT
        )
        inputs = [
            np.arange(np.prod(shape), dtype=np.float32).reshape(shape) % 5 - 2
            for shape in ((3, 64), (64, 32), (32,), (32, 10), (10,))
        ]
        x, w1, b1, w2, b2 = inputs
        np.testing.assert_array_equal(
            self.run_program(generic, inputs)[0], np.maximum(x @ w1 + b1, 0) @ w2 + b2
        )


class Libraries(ToolTest):
    def link(self, source, *libraries):
        flags = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I."]
        self.call(
            *flags, self.write("main.c", source), *libraries, *LINK[1:], "-lm", "-o", "app", program="cc"
        )
        return self.folder / "app"

    def test_two_models_link_from_c_with_only_what_they_use(self):
        text = """func.func @forward(%a.b: tensor<2xi16>, %a_b: i16, %int: i16) -> tensor<3xi16> {
          %r = tensor.pad %a.b low[LOW] high[HIGH] {
          ^bb0(%i: index):
            tensor.yield %a_b : i16
          } : tensor<2xi16> to tensor<3xi16>
          return %r : tensor<3xi16>
        }"""
        self.call(
            "compile", self.write("left.mlir", text.replace("LOW", "1").replace("HIGH", "0")), "-o", "."
        )
        self.call(
            "compile", self.write("2 right.mlir", text.replace("LOW", "0").replace("HIGH", "1")), "-o", "."
        )
        source = r"""
        #include <stdio.h>
        #include "2 right.h"
        #include "left.h"
        int main(void) {
          int16_t x[] = {1, 2}, a[3], b[3];
          if (left_forward(x, 7, 0, a, NULL).code || program_2_right_forward(x, 8, 0, b, NULL).code) return 1;
          return printf("%d%d%d %d%d%d", a[0], a[1], a[2], b[0], b[1], b[2]) < 0;
        }"""
        app = self.link(source, "libleft.a", "lib2 right.a")
        self.assertEqual(self.call(program=app), "712 128")
        self.assertNotRegex(self.call(app, program="nm"), "halide_|PieceWalker|tilewright_move_4")

    def compile_number(self, library, name, number):
        text = function([], f"%r = arith.constant dense<{number}> : tensor<1xi32>", "tensor<1xi32>")
        self.call(
            "compile", self.write("p.mlir", text.replace("@f", f'@"{name}"')), "--name", library, "-o", "."
        )
        return re.search(r"(?m)^int (\w+)_program\(", (self.folder / f"{library}.h").read_text())[1]

    def test_libraries_with_different_names_never_run_each_other(self):
        pairs = [("\u6a21\u578b", "f"), ("\u7f51\u7edc", "f"), ("a-b", "f"), ("a_b", "f"), ("a", "b_f")]
        for number, (library, name) in enumerate(pairs):
            prefix = self.compile_number(library, name, number)
            caller = f"int get{number}(void) {{ int32_t x = -1; {prefix}(&x, NULL); return x; }}"
            self.write(f"get{number}.c", f'#include "{library}.h"\n{caller}\n')
        numbers = range(len(pairs))
        source = "".join(f"int get{i}(void);\n" for i in numbers)
        source += f"int main(void) {{ return {' || '.join(f'get{i}() != {i}' for i in numbers)}; }}\n"
        self.call(
            program=self.link(source, *(f"get{i}.c" for i in numbers), *(f"lib{each}.a" for each, _ in pairs))
        )

    def test_a_shorter_name_gives_way_to_a_true_one(self):
        self.compile_number("caf\u00e9", "f", 1)
        self.compile_number("caf__", "f", 2)
        for names, wanted in ((["caf\u00e9"], 1), (["caf\u00e9", "caf__"], 2), (["caf__", "caf\u00e9"], 2)):
            source = "".join(f'#include "{name}.h"\n' for name in names)
            source += f"int main(void) {{ int32_t x = 0; caf___f(&x, NULL); return x != {wanted}; }}\n"
            self.call(program=self.link(source, "libcaf\u00e9.a", "libcaf__.a"))

    def test_names_that_join_into_a_reserved_word_get_a_prefix(self):
        words = [
            "static_assert",
            "thread_local",
            "size_t",
            "co_await",
            "INT8_MAX",
            "tilewright_status",
            "tilewright_program",
        ]
        for word in words:
            self.assertEqual(self.compile_number(*word.split("_"), 1), f"program_{word}")
            header = f"{word.split('_')[0]}.h"
            for language in (["-xc", "-std=c2x"], ["-xc++", "-std=c++20"]):
                self.call(*language, "-fsyntax-only", LINK[1], header, program="cc")

    def test_a_large_constant_is_packed_once_for_all_instruction_sets(self):
        weights = (np.arange(1024 * 1024) % 7).astype(np.float32).reshape(1024, 1024)
        text = f"""!row = tensor<1x1024xf32>
        func.func @f(%x: !row) -> !row {{
          %w = arith.constant dense_resource<w> : tensor<1024x1024xf32>
          %y = linalg.matmul ins(%x, %w : !row, tensor<1024x1024xf32>) outs(%x : !row) -> !row
          return %y : !row
        }}
        {{-# dialect_resources: {{ builtin: {{ w: "0x04000000{weights.tobytes().hex()}" }} }} #-}}"""
        self.call("compile", self.write("big.mlir", text), "-o", ".")
        self.assertLess((self.folder / "libbig.a").stat().st_size, 1.05 * weights.nbytes)
        defined = self.call("--defined-only", "--extern-only", "libbig.a", program="nm")
        self.assertNotRegex(defined, " [A-Z] (?!big_f_)")
        source = r"""
        #include <stdio.h>
        #include "big.h"
        static float x[1024] = {0, 1, 2}, y[1024];
        int main(void) { return big_f(x, y, NULL).code || printf("%g", y[1000]) < 0; }"""
        app = self.link(source, "libbig.a")
        for isa in self.instruction_sets():
            self.assertEqual(
                float(self.call(program=app, TILEWRIGHT_ISA=isa)), weights[1, 1000] + 2 * weights[2, 1000]
            )

    def test_the_installed_package_rebuilds_when_the_program_or_the_schedule_changes(self):
        self.call("--install", BUILD, "--prefix", "prefix", program="cmake")
        source = Path(shutil.copytree(CHECKOUT / "examples/network", self.folder / "my app"))
        lists = source / "CMakeLists.txt"
        lists.write_text(lists.read_text().replace("schedule.toml)", "schedule.toml ISAS sse2)"))
        self.call(
            "-S",
            source,
            "-B",
            "out",
            "-G",
            "Ninja",
            f"-DCMAKE_PREFIX_PATH={self.folder / 'prefix'}",
            program="cmake",
        )

        def build():
            return "Compiling network" in self.call("--build", "out", program="cmake")

        self.assertEqual([build(), build()], [True, False])
        (source / "schedule.toml").write_text("format = 1\n")
        self.assertTrue(build())
        self.assertIn("of which 0 differ", self.call(program=self.folder / "out/network_app"))
        (source / "network.mlir").write_text(
            (source / "network.mlir").read_text().replace("maximumf", "minimumf")
        )
        self.assertTrue(build())
        self.call(program=self.folder / "out/network_app", status=1)


if __name__ == "__main__":
    unittest.main()
