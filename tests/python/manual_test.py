"""Runs the Python examples of the manual and of the README."""

import contextlib
import doctest
import io
import os
import re
import shutil
import unittest
from importlib.util import find_spec
from pathlib import Path

import tilewright as tw
from operands import Test

CHECKOUT = Path(__file__).resolve().parents[2]


def listings(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (CHECKOUT / page).read_text())


class Manual(Test):
    def test_the_python_page(self):
        shutil.copy(CHECKOUT / "tests/docs/stripes.onnx", self.folder)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        os.environ["PATH"] = f"{tw.prefix() / 'bin'}:{os.environ['PATH']}"
        usable = [
            text for text in listings("docs/python.md", "pycon") if find_spec("torch") or "torch" not in text
        ]
        session = doctest.DocTestParser().get_doctest("\n".join(usable), {}, "python.md", None, 0)
        failed, attempted = doctest.DocTestRunner().run(session)
        self.assertEqual(failed, 0)
        self.assertGreater(attempted, 30)

    def test_the_readme(self):
        """Its last comment is what it prints."""
        (text,) = listings("README.md", "python")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(text, {})
        self.assertEqual(printed.getvalue(), text.rpartition("# ")[2])


if __name__ == "__main__":
    unittest.main()
