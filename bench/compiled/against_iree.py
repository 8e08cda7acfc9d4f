"""Compiles the same MLIR with tilewright and with IREE, and compares run time, compile time and size.

PYTHONPATH=bench python -m compiled.against_iree BUILD [MxNxK...]
"""

import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compiled.command_times import seconds

HERE = Path(__file__).resolve().parent
SHAPES = ("64x64x64", "256x256x256", "1024x1024x1024", "400x273x511", "128x768x768", "1x3072x768")
TURNS, TURN_SECONDS = 9, 0.02
IREE_OPTIONS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-opt-data-tiling",
    "--iree-llvmcpu-enable-ukernels=all",
]
IREE_DEVICES = {1: ["--device=local-sync"], 2: ["--device=local-task", "--task_topology_group_count=2"]}


def output(*command: object, **variables: str) -> str:
    words = [str(word) for word in command]
    return subprocess.run(
        words, env=os.environ | variables, check=True, capture_output=True, text=True
    ).stdout


def iree_tool(name: str) -> Path | None:
    """The program itself, since the wrapper on the PATH would add Python's start-up to each time."""
    return next(Path(sysconfig.get_path("platlib")).glob(f"iree/**/{name}"), None)


class Contest:
    """One f32 matmul of static shape, whose rhs is an argument or a constant that both may pack in advance."""

    def __init__(self, build: Path, folder: Path, shape: str, constant: bool) -> None:
        self.build, self.folder, self.constant = build, folder, constant
        self.sizes = dict(zip("mnk", map(int, shape.split("x")), strict=True))
        m, n, k = self.sizes.values()
        lhs, rhs = (
            np.random.default_rng(1).integers(-8, 9, size).astype(np.float32) for size in ((m, k), (k, n))
        )
        self.expected = lhs @ rhs  # exact, in any order
        lhs.tofile(folder / "lhs.bin")
        rhs.tofile(folder / "rhs.bin")
        self.iree_call = [
            f"--module={folder}/iree.vmfb",
            "--function=run",
            f"--input={m}x{k}xf32=@{folder}/lhs.bin",
        ]
        text = (HERE / "matmul.mlir.in").read_text()
        for name, size in self.sizes.items():
            text = text.replace(f"@{name}@", str(size))
        if constant:
            value = f'  %rhs = arith.constant dense<"0x{rhs.tobytes().hex()}"> : tensor<{k}x{n}xf32>\n'
            text = text.replace(f", %rhs: tensor<{k}x{n}xf32>", "").replace("{\n", "{\n" + value, 1)
        else:
            self.iree_call.append(f"--input={k}x{n}xf32=@{folder}/rhs.bin")
        (folder / "product.mlir").write_text(text)

    def compile(self) -> dict[str, float]:
        source, module = self.folder / "product.mlir", self.folder / "iree.vmfb"
        return {
            "tilewright": seconds(
                self.build / "bin/tilewright", "compile", source, "-o", self.folder, turns=1
            ),
            "IREE": seconds(iree_tool("iree-compile"), source, *IREE_OPTIONS, "-o", module, turns=1),
        }

    def link(self) -> dict[str, int]:
        """Ours includes its runtime. IREE's is the module alone, as its runtime comes only ready linked."""
        arguments = "lhs, out" if self.constant else "lhs, rhs, out"
        calls = [f"-D{name.upper()}={size}" for name, size in self.sizes.items()]
        calls += [
            f"-DCALL(lhs, rhs, out)=product_run({arguments}, NULL).code",
            "-include",
            f"{self.folder}/product.h",
        ]
        libraries = [self.folder / "libproduct.a", self.build / "lib/libtilewright.a", "-lpthread", "-lm"]
        sizes = []
        for options in ([], calls):
            options += [f"-I{HERE.parents[1]}/runtime/include", "-O2", "-s", "-static", "-Wl,--gc-sections"]
            output("cc", HERE / "timed_app.c", *options, *libraries, "-o", self.folder / "app")
            sizes.append((self.folder / "app").stat().st_size)
        return {"tilewright": sizes[1] - sizes[0], "IREE": (self.folder / "iree.vmfb").stat().st_size}

    def time(self, threads: int) -> dict[str, float]:
        ours = [self.folder / name for name in ("app", "lhs.bin", "rhs.bin", "out.bin")]
        call = [*self.iree_call, *IREE_DEVICES[threads]]
        pace = [f"--benchmark_min_time={TURN_SECONDS}s", f"--benchmark_min_warmup_time={TURN_SECONDS}"]
        turns: dict[str, list[float]] = {"tilewright": [], "IREE": []}
        for _ in range(TURNS):
            turns["tilewright"].append(
                float(output(*ours, TURN_SECONDS, TILEWRIGHT_NUM_THREADS=str(threads)))
            )
            text = output(
                iree_tool("iree-benchmark-module"), *call, *pace, "--benchmark_format=json", "--time_unit=ns"
            )
            turns["IREE"].append(json.loads(text)["benchmarks"][0]["real_time"] / 1e9)
        output(iree_tool("iree-run-module"), *call, f"--output=@{self.folder}/iree_out.bin")
        for name in ("out.bin", "iree_out.bin"):
            np.testing.assert_array_equal(
                np.fromfile(self.folder / name, np.float32), self.expected.ravel(), name
            )
        return {name: statistics.median(times) for name, times in turns.items()}


def measure(build: Path, shapes: Sequence[str] = SHAPES) -> list[dict[str, Any]]:
    """Prints a row for each case, and returns them."""
    print("\n== Compiled f32 matmul: tilewright / IREE")
    compiler, runner = iree_tool("iree-compile"), iree_tool("iree-run-module")
    if compiler is None or runner is None:
        print("IREE is missing")
        return []
    print(" ".join(output(compiler, "--version").split()[2:6]), *IREE_OPTIONS[2:])
    print(
        f"IREE's size leaves out its runtime. iree-run-module, which has all of it, is {runner.stat().st_size} bytes."
    )
    print(
        f"{'':<24}{'1 thread, us':>24}{'ratio':>7}{'2 threads, us':>24}{'ratio':>7}{'compile, s':>15}{'KB':>15}"
    )
    rows: list[dict[str, Any]] = []
    for shape in shapes:
        for constant in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                contest = Contest(build, Path(folder), shape, constant)
                compiled, linked = contest.compile(), contest.link()
                runs = {threads: contest.time(threads) for threads in IREE_DEVICES}
            name = shape + (" constant" if constant else "")
            rows.append({"name": name, "seconds": runs, "compile_seconds": compiled, "bytes": linked})
            cells = [
                f"{a * 1e6:12.1f} /{b * 1e6:10.1f}{b / a:7.2f}" for a, b in map(dict.values, runs.values())
            ]
            cells.append("{:8.2f} /{:5.2f}".format(*compiled.values()))
            cells.append("{:8.0f} /{:5.0f}".format(*(size / 1000 for size in linked.values())))
            print(f"{name:<24}{''.join(cells)}", flush=True)
    for threads in IREE_DEVICES:
        ratios = [row["seconds"][threads]["IREE"] / row["seconds"][threads]["tilewright"] for row in rows]
        print(
            f"Ratio on {threads} thread(s): geometric mean {statistics.geometric_mean(ratios):.2f}; worst {min(ratios):.2f}"
        )
    return rows


if __name__ == "__main__":
    measure(Path(sys.argv[1]), sys.argv[2:] or SHAPES)
