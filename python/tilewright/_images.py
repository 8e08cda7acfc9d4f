"""Gets a compiled program, from the cache or else from the command.

An image is a line of JSON that describes the program, and then its object files. generators/cli/image.cpp
writes it.
"""

from __future__ import annotations

import json
import os
import subprocess
import time
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright import _command, _native
from tilewright._cache import Cache, digest, file_digest, new_pages

if TYPE_CHECKING:
    from tilewright._arguments import Array


_LAST_LINE = b"end of image\n"


class Image:
    def __init__(self, memory: Array) -> None:
        self.memory = memory
        # The array's base is a view of the mmap, which can search.
        self._objects_start: int = memory.base.obj.find(b"\n", 0) + 1  # type: ignore[union-attr]
        self.description: dict[str, Any] = json.loads(self.first_line().tobytes())

    def first_line(self) -> Array:
        return self.memory[: self._objects_start]

    def objects(self) -> list[int]:
        return [self._objects_start + offset for offset in self.description["objects"]]

    def external_files(self) -> list[str]:
        return [os.fsdecode(bytes(name)) for name in self.description["external_files"]]


class Source:
    """A program's file, and all else that decides what it compiles to."""

    def __init__(self, path: str, schedule: str | None, options: list[str]) -> None:
        """Both paths are absolute."""
        # The command runs in the model's folder and is given only its name. That name ends up in the
        # messages of failed checks, and so the same model in another folder has the same image.
        self._folder, self._name = os.path.split(path)
        self._files = [path] if schedule is None else [path, schedule]
        self._options = [*options, f"--isa={_native.instruction_set()}"]
        self._schedule_option = [] if schedule is None else [f"--schedule={schedule}"]

    def compiled(self, progress: _command.Progress) -> Image:
        # A name that starts with a dash must not be read as an option, or as standard input.
        name = f"./{self._name}" if self._name.startswith("-") else self._name
        arguments = ["image", name, *self._options, *self._schedule_option]
        with _command.started(arguments, stderr=subprocess.PIPE, cwd=self._folder) as process:
            while True:
                try:
                    output, errors = process.communicate(timeout=0.2)
                    break
                except subprocess.TimeoutExpired:
                    progress.show(f"compiling {self._name}")
        progress.clear()
        messages = errors.decode(errors="backslashreplace")
        # The status alone will not do, since it is always 0 in a process that ignores SIGCHLD.
        if process.returncode != 0 or not output.endswith(_LAST_LINE):
            raise _command.failure(process.returncode or _command.BAD_INPUT, messages)
        if messages:
            warnings.warn(messages.strip(), stacklevel=1)
        memory = new_pages(len(output))
        memory[:] = np.frombuffer(output, np.uint8)
        return Image(memory)

    def cached(self, progress: _command.Progress) -> Image:
        """Compiles it only if the cache does not have it."""
        cache = Cache()
        key = self._key()
        if image := self._find(cache, key):
            return image
        with cache.locked(key, lambda: progress.show(f"waiting for {self._name}, which is being compiled")):
            if image := self._find(cache, key):
                return image
            began = time.time_ns()
            image = self.compiled(progress)
            external = image.external_files()
            full_key = self._key_with(key, external)
            # If a file has changed meanwhile, there is no telling which contents the image is of.
            changes = [os.stat(os.path.join(self._folder, name)).st_ctime_ns for name in external]
            if self._key() == key and max(changes, default=0) < began:
                cache.keep(full_key, image.memory)
                if external:
                    cache.keep(key, image.first_line())
            return image

    def _key(self) -> str:
        return digest(
            self._name, self._options, [file_digest(each) for each in (_command.executable(), *self._files)]
        )

    def _key_with(self, key: str, external: list[str]) -> str:
        return (
            digest(key, [file_digest(os.path.join(self._folder, name)) for name in external])
            if external
            else key
        )

    def _find(self, cache: Cache, key: str) -> Image | None:
        """A model with external data takes two entries.

        Its key leads to a description alone, which names the files. Their contents then lead to the image.
        """
        memory = cache.find(key)
        if memory is not None and (external := Image(memory).external_files()):
            if not all(os.path.isfile(os.path.join(self._folder, name)) for name in external):
                return None
            memory = cache.find(self._key_with(key, external))
        return None if memory is None else Image(memory)
