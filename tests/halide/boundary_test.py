"""Only generators/halide uses the part of Halide that changes between releases."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "generators/halide"
SOURCES = {
    path: path.read_text()
    for top in ("generators", "runtime", "tests", "bench", "examples")
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".h", ".cpp")
}


def users(pattern):
    """The sources that match, with one entry for each match."""
    return [path for path, text in SOURCES.items() for _ in re.finditer(pattern, text)]


class BoundaryTest(unittest.TestCase):
    def test_no_other_folder_reaches_the_ir(self):
        # The namespace, our own way in, and the ways in that `auto` would hide.
        for pattern in (r"\b[I]nternal\b", r'"halide/ir\.h"', r"\bir::", r"\.functions\(\)"):
            with self.subTest(pattern):
                self.assertTrue(users(pattern))
                self.assertEqual([path for path in users(pattern) if FOLDER not in path.parents], [])

    def test_what_the_next_halide_changes_is_used_once(self):
        for pattern in (
            r"\bFor::make\(",
            r"\bLoad::make\(",
            r"\bStore::make\(",
            r"::CodeGen_Posix\b",
            r"(\.|->)mutate\(",
        ):
            with self.subTest(pattern):
                self.assertEqual([path.relative_to(FOLDER).stem for path in users(pattern)], ["ir"])


if __name__ == "__main__":
    unittest.main()
