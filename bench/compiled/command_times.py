"""Times the tilewright command itself: compile, run, and how opt grows with the program.

python bench/compiled/command_times.py BUILD
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/network/network.mlir"

# Ten operations, of which the rewrites remove most.
ROUND = """\
  %pad{i} = tensor.pad %x{i} low[0, 0] high[2, 0] {{
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  }} : tensor<30x32xf32> to tensor<32x32xf32>
  %tiles{i} = tensor.empty() : tensor<4x4x8x8xf32>
  %pack{i} = linalg.pack %pad{i} inner_dims_pos = [0, 1] inner_tiles = [8, 8] into %tiles{i}
      : tensor<32x32xf32> -> tensor<4x4x8x8xf32>
  %unpack{i} = linalg.unpack %pack{i} inner_dims_pos = [0, 1] inner_tiles = [8, 8] into %w
      : tensor<4x4x8x8xf32> -> tensor<32x32xf32>
  %rows{i} = tensor.extract_slice %unpack{i}[0, 0] [30, 32] [1, 1] : tensor<32x32xf32> to tensor<30x32xf32>
  %empty{i} = tensor.empty() : tensor<30x32xf32>
  %zeros{i} = linalg.fill ins(%zero : f32) outs(%empty{i} : tensor<30x32xf32>) -> tensor<30x32xf32>
  %sums{i} = linalg.matmul ins(%rows{i}, %w : tensor<30x32xf32>, tensor<32x32xf32>)
      outs(%zeros{i} : tensor<30x32xf32>) -> tensor<30x32xf32>
  %x{next} = linalg.add ins(%sums{i}, %x{i} : tensor<30x32xf32>, tensor<30x32xf32>)
      outs(%empty{i} : tensor<30x32xf32>) -> tensor<30x32xf32>
"""


def chain(operations: int) -> str:
    rounds = operations // 10
    return (
        "func.func @chain(%x0: tensor<30x32xf32>, %w: tensor<32x32xf32>) -> tensor<30x32xf32> {\n"
        "  %zero = arith.constant 0.0 : f32\n"
        + "".join(ROUND.format(i=i, next=i + 1) for i in range(rounds))
        + f"  return %x{rounds} : tensor<30x32xf32>\n}}\n"
    )


def seconds(*command: object, turns: int) -> float:
    times = []
    for _ in range(turns):
        start = time.perf_counter()
        subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(build: Path) -> dict[str, float]:
    """Prints each median, in seconds, and returns them."""
    tool = build / "bin/tilewright"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        inputs = []
        for number, shape in enumerate([(16, 64), (64, 32), (32,), (32, 10), (10,)]):
            inputs.append(folder / f"in{number}.npy")
            np.save(inputs[-1], np.ones(shape, np.float32))
        network = build / "bench/compiled/network_784_256.mlir"
        times = {
            "compile of the three-layer network": seconds(tool, "compile", network, "-o", folder, turns=3),
            "run of the two-layer example": seconds(
                tool, "run", EXAMPLE, *inputs, "-o", folder / "o", turns=3
            ),
        }
        for operations in (10, 1000, 10_000):
            (folder / "chain.mlir").write_text(chain(operations))
            times[f"opt on {operations} operations"] = seconds(tool, "opt", folder / "chain.mlir", turns=9)

    print("\n== The tilewright command")
    for what, taken in times.items():
        print(f"{what:<38} {taken:7.3f} s")
    start, small, large = list(times.values())[-3:]
    print(f"opt on 10000 against 1000: {large / small:.1f} times as long,", end=" ")
    print(f"or {(large - start) / (small - start):.1f} without the start-up")
    return times


if __name__ == "__main__":
    measure(Path(sys.argv[1]))
