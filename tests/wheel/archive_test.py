"""Checks the wheel that `make wheel` left in dist/, and the source archive, without installing them."""

import re
import sys
import tarfile
import tempfile
import unittest
import zipfile
from pathlib import Path

from package.outside import CHECKOUT, StepFailed, run


class Wheel(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        (cls.path,) = (CHECKOUT / "dist").glob("*.whl")
        cls.archive = cls.enterClassContext(zipfile.ZipFile(cls.path))

    def test_one_manylinux_wheel_serves_every_python(self):
        header = (CHECKOUT / "runtime/include/tilewright/version.h").read_text()
        version = re.search('TILEWRIGHT_VERSION "(.*)"', header)[1]
        self.assertRegex(self.path.name, rf"^tilewright-{version}-cp310-abi3-manylinux_2_\d+_x86_64\.whl$")

    def test_is_under_100_mb(self):
        self.assertLess(self.path.stat().st_size, 100e6)

    def test_holds_one_copy_of_each_bundled_library(self):
        for library in ("libHalide.so", "libfmt.so"):
            self.assertEqual(len([name for name in self.archive.namelist() if library in name]), 1, library)

    def test_build_files_name_no_checkout(self):
        for name in self.archive.namelist():
            if name.endswith((".cmake", ".pc", ".toml")):
                self.assertNotIn(f"{CHECKOUT}/", self.archive.read(name).decode(), name)


class Source(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def build(self, *options):
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", self.folder, *options, CHECKOUT)

    def test_the_archive_holds_every_source(self):
        self.build("--sdist")
        (path,) = self.folder.glob("*.tar.gz")
        with tarfile.open(path) as archive:
            held = {name.partition("/")[2] for name in archive.getnames()}
        tracked = set(run("git", "ls-files", "-z", cwd=CHECKOUT).split("\0")[:-1])
        self.assertEqual(tracked - held, set())
        self.assertLess(path.stat().st_size, 10e6)

    def test_a_failed_build_says_how_to_install_what_it_needs(self):
        with self.assertRaises(StepFailed) as failure:
            self.build("--wheel", "-Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_fmt=ON")
        advised = re.search("apt-get install (.*)", str(failure.exception))[1].split()
        needed = re.search(r'\[build\]="(.*)"', (CHECKOUT / "scripts/setup.sh").read_text())[1].split()
        self.assertEqual(set(needed) - set(advised), {"ca-certificates", "libgtest-dev", "libgmock-dev"})


if __name__ == "__main__":
    unittest.main()
