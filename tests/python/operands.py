"""What the tests of the Python package share: operands in awkward memory, and a folder to work in."""

import ctypes
import mmap
import os
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
LIBC = ctypes.CDLL(None, use_errno=True)

# TILEWRIGHT_TEST_EXAMPLES=N tries that many cases, and other ones in each run.
EXAMPLES = os.environ.get("TILEWRIGHT_TEST_EXAMPLES")
settings.register_profile(
    "tilewright",
    max_examples=int(EXAMPLES or 100),
    derandomize=EXAMPLES is None,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("tilewright")
os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = (STORAGE := tempfile.TemporaryDirectory()).name


def guarded(count, dtype, at_end):
    """A vector that starts just after a page that may not be touched, or ends just before one."""
    size = count * np.dtype(dtype).itemsize
    inside = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * mmap.PAGESIZE), np.uint8)
    for guard in (memory, memory[-mmap.PAGESIZE :]):
        assert LIBC.mprotect(ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE + (inside - size if at_end else 0)
    return memory[start : start + size].view(dtype)


@st.composite
def placed(draw, values):
    """The same values, beside a guard page, with the dimensions in any order, reversed or spaced out."""
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1, -3])) for _ in values.shape]
    order = draw(st.just(range(values.ndim)) | st.permutations(range(values.ndim)))
    room = [max((extent - 1) * abs(step) + 1, 0) for extent, step in zip(values.shape, steps, strict=True)]
    memory = guarded(int(np.prod(room)), values.dtype, draw(st.booleans()))
    whole = memory.reshape([room[d] for d in order]).transpose(np.argsort(order))
    view = whole[(*(slice(None, None, step) for step in steps), ...)]
    view[...] = values
    return view


def small_integers(seed, shape, dtype, most=3):
    """Their sums of products are exact in f32."""
    least = 0 if np.dtype(dtype).kind in "ub" else -most
    return np.asarray(np.random.default_rng(seed).integers(least, most, shape, endpoint=True)).astype(dtype)


def operands(shape, dtype):
    return st.integers(0, 2**16).flatmap(lambda seed: placed(small_integers(seed, shape, dtype)))


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


class Test(unittest.TestCase):
    """Each test has a folder, which also has the cache of compiled models."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        environment = mock.patch.dict(os.environ, XDG_CACHE_HOME=str(self.folder / "cache"))
        environment.start()
        self.addCleanup(environment.stop)

    def assert_same(self, got, want):
        self.assertEqual((type(got), got.dtype, got.shape), (np.ndarray, want.dtype, want.shape))
        if want.dtype == BFLOAT16:
            got, want = got.astype("float32"), want.astype("float32")
        np.testing.assert_array_equal(got, want)

    def assert_refused(self, kind, message, function, /, *arguments, **named):
        with self.assertRaises(kind) as caught:
            function(*arguments, **named)
        self.assertIn(message, str(caught.exception))

    def start_python(self, script, *arguments, **variables):
        command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(command, cwd=self.folder, env=os.environ | variables, text=True, **pipes)
        self.addCleanup(process.kill)
        return process

    def finish(self, process):
        """Returns what it printed."""
        output, errors = process.communicate(timeout=300)
        self.assertEqual(process.returncode, 0, errors)
        return output

    def python(self, script, *arguments, **variables):
        return self.finish(self.start_python(script, *arguments, **variables))
