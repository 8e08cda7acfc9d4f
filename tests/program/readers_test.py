"""Only a reader's own folder, and the front door that chooses a reader, know a file format."""

import re
import unittest
from pathlib import Path

PROGRAM = Path(__file__).resolve().parents[2] / "generators/program"


class Readers(unittest.TestCase):
    def test_the_compiler_includes_nothing_of_the_mlir_reader(self):
        users = {
            path.relative_to(PROGRAM).parts[0]
            for path in [*PROGRAM.rglob("*.h"), *PROGRAM.rglob("*.cpp")]
            if re.search(r'#include "[^"]*\bmlir/', path.read_text())
        }
        self.assertEqual(users, {"mlir", "program.cpp"})


if __name__ == "__main__":
    unittest.main()
