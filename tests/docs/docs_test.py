"""Checks that the manual's reference is current, that its links lead somewhere, and that its samples run."""

import os
import re
import shutil
import sys
import tempfile
import unittest
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote

from package.outside import CHECKOUT, run

PAGES = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md"), *CHECKOUT.glob("examples/*/README.md")]
# What the tutorial's export.py writes, less its metadata. PyTorch is too large to install for the tests.
EXPORTED = CHECKOUT / "tests/docs/stripes.onnx"
LISTING = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def prose_of(page):
    return LISTING.sub("", page.read_text())


def anchors_of(page):
    """As GitHub makes them from the headings."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE):
        anchor = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


class Pages(unittest.TestCase):
    def test_the_reference_is_current(self):
        run(sys.executable, CHECKOUT / "scripts/reference.py", "--check")

    def test_every_relative_link_resolves(self):
        broken = []
        for page in PAGES:
            without_code = re.sub(r"`[^`]*`", "", prose_of(page))
            for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", without_code):
                path, _, anchor = unquote(link).partition("#")
                target = page.parent / path if path else page
                if not target.exists() or (anchor and anchor not in anchors_of(target)):
                    broken.append(f"{page.relative_to(CHECKOUT)}: {link}")
        self.assertFalse(broken, "\n".join(["", *broken]))


class Samples(unittest.TestCase):
    """Follows a page from an empty folder, as a reader who has installed tilewright in ~/.local would.

    A listing that is introduced with "as `NAME`:" is saved as that file. An `sh` listing is run, unless it
    calls make. A `text` listing is what the commands before it print, and `...` in it stands for any lines.
    """

    @classmethod
    def setUpClass(cls):
        cls.home = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run("cmake", "--install", os.environ["TILEWRIGHT_BUILD"], "--prefix", cls.home / ".local")

    def follow(self, name, model=None):
        """`model` names a copy of EXPORTED that the reader already has."""
        page = (CHECKOUT / name).read_text()
        folder = Path(tempfile.mkdtemp(dir=self.home))
        if model:
            shutil.copy(EXPORTED, folder / model)
        # Each listing gets a shell of its own, so it needs the earlier ones' variables again.
        exports, printed, comparisons = "", None, 0
        for listing in LISTING.finditer(page):
            language, text = listing.groups()
            if file := re.search(r"as `([\w.]+)`:\s*\Z", page[: listing.start()]):
                (folder / file[1]).write_text(text)
            elif text == "python3 export.py\n" and not (find_spec("torch") and find_spec("onnxscript")):
                shutil.copy(EXPORTED, folder)
            elif language == "sh" and not text.startswith("make "):
                printed = self.shell(exports + text, folder)
                exports += "".join(re.findall(r"^export .*\n", text, re.MULTILINE))
            elif language == "python" and name == "README.md":
                continue  # tests/python/manual_test.py runs it.
            elif language == "text":
                lines = text.splitlines(keepends=True)
                pattern = "".join(r"(.*\n)*" if line == "...\n" else re.escape(line) for line in lines)
                self.assertTrue(re.fullmatch(pattern, printed), f"{name} shows\n{text}but got\n{printed}")
                comparisons += 1
            else:
                self.assertEqual(language, "sh", f"{name} has a listing that nothing checks:\n{text}")
        self.assertGreater(comparisons, 0)

    def shell(self, commands, folder):
        # This test's own Python has NumPy. The tutorial shows what `explain` prints for two threads.
        path = f"{self.home}/.local/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
        return run(
            "bash",
            "-ec",
            commands,
            cwd=folder,
            HOME=self.home,
            XDG_CACHE_HOME="",
            PATH=path,
            TILEWRIGHT_NUM_THREADS=2,
        )

    def test_the_readme(self):
        self.follow("README.md", model="model.onnx")

    def test_the_tutorial(self):
        self.follow("docs/tutorial.md")

    def test_the_mlir_tutorial(self):
        self.follow("docs/tutorial-mlir.md")

    def test_the_library_page(self):
        self.follow("docs/library.md")

    def test_the_blocks_page(self):
        self.follow("docs/blocks.md")

    def test_the_decoder_page(self):
        self.follow("docs/decoder.md")

    def test_the_c_page(self):
        self.follow("docs/c.md")


if __name__ == "__main__":
    unittest.main()
