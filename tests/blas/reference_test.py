"""Runs programs that were linked to another BLAS, with libtilewright_cblas.so preloaded."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LIBRARY = Path(os.environ["TILEWRIGHT_BUILD"]) / "lib/libtilewright_cblas.so"
BLAS = Path(os.environ["BLAS_FOLDER"])
LAPACK = Path(os.environ["LAPACK_FOLDER"]) / "liblapack.so.3"

FACTORIZE = """
import ctypes, sys
import numpy as np

lapack, routine, dtype = ctypes.CDLL(sys.argv[1]), sys.argv[2], np.dtype(sys.argv[3])
pointer = lambda array: array.ctypes.data_as(ctypes.c_void_p)
for m, n in [(301, 301), (257, 130), (97, 403)]:
    a = np.random.default_rng(m).uniform(-1, 1, (m, n)).astype(dtype)
    lu, pivots, info = np.array(a, order="F"), np.zeros(min(m, n), np.int32), np.ones(1, np.int32)
    lapack[routine](pointer(np.int32([m])), pointer(np.int32([n])), pointer(lu), pointer(np.int32([m])),
                    pointer(pivots), pointer(info))
    for row, pivot in enumerate(pivots):
        a[[row, pivot - 1]] = a[[pivot - 1, row]]
    lower = np.tril(lu, -1)[:, :len(pivots)].astype(float) + np.eye(m, len(pivots))
    error = abs(np.einsum("ik,kj", lower, np.triu(lu)[:len(pivots)]) - a).max()
    assert info[0] == 0 and error < 4 * max(m, n) * np.finfo(dtype).eps, (m, n, info, error)
"""

MULTIPLY = """
import ctypes, sys

a, b, c = (ctypes.c_float(value) for value in (2, 3, -1))
ctypes.CDLL(None).cblas_sgemm(101, 111, 111, 1, 1, 1, ctypes.c_float(1), ctypes.byref(a), int(sys.argv[1]),
                              ctypes.byref(b), 1, ctypes.c_float(0), ctypes.byref(c), 1)
print(c.value)
"""


class Preloaded(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_preloaded(self, command, symbol=None, text="", **variables):
        """Fails unless the program took `symbol` from our library."""
        variables |= {"LD_PRELOAD": str(LIBRARY), "LD_LIBRARY_PATH": str(BLAS)}
        variables |= {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": str(self.folder / "bindings")}
        done = subprocess.run(
            command, input=text, env=os.environ | variables, cwd=self.folder, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        logs = list(self.folder.glob("bindings.*"))
        bindings = "".join(log.read_text() for log in logs)
        for log in logs:
            log.unlink()
        if symbol:
            self.assertTrue(f"{LIBRARY} [0]: normal symbol `{symbol}'" in bindings, f"{symbol} was not ours")
        return done

    def check_tester(self, program, settings, symbol, passes):
        """With the tester's own settings, and then with sizes that cross our tiles."""
        only_gemm = re.sub(r"(?im)^(?!\w+gemm)(\w+ +)T ", r"\1F ", (BLAS / settings).read_text())
        larger = re.sub(r"(?m)^(\d ){6}( +VALUES OF N)", r"0 1 7 16 33 65\2", only_gemm)
        self.assertNotEqual(larger, only_gemm)
        for text in (only_gemm, larger):
            report = self.run_preloaded([BLAS / program], symbol, text).stdout
            report += "".join(summary.read_text() for summary in self.folder.glob("*.out"))
            self.assertNotRegex(report, r"\*\*\*|FAIL|SUSPECT")
            self.assertIn("PASSED THE TESTS OF ERROR-EXITS", report)
            self.assertEqual(len(re.findall(r"PASSED THE .*COMPUTATIONAL TESTS", report)), passes, report)

    def test_fortran_sgemm(self):
        self.check_tester("xblat3s", "sblat3.in", "sgemm_", 1)

    def test_fortran_dgemm(self):
        self.check_tester("xblat3d", "dblat3.in", "dgemm_", 1)

    def test_cblas_sgemm(self):
        self.check_tester("xscblat3", "sin3", "cblas_sgemm", 2)

    def test_cblas_dgemm(self):
        self.check_tester("xdcblat3", "din3", "cblas_dgemm", 2)

    def test_lapack_factorizes(self):
        for letter, dtype in (("s", "float32"), ("d", "float64")):
            self.run_preloaded(
                [sys.executable, "-c", FACTORIZE, LAPACK, f"{letter}getrf_", dtype], f"{letter}gemm_"
            )

    def test_a_program_without_xerbla_gets_a_message(self):
        done = self.run_preloaded([sys.executable, "-c", MULTIPLY, "0"])
        self.assertEqual(done.stdout, "-1.0\n")
        self.assertEqual(done.stderr, "tilewright: SGEMM was not run, because LDA has an illegal value\n")

    def test_a_bad_cap_is_reported_and_passed_over(self):
        done = self.run_preloaded([sys.executable, "-c", MULTIPLY, "1"], TILEWRIGHT_ISA="neon")
        self.assertEqual(done.stdout, "6.0\n")
        self.assertIn('TILEWRIGHT_ISA is "neon" but must be one of', done.stderr)

    def test_exports_nothing_else(self):
        listing = subprocess.check_output(["nm", "-D", "--defined-only", "-j", LIBRARY], text=True)
        self.assertEqual(set(listing.split()), {"cblas_sgemm", "cblas_dgemm", "sgemm_", "dgemm_"})


if __name__ == "__main__":
    unittest.main()
