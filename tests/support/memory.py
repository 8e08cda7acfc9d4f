"""Measures the memory that a command takes."""

import subprocess
import sys

# A child starts with its parent's peak, so a small process runs the command.
SCRIPT = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"


def peak_bytes(command):
    return (
        int(subprocess.check_output([sys.executable, "-c", SCRIPT, *command], stderr=subprocess.DEVNULL))
        * 1024
    )
