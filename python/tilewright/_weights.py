"""Weights files, which `tilewright pack` writes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tilewright import _native
from tilewright._packed import PackedRhs

if TYPE_CHECKING:
    from tilewright._arguments import Array


class Weights(Mapping[str, Any]):
    """A safetensors file, with any matrices that `tilewright pack` has packed in it.

    It maps the tensors' names to a PackedRhs or a read-only array. These point into the file, which is
    mapped into memory for as long as one of them is in use. So replace the file rather than writing into it.

    Raises:
        OSError: The file cannot be opened.
        ValueError: It is not a valid weights file.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.fspath(path)
        os.stat(self._path)
        self._file = _native.WeightsFile(os.fsencode(self._path))
        self._names = {name.decode(errors="surrogateescape"): name for name in self._file.names()}

    def rhs(self, name: str) -> PackedRhs:
        """Returns a packed or quantized matrix. One that was packed for another kind of CPU is packed again."""
        return PackedRhs._of(self._file.rhs(_encoded("name", name)))

    def tensor(self, name: str) -> Array:
        """Returns a tensor that is not packed, such as a bias."""
        return self._file.tensor(_encoded("name", name))

    def metadata(self, key: str) -> str | None:
        """Returns the value of a key in the file's metadata, or None if it is not there."""
        value = self._file.metadata(_encoded("key", key))
        return None if value is None else value.decode(errors="surrogateescape")

    def __getitem__(self, name: str) -> Any:
        return self.rhs(name) if self._file.is_rhs(self._names[name]) else self.tensor(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    # A Mapping would compare its values, and arrays give no single answer.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<tilewright.Weights {self._path!r}, {len(self)} tensors>"


def _encoded(what: str, text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"weights: the {what} is {type(text).__name__} but must be a string")
    if "\0" in text:
        raise ValueError(f"weights: the {what} has a null character")
    return text.encode(errors="surrogateescape")
