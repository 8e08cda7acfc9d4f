"""The tuner."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright import _command, _native
from tilewright._arguments import AnyArray, Call

if TYPE_CHECKING:
    from pathlib import Path


def tune(
    program: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] = "tuned.toml",
    *,
    shapes: str | os.PathLike[str] | Iterable[Sequence[int] | Mapping[str, Any]] | None = None,
    machine: bool = False,
    budget: float = 60,
    inputs: Sequence[AnyArray] = (),
    size: int | None = None,
    function: str | None = None,
    dims: Mapping[str, int] | None = None,
    quantize_activations: bool = False,
    types: Sequence[str] = (),
    keys: Sequence[str] = (),
    schedule: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Path:
    """Searches for the fastest schedule on this CPU, and returns the path of its file. It needs a C++ compiler.

    Give one of `program`, `shapes` and `machine`. A log and a report are written beside the schedule. After
    Ctrl-C, the same call resumes from that log. docs/tuning.md describes the search.

    Args:
        program: An ONNX or MLIR file. Pass the result to `compile`, as its `schedule`.
        output: The schedule file to write.
        shapes: Tunes `matmul` for these shapes. Each is (m, n, k), or a mapping with the columns of a shape
            file, such as `{"m": 8, "n": 768, "k": 768, "rhs": "packed"}`. It may also be such a file's path.
        machine: Tunes the general rules of `matmul`.
        budget: The seconds for the whole search, including those that the log has used.
        inputs: An array for each of the program's inputs, to time it with. Without them, they are made up.
        size: The extent of every dynamic dimension of those made-up inputs. The default is 128.
        function, dims, quantize_activations: As for `compile`.
        types: The types that `machine` tunes, such as ["f32", "q4_0"]. The default is f32.
        keys: Changes only these parts of the rules, such as ["block", "threads"].
        schedule: A schedule to start from, in place of the stock one.
        threads: The number of threads to tune for.
        seed: Decides the order in which candidates are tried.
        progress: Whether to show the search and its result on stderr.

    Raises:
        OSError: A file cannot be opened.
        ValueError: An input is invalid, or there is no C++ compiler.
    """
    import tempfile
    from pathlib import Path

    call = Call("tune")
    if (program is not None) + (shapes is not None) + call.flag("machine", machine) != 1:
        raise call.value_error("give exactly one of program, shapes and machine")
    call.threads(threads)
    written = _command.path_of(call, "output", output)
    words = [
        f"--output={written}",
        f"--budget={call.number('budget', budget)}",
        f"--seed={call.integer('seed', seed)}",
        f"--threads={_native.thread_limit() if threads is None else int(threads)}",
        *_command.program_options(call, function, dims, quantize_activations),
    ]
    words += ["--machine"] if machine else []
    words += [] if size is None else [f"--size={call.integer('size', size)}"]
    words += [] if schedule is None else [f"--schedule={_command.input_file(call, 'schedule', schedule)}"]
    for name, listed in (("types", types), ("keys", keys)):
        words += [f"--{name}={listed if isinstance(listed, str) else ','.join(listed)}"] if listed else []

    with tempfile.TemporaryDirectory(prefix="tilewright-") as folder:
        if shapes is not None:
            words.append(f"--shapes={_shape_file(call, shapes, folder)}")
        if program is not None:
            words.append(_command.input_file(call, "program", program))
        if not isinstance(inputs, (list, tuple)) or (inputs and program is None):
            raise call.type_error("inputs must be a list, with an array for each input of a program")
        for number, value in enumerate(inputs):
            words.append(os.path.join(folder, f"input{number}.npy"))
            np.save(words[-1], call.array(f"inputs[{number}]", value), allow_pickle=False)
        _run(["tune", *words], call.flag("progress", progress))
    return Path(written)


def _shape_file(call: Call, shapes: Any, folder: str) -> str:
    import csv

    if isinstance(shapes, (str, bytes, os.PathLike)):
        return _command.input_file(call, "shapes", shapes)
    rows = []
    for shape in shapes:
        if not isinstance(shape, Mapping):
            sizes = call.integers("a shape", shape)
            if len(sizes) != 3:
                raise call.value_error(f"a shape is {tuple(sizes)} but must be (m, n, k)")
            shape = dict(zip("mnk", sizes, strict=True))
        rows.append(shape)
    if not rows:
        raise call.value_error("shapes is empty")
    path = os.path.join(folder, "shapes.csv")
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def _run(arguments: list[str], is_shown: bool) -> None:
    """Passes on what the command prints through Python's own stream, which a notebook shows."""
    import subprocess

    lines = []
    with _command.started(
        arguments, stderr=subprocess.STDOUT, encoding="utf-8", errors="backslashreplace"
    ) as process:
        assert process.stdout is not None
        for line in process.stdout:
            lines.append(line)
            if is_shown:
                _command.say(line)
    if process.returncode != 0:
        first = next((number for number, line in enumerate(lines) if "error: " in line), 0)
        raise _command.failure(process.returncode, "".join(lines[first:]))
