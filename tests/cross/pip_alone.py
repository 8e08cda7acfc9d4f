"""What a user can do whose only compiler is the one that `pip install ziglang` gets."""

import sys
from pathlib import Path

from cross import apps, models
from package.outside import StepFailed, run

# The tests' own environment has Python, zig, CMake and Ninja.
PATH = Path(sys.executable).parent
PROJECT = """cmake_minimum_required(VERSION 3.31)
project(app LANGUAGES C)
find_package(tilewright REQUIRED)
tilewright_add_library(model PROGRAM model.onnx)
add_executable(app app.c)
target_link_libraries(app PRIVATE model)
"""


def check_cmake(site):
    folder = models.write_sources(site, "zig")
    (folder / "CMakeLists.txt").write_text(PROJECT)
    toolchain = site.tool / f"share/tilewright/toolchains/{site.label}.cmake"
    options = ["-G", "Ninja", "--toolchain", toolchain, f"-DCMAKE_PREFIX_PATH={site.tool}"]
    run("cmake", "-B", "build", *options, cwd=folder, PATH=PATH)
    if "ziglang" not in (folder / "build/CMakeFiles/rules.ninja").read_text():
        raise StepFailed(f"CMake found a compiler other than zig for {site.label}")
    run("cmake", "--build", "build", cwd=folder, PATH=PATH)
    site.run_on_each_cpu(folder / "build/app")
    site.report(f"a compiled transformer {site.outcome} with CMake and zig alone")


def check_tune(site):
    """zig takes longer than this budget to build the runtime, so that must not count against it."""
    apps.check_tune(site, "tune with zig", budget=60, PATH=PATH)
