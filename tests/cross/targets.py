"""The systems that the cross tests build for, and how each runs a program."""

import os
import shlex
import time
from dataclasses import dataclass, field
from pathlib import Path

import ziglang
from package.outside import CHECKOUT, run

NATIVE = "x86-64-linux"
JOBS = int(os.environ.get("JOBS", len(os.sched_getaffinity(0))))
ZIG = shlex.quote(f"{ziglang.__path__[0]}/zig")


@dataclass
class Target:
    name: str  # as --target spells it
    c_compiler: str
    emulator: str
    # Each value of QEMU_CPU, and the instruction set that the runtime must choose on it. Where there is no qemu,
    # that is None. A target with no CPU is only linked.
    cpus: dict[str, str | None]
    # CPUs that only the CMake app is run on.
    odd_cpus: dict[str, str] = field(default_factory=dict)
    # For `library`, in place of the compiler that it finds.
    cxx: str | None = None
    # With --quick, for a target whose kernels another one has too.
    quick_isas: str | None = None

    @property
    def runner(self):
        return self.emulator.split(maxsplit=2)


# The agnostic options make qemu spoil the lanes that RVV leaves undefined, as hardware may.
RVV = "rv64,v=true,vext_spec=v1.0,rvv_ta_all_1s=true,rvv_ma_all_1s=true"
# qemu 7.2 has no named core with i8mm. Pointer authentication would only slow it down.
I8MM = "max,sve=off,sme=off,pauth=off"
# MinGW adds .exe to a program's name.
WINE = 'sh -c exec wine "${0%.exe}.exe" "$@"'
# By the name of the CMake preset and the toolchain file.
TARGETS = {
    NATIVE: Target(
        NATIVE,
        "cc",
        "qemu-x86_64",
        {"Nehalem": "sse2", "Haswell": "avx2"},
        odd_cpus={
            "Haswell,-xsave": "sse2",  # the OS does not save the registers
            "Haswell,-fma": "sse2",
            "Dhyana": "avx2",  # Hygon
            "Haswell,vendor=CentaurHauls": "avx2",  # Zhaoxin, under both of its names
            "Haswell,vendor=  Shanghai  ": "avx2",
        },
    ),
    "arm-64-linux": Target(
        "arm-64-linux",
        "aarch64-linux-gnu-gcc",
        "qemu-aarch64 -L /usr/aarch64-linux-gnu",
        {"cortex-a53": "neon", "neoverse-n1": "neon_dotprod", I8MM: "neon_i8mm"},
    ),
    "riscv-64-linux": Target(
        "riscv-64-linux",
        "riscv64-linux-gnu-gcc",
        "qemu-riscv64 -L /usr/riscv64-linux-gnu",
        {
            "rv64": "generic",
            f"{RVV},vlen=128": "rvv",
            f"{RVV},vlen=256": "rvv256",
            f"{RVV},vlen=512": "rvv256",
        },
    ),
    "wasm-32-wasi": Target(
        "wasm-32-wasi",
        "clang-22 --target=wasm32-wasi -Wno-deprecated",
        f"node --no-warnings {CHECKOUT}/cmake/toolchains/run-wasi.mjs",
        {"node": "simd128"},
    ),
    "x86-64-windows": Target(
        "x86-64-windows", "x86_64-w64-mingw32-gcc", WINE, {"Wine": None}, quick_isas="sse2,avx2"
    ),
    "x86-64-musl": Target(
        NATIVE,
        f"{ZIG} cc -target x86_64-linux-musl -O2",  # or zig would first build its sanitizer
        "",
        {"this CPU": None},
        cxx=f"{ZIG} c++ -target x86_64-linux-musl",
        quick_isas="sse2",
    ),
    "arm-64-osx": Target("arm-64-osx", f"{ZIG} cc -target aarch64-macos", "", {}, quick_isas="neon"),
}


@dataclass
class Site:
    """A target's libraries, and a folder to try them in."""

    label: str  # its key in TARGETS
    tool: Path  # the prefix that tilewright is installed in
    prefix: Path
    folder: Path
    isas: list[str]  # options that narrow a program as the libraries are

    @property
    def target(self):
        return TARGETS[self.label]

    @property
    def command(self):
        return self.tool / "bin/tilewright"

    def subfolder(self, name):
        (self.folder / name).mkdir()
        return self.folder / name

    def link_command(self):
        """The compiler, and then what finds the runtime."""
        flags = [f"-I{self.prefix}/include", self.prefix / "lib/libtilewright.a"]
        system = {"wasm-32-wasi": ["-Wl,-z,stack-size=1048576"], "x86-64-windows": []}
        return shlex.split(self.target.c_compiler), flags + system.get(self.label, ["-lpthread"])

    def run_on_each_cpu(self, *command, **options):
        for cpu in self.target.cpus:
            run(*self.target.runner, *command, QEMU_CPU=cpu, **options)

    @property
    def outcome(self):
        """What run_on_each_cpu has shown of an app."""
        return "is right" if self.target.cpus else "links"

    def report(self, text):
        report(f"{self.label}: {text}")


def report(text, started=time.monotonic()):  # noqa: B008
    print(f"[{time.monotonic() - started:4.0f} s] {text}", flush=True)
