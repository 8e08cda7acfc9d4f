"""Checks how the package lives in a process: its imports, the GIL, threads, fork and exit."""

import ast
import doctest
import inspect
import sys
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import programs
import tilewright as tw
from operands import Test, ones, small_integers

# What a script starts with, to make a call that is worth several threads.
LARGE = "import os, numpy as np, tilewright as tw; x = np.ones((400, 400), 'f4')\n"


class Imports(Test):
    def test_it_loads_neither_halide_nor_a_framework(self):
        script = """
            import sys, numpy
            before = set(sys.modules)
            import tilewright as tw
            print([name for name in ("torch", "ml_dtypes", "subprocess") if name in sys.modules.keys() - before])
            tw.compile(sys.argv[1])
            print("Halide" in open("/proc/self/maps").read())
        """
        self.assertEqual(
            self.python(script, programs.write(self.folder / "f.mlir", programs.DOUBLE)), "[]\nFalse\n"
        )

    @unittest.skipUnless(getattr(find_spec("halide"), "origin", None), "Halide's package is not installed")
    def test_it_works_beside_halide_in_either_order(self):
        script = """
            import importlib, sys, numpy as np
            for name in sys.argv[1:]:
                importlib.import_module(name)
            import halide as hl, tilewright as tw
            print(tw.compile("f.mlir", cache=False)(np.float32([3])))
            f, x = hl.Func(), hl.Var()
            f[x] = x * x
            print(np.asarray(f.realize([3])))
            try:
                hl.Func().realize([1])
            except hl.HalideError:
                print("refused")
        """
        programs.write(self.folder / "f.mlir", programs.DOUBLE)
        for order in (["halide", "tilewright"], ["tilewright", "halide"]):
            self.assertEqual(self.python(script, *order), "[6.]\n[0 1 4]\nrefused\n")

    def test_the_stubs_have_what_the_module_has(self):
        def declared(body):
            nodes = [getattr(node, "target", node) for node in body]
            return {getattr(node, "name", None) or getattr(node, "id", "_"): node for node in nodes}

        def compare(item, body):
            stubs = {name: node for name, node in declared(body).items() if not name.startswith("_")}
            self.assertEqual(set(stubs), {name for name in vars(item) if not name.startswith("_")})
            for name, node in stubs.items():
                if isinstance(node, ast.ClassDef):
                    compare(getattr(item, name), node.body)

        compare(tw._native, ast.parse((tw.prefix() / "_native.pyi").read_text()).body)

    def test_everything_public_has_a_docstring(self):
        for name in tw.__all__:
            item = getattr(tw, name)
            own = vars(item).items() if inspect.isclass(item) else []
            for each in [item, *(value for key, value in own if not key.startswith("_"))]:
                self.assertTrue(each.__doc__, f"{name}: {each}")
        self.assertEqual(doctest.testmod(tw), (0, 3))


class Threads(Test):
    def test_calls_release_the_gil(self):
        """With so long an interval, another thread runs only while this one has given up the GIL."""
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        x = ones(512, 512)
        model = tw.compile(programs.write_layer(self.folder / "m.onnx", x))
        out = np.empty_like(x)
        for call in [
            lambda: tw.matmul(x, x, out=out),
            lambda: tw.pack_rhs(x, "q4_0"),
            lambda: tw.transpose(x, out=out),
            lambda: model(x),
        ]:
            gate, seen = threading.Lock(), []
            gate.acquire()
            other = threading.Thread(target=lambda gate, seen: seen.append(gate.acquire()), args=(gate, seen))
            other.start()
            gate.release()
            self.assertTrue(any((call(), seen)[1] for _ in range(5000)))
            other.join()

    def test_many_threads_at_once(self):
        weights = small_integers(0, (96, 200), "float32")
        packed, path = tw.pack_rhs(weights), programs.write_layer(self.folder / "m.onnx", weights)

        def work(seed):
            x = small_integers(seed, (10 * seed, 96), "float32")
            model = tw.compile(path)
            want = x @ weights
            for _ in range(10):
                for got in (tw.matmul(x, weights), tw.matmul(x, packed, threads=3), model(x)):
                    self.assert_same(got, want)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(16)))

    def test_calls_work_after_a_fork_in_the_middle_of_others(self):
        script = """if True:
            import threading, warnings
            warnings.simplefilter("ignore")
            model, is_done = tw.compile("f.mlir"), False
            def multiply():
                while not is_done:
                    tw.matmul(x, x, threads=2)
            busy = threading.Thread(target=multiply)
            busy.start()
            for _ in range(5):
                if (child := os.fork()) == 0:
                    is_right = (tw.matmul(x, x, threads=2) == 400).all() and model(x[0])[0] == 2
                    os._exit(0 if is_right and tw.compile("f.mlir")(x[0])[0] == 2 else 1)
                print(os.waitpid(child, 0)[1], end="", flush=True)
            is_done = True
        """
        programs.write(self.folder / "f.mlir", programs.DOUBLE)
        self.assertEqual(self.python(LARGE + script), "00000")

    def test_python_may_exit_while_daemon_threads_are_in_calls(self):
        script = """if True:
            import threading
            started = threading.Barrier(4)
            def multiply(size):
                started.wait()
                while True:
                    tw.matmul(x[:size], x)
            for size in (1, 10, 400):
                threading.Thread(target=multiply, args=[size], daemon=True).start()
            started.wait()
            print(tw.matmul(x, x)[0, 0])
        """
        self.assertEqual(self.python(LARGE + script), "400.0\n")

    def test_threadpoolctl_sees_and_limits_the_threads(self):
        script = """if True:
            import threadpoolctl
            before = len(os.listdir("/proc/self/task"))
            def report():
                tw.matmul(x, x)
                (ours,) = threadpoolctl.ThreadpoolController().select(user_api="tilewright").info()
                print(ours["num_threads"], 1 + len(os.listdir("/proc/self/task")) - before, end=", ")
            with threadpoolctl.threadpool_limits(1):
                report()
            with threadpoolctl.threadpool_limits(2, user_api="tilewright"):
                report()
            report()
        """
        self.assertEqual(self.python(LARGE + script, TILEWRIGHT_NUM_THREADS="3"), "1 1, 2 2, 3 3, ")


if __name__ == "__main__":
    unittest.main()
