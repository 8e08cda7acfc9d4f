"""Runs the tilewright command, which does all that needs Halide.

In a process of its own, Halide meets no other copy of itself or of LLVM, and can be stopped at any moment.
"""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import subprocess
    from pathlib import Path

    from tilewright._arguments import Call

BAD_INPUT, BAD_USAGE = 1, 2


def prefix() -> Path:
    """Returns the folder that has the command in `bin`, the headers in `include` and the libraries in `lib`.

    Give it to CMake as CMAKE_PREFIX_PATH, to build a C or C++ app against this copy of tilewright.
    """
    from pathlib import Path

    return Path(__file__).parent


def executable() -> str:
    return os.fspath(prefix() / "bin" / "tilewright")


def path_of(call: Call, name: str, path: object) -> str:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise call.type_error(f"{name} is {type(path).__name__} but must be the path of a file")
    return os.fsdecode(path)


def input_file(call: Call, name: str, path: object) -> str:
    """Returns its absolute path. Unlike os.path.abspath, this keeps what ".." means after a link."""
    file = path_of(call, name, path)
    if not stat.S_ISREG(os.stat(file).st_mode):
        raise call.value_error(f"{file} is not a regular file")
    return file if os.path.isabs(file) else os.path.join(os.getcwd(), file)


def program_options(
    call: Call, function: str | None, dims: Mapping[str, int] | None, quantize_activations: bool
) -> list[str]:
    """The words for the options that `compile` and `tune` share."""
    if not isinstance(function, str | None):
        raise call.type_error(f"function is {type(function).__name__} but must be a name")
    if dims is not None and not (isinstance(dims, Mapping) and all(isinstance(name, str) for name in dims)):
        raise call.type_error("dims must map the names of dimensions to integers")
    words = [
        f"--dim={name}={call.integer(f'dims[{name!r}]', size)}" for name, size in sorted((dims or {}).items())
    ]
    words += [f"--function={function}"] if function else []
    return words + (
        ["--quantize-activations"] if call.flag("quantize_activations", quantize_activations) else []
    )


@contextlib.contextmanager
def started(arguments: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[Any]]:
    """Starts the command, and stops it if the caller is interrupted. The options are Popen's."""
    import signal
    import subprocess

    with subprocess.Popen(
        [executable(), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        **options,
    ) as process:
        try:
            yield process
        except BaseException:
            # The signal may have come only to this process. Given a moment, the command ends its own
            # children and removes its temporary files.
            process.send_signal(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=2)
            process.kill()
            process.wait()
            raise


def failure(status: int, message: str) -> Exception:
    """The exception for a command that ended with that status, which is not 0."""
    message = message.replace("Run with --help for more information.", "").strip()
    if status in (BAD_INPUT, BAD_USAGE):
        return MemoryError(message) if message.endswith("error: out of memory") else ValueError(message)
    ending = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
    return RuntimeError(f"the tilewright command {ending}" + (f": {message}" if message else ""))


def say(text: str) -> None:
    """Writes where a notebook shows it too. A process need not have a stderr."""
    if sys.stderr is not None:
        print(text, end="", file=sys.stderr, flush=True)


class Progress:
    """Shows how long some work has taken, once that is long enough to wonder about.

    A terminal gets one line that is drawn again and again, and anything else a line every few seconds.
    """

    def __init__(self, is_shown: bool) -> None:
        self._is_shown = is_shown
        self._is_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._is_drawn = False
        self._start = time.monotonic()
        self._next = 1.0

    def show(self, activity: str) -> None:
        seconds = time.monotonic() - self._start
        if not self._is_shown or seconds < self._next:
            return
        self._next = seconds + (1 if self._is_terminal else 5)
        self._is_drawn = self._is_terminal
        line = f"tilewright: {activity} ({seconds:.0f} s)"
        say(f"\r{line}\x1b[K" if self._is_terminal else f"{line}\n")

    def clear(self) -> None:
        if self._is_drawn:
            say("\r\x1b[K")
        self._is_drawn = False
