"""Builds, packages and tests tilewright for each target, on each of its emulated CPUs.

PYTHONPATH=tests python -m cross [--quick] [TARGET...]
"""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from cross import byte_products, inner_loops
from package.outside import CHECKOUT, App, StepFailed, multiply_with_pkg_config, run
from program import scalar_cases

NATIVE = "x86-64-linux"
JOBS = os.environ.get("JOBS", len(os.sched_getaffinity(0)))


@dataclass
class Target:
    c_compiler: str
    emulator: str
    # Each value of QEMU_CPU, and the instruction set that the runtime must choose on it.
    cpus: dict[str, str]


# The agnostic options make qemu spoil the lanes that RVV leaves undefined, as hardware may.
RVV = "rv64,v=true,vext_spec=v1.0,rvv_ta_all_1s=true,rvv_ma_all_1s=true"
# qemu 7.2 has no named core with i8mm. Pointer authentication would only slow it down.
I8MM = "max,sve=off,sme=off,pauth=off"
TARGETS = {
    NATIVE: Target("cc", "qemu-x86_64", {"Nehalem": "sse2", "Haswell": "avx2"}),
    "arm-64-linux": Target(
        "aarch64-linux-gnu-gcc",
        "qemu-aarch64 -L /usr/aarch64-linux-gnu",
        {"cortex-a53": "neon", "neoverse-n1": "neon_dotprod", I8MM: "neon_i8mm"},
    ),
    "riscv-64-linux": Target(
        "riscv64-linux-gnu-gcc",
        "qemu-riscv64 -L /usr/riscv64-linux-gnu",
        {"rv64": "generic", f"{RVV},vlen=128": "rvv", f"{RVV},vlen=512": "rvv"},
    ),
    "wasm-32-wasi": Target(
        "clang-22 --target=wasm32-wasi -Wno-deprecated",
        f"node --no-warnings {CHECKOUT}/cmake/toolchains/run-wasi.mjs",
        {"node": "simd128"},
    ),
}

# CPUs that only the app is run on.
ODD_CPUS = {
    NATIVE: {
        "Haswell,-xsave": "sse2",  # the OS does not save the registers
        "Haswell,-fma": "sse2",
        "Dhyana": "avx2",  # Hygon
        "Haswell,vendor=CentaurHauls": "avx2",  # Zhaoxin, under both of its names
        "Haswell,vendor=  Shanghai  ": "avx2",
    }
}


def report(text, started=time.monotonic()):  # noqa: B008
    print(f"[{time.monotonic() - started:4.0f} s] {text}", flush=True)


def build(preset, target):
    run("cmake", "--preset", preset, cwd=CHECKOUT)
    run("cmake", "--build", "--preset", preset, "--parallel", JOBS, "--target", target, cwd=CHECKOUT)
    return CHECKOUT / ("build" if preset == "release" else f"build-{preset}")


def unpacked_archive(build_folder, component, folder):
    folder.mkdir()
    run("cpack", "-B", folder, "-D", f"CPACK_COMPONENTS_ALL={component}", cwd=build_folder)
    (archive,) = folder.glob("*.tar.gz")
    shutil.rmtree(folder / "_CPack_Packages")
    run("tar", "-xf", archive, "--strip-components=1", cwd=folder)
    return folder


def print_added_sizes(target, prefix, folder):
    """What each entry point adds to a stripped static program, and how much of that is each instruction set's."""
    program = folder / "sized"

    def link(names, *options):
        if "wasm" in target.c_compiler:
            kept = [f"-Wl,--export={name}" for name in names]
        else:
            kept = ["-Wl,-z,max-page-size=4096", *(f"-Wl,--require-defined={name}" for name in names)]
        inputs = [folder / "empty.c", prefix / "lib/libtilewright.a", "-lpthread", "-lm"]
        run(
            *target.c_compiler.split(),
            "-static",
            "-Wl,--gc-sections",
            *options,
            *kept,
            *inputs,
            "-o",
            program,
        )
        return program.stat().st_size

    (folder / "empty.c").write_text('#include <stdio.h>\nint main(int n, char** v) { printf("%d", n); }\n')
    empty = link([], "-s")
    for name in ["pack_x32", *(f"matmul_{kind}" for kind in ("f32", "f64", "f16", "bf16", "i8"))]:
        added = link([f"tilewright_{name}"], "-s") - empty
        link([f"tilewright_{name}"])
        shares = Counter()
        listing = run("llvm-nm-22", "--print-size", "--radix=d", program)
        for size, isa in re.findall(rf"(?m)(\d+) [tT] tilewright_\w+?_({inner_loops.ISA})$", listing):
            shares[isa] += int(size)
        parts = ", ".join(f"{isa} {size / 1000:.0f}" for isa, size in sorted(shares.items()))
        print(f"tilewright_{name} adds {added / 1000:.0f} KB to an app, with kernels of: {parts}")


def check_tune(name, tool, folder):
    """Tunes through the emulator. Its timings mean nothing, but every candidate's result is checked."""
    cpu, isa = list(TARGETS[name].cpus.items())[-1]
    (folder / "shapes.csv").write_text("op,m,n,k,tile\nmatmul,9,20,11\npack,40,30,,4x4\n")
    options = [
        "--target",
        name,
        "--runner",
        TARGETS[name].emulator,
        "--keys",
        "unroll,order",
        "--budget",
        600,
    ]
    run(
        tool / "bin/tilewright",
        "tune",
        "--shapes",
        "shapes.csv",
        "-o",
        "s.toml",
        *options,
        cwd=folder,
        QEMU_CPU=cpu,
        XDG_CACHE_HOME=folder,
    )
    records = [json.loads(line) for line in (folder / "s.jsonl").read_text().splitlines()]
    if {(each["isa"], each["failure"]) for each in records} != {(isa, "")} or len(records) < 6:
        raise StepFailed(f"tune did not measure as it should on {name}: {records}")
    report(f"{name}: tune checked and timed {len(records)} candidates with {isa}")


def link_command(name, prefix):
    compiler, *options = TARGETS[name].c_compiler.split()
    link = [compiler, *options, f"-I{prefix}/include", prefix / "lib/libtilewright.a", "-lpthread"]
    return [*link, "-Wl,-z,stack-size=1048576"] if "wasm" in name else link


def check_byte_products(name, tool, prefix, folder):
    target = TARGETS[name]
    products = byte_products.Products()
    library = products.build(
        folder / "bytes", tool / "bin/tilewright", link_command(name, prefix), ["--target", name]
    )
    emulator = target.emulator.split(maxsplit=2)
    faults = [f"{cpu}: {fault}" for cpu in target.cpus for fault in products.faults(emulator, QEMU_CPU=cpu)]
    if "neon_i8mm" in target.cpus.values():
        listing = run("llvm-objdump-22", "--disassemble", library)
        for kind in ("direct", "matmul"):
            if not re.search(rf"_neon_i8mm_{kind}_\w+>:\n(.+\n)*?.*smmla", listing):
                faults.append(f"no {kind} kernel of the program has smmla")
    if faults:
        raise StepFailed("\n".join([f"on {name}:", *faults]))
    report(f"{name}: a program's int8 products are right on each CPU")


def check_scalars(name, tool, prefix, folder):
    """Every scalar operation, against exact arithmetic."""
    target = TARGETS[name]
    link = link_command(name, prefix)

    def faults_of(element):
        cases = scalar_cases.Cases(element)
        cases.build(folder / element, tool / "bin/tilewright", link, ["--target", name])
        emulator = target.emulator.split(maxsplit=2)
        return [f"{cpu}: {fault}" for cpu in target.cpus for fault in cases.faults(emulator, QEMU_CPU=cpu)]

    with ThreadPoolExecutor(int(JOBS)) as pool:
        faults = sum(pool.map(faults_of, scalar_cases.BITS), [])
    if faults:
        raise StepFailed("\n".join([f"on {name}:", *faults]))
    report(f"{name}: every scalar operation is right on each CPU")


def check_apps(name, tool, prefix, folder):
    target = TARGETS[name]
    multiply_with_pkg_config(prefix, folder, target.c_compiler.split(), target.emulator.split(maxsplit=2))
    toolchain = tool / f"share/tilewright/toolchains/{name}.cmake"
    app = App(folder, CMAKE_TOOLCHAIN_FILE=toolchain, CMAKE_PREFIX_PATH=f"{prefix};{tool}")
    app.build()
    for cpu, isa in (target.cpus | ODD_CPUS.get(name, {})).items():
        app.test(QEMU_CPU=cpu, EXPECTED_ISA=isa)
        report(f"{name}: the archive's app passed with {isa} on {cpu}")


def start_checks(name, tool, folder, quick, pool):
    """Builds a target and reads its code. The checks that run it mostly keep one core busy, so they go on in
    `pool` while the next target is built. Returns their futures."""
    build_folder = CHECKOUT / "build" if quick and name == NATIVE else build(name, "tilewright_products")
    report(f"{name}: built")
    if inner_loops.main(str(build_folder / "lib/libtilewright.a")) != 0:
        raise StepFailed("an inner loop is not as it should be")
    prefix = unpacked_archive(build_folder, "runtime", folder / "runtime")
    print_added_sizes(TARGETS[name], prefix, folder)

    checks = [check_apps]
    if name != NATIVE:  # `make test` has those
        checks += [check_scalars, check_byte_products]
    started = [pool.submit(check, name, tool, prefix, folder) for check in checks]
    if not quick or name == "arm-64-linux":
        started.append(pool.submit(check_tune, name, tool, folder))
    return started


def run_runtime_tests(name):
    build(name, "all")
    for cpu, isa in TARGETS[name].cpus.items():
        variables = {"QEMU_CPU": cpu} | ({"GUARDS_SPARE_A_VECTOR": "1"} if isa == "avx2" else {})
        run("ctest", "--preset", name, "--parallel", JOBS, "--no-tests=error", cwd=CHECKOUT, **variables)
        report(f"{name}: the runtime's tests passed on {cpu}")


def check_fetch_content(folder, quick):
    """Builds the last commit inside an app, with a narrow set of kernels and a schedule of the app's own."""
    schedules = folder / "schedules"
    schedules.mkdir()
    (schedules / "sse2.toml").write_text("format = 1\n[[matmul]]\ntile = [3, 12, 1]\n")
    settings = {"TILEWRIGHT_HOST_BUILD": CHECKOUT / "build"} if quick else {}
    app = App(
        folder,
        TILEWRIGHT_URL=CHECKOUT.as_uri(),
        TILEWRIGHT_COMMIT=run("git", "rev-parse", "HEAD", cwd=CHECKOUT).strip(),
        TILEWRIGHT_TYPES="f32",
        TILEWRIGHT_ISAS="sse2",
        TILEWRIGHT_SCHEDULE_DIR=schedules,
        **settings,
    )
    app.build("multiply", "network_app")
    app.test("multiply|compiled_program")
    symbols = run("nm", app.folder / "multiply")
    if "_3x12x1_" not in symbols or "avx2" in symbols:
        raise StepFailed("FetchContent's build did not follow its options")
    report("FetchContent: passed")


def main():
    parser = argparse.ArgumentParser(prog="cross", description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="run only the app, not the runtime's tests")
    parser.add_argument(
        "targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(TARGETS)}; all by default"
    )
    options = parser.parse_args()
    for name in options.targets:
        if name not in TARGETS:
            parser.error(f"unknown target '{name}'; the targets are {', '.join(TARGETS)}")

    names = options.targets or TARGETS
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(int(JOBS)) as pool:
        tool = unpacked_archive(build("release", "tilewright_products"), "tool", Path(scratch) / "tool")
        report("the command: built and unpacked")
        checks = []
        for name in names:
            checks += start_checks(name, tool, Path(tempfile.mkdtemp(dir=scratch)), options.quick, pool)
        if NATIVE in names:
            check_fetch_content(Path(tempfile.mkdtemp(dir=scratch)), options.quick)
        for check in checks:
            check.result()
    if not options.quick:
        for name in names:
            run_runtime_tests(name)


if __name__ == "__main__":
    try:
        main()
    except StepFailed as failure:
        sys.exit(f"error: {failure}")
