"""Times the Python package beside NumPy, our own C++ and PyTorch.

PYTHONPATH=bench:BUILD/python python -m python_package.run BUILD
"""

import argparse
import copy
import csv
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tilewright as tw
from models.turns import Call, take_turns, timed

MINILM_ONNX = "Xenova/all-MiniLM-L6-v2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SHAPES = Path(__file__).resolve().parents[1] / "shapes.csv"
LEAST_WORK = 128**3
# Our own threads spin for a millisecond.
SHORT_TURNS = {"idle_seconds": 0.003, "turn_seconds": 0.005}


def repeated(statement: str, count: int, **names: Any) -> Call:
    """A loop of Python's own, which adds no call around each statement."""
    return partial(timeit.Timer(statement, globals={"np": np, "tw": tw, **names}).timeit, count)


def floats(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def in_new_process(before: str, statement: str, **variables: str) -> float:
    script = (
        f"import time; {before}; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    )
    command = [sys.executable, "-c", script]
    return float(
        subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.PIPE).stdout
    )


def time_import(options: argparse.Namespace) -> None:
    seconds = [in_new_process("import numpy", "import tilewright") for _ in range(options.turns)]
    print(f"import tilewright, after NumPy: {1e3 * statistics.median(seconds):.1f} ms")


def time_small(options: argparse.Namespace) -> None:
    count = 1000
    arrays = {"x": floats(1, 64), "w": floats(64, 64), "y": floats(1, 64)}
    np.testing.assert_allclose(tw.matmul(arrays["x"], arrays["w"]), arrays["x"] @ arrays["w"], atol=1e-4)
    calls = [repeated(f"{module}.matmul(x, w, out=y)", count, **arrays) for module in ("tw", "np")]
    ours, theirs = (1e9 * seconds / count for seconds in take_turns(calls, 5 * options.turns, **SHORT_TURNS))
    print(f"1x64x64 with out: {ours:.0f} ns, which is {ours / theirs:.2f} of numpy.matmul's {theirs:.0f} ns")


def time_shapes(options: argparse.Namespace) -> None:
    timed_matmul = ctypes.CDLL(str(options.build / "bench/libtilewright_timed_matmul.so")).timed_matmul
    timed_matmul.argtypes = [*[ctypes.c_void_p] * 3, *[ctypes.c_int] * 5]
    timed_matmul.restype = ctypes.c_double
    with SHAPES.open(newline="") as file:
        shapes = [[int(row[name]) for name in "mnk"] for row in csv.DictReader(file)]
    for threads in options.threads:
        print(f"The time of C++ divided by Python's, on {threads} thread(s): with out, and with a new result")
        ratios = []
        for m, n, k in (shape for shape in shapes if np.prod(shape) >= LEAST_WORK):
            x, w, y = floats(m, k), floats(k, n), floats(m, n)
            count = max(1, 16 * LEAST_WORK // (m * n * k))
            from_cpp = partial(
                timed_matmul, x.ctypes.data, w.ctypes.data, y.ctypes.data, m, n, k, threads, count
            )
            if from_cpp() < 0 or not np.array_equal(y, tw.matmul(x, w)):
                sys.exit(f"error: C++ and Python differ at {m}x{n}x{k}")
            calls = [
                repeated(f"tw.matmul(x, w, out={out}, threads={threads})", count, x=x, w=w, y=y)
                for out in ("y", None)
            ]
            cpp, with_out, without = take_turns([from_cpp, *calls], 3 * options.turns, **SHORT_TURNS)
            ratios.append((cpp / with_out, cpp / without))
            print(
                f"  {f'{m}x{n}x{k}':<16}{1e6 * cpp / count:10.1f} us {ratios[-1][0]:7.3f} {ratios[-1][1]:7.3f}"
            )
        for name, combine in (("geometric mean", statistics.geometric_mean), ("worst", min)):
            print(f"  {name:<29}", *(f"{combine(column):7.3f}" for column in zip(*ratios, strict=True)))


def time_cache(options: argparse.Namespace) -> None:
    from huggingface_hub import hf_hub_download

    statement = f"tilewright.compile({hf_hub_download(MINILM_ONNX, 'onnx/model.onnx')!r}, progress=False)"
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (
            in_new_process("import tilewright", statement, XDG_CACHE_HOME=cache)
            for _ in range(1 + options.turns)
        )
    print(
        f"compile of MiniLM: {first:.1f} s, and {statistics.median(later):.3f} s from the cache in a new process"
    )


def time_torch(options: argparse.Namespace) -> None:
    import torch
    import transformers

    plain = transformers.AutoModel.from_pretrained(MINILM).eval()
    formats = (None, "q8_0", "q4_0")
    models = [plain, *(tw.torch.pack_linear_layers(copy.deepcopy(plain), format) for format in formats)]
    print(
        f"MiniLM in PyTorch {torch.__version__}: its time, and for packed layers the ratio and the least cosine"
    )
    for threads in options.threads:
        torch.set_num_threads(threads)
        for tokens in (16, 128):
            ids = 1000 + torch.arange(tokens)[None]
            with torch.inference_mode():
                want, *results = (model(ids).last_hidden_state for model in models)
                theirs, *ours = take_turns([timed(partial(model, ids)) for model in models], options.turns)
            cells = [
                f"{format or 'f32'} {theirs / seconds:.2f} ({torch.cosine_similarity(got, want, -1).min():.4f})"
                for format, seconds, got in zip(formats, ours, results, strict=True)
            ]
            print(f"  {threads} thread(s), {tokens:3} tokens: {1e3 * theirs:6.2f} ms; {', '.join(cells)}")
            torch.testing.assert_close(results[0], want, rtol=0, atol=1e-4)


MEASURES: dict[str, Callable[[argparse.Namespace], None]] = {
    "import": time_import,
    "small": time_small,
    "shapes": time_shapes,
    "cache": time_cache,
    "torch": time_torch,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python_package.run", description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--turns", type=int, default=15)
    options = parser.parse_args()
    for name in options.measures:
        MEASURES[name](options)


if __name__ == "__main__":
    main()
