"""Builds and runs a user's project outside the checkout."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


class StepFailed(AssertionError):
    pass


def run(*command, cwd=None, **variables):
    """Returns what the command printed, which is part of the error if it fails."""
    words = [str(word) for word in command]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        words, cwd=cwd, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode != 0:
        raise StepFailed(
            f"{shlex.join(words)} ended with {done.returncode}, given {variables}:\n{done.stdout}"
        )
    return done.stdout


class App:
    """A copy of the project in app/, in `folder`."""

    def __init__(self, folder, **settings):
        self.source = Path(shutil.copytree(Path(__file__).parent / "app", folder / "my app"))
        shutil.copytree(CHECKOUT / "examples/network", self.source / "network")
        self.folder = folder / "my build"
        definitions = [f"-D{name}={value}" for name, value in settings.items()]
        run("cmake", "-S", self.source, "-B", self.folder, "-G", "Ninja", *definitions)

    def build(self, *targets):
        return run("cmake", "--build", self.folder, "--target", *targets or ["all"])

    def test(self, pattern=".", **variables):
        return run(
            "ctest", "--test-dir", self.folder, "-R", pattern, "--no-tests=error", "--verbose", **variables
        )


def multiply_with_pkg_config(prefix, folder, compiler=("cc",), emulator=()):
    flags = run("pkg-config", "--cflags", "--libs", "tilewright", PKG_CONFIG_LIBDIR=prefix / "lib/pkgconfig")
    program = folder / "multiply"
    run(*compiler, Path(__file__).parent / "app/multiply.c", *shlex.split(flags), "-o", program)
    run(*emulator, program)
