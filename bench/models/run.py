"""Compiles whole models, and compares them with ONNX Runtime on the same files.

PYTHONPATH=bench python -m models.run BUILD
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from models.contenders import Array, Compiled, Library, Refused, open_session, output
from models.turns import take_turns, timed

MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_WEIGHTS = "sentence-transformers/all-MiniLM-L6-v2"
DOWNLOADS = {"minilm": "onnx/model.onnx", "minilm_quantized": "onnx/model_quantized.onnx"}
# MiniLM with the 4-bit weights of ONNX Runtime's quantizer, and activations of 8 bits.
FOUR_BITS = "minilm_quantized4"
# By export.py.
EXPORTED = ("resnet18", "mobilenet_v2", "vit_base", "distilgpt2_step")
TOKENS = (16, 128, 512)
# Each row's model, and its tokens if those are dynamic.
ROWS = {f"{model}-{tokens}": (model, tokens) for model in (*DOWNLOADS, FOUR_BITS) for tokens in TOKENS}
ROWS |= {model: (model, 0) for model in EXPORTED}
# Of the largest value. A quantized model is exempt, since one different rounding there is a whole step.
TOLERANCE = 1e-4
MB = 1e6


def minilm_inputs(tokens: int) -> list[Array]:
    """As in first_result.c: the ids, the mask and the token types."""
    ids = 1000 + np.arange(tokens, dtype=np.int64)[None]
    return [ids, np.ones_like(ids), np.zeros_like(ids)]


def static_inputs(session: Any) -> list[Array]:
    random = np.random.default_rng(1)
    return [
        random.standard_normal(each.shape, np.float32)
        if each.type == "tensor(float)"
        else random.integers(0, 1000, each.shape, np.int64)
        for each in session.get_inputs()
    ]


def feed(session: Any, inputs: list[Array]) -> dict[str, Array]:
    return {each.name: array for each, array in zip(session.get_inputs(), inputs, strict=True)}


def require_close(error: float) -> None:
    if not error <= TOLERANCE:
        raise Refused(f"the results differ by more than {TOLERANCE} of the largest value")


class Bench:
    """Each method that MEASURES names prints one part of the report."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.build = options, options.build.resolve()
        self.folder = self.build / "models"
        self.folder.mkdir(exist_ok=True)
        self.rows = {name: row for name, row in ROWS.items() if re.search(options.rows, name)}
        self.libraries: dict[str, Library] = {}
        self.loaded: dict[str, Compiled] = {}
        self.failures: list[str] = []

    def model(self, name: str) -> Path:
        if name in DOWNLOADS:
            return Path(hf_hub_download(MINILM, DOWNLOADS[name]))
        path = Path(self.options.models or self.folder, f"{name}.onnx")
        if name == FOUR_BITS and not path.exists():
            floats = onnx.load(self.model("minilm"))
            quantizer = MatMulNBitsQuantizer(floats, block_size=32, is_symmetric=True, accuracy_level=4)
            quantizer.process()
            onnx.save(quantizer.model.model, path)
        if not path.exists():
            raise Refused(f"{path} is missing; export.py writes it")
        return path

    def library(self, name: str, model: Path, *flags: str) -> Library:
        if name not in self.libraries:
            all_flags = [*flags, *self.options.flags.split()]
            self.libraries[name] = Library(
                self.build, model, self.folder / name, all_flags, self.options.reuse
            )
        return self.libraries[name]

    def compiled(self, name: str, model: Path | None = None) -> Compiled:
        if name not in self.loaded:
            self.loaded[name] = Compiled(self.library(name, model or self.model(name)))
        return self.loaded[name]

    def app(self) -> Path:
        library = self.library("minilm_app", self.model("minilm"), "--weights-file")
        names = [f"-DRUN={library.prefix}", f"-DFIND_WEIGHTS={library.prefix}_find_weights"]
        return library.link("first_result.c", "app", "-static", "-s", *names)

    def time_row(self, name: str, threads: int) -> float:
        """Prints the row, and returns its ratio."""
        model, tokens = self.rows[name]
        compiled, session = self.compiled(model), open_session(self.model(model), threads)
        inputs = minilm_inputs(tokens) if tokens else static_inputs(session)
        named = feed(session, inputs)
        expected = session.run(None, named)
        results = [np.zeros_like(each) for each in expected]
        calls = [compiled.call(inputs, results, threads), timed(lambda: session.run(None, named))]
        ours, theirs = take_turns(calls, self.options.turns)
        error = np.max([abs(a - b).max() / abs(b).max() for a, b in zip(results, expected, strict=True)])
        print(f"{name:<21}{threads:8}{ours * 1e3:15.2f}{theirs * 1e3:17.2f}{theirs / ours:7.2f}{error:9.1e}")
        if "quantized" not in model:
            require_close(error)
        return theirs / ours

    def speed(self) -> None:
        print(f"Against ONNX Runtime {onnxruntime.__version__}, as the median of {self.options.turns} turns")
        print(f"{'':<21} threads  tilewright ms  ONNX Runtime ms  ratio    error")
        ratios: dict[int, dict[str, float]] = {threads: {} for threads in self.options.threads}
        for name in self.rows:
            try:
                for threads, own in ratios.items():
                    own[name] = self.time_row(name, threads)
            except Refused as refusal:
                self.failures.append(f"{name}: {refusal}")
        groups = {f"on {threads} thread(s)": own for threads, own in ratios.items()}
        groups["in all"] = {
            f"{name} on {t}": ratio for t, own in ratios.items() for name, ratio in own.items()
        }
        for label, own in groups.items():
            if own:
                mean, (worst, name) = (
                    statistics.geometric_mean(own.values()),
                    min((r, n) for n, r in own.items()),
                )
                print(
                    f"Ratio {label}: geometric mean {mean:.2f} of {len(own)} rows; worst {worst:.2f} at {name}"
                )

    def example(self) -> None:
        packed, weights = (
            self.folder / "example.safetensors",
            hf_hub_download(MINILM_WEIGHTS, "model.safetensors"),
        )
        output(self.build / "bin/tilewright", "pack", weights, "-o", packed, "--include", "encoder.*")
        compiled = self.compiled("minilm")
        print("Against the hand-written examples/minilm")
        print(f"{'':<21} threads    compiled ms  hand-written ms  ratio")
        for threads in self.options.threads:
            command, pipe = [self.build / "bin/minilm", packed], subprocess.PIPE
            variables = os.environ | {"TILEWRIGHT_NUM_THREADS": str(threads)}
            with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=variables) as process:
                for name, (model, tokens) in self.rows.items():
                    if model == "minilm":
                        ours, theirs = self.time_example(compiled, process, tokens, threads)
                        print(
                            f"{name:<21}{threads:8}{ours * 1e3:15.2f}{theirs * 1e3:17.2f}{theirs / ours:7.2f}"
                        )

    def time_example(
        self, compiled: Compiled, process: "subprocess.Popen[str]", tokens: int, threads: int
    ) -> list[float]:
        inputs, states = minilm_inputs(tokens), np.zeros((1, tokens, 384), np.float32)

        def embed() -> Array:
            """The example's seconds, those of them in matmul, and then the embedding."""
            assert process.stdin and process.stdout
            print(*inputs[0][0], file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                raise Refused("the example has stopped")
            return np.array(line.split(), np.float64)

        times = take_turns([compiled.call(inputs, [states], threads), lambda: embed()[0]], self.options.turns)
        mean, expected = states[0].mean(axis=0), embed()[2:]
        require_close(abs(mean / np.linalg.norm(mean) - expected).max() / abs(expected).max())
        return times

    def size(self) -> None:
        whole, source = self.app().stat().st_size, self.folder / "empty.c"
        source.write_text("int main(void) { return 0; }\n")
        output("cc", "-O2", "-static", "-s", "-Wl,--gc-sections", source, "-o", self.folder / "empty")
        empty = (self.folder / "empty").stat().st_size
        print(
            f"A stripped static MiniLM app, without its weights: {whole / MB:.3f} MB,",
            f"which is {(whole - empty) / MB:.3f} MB more than an empty one with the C library",
        )

    def start(self) -> None:
        """Both sides find their files in the page cache. ONNX Runtime's time leaves out starting and importing."""
        app, model = self.app(), self.model("minilm")
        print("To MiniLM's first result, at 16 tokens")
        for threads in self.options.threads:
            ours, theirs = self.time_start(app, model, threads)
            print(
                f"On {threads} thread(s): {ours * 1e3:.1f} ms from process start, which is {ours / theirs:.2f} of",
                f"ONNX Runtime's {theirs * 1e3:.1f} ms for a session and a run",
            )

    def time_start(self, app: Path, model: Path, threads: int) -> list[float]:
        command, variables = [app, app.parent / "model.safetensors"], {"TILEWRIGHT_NUM_THREADS": str(threads)}
        printed, expected = [], []

        def ours() -> float:
            start = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | variables) as process:
                assert process.stdout
                printed.append(float(process.stdout.readline() or "nan"))
                return time.perf_counter() - start

        def theirs() -> float:
            start = time.perf_counter()
            session = open_session(model, threads)
            expected.append(session.run(None, feed(session, minilm_inputs(16)))[0])
            return time.perf_counter() - start

        times = take_turns([ours, theirs], self.options.turns)
        require_close(abs(printed[-1] - expected[-1].flat[0]) / abs(expected[-1]).max())
        return times

    def compile(self) -> None:
        model = self.model("vit_base")
        cost = self.library("vit_base", model).cost
        weights = sum(path.stat().st_size for path in model.parent.glob(f"{model.name}*"))
        print(
            f"Compiling ViT-base: {cost['seconds']:.1f} s, and at most {cost['peak_bytes'] / MB:.0f} MB of memory",
            f"for {weights / MB:.0f} MB of weights",
        )

    def workspace(self) -> None:
        """The model has positions for only 512 tokens, so this makes its two tables ten times as long."""
        model, path = onnx.load(self.model("minilm")), self.folder / "minilm_long.onnx"
        for tensor in model.graph.initializer:
            if tensor.name == "embeddings.position_ids":
                tensor.CopyFrom(
                    onnx.numpy_helper.from_array(np.arange(5120, dtype=np.int64)[None], tensor.name)
                )
            elif tensor.name == "embeddings.position_embeddings.weight":
                table = np.tile(onnx.numpy_helper.to_array(tensor), (10, 1))
                tensor.CopyFrom(onnx.numpy_helper.from_array(table, tensor.name))
        onnx.save(model, path)
        compiled = self.compiled("minilm_long", path)
        for threads in self.options.threads:
            short, long = (compiled.workspace_bytes(minilm_inputs(tokens), threads) for tokens in (512, 5120))
            print(
                f"MiniLM's workspace on {threads} thread(s): {short / MB:.1f} MB at 512 tokens, and {long / MB:.1f} MB",
                f"at 5120, which is {long / short:.1f} times as much",
            )


MEASURES = ("speed", "example", "size", "start", "compile", "workspace")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder; libraries go in its models/")
    parser.add_argument("--models", help="the folder that export.py has filled (BUILD/models)")
    parser.add_argument("--measures", nargs="+", default=MEASURES, choices=MEASURES)
    parser.add_argument("--rows", default="", help=f"a regular expression for some of {', '.join(ROWS)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=9, choices=range(1, 1000), metavar="N")
    parser.add_argument(
        "--flags", default="", help="more options for tilewright compile, as in --flags='--isa avx2'"
    )
    parser.add_argument("--reuse", action="store_true", help="compile only what an earlier run has not")
    options = parser.parse_args()

    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    bench = Bench(options)
    for measure in options.measures:
        try:
            getattr(bench, measure)()
        except Refused as refusal:
            bench.failures.append(f"{measure}: {refusal}")
        print()
    for failure in bench.failures:
        print(f"error: {failure}", file=sys.stderr)
    return 1 if bench.failures else 0


if __name__ == "__main__":
    sys.exit(main())
