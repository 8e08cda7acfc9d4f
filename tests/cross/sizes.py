"""What each entry point adds to a stripped static program, and how much of that is each instruction set's."""

import re
from collections import Counter

from cross import inner_loops
from package.outside import run

ENTRY_POINTS = ["pack_x32", *(f"matmul_{kind}" for kind in ("f32", "f64", "f16", "bf16", "i8"))]
# The address escapes, so the linker keeps the function.
PROGRAM = """#include <stdio.h>
#include <tilewright/c_api.h>
void* volatile kept;
int main(int n, char** v) { kept = (void*)KEPT; printf("%d", n); }
"""


def print_added_sizes(site):
    folder = site.subfolder("sizes")
    (folder / "sized.c").write_text(PROGRAM)
    program = folder / "sized.exe"
    compiler, flags = site.link_command()
    system = {
        "arm-64-osx": ["-Wl,-dead_strip"],
        "wasm-32-wasi": [],
        "x86-64-windows": ["-static", "-Wl,--gc-sections"],
    }
    flags += system.get(site.label, ["-static", "-Wl,--gc-sections", "-Wl,-z,max-page-size=4096"])

    def link(kept, *options):
        run(*compiler, "-O1", f"-DKEPT={kept}", *options, folder / "sized.c", *flags, "-lm", "-o", program)
        return program.stat().st_size

    empty = link("v", "-s")
    for name in ENTRY_POINTS:
        added = link(f"tilewright_{name}", "-s") - empty
        link(f"tilewright_{name}")
        shares = Counter()
        # Only ELF and WebAssembly give the sizes of symbols.
        listing = run("llvm-nm-22", "--print-size", "--radix=d", program)
        for size, isa in re.findall(rf"(?m)(\d+) [tT] tilewright_\w+?_({inner_loops.ISA})$", listing):
            shares[isa] += int(size)
        parts = ", ".join(f"{isa} {size / 1000:.0f}" for isa, size in sorted(shares.items()) if size)
        site.report(
            f"tilewright_{name} adds {added / 1000:.0f} KB to an app"
            + (parts and f", with kernels of: {parts}")
        )
