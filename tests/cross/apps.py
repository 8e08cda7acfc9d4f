"""Uses a target's libraries as an app's developer would."""

import json
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

from cross import byte_products
from cross.targets import JOBS, report
from package.outside import CHECKOUT, App, StepFailed, multiply_with_pkg_config, run
from program import scalar_cases

# These call MinGW's C library, which is less exact than others. docs/cross.md says so.
MINGW_FAULTS = r"math\.((fpowi|sin|cos|fma) [^:]*: tensor<\?xf64>|acosh )"


def cmake_app(site, *prefixes):
    """The build machine's package comes first, and must give way to the target's if that is among `prefixes`."""
    toolchain = site.tool / f"share/tilewright/toolchains/{site.label}.cmake"
    path = ";".join(map(str, [*([] if site.target.cxx else [site.tool]), *prefixes, site.tool]))
    return App(site.folder, CMAKE_TOOLCHAIN_FILE=toolchain, CMAKE_PREFIX_PATH=path)


def check_apps(site, app=None):
    target = site.target
    if target.cpus:
        multiply_with_pkg_config(site.prefix, site.folder, shlex.split(target.c_compiler), target.runner)
    if app is None:
        app = cmake_app(site, site.prefix)
        if (app.folder / f"tilewright-{target.name}").exists():
            raise StepFailed(f"find_package did not take the libraries in {site.prefix}")
    app.build()
    for cpu, isa in (target.cpus | target.odd_cpus).items():
        app.test(QEMU_CPU=cpu, **{"EXPECTED_ISA": isa} if isa else {})
        site.report(f"the CMake app passed on {cpu}" + (f" with {isa}" if isa else ""))


def check_tune(site, name="tune", budget=600, **variables):
    """Tunes through the emulator. Its timings mean nothing, but every candidate's result is checked."""
    folder = site.subfolder(name)
    cpu, isa = list(site.target.cpus.items())[-1]
    (folder / "shapes.csv").write_text("op,m,n,k,tile\nmatmul,9,20,11\npack,40,30,,4x4\n")
    emulator, *emulator_options = site.target.runner
    options = [
        "--target",
        site.label,
        "--runner",
        shlex.join([shutil.which(emulator), *emulator_options]),
        "--keys",
        "unroll,order",
        "--budget",
        budget,
    ]
    run(
        site.command,
        "tune",
        "--shapes",
        "shapes.csv",
        "-o",
        "s.toml",
        *options,
        cwd=folder,
        QEMU_CPU=cpu,
        **variables,
    )
    records = [json.loads(line) for line in (folder / "s.jsonl").read_text().splitlines()]
    if {(each["isa"], each["failure"]) for each in records} != {(isa, "")} or len(records) < 6:
        raise StepFailed(f"tune did not measure as it should on {site.label}: {records}")
    site.report(f"{name} checked and timed {len(records)} candidates with {isa}")


def link_words(site):
    (compiler, *options), flags = site.link_command()
    return [compiler, *options, *flags]


def check_byte_products(site):
    target = site.target
    products = byte_products.Products()
    library = products.build(site.folder / "bytes", site.command, link_words(site), ["--target", target.name])
    faults = [
        f"{cpu}: {fault}" for cpu in target.cpus for fault in products.faults(target.runner, QEMU_CPU=cpu)
    ]
    if "neon_i8mm" in target.cpus.values():
        listing = run("llvm-objdump-22", "--disassemble", library)
        for kind in ("direct", "matmul"):
            if not re.search(rf"_neon_i8mm_{kind}_\w+>:\n(.+\n)*?.*smmla", listing):
                faults.append(f"no {kind} kernel of the program has smmla")
    if faults:
        raise StepFailed("\n".join([f"on {site.label}:", *faults]))
    site.report("a program's int8 products are right on each CPU")


def check_scalars(site, *options):
    """Every scalar operation, against exact arithmetic."""
    target = site.target

    def faults_of(element):
        cases = scalar_cases.Cases(element)
        folder = site.folder / "".join([element, *options])
        cases.build(folder, site.command, link_words(site), ["--target", target.name, *options])
        return [
            f"{cpu}: {fault}" for cpu in target.cpus for fault in cases.faults(target.runner, QEMU_CPU=cpu)
        ]

    with ThreadPoolExecutor(JOBS) as pool:
        faults = sum(pool.map(faults_of, scalar_cases.BITS), [])
    if site.label == "x86-64-windows":
        faults = [fault for fault in faults if not re.search(MINGW_FAULTS, fault)]
    if faults:
        raise StepFailed("\n".join([f"on {site.label}:", *faults]))
    if "neon" in target.cpus.values():
        listing = run("llvm-objdump-22", "--disassemble", site.folder / "f16/libcases.a")
        if not re.search(r"fcvtl\s+v", listing) or not re.search(r"fcvtn\s+v", listing):
            raise StepFailed("a program does not convert f16 with Arm's instructions")
    site.report(" ".join(["every scalar operation is right on each CPU", *options]))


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
