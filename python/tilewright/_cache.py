"""Keeps the images of compiled programs on disk.

An entry is an image and then its checksum. It gets its name only once it is whole, and is read into memory
and checked before any of it is used. So no other process, and no damage to the disk, can make a model crash.
Locks only save work. A cache that cannot be used makes `compile` slow, and is no error.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import mmap
import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tilewright import _native

if TYPE_CHECKING:
    from tilewright._arguments import Array

_LIFETIME_SECONDS = 30 * 24 * 3600
_MOST_BYTES = 10 * 2**30
_CHECKSUM_BYTES = 16
# A piece of a file is hashed while it is still in the CPU's cache.
_PIECE_BYTES = 2**19


def digest(*parts: object) -> str:
    """Tells apart strings, numbers and lists of them."""
    return hashlib.blake2b(ascii(parts).encode(), digest_size=_CHECKSUM_BYTES // 2).hexdigest()


def file_digest(path: str) -> str:
    piece = np.empty(_PIECE_BYTES, np.uint8)
    with open(path, "rb") as file:
        return digest(
            [_native.hash_bytes(piece[:count]) for count in iter(lambda: file.readinto(piece.data), 0)]
        )


def new_pages(count: int) -> Array:
    """Bytes on pages of their own, which can be made executable."""
    pages = mmap.mmap(-1, count, flags=mmap.MAP_PRIVATE)
    # Weights are loaded and read faster in huge pages, which a kernel may be built without.
    with contextlib.suppress(OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def _pieces(image: Array) -> Iterator[Array]:
    return (image[start : start + _PIECE_BYTES] for start in range(0, len(image), _PIECE_BYTES))


class Cache:
    def __init__(self) -> None:
        chosen = os.environ.get("XDG_CACHE_HOME", "")
        root = chosen if os.path.isabs(chosen) else os.path.expanduser("~/.cache")
        self._folder = Path(root, "tilewright", "models")

    def find(self, name: str) -> Array | None:
        """Returns the image in new pages, unless it is missing or damaged."""
        path = self._folder / name
        try:
            status = path.stat()
            # An entry is code that this process runs, so another user's is not to be trusted.
            is_own_file = stat.S_ISREG(status.st_mode) and status.st_uid in (0, os.geteuid())
            if not is_own_file or status.st_size <= _CHECKSUM_BYTES:
                return None
            image = new_pages(status.st_size - _CHECKSUM_BYTES)
            with path.open("rb") as file:
                hashes = [_native.hash_bytes(piece[: file.readinto(piece.data)]) for piece in _pieces(image)]
                # With the name in its checksum, one entry cannot pass for another.
                if file.read(_CHECKSUM_BYTES) != digest(name, hashes).encode():
                    return None
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return image

    def keep(self, name: str, image: Array) -> None:
        with contextlib.suppress(OSError):
            self._make_room(len(image))
            with tempfile.NamedTemporaryFile(suffix=".partial", dir=self._folder, delete=False) as file:
                try:
                    file.write(image.data)
                    file.write(digest(name, [_native.hash_bytes(piece) for piece in _pieces(image)]).encode())
                    file.flush()
                    os.replace(file.name, self._folder / name)
                finally:
                    Path(file.name).unlink(missing_ok=True)

    @contextlib.contextmanager
    def locked(self, name: str, while_waiting: Callable[[], None]) -> Iterator[None]:
        """Waits until no other thread or process is making that entry."""
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                lock = held.enter_context(open(self._folder / f"{name}.lock", "wb"))
                while not _try_lock(lock.fileno()):
                    while_waiting()
                    time.sleep(0.05)
                # Closing the file would not unlock it while a forked child has it open too.
                held.callback(fcntl.flock, lock, fcntl.LOCK_UN)
            yield

    def _make_room(self, count: int) -> None:
        """Removes what has long been unused, and then the least recently used, until `count` more bytes fit."""
        entries = []
        for path in self._folder.iterdir():
            with contextlib.suppress(OSError):
                entries.append((path.lstat(), path))
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            count += status.st_size
            is_old = status.st_mtime < time.time() - _LIFETIME_SECONDS
            if is_old or (count > _MOST_BYTES and not path.suffix):
                with contextlib.suppress(OSError):
                    path.unlink()


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
