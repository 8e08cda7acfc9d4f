"""What is particular to Windows, to macOS and to musl."""

import re
import shlex

from cross import models
from cross.targets import ZIG
from package.outside import CHECKOUT, StepFailed, run

C_TESTS = [CHECKOUT / f"tests/c_api/{name}_test.c" for name in ("blocks", "layouts", "matmul")]
LARGE_TILE = """format = 1
[[matmul]]
when = { types = "f32", isa = "sse2" }
tile = [19, 64, 1]
kernels = { rows = [19, 1], columns = [64, 1] }
"""
# Microsoft's C library would do this, and is not here.
MICROSOFT_START = """#include <tilewright/c_blocks.h>
int _fltused;
int main(void);
__declspec(dllimport) void ExitProcess(unsigned code);
void start(void) {
  size_t count = 1;
  tilewright_tuned_matmul_rules_blocks(&tilewright_kernels_q4_0, &count);
  ExitProcess(count != 0 ? 20 : main());
}
"""


def check_c_tests(site, name="c", flags=None, compiler=None, **variables):
    """The tests of the C interface, which multiply by 4-bit weights too. Returns the programs."""
    usual_compiler, usual_flags = site.link_command()
    folder = site.subfolder(name)
    programs = [folder / f"{source.stem}.exe" for source in C_TESTS]
    for source, program in zip(C_TESTS, programs, strict=True):
        run(
            *compiler or usual_compiler,
            f"-I{CHECKOUT}/tests",
            source,
            *flags or usual_flags,
            "-lm",
            "-o",
            program,
        )
        site.run_on_each_cpu(program, **variables)
    return programs


def require_imports(path, allowed):
    found = {name.lower() for name in re.findall(r"DLL Name: (\S+)", run("llvm-objdump-22", "-p", path))}
    if not found or found - allowed:
        raise StepFailed(f"{path} imports {found}")


def check_stack_probe(site):
    """No stock kernel has a frame of more than a page. Wine gives a thread all of its stack at once, so one that
    skipped the probe would still run here."""
    schedule = site.folder / "large_tile.toml"
    schedule.write_text(LARGE_TILE)
    folder = models.build_model(site, "probe", "--schedule", schedule)
    if not re.search(
        r"REL32\s+tilewright_probe_stack", run("llvm-objdump-22", "-r", folder / "my out/libmodel.a")
    ):
        raise StepFailed("no kernel with a large tile probes the stack")
    site.run_on_each_cpu(folder / "app", TILEWRIGHT_ISA="sse2")
    site.report("a compiled transformer is right with kernels that probe the stack")
    return folder


def check_windows(site, quick):
    system = {"kernel32.dll", "msvcrt.dll"}
    require_imports(site.prefix / "bin/tilewright_c.dll", system)
    require_imports(check_c_tests(site)[0], system)
    sections = run("llvm-size-22", "--format=sysv", site.prefix / "bin/tilewright_c.dll")
    if int(re.search(r"\.data +(\d+)", sections)[1]) > 16_000:
        raise StepFailed(f"the DLL stores variables that start as zeros:\n{sections}")
    flags = run(
        "pkg-config", "--cflags", "--libs", "tilewright_c", PKG_CONFIG_LIBDIR=site.prefix / "lib/pkgconfig"
    )
    check_c_tests(site, "dll", shlex.split(flags), WINEPATH=site.prefix / "bin")
    site.report("the C tests pass with MinGW, with the static library and with the DLL")
    if not quick:  # zig first builds its own C library
        check_c_tests(site, "clang", compiler=shlex.split(f"{ZIG} cc -target x86_64-windows-gnu"))
        site.report("the C tests pass with clang")

    models.check_model(site)
    folder = check_stack_probe(site)
    (folder / "start.c").write_text(MICROSOFT_START)
    includes = [f"/I{site.prefix}/include", "/Imy out"]
    run(
        "clang-22",
        "--driver-mode=cl",
        "/c",
        "/GS-",
        "/Zl",
        "/clang:-ffreestanding",
        *includes,
        "app.c",
        "start.c",
        cwd=folder,
    )
    system_libraries = [f"/usr/x86_64-w64-mingw32/lib/lib{name}.a" for name in ("kernel32", "msvcrt")]
    inputs = [
        "app.obj",
        "start.obj",
        "my out/libmodel.a",
        site.prefix / "lib/tilewright_c.lib",
        *system_libraries,
    ]
    run("lld-link-22", "/entry:start", "/subsystem:console", "/out:microsoft.exe", *inputs, cwd=folder)
    site.run_on_each_cpu(folder / "microsoft.exe", WINEPATH=site.prefix / "bin", TILEWRIGHT_ISA="sse2")
    site.report("a compiled transformer is right through the DLL, with clang-cl and lld-link")


def check_macos(site, quick):
    """Apple keeps x18 for itself, and may change it at any time."""
    check_c_tests(site)
    folder = models.check_model(site)
    for path in [*(site.prefix / "lib").glob("*.a"), folder / "my out/libmodel.a"]:
        listing = run("llvm-objdump-22", "--disassemble", "--no-show-raw-insn", path)
        if set(re.findall(r"file format (.*)", listing)) != {"mach-o arm64"} or "\tret" not in listing:
            raise StepFailed(f"{path} is not all code for macOS")
        if uses := re.findall(r".*\b[wx]18\b.*", listing):
            raise StepFailed(f"{path} uses Apple's register: {uses[0]}")
    # Nothing can run the model, so this reads its constants from the linked app.
    constants = run("llvm-objdump-22", "--macho", "--section-headers", folder / "my out/libmodel.a")
    at = (folder / "app").read_bytes().find(models.transformer.TABLE.tobytes())
    if at < 0 or at % 64 != 0:
        raise StepFailed(f"the app has the model's table at {at}:\n{constants}")
    site.report("the C tests link, and no code uses x18")


def check_musl(site, quick):
    for program in check_c_tests(site):
        if "INTERP" in run("readelf", "--program-headers", program):
            raise StepFailed(f"{program} is not static")
    site.report("the C tests pass in static programs")
    models.check_model(site)


CHECKS = {"x86-64-windows": check_windows, "arm-64-osx": check_macos, "x86-64-musl": check_musl}
