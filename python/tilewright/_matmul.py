"""Matmul. This reads the arguments, and _native gives them NumPy's shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from tilewright import _native
from tilewright._arguments import AnyArray, Call
from tilewright._packed import PackedRhs

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tilewright._arguments import Array, Dtype


class MatmulOptions(TypedDict, total=False):
    dtype: Any
    alpha: float | None
    beta: float | None
    residual: AnyArray
    gate: AnyArray
    min: float | None
    max: float | None
    keep_float_lhs: bool
    lhs_scale: AnyArray
    lhs_zero_point: AnyArray
    rhs_scale: AnyArray
    rhs_zero_point: AnyArray
    out_scale: AnyArray
    out_zero_point: AnyArray
    find_lhs_scale: bool
    quantize_to: Any


_FLOAT32, _INT32, _INT8, _UINT8 = (np.dtype(name) for name in ("float32", "int32", "int8", "uint8"))

# For each option: what it takes, and the kind of rhs that it is for, if not for all. A dtype there stands for
# an array, or a number that gets that type.
_OPTIONS: dict[str, tuple[str | Dtype, str | None]] = {
    "dtype": ("dtype", None),
    "alpha": ("number", "a float or quantized"),
    "beta": ("number", "a float or quantized"),
    "residual": ("array", None),
    "gate": ("array", None),
    "min": ("number", None),
    "max": ("number", None),
    "keep_float_lhs": ("flag", "a float or quantized"),
    "lhs_scale": (_FLOAT32, "an int8"),
    "lhs_zero_point": (_INT32, "an int8"),
    "rhs_scale": (_FLOAT32, "an int8"),
    "rhs_zero_point": (_INT32, "an int8"),
    "out_scale": (_FLOAT32, "an int8"),
    "out_zero_point": (_INT32, "an int8"),
    "find_lhs_scale": ("flag", "an int8"),
    "quantize_to": ("dtype", "an int8"),
}
# With only these, a product of integers stays an exact integer.
_EXACT_OPTIONS = {"lhs_zero_point", "rhs_zero_point"}


def matmul(
    lhs: AnyArray,
    rhs: AnyArray | PackedRhs,
    *,
    bias: AnyArray = None,
    activation: str | None = None,
    out: AnyArray = None,
    threads: int | None = None,
    **options: Unpack[MatmulOptions],
) -> AnyArray:
    """Multiplies matrices, with the shapes and the broadcasting of numpy.matmul.

    The result is `clamp(activation(alpha * lhs @ rhs + beta * out + bias + residual) * gate, min, max)`.

    Args:
        lhs: An array of the rhs's type. It may also be float32 if the rhs has 16 bits, uint8 or float32 if
            the rhs is int8, and float32, float16 or bfloat16 if the rhs is quantized.
        rhs: An array of float32, float64, float16, bfloat16 or int8, or a PackedRhs.
        bias: A vector with a value for each column.
        activation: "relu", "gelu" (which is "gelu_erf"), "gelu_tanh" or "silu".
        out: The array to write to and to return. It must have the result's shape, and overlap no input
            except by being the residual or the gate.
        threads: The most threads to use. The result is the same for any number.
        dtype: The type of the result, which by default is the lhs's. A product of 8-bit integers is int32.
            It is float32 with a scale or a step on floats, and has 8 bits with `out_scale`.
        alpha, beta: The factors of the product, and of what `out` holds before the call.
        residual, gate: Arrays that are broadcast to the result's shape. They have its type, or are float32
            if the rhs is int8.
        min, max: The bounds of the result.
        keep_float_lhs: With a quantized rhs, the lhs is rounded to 8 bits unless this is true.

    With an int8 rhs, an integer q stands for `(q - zero_point) * scale`. There is no alpha or beta, and:
        lhs_scale, lhs_zero_point: A number, or a float32 and an int32 vector with a value for each row.
        rhs_scale, rhs_zero_point: The same, with a value for each column.
        out_scale, out_zero_point: Numbers, for a result of 8 bits.
        find_lhs_scale: Finds a scale and a zero point for each row of a float32 lhs.
        quantize_to: What a float32 lhs is rounded to: uint8, which is the default, or int8.

    Raises:
        TypeError, ValueError: The arguments do not go together. Nothing has been written.
    """
    # A small product takes less time than reading its arguments here would, so the usual calls skip that.
    if not options:
        matrix = rhs._matrix if type(rhs) is PackedRhs else rhs
        result = _native.plain_matmul(lhs, matrix, out, bias, activation, threads)
        if result is not None:
            return result
    return _any_matmul(lhs, rhs, bias, activation, out, threads, options)


def _any_matmul(
    lhs: AnyArray,
    rhs: AnyArray,
    bias: AnyArray,
    activation: str | None,
    out: AnyArray,
    threads: int | None,
    given: MatmulOptions,
) -> AnyArray:
    call = Call("matmul")
    left = call.array("lhs", lhs)
    right = rhs if isinstance(rhs, PackedRhs) else call.array("rhs", rhs)
    addend = None if bias is None else call.array("bias", bias)
    if not isinstance(activation, str | None):
        raise call.type_error(f"activation is {type(activation).__name__} but must be a name, or None")
    if activation is not None and activation not in _native.activations:
        names = ", ".join(_native.activations)
        raise call.value_error(f"activation is {activation!r}, but the activations are {names}")

    has_int8_rhs = right.dtype == _INT8
    options = _read_options(call, given, "an int8" if has_int8_rhs else "a float or quantized")
    dtype = options.pop("dtype", None)
    usual_dtype = _settle_integers(call, left, addend, activation, options) if has_int8_rhs else left.dtype
    result: Array | Dtype
    if out is None:
        if options.get("beta"):
            raise call.value_error("beta scales what out holds, so it needs an out")
        result = usual_dtype if dtype is None else dtype
    else:
        result = call.array("out", out)
        if dtype is not None and dtype != result.dtype:
            raise call.type_error(f"dtype is {dtype} but out is {result.dtype}")

    matrix = right._matrix if isinstance(right, PackedRhs) else right
    written = _native.matmul(left, matrix, result, addend, activation, options or None, call.threads(threads))
    return call.result(written, out)


def _read_options(call: Call, given: MatmulOptions, rhs_kind: str) -> dict[str, Any]:
    """Leaves out those that are None or False."""
    options: dict[str, Any] = {}
    for name, value in given.items():
        if name not in _OPTIONS:
            raise call.type_error(f"there is no option {name!r}; the options are {', '.join(_OPTIONS)}")
        takes, for_rhs = _OPTIONS[name]
        if value is None:
            continue
        read = (
            getattr(call, takes)(name, value)
            if isinstance(takes, str)
            else call.array_or_number(name, value, takes)
        )
        if read is False:
            continue
        options[name] = read
        if for_rhs not in (None, rhs_kind):
            raise call.value_error(f"{name} is only for {for_rhs} rhs")
    return options


def _settle_integers(
    call: Call, lhs: Array, bias: Array | None, activation: str | None, options: dict[str, Any]
) -> Dtype:
    """Checks how a product with an int8 rhs gets its integers. Returns the usual type of its result."""
    integers: Dtype | None = options.pop("quantize_to", None)
    if lhs.dtype != _FLOAT32:
        if integers is not None:
            raise call.value_error("quantize_to is only for a float32 lhs")
        integers = lhs.dtype
    elif "find_lhs_scale" in options and not options.keys().isdisjoint({"lhs_scale", "lhs_zero_point"}):
        raise call.value_error("find_lhs_scale takes the place of lhs_scale and lhs_zero_point")
    elif options.keys().isdisjoint({"lhs_scale", "find_lhs_scale"}):
        raise call.type_error(
            "a float32 lhs needs lhs_scale or find_lhs_scale, to be rounded for an int8 rhs"
        )
    elif integers is None:
        integers = _UINT8
    elif integers == _INT8:
        options["quantize_to_i8"] = True
    elif integers != _UINT8:
        raise call.value_error(f"quantize_to is {integers} but must be uint8 or int8")

    if "out_scale" in options or "out_zero_point" in options:
        return integers
    is_exact = (
        options.keys() <= _EXACT_OPTIONS and activation is None and (bias is None or bias.dtype == _INT32)
    )
    return _INT32 if is_exact else _FLOAT32
