"""A model as tilewright compiles it and as ONNX Runtime loads it."""

import ctypes
import json
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from models.turns import Call, timed

HERE = Path(__file__).resolve().parent

Array = NDArray[Any]

# A child's peak memory is at least that of the process that started it, so a small process starts it.
MEASURED_RUN = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:]).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
print(json.dumps({"seconds": time.perf_counter() - start, "peak_bytes": peak}))
sys.exit(status)
"""


class Refused(Exception):
    """By the compiler or by a compiled model."""


def output(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise Refused(f"{Path(str(command[0])).name} ended with status {done.returncode}")
    return done.stdout


class Library:
    """What `tilewright compile` makes of a model, in a folder of its own, and what that took."""

    def __init__(self, build: Path, model: Path, folder: Path, flags: Sequence[str], reuse: bool) -> None:
        self.build, self.folder = build, folder
        command = [
            build / "bin/tilewright",
            "compile",
            model,
            "-o",
            folder,
            "--name",
            "model",
            "--quiet",
            *flags,
        ]
        record, words = folder / "compile.json", [str(word) for word in command]
        if not (reuse and record.exists() and json.loads(record.read_text())["command"] == words):
            record.unlink(missing_ok=True)
            cost = json.loads(output(sys.executable, "-c", MEASURED_RUN, *command))
            record.write_text(json.dumps(cost | {"command": words}))
        self.cost = json.loads(record.read_text())
        self.prefix = re.findall(r"^#define (\w+)_program ", (folder / "model.h").read_text(), re.MULTILINE)[
            0
        ]

    def link(self, source: str, name: str, *flags: str) -> Path:
        includes = [f"-I{HERE.parents[1]}/runtime/include", "-include", self.folder / "model.h"]
        runtime = [self.build / "lib/libtilewright_weights.a", self.build / "lib/libtilewright.a"]
        libraries = [self.folder / "libmodel.a", *runtime, "-pthread", "-lm", "-Wl,--gc-sections"]
        output("cc", "-O2", HERE / source, *includes, *flags, *libraries, "-o", self.folder / name)
        return self.folder / name


class View(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
    )


class Compiled:
    """A library, loaded into this process."""

    def __init__(self, library: Library) -> None:
        path = library.link(
            "exported.c", "model.so", "-shared", "-fPIC", f"-DPROGRAM={library.prefix}_program"
        )
        self.code = ctypes.CDLL(str(path))
        self.code.exported_run.restype = self.code.exported_workspace_bytes.restype = ctypes.c_char_p

    def views(self, arrays: Sequence[Array]) -> Any:
        def view(array: Array) -> View:
            element = ctypes.c_int.in_dll(self.code, f"exported_{array.dtype}")
            return View(array.ctypes.data, element, array.ndim, (ctypes.c_int64 * array.ndim)(*array.shape))

        return (View * len(arrays))(*map(view, arrays))

    def workspace_bytes(self, inputs: Sequence[Array], threads: int) -> int:
        size = ctypes.c_size_t()
        if message := self.code.exported_workspace_bytes(self.views(inputs), threads, ctypes.byref(size)):
            raise Refused(message.decode())
        return size.value

    def call(self, inputs: Sequence[Array], results: Sequence[Array], threads: int) -> Call:
        """It keeps its workspace between calls, as a session keeps its arena. The arrays must outlive it."""
        workspace = ctypes.create_string_buffer(self.workspace_bytes(inputs, threads))
        arguments = (
            self.views(inputs),
            self.views(results),
            threads,
            workspace,
            ctypes.c_size_t(len(workspace)),
        )

        def run() -> None:
            if message := self.code.exported_run(*arguments):
                raise Refused(message.decode())

        return timed(run)


def open_session(model: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
