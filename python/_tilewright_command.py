"""The `tilewright` console script. It is outside the package, whose import would load NumPy first."""

import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    """Replaces this process with the real program."""
    # Python ignores these two, and a program inherits the signals that are ignored.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "tilewright", "bin", "tilewright")
    os.execv(program, [program, *sys.argv[1:]])
