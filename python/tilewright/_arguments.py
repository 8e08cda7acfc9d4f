"""Reads what callers pass: arrays of any library, numbers and lists of integers."""

from __future__ import annotations

import math
import numbers
import operator
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tilewright import _native, _tensors, _threads

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array: TypeAlias = NDArray[Any]
    Dtype: TypeAlias = np.dtype[Any]

#: A NumPy array, a PyTorch tensor, or anything else that has DLPack or the buffer protocol.
AnyArray: TypeAlias = Any


def named_dtype(name: str) -> Dtype:
    """NumPy knows the name "bfloat16" only once ml_dtypes has been imported."""
    if name == "bfloat16":
        import ml_dtypes  # noqa: F401
    return np.dtype(name)


class Call:
    """The arguments of one call. It remembers whether any was a tensor, which decides the kind of the result."""

    __slots__ = ("operation", "has_tensors")

    def __init__(self, operation: str) -> None:
        self.operation = operation
        self.has_tensors = False

    def type_error(self, message: str) -> TypeError:
        return TypeError(f"{self.operation}: {message}")

    def value_error(self, message: str) -> ValueError:
        return ValueError(f"{self.operation}: {message}")

    def array(self, name: str, value: AnyArray) -> Array:
        """A NumPy view of the same memory, which keeps `value`'s elements alive."""
        if type(value) is np.ndarray:
            return value
        try:
            if _tensors.is_tensor(value):
                self.has_tensors = True
                return _tensors.to_array(value)
            return _view_of(value)
        except (TypeError, ValueError, BufferError, RuntimeError) as error:
            refusal = self.value_error if isinstance(error, ValueError) else self.type_error
            raise refusal(f"{name} cannot be used as an array: {error}") from None

    def result(self, array: Array, out: AnyArray = None) -> AnyArray:
        """What to return for an array that the call wrote. `out` is what the caller gave to write to, if anything."""
        if out is None:
            return _tensors.from_array(array) if self.has_tensors else array
        if _tensors.is_tensor(out):
            _tensors.note_change(out)
        return out

    def threads(self, count: int | None) -> _native.Threads | None:
        """Comes after the arrays, since a call on tensors uses PyTorch's threads."""
        if count is not None:
            count = self.integer("threads", count)
            if count < 1:
                raise self.value_error(f"threads is {count} but must be at least 1, or None")
        if self.has_tensors:
            return _tensors.threads(count)
        return None if count is None else _threads.threads(count)

    def dtype(self, name: str, value: object) -> Dtype:
        """Takes a dtype of NumPy or of PyTorch, or its name."""
        try:
            if _tensors.is_dtype(value):
                value = str(value).removeprefix("torch.")
            return named_dtype(value) if isinstance(value, str) else np.dtype(value)  # type: ignore[call-overload]
        except (TypeError, ValueError, SyntaxError):
            raise self.type_error(f"{name} is {value!r}, which is not a dtype") from None

    def flag(self, name: str, value: object) -> bool:
        if not isinstance(value, (bool, np.bool_)):
            raise self.type_error(f"{name} is {type(value).__name__} but must be True or False")
        return bool(value)

    def integer(self, name: str, value: Any) -> int:
        try:
            number = operator.index(value)
        except TypeError:
            raise self.type_error(f"{name} is {type(value).__name__} but must be an integer") from None
        if number.bit_length() > 63:
            raise self.value_error(f"{name} is too large for 64 bits")
        return number

    def integers(self, name: str, values: Iterable[int]) -> list[int]:
        try:
            listed = list(values)
        except TypeError:
            raise self.type_error(
                f"{name} is {type(values).__name__} but must be a list of integers"
            ) from None
        return [self.integer(f"an entry of {name}", value) for value in listed]

    def number(self, name: str, value: Any) -> float:
        is_bfloat16 = isinstance(value, np.generic) and value.dtype.name == "bfloat16"
        if not isinstance(value, numbers.Real) and not is_bfloat16:
            raise self.type_error(f"{name} is {type(value).__name__} but must be a number")
        try:
            return float(value)
        except OverflowError:
            raise self.value_error(f"{name} is too large for a float") from None

    def array_or_number(self, name: str, value: Any, dtype: Dtype) -> Array:
        """An array as it is, or a number as `dtype`. A float may be rounded, but no other value may change."""
        if not isinstance(value, (numbers.Number, np.generic)):
            return self.array(name, value)
        if isinstance(value, np.generic) and value.dtype == dtype:
            return np.asarray(value)
        if dtype.kind in "biu":
            if not isinstance(value, (numbers.Integral, np.bool_)):
                raise self.type_error(f"{name} is {type(value).__name__} but must be an integer, for {dtype}")
            least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            if not least <= int(value) <= most:
                raise self.value_error(f"{name} is not from {least} to {most}, so it is no value of {dtype}")
            return np.array(int(value), dtype)
        number = self.number(name, value)
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            rounded = np.array(number, dtype)
        if math.isfinite(number) and not math.isfinite(rounded):
            raise self.value_error(f"{name} is {number}, which is too large for {dtype}")
        return rounded


def _view_of(value: Any) -> Array:
    if isinstance(value, np.generic):
        copy = np.asarray(value)
        copy.flags.writeable = False
        return copy
    if isinstance(value, np.ndarray):
        if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray):
            raise TypeError("it has a mask, which would be ignored")
        return np.asarray(value)
    if hasattr(value, "__dlpack__"):
        try:
            capsule = value.__dlpack__(max_version=(1, 0), copy=False)
        except TypeError:  # DLPack had neither argument before its version 1.
            capsule = value.__dlpack__()
        return _native.from_dlpack(capsule, None)
    try:
        buffer = memoryview(value)
    except TypeError:
        raise TypeError(
            f"{type(value).__name__} has neither DLPack nor the buffer protocol; numpy.asarray can convert it"
        ) from None
    return np.asarray(buffer)
