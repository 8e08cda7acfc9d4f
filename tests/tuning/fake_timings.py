"""A runner that passes requests on to the probe, but makes up the timings, and any faults that it is asked for.

fake_timings.py SPEEDUP PROBE. Every candidate is SPEEDUP times as fast as its job's first. FAULTS lists what
happens to the candidates after that one, in order: ok, crash, hang, stall or wrong. At an m of SLOW_M, they
are half as fast as the first instead. CPU_SHARE is the part of a CPU that a thread gets.
"""

import array
import os
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

OPEN_MATMUL, SEAT, TIME, CPU_SHARE = 1, 4, 5, 6

FAULTS = ["ok", *os.environ.get("FAULTS", "").split()]
SLOW_M = int(os.environ.get("SLOW_M", "0"))


def number_of(candidate, job):
    """The file outlives the probe, which starts again for new kernels."""
    file = Path(f"seen-{zlib.crc32(job)}.txt")
    seen = file.read_text().split() if file.exists() else []
    if candidate not in seen:
        seen.append(candidate)
        file.write_text("\n".join(seen))
    return seen.index(candidate)


def heights_of(matmuls, count):
    """The m of each, which follows its batch."""
    return [struct.unpack_from("2q", matmuls, at)[1] for at in range(0, len(matmuls), len(matmuls) // count)]


def with_kernels_exchanged(numbers):
    kernels = array.array("i", numbers)
    compiled = sorted({number for number in kernels if number >= 0})
    exchanged = dict(zip(compiled, reversed(compiled), strict=True))
    return array.array("i", [exchanged.get(number, number) for number in kernels]).tobytes()


def main():
    speedup = float(sys.argv[1])
    probe = subprocess.Popen(sys.argv[2], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    requests, numbers, job, heights = sys.stdin.buffer, [0, 0], b"", []
    print("a runner may print what it likes", probe.stdout.readline().decode(), end="", flush=True)
    while header := requests.read(16):
        verb, seat, count, _ = struct.unpack("4i", header)
        parts = [requests.read(*struct.unpack("q", requests.read(8))) for _ in range(count)]
        if verb == TIME:
            times = [1e-3 / (0.5 if m == SLOW_M else speedup) ** min(n, 1) for m in heights for n in numbers]
            print("tilewright-probe: ok", *times, flush=True)
            continue
        if verb == CPU_SHARE:
            print("tilewright-probe: ok", os.environ.get("CPU_SHARE", "1"), flush=True)
            continue
        if verb != SEAT:
            job = b"".join(parts)
            heights = heights_of(job, seat) if verb == OPEN_MATMUL else [None]
        else:
            number = numbers[seat] = number_of(parts[1].hex(), job)
            fault = FAULTS[number] if number < len(FAULTS) else "ok"
            if fault == "crash":
                os.abort()
            if fault == "stall":
                Path("stalled").touch()
                requests.read()  # until the tuner has gone
                return
            if fault == "hang":
                time.sleep(600)
            if fault == "wrong":
                parts[0] = with_kernels_exchanged(parts[0])
        probe.stdin.write(header + b"".join(struct.pack("q", len(part)) + part for part in parts))
        probe.stdin.flush()
        print(probe.stdout.readline().decode(), end="", flush=True)


main()
