"""Installs the build, moves the result, and uses it as someone without the checkout or Halide would."""

import json
import os
import re
import tempfile
import unittest
from pathlib import Path

from package.outside import CHECKOUT, App, StepFailed, multiply_with_pkg_config, run

BUILD = Path(os.environ["TILEWRIGHT_BUILD"])


def declared_in_c(include):
    """The functions and variables that the C headers leave to the library. The others have `#pragma once`."""
    headers = [path for path in include.glob("*/*.h") if "#pragma once" not in path.read_text()]
    included = [f"--include={header}" for header in headers]
    tree = run(
        "clang", "-fsyntax-only", "-Xclang", "-ast-dump=json", "-I", include, *included, "-xc", os.devnull
    )
    return {
        node["name"]
        for node in json.loads(tree)["inner"]
        if node["kind"] in ("FunctionDecl", "VarDecl") and node.get("storageClass") != "static"
    }


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run("cmake", "--install", BUILD, "--prefix", root / "first")
        cls.prefix = (root / "first").rename(root / "moved here")

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_has_the_promised_files(self):
        libraries = [
            "libtilewright.a",
            "libtilewright_c.so.0",
            "libtilewright_cblas.so",
            "libtilewright_cblas.a",
            "pkgconfig/tilewright.pc",
        ]
        for name in [
            "bin/tilewright",
            "include/tilewright/tilewright.h",
            *(f"lib/{each}" for each in libraries),
        ]:
            self.assertTrue((self.prefix / name).is_file(), name)

    def test_build_files_and_headers_name_no_checkout_and_no_halide(self):
        for pattern in ("lib/cmake/*/*", "lib/pkgconfig/*", "include/*/*"):
            for file in self.prefix.glob(pattern):
                forbidden = f"{re.escape(str(CHECKOUT))}/|{re.escape(str(BUILD))}/|Halide(::|\\w*\\.h)"
                self.assertNotRegex(file.read_text(), forbidden, file)

    def test_the_command_brings_its_own_libraries(self):
        command = self.prefix / "bin/tilewright"
        brought = re.findall(r"lib(?:Halide|fmt)\S* => (.*)", run("ldd", command))
        self.assertTrue(brought and all(path.startswith(str(self.prefix)) for path in brought), brought)
        self.assertIn("threads: 3\n", run(command, "info", TILEWRIGHT_NUM_THREADS=3))

    def test_the_command_prints_its_prefix_even_through_a_link(self):
        (self.folder / "link").symlink_to(self.prefix / "bin/tilewright")
        self.assertEqual(run(self.folder / "link", "--prefix"), f"{self.prefix.resolve()}\n")

    def test_the_shared_library_exports_the_c_headers_and_the_parts_of_programs(self):
        link = (CHECKOUT / "runtime/src/contract/link.h").read_text()
        parts = set(re.findall(r'"(tilewright_part_\w+)"', link))
        exported = run("nm", "-D", "-j", "--defined-only", self.prefix / "lib/libtilewright_c.so").split()
        self.assertEqual(set(exported), declared_in_c(self.prefix / "include") | parts)

    def test_the_shared_library_has_a_versioned_name_and_needs_only_the_c_library(self):
        library = self.prefix / "lib/libtilewright_c.so"
        dynamic = run("readelf", "--dynamic", library)
        self.assertEqual(re.findall(r"SONAME.*\[(.*)\]", dynamic), ["libtilewright_c.so.0"])
        self.assertLessEqual(set(re.findall(r"NEEDED.*\[(\w+)", dynamic)), {"libc", "libm", "libpthread"})
        self.assertNotRegex(run("readelf", "--relocs", "--wide", library), "tilewright_")

    def test_the_static_libraries_hide_their_functions(self):
        archives = [self.prefix / f"lib/libtilewright{name}.a" for name in ("", "_weights")]
        hidden = re.findall(r"GLOBAL HIDDEN +\d+ (\w+)", run("readelf", "--syms", "--wide", *archives))
        self.assertEqual(declared_in_c(self.prefix / "include") - set(hidden), set())

    def test_find_package_gives_right_results_on_each_instruction_set(self):
        app = App(self.folder, CMAKE_PREFIX_PATH=self.prefix)
        app.build()
        self.assertNotIn("Halide", run("ldd", app.folder / "check_target"))
        info = run(self.prefix / "bin/tilewright", "info")
        for isa in re.search(r"the CPU has (.*)\)", info)[1].split(", "):
            app.test(TILEWRIGHT_ISA=isa, EXPECTED_ISA=isa)

    def test_a_build_for_no_target_passes_over_this_package(self):
        with self.assertRaisesRegex(StepFailed, "version: [0-9.]+ for x86-64-linux"):
            App(
                self.folder,
                CMAKE_PREFIX_PATH=self.prefix,
                CMAKE_SYSTEM_NAME="Linux",
                CMAKE_SYSTEM_PROCESSOR="mips",
            )

    def test_a_cross_build_asks_for_its_runtime_with_its_own_compiler(self):
        with self.assertRaisesRegex(StepFailed, r"c\+\+'.*it does not compile for arm-64-linux"):
            App(
                self.folder,
                CMAKE_PREFIX_PATH=self.prefix,
                CMAKE_SYSTEM_NAME="Linux",
                CMAKE_SYSTEM_PROCESSOR="aarch64",
            )

    def test_an_optional_search_goes_on_if_there_is_no_runtime(self):
        """The project has only C, so the compiler that fails is the one that a toolchain file would name."""
        (self.folder / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.25)
            project(optional C)
            find_package(tilewright QUIET)
            if(NOT tilewright_FOUND AND NOT TARGET tilewright::cli)
              message(STATUS "went on")
            endif()""")
        settings = [
            "SYSTEM_NAME=Linux",
            "SYSTEM_PROCESSOR=aarch64",
            "CXX_COMPILER=my c++",
            f"PREFIX_PATH={self.prefix}",
        ]
        printed = run(
            "cmake", "-B", "b", "-G", "Ninja", *(f"-DCMAKE_{each}" for each in settings), cwd=self.folder
        )
        self.assertIn("cannot build the library with ''my c++''", printed)
        self.assertIn("went on", printed)

    def test_pkg_config_serves_a_c_compiler(self):
        multiply_with_pkg_config(self.prefix, self.folder)
        self.assertNotIn("libtilewright", run("readelf", "--dynamic", self.folder / "multiply"))


class Options(unittest.TestCase):
    def test_a_wrong_name_is_refused_with_the_right_ones(self):
        for setting, message in [
            ("TILEWRIGHT_ISAS=sse2,neon", "has 'neon'.* are: sse2, avx2, avx512, avx512_vnni, avx512_bf16"),
            ("TILEWRIGHT_ISAS=avx512_vnni", "only adds to avx512"),
            ("TILEWRIGHT_TYPES=f8", "has 'f8'.* are: f32, f64, f16, bf16, i8"),
            ("CMAKE_SYSTEM_NAME=FreeBSD", "x86-64-linux, arm-64-linux, riscv-64-linux, wasm-32-wasi"),
        ]:
            with tempfile.TemporaryDirectory() as folder, self.assertRaises(StepFailed) as refusal:
                run("cmake", "-S", CHECKOUT, "-B", folder, "-G", "Ninja", f"-D{setting}")
            self.assertRegex(" ".join(str(refusal.exception).split()), message)

    def test_a_relative_library_folder_stays_under_the_prefix(self):
        with tempfile.TemporaryDirectory() as folder:
            settings = ["-DCMAKE_INSTALL_LIBDIR=lib64", "-DTILEWRIGHT_BUILD_TESTS=OFF"]
            run("cmake", "-S", CHECKOUT, "-B", "build", "-G", "Ninja", *settings, cwd=folder)
            scripts = "".join(path.read_text() for path in Path(folder).rglob("cmake_install.cmake"))
        places = set(re.findall(r'INSTALL DESTINATION "([^"]*)"', scripts))
        self.assertIn("${CMAKE_INSTALL_PREFIX}/lib64", places)
        self.assertEqual([place for place in places if not place.startswith("${CMAKE_INSTALL_PREFIX}/")], [])


if __name__ == "__main__":
    unittest.main()
