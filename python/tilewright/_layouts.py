"""Pack, unpack, pad and transpose. They copy elements of any real or boolean type, bit for bit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright import _native
from tilewright._arguments import AnyArray, Call

if TYPE_CHECKING:
    from tilewright._arguments import Array, Dtype

_CONVERTIBLE = ("float32", "float16", "bfloat16")


def pack(
    source: AnyArray,
    inner_dims_pos: Sequence[int],
    inner_tiles: Sequence[int],
    outer_dims_perm: Sequence[int] | None = None,
    padding_value: Any = None,
    *,
    dtype: Any = None,
    out: AnyArray = None,
    threads: int | None = None,
) -> AnyArray:
    """Cuts an array into tiles, as MLIR's linalg.pack does.

    The result has the source's dimensions, in which those that are cut count tiles, and then the dimensions
    of one tile. So tiles of 8x2 turn a 16x6 matrix into 2x3x8x2.

    Args:
        source: The array to cut.
        inner_dims_pos: The dimensions that are cut.
        inner_tiles: The size of a tile along each of those.
        outer_dims_perm: Reorders the outer dimensions: dimension j comes from `outer_dims_perm[j]`.
        padding_value: Fills the tiles that hang over the edge. Without it, there must be none.
        dtype: Converts between float32, float16 and bfloat16 on the way.
        out: The array to write to and to return.
        threads: The most threads to use.
    """
    call = Call("pack")
    array = call.array("source", source)
    tiling = _Tiling(call, inner_dims_pos, inner_tiles, outer_dims_perm).of_rank(array.ndim)
    wanted = array.dtype if dtype is None else call.dtype("dtype", dtype)
    if wanted != array.dtype and not (wanted.name in _CONVERTIBLE and array.dtype.name in _CONVERTIBLE):
        raise call.type_error(
            f"cannot convert {array.dtype} to {wanted}, only among {', '.join(_CONVERTIBLE)}"
        )
    result = _result(call, out, _native.packed_shape(array.shape, tiling), wanted)
    padding = None if padding_value is None else _element(call, "padding_value", padding_value, wanted)
    _native.pack(array, result, tiling, padding, call.threads(threads))
    return call.result(result, out)


def unpack(
    source: AnyArray,
    inner_dims_pos: Sequence[int],
    inner_tiles: Sequence[int],
    outer_dims_perm: Sequence[int] | None = None,
    *,
    shape: Sequence[int] | None = None,
    out: AnyArray = None,
    threads: int | None = None,
) -> AnyArray:
    """Undoes a `pack` that had the same three lists, as MLIR's linalg.unpack does.

    Args:
        shape: The shape before the pack, which leaves out its padding. By default, whole tiles are kept.
        out: The array to write to and to return. Its shape serves as `shape`.
        threads: The most threads to use.
    """
    call = Call("unpack")
    array = call.array("source", source)
    lists = _Tiling(call, inner_dims_pos, inner_tiles, outer_dims_perm)
    rank = array.ndim - len(lists.tiles)
    if rank < len(lists.tiles):
        raise call.value_error(f"source has rank {array.ndim}, which is too low for {len(lists.tiles)} tiles")
    tiling = lists.of_rank(rank)
    # This refuses the lists that could not be followed below.
    _native.packed_shape([0] * rank, tiling)
    extents = lists.whole_shape(array.shape[:rank]) if shape is None else call.integers("shape", shape)
    if len(extents) != rank or min(extents, default=0) < 0:
        raise call.value_error(f"shape is {extents} but must be {rank} extents, none of them negative")
    result = _result(call, out, extents, array.dtype)
    if result.ndim != rank or (shape is not None and result.shape != tuple(extents)):
        raise call.value_error(f"out has the shape {result.shape}, which does not suit {tuple(extents)}")
    _native.unpack(array, result, tiling, call.threads(threads))
    return call.result(result, out)


def pad(
    source: AnyArray,
    low: Sequence[int],
    high: Sequence[int],
    value: Any = 0,
    *,
    out: AnyArray = None,
    threads: int | None = None,
) -> AnyArray:
    """Surrounds an array with a value, as MLIR's tensor.pad does.

    Args:
        source: The array to copy.
        low, high: For each dimension, how many elements to add before the source and after it.
        value: What the added elements hold.
        out: The array to write to and to return.
        threads: The most threads to use.
    """
    call = Call("pad")
    array = call.array("source", source)
    before = _for_each_dimension(call, "low", call.integers("low", low), array.ndim)
    after = _for_each_dimension(call, "high", call.integers("high", high), array.ndim)
    # The runtime refuses negative padding.
    shape = [max(sum(parts), 0) for parts in zip(before, array.shape, after, strict=True)]
    result = _result(call, out, shape, array.dtype)
    _native.pad(
        array, result, before, after, _element(call, "value", value, array.dtype), call.threads(threads)
    )
    return call.result(result, out)


def transpose(
    source: AnyArray,
    permutation: Sequence[int] | None = None,
    *,
    out: AnyArray = None,
    threads: int | None = None,
) -> AnyArray:
    """Copies an array with its dimensions reordered. Unlike numpy.transpose, it moves the elements.

    Args:
        source: The array to copy.
        permutation: Dimension j of the result is dimension `permutation[j]`. The default reverses them.
        out: The array to write to and to return.
        threads: The most threads to use.
    """
    call = Call("transpose")
    array = call.array("source", source)
    order = call.integers("permutation", range(array.ndim)[::-1] if permutation is None else permutation)
    _for_each_dimension(call, "permutation", order, array.ndim)
    # The runtime refuses what is no permutation.
    shape = [array.shape[d] for d in order] if sorted(order) == list(range(array.ndim)) else [0] * array.ndim
    result = _result(call, out, shape, array.dtype)
    _native.transpose(array, result, order, call.threads(threads))
    return call.result(result, out)


class _Tiling:
    def __init__(
        self, call: Call, positions: Sequence[int], tiles: Sequence[int], permutation: Sequence[int] | None
    ) -> None:
        self.call = call
        self.positions = call.integers("inner_dims_pos", positions)
        self.tiles = call.integers("inner_tiles", tiles)
        # As in MLIR, an empty list keeps the order.
        self.permutation = [] if permutation is None else call.integers("outer_dims_perm", permutation)
        if len(self.positions) != len(self.tiles):
            raise call.value_error(
                f"inner_dims_pos has {len(self.positions)} entries but inner_tiles has {len(self.tiles)}"
            )

    def of_rank(self, rank: int) -> _native.Tiling:
        if self.permutation:
            _for_each_dimension(self.call, "outer_dims_perm", self.permutation, rank)
        return _native.Tiling(self.positions, self.tiles, self.permutation or None)

    def whole_shape(self, outer: Sequence[int]) -> list[int]:
        """The plain shape that those outer dimensions cover."""
        shape = list(outer)
        for packed_dimension, dimension in enumerate(self.permutation):
            shape[dimension] = outer[packed_dimension]
        for dimension, tile in zip(self.positions, self.tiles, strict=True):
            shape[dimension] *= tile
        return shape


def _for_each_dimension(call: Call, name: str, entries: list[int], rank: int) -> list[int]:
    """The C functions are not told how long such a list is."""
    if len(entries) != rank:
        raise call.value_error(
            f"{name} has {len(entries)} entries but must have {rank}, one for each dimension"
        )
    return entries


def _result(call: Call, out: AnyArray, shape: Sequence[int], dtype: Dtype) -> Array:
    """The runtime checks the shape of an `out`."""
    if out is None:
        return np.empty(shape, dtype)
    array = call.array("out", out)
    if array.dtype != dtype:
        raise call.type_error(f"out is {array.dtype} but must be {dtype}")
    return array


def _element(call: Call, name: str, value: Any, dtype: Dtype) -> Array:
    element = call.array_or_number(name, value, dtype)
    if element.ndim != 0 or element.dtype != dtype:
        raise call.type_error(f"{name} must be a number, or an array of {dtype} that has no dimensions")
    return element
