"""Tests an installed tilewright for each target, on each of its emulated CPUs.

PYTHONPATH=tests python -m cross [--quick] [TARGET...]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from cross import apps, browser, inner_loops, models, pip_alone, sizes, systems
from cross.targets import JOBS, NATIVE, TARGETS, Site, report
from package.outside import CHECKOUT, StepFailed, run

# Its libraries come from find_package, which must run `tilewright library` by itself.
BY_CMAKE = "riscv-64-linux"
# It is not a target, but the layer for macOS on the build machine.
POSIX = "posix"


def build(preset, target):
    run("cmake", "--preset", preset, cwd=CHECKOUT)
    run("cmake", "--build", "--preset", preset, "--parallel", JOBS, "--target", target, cwd=CHECKOUT)
    return CHECKOUT / ("build" if preset == "release" else f"build-{preset}")


def install_from_archives(folder):
    build_folder = build("release", "tilewright_products")
    folder.mkdir()
    run("cpack", "-B", folder, "-D", "CPACK_COMPONENTS_ALL=runtime;tool", cwd=build_folder)
    shutil.rmtree(folder / "_CPack_Packages")
    for archive in folder.glob("*.tar.gz"):
        run("tar", "-xf", archive, "--strip-components=1", cwd=folder)
    return folder


def start_checks(label, tool, folder, quick, pool):
    """Makes a target's libraries. The checks of them mostly keep one core busy, so they go on in `pool` while the
    next target's are made. Returns their futures."""
    target = TARGETS[label]
    isas = ["--isa", target.quick_isas] if quick and target.quick_isas else []
    site = Site(label, tool, tool if label == NATIVE else folder / "runtime", folder, isas)
    app = None
    if label == BY_CMAKE:
        app = apps.cmake_app(site)
        site.prefix = app.folder / f"tilewright-{label}"
    elif label != NATIVE:
        compiler = ["--cxx", target.cxx] if target.cxx else []
        run(site.command, "library", "--target", target.name, "-o", site.prefix, *isas, *compiler)
    site.report("has its libraries")

    if label in systems.CHECKS:
        checks = [partial(systems.CHECKS[label], quick=quick)]
        # zig takes minutes to build the C++ library for an app.
        checks += [apps.check_apps] if label == "x86-64-windows" or not quick else []
        checks += [apps.check_scalars] if label == "x86-64-windows" and not quick else []
    else:
        checks = [read_inner_loops, partial(apps.check_apps, app=app), models.check_model]
        checks += (
            [] if label == NATIVE else [apps.check_scalars, apps.check_byte_products]
        )  # as `make test` has
        checks += [apps.check_tune] if label == "arm-64-linux" or not quick else []
    checks += [models.check_model_with_weights_file] if label == "x86-64-windows" or not quick else []
    if label == "wasm-32-wasi":
        checks += [browser.check_loader, browser.check_page, browser.check_relaxed_simd]
        checks += [lambda site: apps.check_scalars(site, "--relaxed-simd")]
    if not quick and label not in (NATIVE, "x86-64-musl"):
        checks += [pip_alone.check_cmake]
    if not quick and label in (NATIVE, "riscv-64-linux"):  # zig builds its C++ library for each
        checks += [pip_alone.check_tune]
    checks += [] if quick else [sizes.print_added_sizes]
    return [pool.submit(check, site) for check in checks]


def read_inner_loops(site):
    if inner_loops.main(str(site.prefix / "lib/libtilewright.a")) != 0:
        raise StepFailed(f"an inner loop is not as it should be on {site.label}")


def run_runtime_tests(label):
    """These are built in the checkout, so they also test CMake's cross build."""
    build(label, "all")
    for cpu, isa in ({"this CPU": None} if label == POSIX else TARGETS[label].cpus).items():
        variables = {"QEMU_CPU": cpu} | ({"QEMU_RUNS_AVX2": "1"} if isa == "avx2" else {})
        run("ctest", "--preset", label, "--parallel", JOBS, "--no-tests=error", cwd=CHECKOUT, **variables)
        report(f"{label}: the runtime's tests passed on {cpu}")


def run_all(labels, quick, scratch):
    with ThreadPoolExecutor(JOBS) as pool:
        tool = install_from_archives(scratch / "tool")
        report("the command: built and unpacked")
        # One target's failure should not hide another's.
        checks, failures = [], []
        for label in labels:
            try:
                checks += start_checks(label, tool, Path(tempfile.mkdtemp(dir=scratch)), quick, pool)
            except StepFailed as failure:
                failures.append(failure)
        if NATIVE in labels:
            apps.check_fetch_content(Path(tempfile.mkdtemp(dir=scratch)), quick)
        failures += [check.exception() for check in checks if check.exception()]
        if failures:
            raise StepFailed(
                "\n\n".join("".join(traceback.format_exception(each, limit=-2)) for each in failures)
            )
    if not quick:
        for label in [*labels, *([POSIX] if "arm-64-osx" in labels else [])]:
            run_runtime_tests(label)


def main():
    parser = argparse.ArgumentParser(prog="cross", description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="run only apps, not the runtime's tests")
    parser.add_argument(
        "targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(TARGETS)}; all by default"
    )
    options = parser.parse_args()
    for label in options.targets:
        if label not in TARGETS:
            parser.error(f"unknown target '{label}'; the targets are {', '.join(TARGETS)}")
    labels = options.targets or list(TARGETS)

    # What zig and the command compile is kept between runs, but not in the user's own folders.
    os.environ["XDG_CACHE_HOME"] = str(CHECKOUT / "build/cache")
    with tempfile.TemporaryDirectory() as scratch:
        if "x86-64-windows" not in labels:
            return run_all(labels, options.quick, Path(scratch))
        os.environ |= {
            "WINEPREFIX": f"{scratch}/wine",
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml=",
        }
        # Wine's own processes would keep the first program's output open, so they are started apart and stay.
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        Path(scratch, "wine").mkdir()
        subprocess.run(
            ["wineserver", "--persistent"], env=os.environ | {"LC_ALL": "C.UTF-8"}, check=True, **quiet
        )
        try:
            subprocess.run(["wineboot", "--init"], check=True, **quiet)
            run_all(labels, options.quick, Path(scratch))
        finally:
            subprocess.run(["wineserver", "--kill"], **quiet)


if __name__ == "__main__":
    try:
        main()
    except StepFailed as failure:
        sys.exit(f"error: {failure}")
