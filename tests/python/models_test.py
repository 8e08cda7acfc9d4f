"""Checks compile, its cache, and tune."""

import contextlib
import copy
import gc
import io
import os
import pickle
import signal
import time
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import programs
import tilewright as tw
from hypothesis import given
from hypothesis import strategies as st
from operands import BFLOAT16, Test, ones, operands, small_integers

LAYERS = Path(__file__).parents[1] / "program/layers.mlir"


class Calls(Test):
    def test_a_model_by_position_and_by_name(self):
        model = tw.compile(programs.write_mixed(self.folder / "-mixed é.onnx"))
        self.assertEqual(
            model.inputs,
            (("ids.0", "int64", ("count",)), ("self", "float32", ()), ('by"tes\n', "uint8", (2, None))),
        )
        self.assertEqual([each[:2] for each in model.outputs], [("half", BFLOAT16), ("flags", "bool")])
        ids, data = np.array([3, 0, -1]), np.uint8([[0, 200, 5], [101, 100, 255]])
        want = (np.arange(12).reshape(4, 3)[ids] * 0.5).astype(BFLOAT16), data > 100
        for got in [
            model(ids, 0.5, data),
            model(ids, np.float32(0.5), **{'by"tes\n': np.asfortranarray(data)}),
            copy.deepcopy(model)(**{'by"tes\n': memoryview(data), "self": np.array(0.5, "f4"), "ids.0": ids}),
        ]:
            self.assertIsInstance(got, tuple)
            for array, wanted in zip(got, want, strict=True):
                self.assert_same(array, wanted)

        for kind, message, arguments, named in [
            (TypeError, "'ids.0' is int32 but must be int64", [np.int32([0]), 1, data], {}),
            (TypeError, "is int8 but must be uint8", [ids, 1, data.view("int8")], {}),
            (TypeError, "it was not given 'self'", [ids], {'by"tes\n': data}),
            (TypeError, "'self' was given twice", [ids, 1, data], {"self": 1}),
            (TypeError, "it has no input 'x'; its inputs are 'ids.0', ", [ids, 1, data], {"x": 1}),
            (TypeError, "it was given 4 inputs", [ids, 1, data, data], {}),
            (ValueError, "is 1x3, but must be 2x?", [ids, 1, data[:1]], {}),
            (ValueError, "has rank 0, but must have rank 1", [2, 1, data], {}),
            (ValueError, "gather", [np.array([4]), 1, data], {}),
        ]:
            self.assert_refused(kind, message, model, *arguments, **named)
        self.assert_refused(TypeError, "cannot be pickled", pickle.dumps, model)

    def test_dynamic_shapes_at_any_strides(self):
        weights = small_integers(1, (19, 23), "float32")
        model = tw.compile(programs.write_layer(self.folder / "m.onnx", weights), threads=2, cache=False)
        gc.collect()

        @given(st.integers(0, 50).flatmap(lambda rows: operands((rows, 19), "float32")))
        def check(x):
            self.assert_same(model(x), x @ weights)

        check()
        self.assertFalse((self.folder / "cache").exists())

    def test_a_function_with_weights(self):
        model = tw.compile(LAYERS, function="forward")
        x, w, b = (small_integers(1, shape, "float32") for shape in [(5, 7), (3, 7), (3,)])
        want = np.maximum(x @ w.T + b, 0) @ np.float32([[1, 0], [0, 1], [1, 1]])
        self.assert_same(model(x, w, b=b), want)
        prepared = model.prepare(w, b=b)
        del model
        w[...] = 0
        self.assertEqual(prepared.inputs, (("x", "float32", (None, None)),))
        self.assert_same(prepared(x=x), want)
        self.assert_refused(ValueError, "layers.mlir:", prepared, ones(5, 8))
        self.assert_refused(ValueError, "nothing to prepare", prepared.prepare)

    def test_kernels_that_call_the_c_library(self):
        """SSE2 has no instruction for a fused multiply-add or for rounding."""
        text = """
        func.func @f(%x: tensor<?xf32>, %i: tensor<?xi8>) -> (tensor<?xf32>, tensor<?xi8>) {
          %y = math.fma %x, %x, %x : tensor<?xf32>
          %z = math.floor %y : tensor<?xf32>
          %j = arith.addi %i, %i : tensor<?xi8>
          return %z, %j : tensor<?xf32>, tensor<?xi8>
        }"""
        script = """
            import numpy as np, sys, tilewright as tw
            print(*tw.compile(sys.argv[1])(np.float32([1.5, -0.5]), np.uint8([200])))
        """
        printed = self.python(script, programs.write(self.folder / "f.mlir", text), TILEWRIGHT_ISA="generic")
        self.assertEqual(printed, "[ 3. -1.] [-112]\n")

    def test_code_for_the_widest_vectors_links_on_any_cpu(self):
        path = programs.write_layer(self.folder / "m.onnx", ones(40, 70))
        with mock.patch.object(tw._native, "instruction_set", return_value="avx512_bf16"):
            self.assertEqual(tw.compile(path, dims={"rows": 3}).outputs, (("y", "float32", (3, 70)),))

    def test_a_process_that_ignores_its_children_and_has_no_folder(self):
        script = """
            import os, signal, sys, tilewright as tw
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            os.mkdir("gone"), os.chdir("gone"), os.rmdir("../gone")
            print(len(tw.compile(sys.argv[1]).inputs))
            try:
                tw.compile(sys.argv[1], function="other")
            except ValueError as error:
                print("other" in str(error))
        """
        self.assertEqual(
            self.python(script, programs.write(self.folder / "f.mlir", programs.DOUBLE)), "1\nTrue\n"
        )

    def test_bad_files(self):
        self.assertRaises(FileNotFoundError, tw.compile, self.folder / "missing.onnx")
        self.assert_refused(ValueError, "not a regular file", tw.compile, self.folder)
        self.assert_refused(TypeError, "path is int", tw.compile, 3)
        bad = programs.write(self.folder / "bad.mlir", programs.DOUBLE.replace("addf", "nonsense"))
        self.assert_refused(ValueError, "bad.mlir:3:", tw.compile, bad)
        schedule = programs.write(self.folder / "s.toml", "format = 1\n[[matmul]]\ntile = 3\n")
        self.assert_refused(ValueError, "s.toml:3:", tw.compile, LAYERS, schedule=schedule)
        layer = programs.write_layer(self.folder / "m.onnx", ones(2, 2))
        self.assert_refused(ValueError, "columns", tw.compile, layer, dims={"columns": 1})
        self.assertEqual([path for path in self.folder.glob("cache/*/*/*") if path.suffix != ".lock"], [])


class Cache(Test):
    def compile(self, path, compiles, **options):
        with mock.patch.object(tw._command, "started", wraps=tw._command.started) as started:
            model = tw.compile(path, **options)
        self.assertEqual(started.call_count, compiles)
        return model

    def entries(self):
        return [path for path in self.folder.glob("cache/tilewright/models/*") if not path.suffix]

    def test_an_entry_is_for_contents_and_options(self):
        path = programs.write(self.folder / "f.mlir", programs.DOUBLE)
        self.compile(path, 1)
        self.compile(programs.write(self.folder / "copy/f.mlir", programs.DOUBLE), 0, threads=1)
        times = path.stat().st_atime_ns, path.stat().st_mtime_ns
        os.utime(programs.write(path, programs.DOUBLE.replace("addf", "mulf")), ns=times)
        self.assertEqual(self.compile(path, 1)(np.float32([3])), 9)
        schedule = programs.write(self.folder / "s.toml", "format = 1\n")
        self.compile(path, 1, schedule=schedule)
        self.compile(path, 0, schedule=schedule)
        self.compile(path, 1, schedule=programs.write(schedule, "format = 1\n[[map]]\ntile = [8]\n"))
        self.compile(path, 1, function="double")

    def test_external_data_counts(self):
        saving = {"save_as_external_data": True, "location": "w.data", "size_threshold": 0}
        paths = [programs.write_layer(self.folder / f"{i}/m.onnx", i * ones(2, 2), **saving) for i in (1, 2)]
        self.assertEqual(paths[0].read_bytes(), paths[1].read_bytes())
        for compiles in (1, 0):
            self.assertEqual([self.compile(path, compiles)(ones(1, 2))[0, 0] for path in paths], [2, 4])
        (self.folder / "1/w.data").unlink()
        self.assert_refused(ValueError, "w.data", tw.compile, paths[0])

    def test_a_damaged_entry_is_made_again(self):
        path = programs.write(self.folder / "f.mlir", programs.DOUBLE)
        first = self.compile(path, 1)
        (entry,) = self.entries()
        whole = entry.read_bytes()
        middle = len(whole) // 2
        for damaged in (b"", whole[:-1], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]):
            entry.write_bytes(damaged)
            self.assertEqual(first(np.float32([3])), 6)
            self.assertEqual(self.compile(path, 1)(np.float32([3])), 6)
        self.compile(path, 0)

    def test_processes_compile_a_model_once_between_them(self):
        script = """
            import numpy as np, tilewright as tw
            from unittest import mock
            with mock.patch.object(tw._command, "started", wraps=tw._command.started) as started:
                print(tw.compile("f.mlir")(np.float32([3]))[0], started.call_count)
        """
        programs.write(self.folder / "f.mlir", programs.DOUBLE)
        processes = [self.start_python(script) for _ in range(3)]
        self.assertEqual(sorted(map(self.finish, processes)), ["6.0 0\n", "6.0 0\n", "6.0 1\n"])

    def test_a_cache_that_cannot_be_written_is_no_error(self):
        (self.folder / "cache").write_text("a file")
        self.assertEqual(self.compile(programs.write(self.folder / "f.mlir", programs.DOUBLE), 1)(ones(1)), 2)

    def test_old_entries_make_room(self):
        folder = self.folder / "cache/tilewright/models"
        folder.mkdir(parents=True)
        for name, days, size in [("old", 31, 1), ("large", 2, 6 * 2**30), ("recent", 1, 6 * 2**30)]:
            with open(folder / name, "wb") as file:
                file.truncate(size)
            os.utime(folder / name, (time.time() - days * 86400,) * 2)
        self.compile(programs.write(self.folder / "f.mlir", programs.DOUBLE), 1)
        self.assertEqual(
            [name for name in ("old", "large", "recent") if (folder / name).exists()], ["recent"]
        )


class LongWork(Test):
    def interrupt(self, call, progress):
        """Presses Ctrl-C once there is progress to see. No process may be left."""
        script = f"""
            import os, signal, tilewright as tw
            signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                {call}
            except KeyboardInterrupt:
                print(repr(open(f"/proc/self/task/{{os.getpid()}}/children").read()))
        """
        process = self.start_python(script)
        self.assertRegex(process.stderr.readline(), progress)
        process.send_signal(signal.SIGINT)
        self.assertEqual(self.finish(process), "''\n")

    def test_compile_shows_progress_and_answers_ctrl_c(self):
        programs.write_slow(self.folder / "slow.onnx")
        self.interrupt('tw.compile("slow.onnx")', r"tilewright: compiling slow.onnx \(\d+ s\)")
        self.assertEqual([path.suffix for path in self.folder.glob("cache/*/*/*")], [".lock"])

    def test_tune_shows_progress_and_answers_ctrl_c(self):
        self.interrupt("tw.tune(shapes=[(64, 64, 64)], budget=3000)", r"\w")
        self.assertFalse((self.folder / "tuned.toml").exists())

    def test_a_tuned_schedule_compiles(self):
        weights, x = small_integers(1, (16, 16), "float32"), small_integers(2, (4, 16), "float32")
        path = programs.write_layer(self.folder / "m.onnx", weights)
        with contextlib.redirect_stderr(io.StringIO()) as shown:
            schedule = tw.tune(path, self.folder / "s.toml", inputs=[x], budget=1, keys=["block"], threads=1)
        self.assertIn("s.toml", shown.getvalue())
        self.assert_same(tw.compile(path, schedule=schedule)(x), x @ weights)

    def test_tune_refuses_bad_input(self):
        options = {"output": self.folder / "s.toml", "progress": False}
        self.assert_refused(ValueError, "exactly one of", tw.tune, **options)
        self.assertRaises(FileNotFoundError, tw.tune, self.folder / "missing.onnx", **options)
        self.assert_refused(ValueError, "must be (m, n, k)", tw.tune, shapes=[(1, 2)], **options)
        shapes = [(1, 2, 3), {"m": 1, "n": 1, "k": 1, "types": "f33"}]
        self.assert_refused(ValueError, "f33", tw.tune, shapes=shapes, **options)


if __name__ == "__main__":
    unittest.main()
