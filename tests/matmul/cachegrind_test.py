"""Counts a matmul's cache misses under cachegrind, for the caches of real CPUs.

Valgrind has no AVX-512, so this is the AVX2 schedule. Its last level stands for L2. It has no prefetcher,
so every line that enters a cache is a miss.
"""

import functools
import os
import re
import subprocess
import unittest
from pathlib import Path

# The bytes and the ways of L1, and those of L2.
GEOMETRIES = {
    "Haswell": (32 << 10, 8, 256 << 10, 8),
    "Zen 2": (32 << 10, 8, 512 << 10, 8),
    "Zen 5": (48 << 10, 12, 1 << 20, 16),
    "Alder Lake": (48 << 10, 12, 1280 << 10, 10),
    "Sapphire Rapids": (48 << 10, 12, 2 << 20, 16),
}
# The rhs is larger than any of those, and each block of it meets 32 kernels' rows.
M, N, K = 192, 1100, 500
LINE = 64
# What the kernels of 6 x 16 load from the rhs, which is what would miss if no block stayed.
RHS_LINES_LOADED = M // 6 * K * N * 4 // LINE
# As shares of that. A panel comes into L1 once for 16 kernels, but their lhs passes through it too, which alone
# is 0.375. L2 sees each block of the rhs once, and the lhs and out once for each block.
MOST_L1, MOST_L2 = 0.65, 0.25


@functools.cache
def misses(way, geometry, told=None):
    """Of L1 and of L2, in lines that were read."""
    l1, l1_ways, l2, l2_ways = geometry
    told = told or geometry
    command = ["valgrind", "--tool=cachegrind", "--cache-sim=yes", "--cachegrind-out-file=/dev/null"]
    command += [f"--D1={l1},{l1_ways},{LINE}", f"--LL={l2},{l2_ways},{LINE}", "--I1=32768,8,64"]
    variables = {
        "TILEWRIGHT_CACHES": f"{told[0] >> 10}K,{told[2] >> 10}K",
        "TILEWRIGHT_ISA": "avx2",
        "TILEWRIGHT_NUM_THREADS": "1",
    }
    command += [os.environ["APP"], way, str(M), str(N), str(K)]
    report = subprocess.run(command, env=os.environ | variables, check=True, capture_output=True, text=True)
    counts = (re.search(rf"{level} +misses:.*\( *([\d,]+) rd", report.stderr) for level in ("D1", "LLd"))
    return [int(count[1].replace(",", "")) for count in counts]


def shares(way, geometry, told=None):
    """The matmul's own misses, as shares of the rhs lines that its kernels load."""
    pairs = zip(misses(way, geometry, told), misses("nothing", geometry), strict=True)
    return [(total - without) / RHS_LINES_LOADED for total, without in pairs]


@unittest.skipUnless("avx2" in Path("/proc/cpuinfo").read_text().split(), "this CPU cannot run avx2")
class Cachegrind(unittest.TestCase):
    def check(self, way, name):
        l1, l2 = shares(way, GEOMETRIES[name])
        print(f"{name}, {way}: {l1:.2f} in L1, {l2:.2f} in L2")
        self.assertLess(l1, MOST_L1, name)
        self.assertLess(l2, MOST_L2, name)

    def test_the_blocks_stay_in_every_geometry(self):
        for name in GEOMETRIES:
            self.check("library", name)

    def test_so_do_those_of_a_compiled_program(self):
        self.check("program", "Haswell")

    def test_blocks_for_a_larger_cache_do_not(self):
        l1, l2 = shares("program", GEOMETRIES["Haswell"], told=(128 << 10, 8, 2 << 20, 16))
        print(f"Haswell, with the wrong sizes: {l1:.2f} in L1, {l2:.2f} in L2")
        self.assertGreater(l1, MOST_L1)
        self.assertGreater(l2, MOST_L2)


if __name__ == "__main__":
    unittest.main()
