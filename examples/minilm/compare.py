"""Downloads and packs MiniLM, checks the example's embeddings against ONNX Runtime's, and times both."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
TOLERANCE = 1e-4
TEXT = (
    "A matrix is cut into tiles that fit the registers, and the tiles are laid end to end in the order of their use. "
    "The ferry left at dawn, with 43 passengers, a piano and two goats. Is it cheaper to mend the roof or to move? "
)


class Ours:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def run(self, tokens: list[int], calls: int) -> NDArray[np.float64]:
        """One row for each call: its seconds, those in matmul, and the embedding."""
        assert self.process.stdin and self.process.stdout
        print(*[" ".join(map(str, tokens))] * calls, sep="\n", file=self.process.stdin, flush=True)
        lines = [self.process.stdout.readline() for _ in range(calls)]
        if not lines[-1]:
            sys.exit("error: the example has stopped")
        return np.array([line.split() for line in lines], np.float64)


class Onnx:
    def __init__(self, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        model = hf_hub_download(ONNX_MODEL, "onnx/model.onnx")
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def run(self, tokens: list[int], calls: int) -> tuple[list[float], NDArray[np.float32]]:
        """The seconds of each call, and the embedding, whose pooling is not timed."""
        ids = np.array([tokens], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        seconds = []
        for _ in range(calls):
            start = time.perf_counter()
            states = self.session.run(None, inputs)[0]
            seconds.append(time.perf_counter() - start)
        mean = states[0].mean(axis=0)
        return seconds, mean / np.linalg.norm(mean)


def compare(ours: Ours, onnx: Onnx, tokens: list[int], turns: int) -> tuple[str, float]:
    """They take turns. Each waits for the other's threads to sleep, and its first call only warms up."""
    calls = 2 + 256 // len(tokens)
    our_times, their_times, shares = [], [], []
    for _ in range(turns):
        time.sleep(0.1)
        rows = ours.run(tokens, calls)[1:]
        time.sleep(0.01)
        seconds, expected = onnx.run(tokens, calls)
        our_times.append(np.median(rows[:, 0]))
        shares.append(rows[:, 1].sum() / rows[:, 0].sum())
        their_times.append(statistics.median(seconds[1:]))
    us, them, share = (statistics.median(each) for each in (our_times, their_times, shares))
    error = float(np.abs(rows[-1, 2:] - expected).max())
    return f"{us * 1e3:13.2f} {them * 1e3:15.2f} {them / us:6.2f} {share:10.0%} {error:11.1e}", error


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the example, once it is built")
    parser.add_argument("--tilewright", default="tilewright", help="the tilewright command")
    parser.add_argument(
        "--tokens", type=int, nargs="+", default=[16, 128, 512], choices=range(2, 513), metavar="N"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=9, choices=range(1, 1000), metavar="N")
    options = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    *ids, separator = tokenizer.encode(TEXT * 20, padding=None, truncation=None).ids
    assert len(ids) >= max(options.tokens)
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        packed = Path(folder) / "packed.safetensors"
        weights = hf_hub_download(MODEL, "model.safetensors")
        subprocess.run(
            [options.tilewright, "pack", weights, "-o", packed, "--include", "encoder.*"], check=True
        )
        print(f"ONNX Runtime {onnxruntime.__version__}; median of {options.turns} turns")
        print("threads tokens tilewright ms ONNX Runtime ms  ratio  in matmul  difference")
        for threads in options.threads:
            onnx = Onnx(threads)
            command = [options.program.absolute(), packed]
            environment = os.environ | {"TILEWRIGHT_NUM_THREADS": str(threads)}
            pipe = subprocess.PIPE
            with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as process:
                for count in options.tokens:
                    figures, error = compare(
                        Ours(process), onnx, [*ids[: count - 1], separator], options.turns
                    )
                    print(f"{threads:7} {count:6} {figures}", flush=True)
                    errors.append(error)
    if all(error <= TOLERANCE for error in errors):
        return 0
    print(f"error: the embeddings differ by more than {TOLERANCE}", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
