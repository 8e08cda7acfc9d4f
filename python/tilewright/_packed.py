"""Matrices that are packed once, to be the rhs of many matmuls."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tilewright import _native
from tilewright._arguments import AnyArray, Call, named_dtype

if TYPE_CHECKING:
    from tilewright._arguments import Array, Dtype

_PICKLE_FORMAT = 1
# The fields of the two kinds of layout, in the order that _native has them, and by the names that pickles do.
_TILE_FIELDS = ("dtype", "k", "n", "tile_k", "tile_n", "order")
_BLOCK_FIELDS = ("format", "k", "n", "block", "has_f32_scales", "has_zero_points")
_DEFAULT_BLOCK = 32


class PackedRhs:
    """A k x n matrix in the order that matmul reads fastest, which may be quantized.

    `pack_rhs`, `pack_blocks` and `Weights.rhs` make one. It never changes, so threads may share it. It can
    be pickled, and loaded on any CPU. `x @ packed` is `matmul(x, packed)`.
    """

    __slots__ = ("_matrix", "_dtype", "__weakref__")
    _matrix: _native.Matrix
    _dtype: Dtype
    # NumPy then leaves `array @ packed` to this class.
    __array_ufunc__ = None

    def __init__(self) -> None:
        raise TypeError("a PackedRhs comes from pack_rhs, pack_blocks or Weights.rhs")

    @classmethod
    def _of(cls, matrix: _native.Matrix) -> PackedRhs:
        packed = cls.__new__(cls)
        packed._hold(matrix)
        return packed

    def _hold(self, matrix: _native.Matrix) -> None:
        self._matrix = matrix
        self._dtype = np.dtype(np.float32) if matrix.is_quantized else matrix.tile_layout()[0]

    @property
    def shape(self) -> tuple[int, int]:
        """k and n."""
        return (self._matrix.block_layout() if self._matrix.is_quantized else self._matrix.tile_layout())[1:3]

    @property
    def dtype(self) -> Dtype:
        """The type of its values, which is float32 if it is quantized."""
        return self._dtype

    @property
    def format(self) -> str | None:
        """How it is quantized, such as "q4_0", or None if it is not."""
        return self._matrix.block_layout()[0] if self._matrix.is_quantized else None

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        return self._matrix.data().nbytes

    def unpack(self) -> Array:
        """Returns its values as a plain k x n array."""
        return self._matrix.unpack()

    def read_columns(self, columns: AnyArray) -> AnyArray:
        """Returns an array whose row i is column `columns[i]`, as when looking up embeddings.

        `columns` is a vector of int32 or int64.
        """
        call = Call("read_columns")
        indices = call.array("columns", columns)
        if indices.dtype == np.int64:
            # The runtime takes 32 bits, and refuses any other index that is out of range.
            wide, indices = indices, indices.astype(np.int32)
            if (wide != indices).any():
                raise call.value_error(f"the index {wide[wide != indices][0]} is out of range")
        return call.result(self._matrix.read_columns(indices))

    def __rmatmul__(self, lhs: AnyArray) -> AnyArray:
        from tilewright._matmul import matmul

        return matmul(lhs, self)

    def __repr__(self) -> str:
        k, n = self.shape
        return f"<tilewright.PackedRhs {k}x{n} {self.format or self.dtype}>"

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any]
        if self._matrix.is_quantized:
            state = dict(zip(_BLOCK_FIELDS, self._matrix.block_layout(), strict=True))
        else:
            state = dict(zip(_TILE_FIELDS, self._matrix.tile_layout(), strict=True), dtype=self.dtype.name)
        # Bytes, since a pickled array would not open under every version of NumPy.
        return {"version": _PICKLE_FORMAT, **state, "data": self._matrix.data().tobytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != _PICKLE_FORMAT:
            raise ValueError(
                f"this PackedRhs was pickled in format {state['version']}, but tilewright {_native.version} "
                f"reads format {_PICKLE_FORMAT}; upgrade tilewright"
            )
        data = np.frombuffer(state["data"], np.uint8)
        if "format" in state:
            self._hold(_native.copy_blocks(tuple(state[name] for name in _BLOCK_FIELDS), data))
            return
        layout: Any = (named_dtype(state["dtype"]), *(state[name] for name in _TILE_FIELDS[1:]))
        matrix = _native.copy_tiles(layout, data)
        is_for_this_cpu = layout == _native.preferred_layout(*layout[:3])
        self._hold(matrix if is_for_this_cpu else _native.pack_rhs(matrix.unpack(), None))


def pack_rhs(
    rhs: AnyArray, quantize: str | None = None, *, block: int | None = None, threads: int | None = None
) -> PackedRhs:
    """Copies a k x n matrix into the order that matmul reads fastest.

    Args:
        rhs: A matrix of float32, float64, float16, bfloat16 or int8. For weights that are kept as n x k, as
            PyTorch's are, pass `weights.T`.
        quantize: Also rounds the weights, which must be floats of at most 32 bits, to fewer bits. With
            "q4_0", "q4_1", "q5_0", "q5_1" or "q8_0", k must be a multiple of 32. With "nbits4" or "nbits8",
            it may be anything.
        block: For "nbits4" and "nbits8", how many weights share a scale. The default is 32.
        threads: The most threads to use.
    """
    call = Call("pack_rhs")
    matrix = call.array("rhs", rhs)
    if quantize is None:
        if block is not None:
            raise call.value_error("block is only for a matrix that is quantized")
        return PackedRhs._of(_native.pack_rhs(matrix, call.threads(threads)))
    if matrix.ndim != 2:
        raise call.value_error(f"rhs has rank {matrix.ndim} but must have rank 2")
    name = _format(call, "quantize", quantize)
    layout = (name, matrix.shape[0], matrix.shape[1], _block(call, name, block), _is_nbits(name), False)
    return PackedRhs._of(_native.quantize(matrix, layout, call.threads(threads)))


def pack_blocks(
    data: AnyArray,
    format: str,
    shape: tuple[int, int],
    *,
    block: int | None = None,
    scales: AnyArray = None,
    zero_points: AnyArray = None,
    threads: int | None = None,
) -> PackedRhs:
    """Packs weights that are quantized already, as a GGUF file or ONNX Runtime's MatMulNBits keeps them.

    No value changes. Each array must be contiguous, and holds one row for each of the n columns.

    Args:
        data: The bytes of a GGUF tensor, or the codes that MatMulNBits calls B.
        format: One of GGUF's "q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q4_k", "q5_k" and "q6_k". For
            MatMulNBits, it is "nbits4" or "nbits8".
        shape: k and n.
        block: MatMulNBits' block_size. The default is 32.
        scales: MatMulNBits' scales, as float32 or float16.
        zero_points: MatMulNBits' zero points, as bytes, if it has any.
        threads: The most threads to use.
    """
    call = Call("pack_blocks")

    def read(name: str, value: AnyArray, *dtypes: str) -> Array:
        array = call.array(name, value)
        if not any(array.dtype == dtype for dtype in dtypes):
            raise call.type_error(f"{name} is {array.dtype} but must be {' or '.join(dtypes)}")
        return array

    name = _format(call, "format", format)
    extents = call.integers("shape", shape)
    if len(extents) != 2:
        raise call.value_error(f"shape has {len(extents)} entries but must have k and n")
    codes = read("data", data, "uint8")
    factors = None if scales is None else read("scales", scales, "float32", "float16")
    zeros = None if zero_points is None else read("zero_points", zero_points, "uint8")
    has_f32_scales = factors is not None and factors.dtype == np.float32
    layout = (name, extents[0], extents[1], _block(call, name, block), has_f32_scales, zeros is not None)
    return PackedRhs._of(_native.pack_blocks(layout, codes, factors, zeros, call.threads(threads)))


def _format(call: Call, argument: str, name: str) -> str:
    if not isinstance(name, str):
        raise call.type_error(f"{argument} is {type(name).__name__} but must be the name of a format")
    if name.lower() not in _native.block_formats:
        raise call.value_error(
            f"{argument} is {name!r}, but the formats are {', '.join(_native.block_formats)}"
        )
    return name.lower()


def _is_nbits(format: str) -> bool:
    return format.startswith("nbits")


def _block(call: Call, format: str, block: int | None) -> int:
    if block is None:
        return _DEFAULT_BLOCK if _is_nbits(format) else 0
    weights = call.integer("block", block)
    if weights.bit_length() > 31:
        raise call.value_error(f"block is {weights}, which is too large")
    return weights
