"""Measures what `tilewright tune` is worth: python bench/tuning.py BUILD [shapes] [poor] [exhaustive]

Each tuned schedule is built into a BLAS library of its own, and timed afresh against another by this
script, so none of the tuner's own timings is trusted. Searches resume from their logs in BUILD/tuning;
remove that to start over.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

CHECKOUT = Path(__file__).resolve().parents[1]
Shape = tuple[int, int, int]

# As m, n and k: layers of speech, vision and language models, and attention. None is in shapes.csv.
TEN_SHAPES = [
    (1500, 384, 384),
    (197, 576, 192),
    (77, 512, 512),
    (20, 2048, 640),
    (3, 1280, 1280),
    (600, 600, 40),
    (300, 24, 300),
    (12544, 32, 27),
    (144, 160, 960),
    (700, 10, 900),
]
SQUARE = (512, 512, 512)
POOR_START = """format = 1
[[matmul]]
when = { types = "f32", m = 512 }
tile = [2, 8, 1]
block = [8, 16, 16]
order = "KMNnm"
lhs = { pack = "block" }
rhs = { pack = "block", fuse = false }
out = { pack = "block" }
prefetch = { lines = 0 }
"""
# Naming the keys keeps the stock rules themselves out of the search.
EVERY_KEY = "tile,block,order,pack,layout,unroll,prefetch,threads"
# Every size of block, from a start whose blocks are poor. The space is small enough to list.
LISTED_START = 'format = 1\n[[matmul]]\nwhen = { types = "f32", m = 512 }\nblock = [24, 64, 16]\n'
LISTED_KEYS = "block,order"


def run(*command: object) -> str:
    return subprocess.run(
        [str(word) for word in command], check=True, text=True, stdout=subprocess.PIPE
    ).stdout


def aligned(rows: int, columns: int) -> "np.ndarray[tuple[int, ...], np.dtype[np.float32]]":
    values = np.random.default_rng(rows).integers(-2, 3, rows * columns + 16).astype(np.float32)
    return values[-values.ctypes.data % 64 // 4 :][: rows * columns].reshape(rows, columns)


def sample(call: Callable[[], object]) -> float:
    """Seconds for one call, as the median over half a millisecond."""
    call()
    times: list[float] = []
    while sum(times) < 0.0005:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def race(before: Path, after: Path, shape: Shape, seconds: float) -> tuple[float, float]:
    """The median speedup within a pair of samples, and the seconds of a call afterwards."""
    m, n, k = shape
    lhs, rhs, out = aligned(m, k), aligned(k, n), aligned(m, n)
    a, b, c = (ctypes.c_void_p(array.ctypes.data) for array in (lhs, rhs, out))
    arguments = (101, 111, 111, m, n, k, ctypes.c_float(1), a, k, b, n, ctypes.c_float(0), c, n)
    gemms = [ctypes.CDLL(str(library)).cblas_sgemm for library in (before, after)]
    for gemm in gemms:
        out.fill(np.nan)
        gemm(*arguments)
        if not np.array_equal(
            out.sum(axis=1, dtype=float), np.einsum("mk,k", lhs, rhs.sum(axis=1, dtype=float))
        ):
            raise SystemExit(f"error: the result for {shape} is wrong")
    times: list[list[float]] = [[], []]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for side in (0, 1) if len(times[0]).bit_count() % 2 else (1, 0):
            times[side].append(sample(lambda: gemms[side](*arguments)))  # noqa: B023
    return statistics.median(x / y for x, y in zip(*times, strict=True)), statistics.median(times[1])


class Measures:
    def __init__(self, build: Path, scale: float) -> None:
        self.build, self.scale, self.folder = build, scale, build / "tuning"
        self.folder.mkdir(exist_ok=True)
        self.stock = build / "lib/libtilewright_cblas.so"

    def tune(self, name: str, shapes: list[Shape], budget: float, start: str = "", keys: str = "") -> Path:
        stem = self.folder / name
        stem.with_suffix(".csv").write_text("m,n,k\n" + "".join(f"{m},{n},{k}\n" for m, n, k in shapes))
        stem.with_suffix(".start").write_text(start)
        options = ["--shapes", stem.with_suffix(".csv"), "-o", stem.with_suffix(".toml"), "--budget", budget]
        options += ["--schedule", stem.with_suffix(".start"), "--keys", keys] if start else []
        print(run(self.build / "bin/tilewright", "tune", *options), end="", flush=True)
        return self.library(stem.with_suffix(".toml"))

    def library(self, schedule: Path) -> Path:
        """One build folder serves all, so that only the kernels are made again."""
        folder = self.folder / "library"
        settings = {"HOST_BUILD": self.build, "TUNED": schedule, "TYPES": "f32", "BUILD_TESTS": "OFF"}
        run(
            "cmake",
            "-S",
            CHECKOUT,
            "-B",
            folder,
            "-G",
            "Ninja",
            *(f"-DTILEWRIGHT_{k}={v}" for k, v in settings.items()),
        )
        run("cmake", "--build", folder, "--target", "tilewright_cblas")
        schedule.with_suffix(".so").write_bytes((folder / "lib/libtilewright_cblas.so").read_bytes())
        return schedule.with_suffix(".so")

    def peak(self) -> float:
        """In floating-point operations each second."""
        path = self.folder / "peak.json"
        run(
            self.build / "bin/tilewright-bench",
            "--shape",
            "256x256x256",
            "--contenders",
            "^$",
            "--json",
            path,
        )
        return 1e9 * float(json.loads(path.read_text())["fma_peak"])

    def shapes(self) -> None:
        tuned = self.tune("shapes", TEN_SHAPES, 60 * self.scale)
        peak = self.peak()
        ratios = []
        for m, n, k in TEN_SHAPES:
            ratio, seconds = race(self.stock, tuned, (m, n, k), 0.8)
            ratios.append(ratio)
            name, of_peak = f"{m}x{n}x{k}", 2 * m * n * k / seconds / peak
            print(f"{name:14}  {ratio:.3f} of stock, {of_peak:4.0%} of the FMA peak")
        print(f"Afresh: geometric mean {statistics.geometric_mean(ratios):.3f}, least {min(ratios):.3f}\n")

    def poor(self) -> None:
        tuned = self.tune("poor", [SQUARE], 60 * self.scale, POOR_START, EVERY_KEY)
        print(f"Afresh: {race(self.stock, tuned, SQUARE, 3)[0]:.3f} of stock\n")

    def exhaustive(self) -> None:
        listed = self.tune("listed", [SQUARE], 1e6, LISTED_START, LISTED_KEYS)
        searched = self.tune("searched", [SQUARE], 300 * self.scale, LISTED_START, LISTED_KEYS)
        ratio = race(listed, searched, SQUARE, 3)[0]
        print(f"Afresh: the search has {ratio:.3f} of the speed of the whole list's best\n")


def main() -> None:
    names = ["shapes", "poor", "exhaustive"]
    parser = argparse.ArgumentParser(description="Measures what `tilewright tune` is worth.")
    parser.add_argument(
        "build", type=Path, help="a build folder with the command, the BLAS library and the benchmarks"
    )
    parser.add_argument("measures", nargs="*", help=f"any of {', '.join(names)}; all by default")
    parser.add_argument(
        "--scale", type=float, default=1, help="multiplies the budgets of 60, 60 and 300 seconds"
    )
    options = parser.parse_args()
    if set(options.measures) - set(names):
        parser.error(f"the measures are {', '.join(names)}")
    # The two libraries have a pool each, and one's spinning threads would slow the other.
    os.environ["TILEWRIGHT_NUM_THREADS"] = "1"
    measures = Measures(options.build.resolve(), options.scale)
    for name in options.measures or names:
        getattr(measures, name)()


if __name__ == "__main__":
    main()
