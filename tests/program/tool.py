"""Runs the tilewright command on programs and arrays that a test makes."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from package.outside import CHECKOUT

BUILD = Path(os.environ["TILEWRIGHT_BUILD"])
TOOL = BUILD / "bin/tilewright"
# Compiles C, and links it with the runtime.
LINK = ["cc", f"-I{CHECKOUT}/runtime/include", BUILD / "lib/libtilewright.a", "-pthread"]
MLIR_OPT = Path("/usr/lib/llvm-22/bin/mlir-opt")


def function(arguments, body, result):
    """Of arguments %a0, %a1 and so on, which have these types. It returns %r."""
    listed = ", ".join(f"%a{i}: {each}" for i, each in enumerate(arguments))
    return f"func.func @f({listed}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


class ToolTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, content):
        """Takes text, bytes or an array, and returns the name."""
        if isinstance(content, str | bytes):
            (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            np.save(self.folder / name, content)
        return name

    def call(self, *words, status=0, program=TOOL, before=None, wants_stderr=False, **variables):
        """Returns stdout or, if the command is to fail, stderr."""
        done = subprocess.run(
            [program, *map(str, words)],
            cwd=self.folder,
            env=os.environ | variables,
            preexec_fn=before,
            capture_output=True,
            text=True,
            errors="replace",
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr if status or wants_stderr else done.stdout

    def run_program(self, text, inputs, results=1, flags=(), status=0, **variables):
        """Returns the results, or the message of a run that is to fail."""
        names = [self.write(f"in{i}.npy", array) for i, array in enumerate(inputs)]
        outputs = [self.folder / f"out{i}.npy" for i in range(results)]
        for path in outputs:
            path.unlink(missing_ok=True)
        words = ["run", self.write("p.mlir", text), *names, *flags, *(f"--output={path}" for path in outputs)]
        message = self.call(*words, status=status, **variables)
        if status:
            self.assertEqual([path for path in outputs if path.exists()], [])
            return message
        return [np.load(path) for path in outputs]

    def instruction_sets(self):
        return self.call("info").split("the CPU has ")[1].split(")")[0].split(", ")
