"""What each scalar operation means, in exact arithmetic.

An integer is a signed Python int, so a true i1 is -1. A float of any type is a Python float. A meaning gives an
exact number, which `fitted` then wraps or rounds, or None where the result is left open.
"""

import ctypes
import functools
import math
import operator
import re
from fractions import Fraction

import numpy as np
from package.outside import CHECKOUT

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "index": 64}
INTEGERS = list(BITS)
BITS |= {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}
# The bits of the significand, and the exponent of the first power of two that is too large.
FORMATS = {"f16": (11, 16), "bf16": (8, 128), "f32": (24, 128), "f64": (53, 1024)}


def table_of_operations():
    """The dialect, signature and arity of each operation, from the compiler's own table."""
    text = (CHECKOUT / "generators/program/graph/scalar_ops.h").read_text()
    rows = re.findall(r"(?m)^ +ROW\((\w+), +(\w+), +(\w+), +(\d),", text)
    assert len(rows) == text.count(" ROW(")
    return {name: (dialect, signature, int(arity)) for name, dialect, signature, arity in rows}


TABLE = table_of_operations()


def wrapped(x, name):
    half = 2 ** (BITS[name] - 1)
    return (int(x) + half) % (2 * half) - half


def spacing(x, name):
    """The distance between the floats around a finite number."""
    digits, limit = FORMATS[name]
    top, bottom = abs(x).as_integer_ratio()
    exponent = top.bit_length() - bottom.bit_length()
    exponent += top << max(-exponent, 0) >= bottom << max(exponent, 0)
    return math.ldexp(1, min(max(exponent if top else -limit, 3 - limit), limit) - digits)


def rounded(x, name):
    """To the nearest, and to the even one of two."""
    if x == 0 or (isinstance(x, float) and not math.isfinite(x)):
        return float(x)
    unit = Fraction(spacing(x, name))
    size = round(abs(Fraction(x)) / unit) * unit
    size = math.inf if size >= 2 ** FORMATS[name][1] else float(size)
    return size if x > 0 else -size


def fitted(x, name):
    return x if x is None else rounded(x, name) if name in FORMATS else wrapped(x, name)


def to_array(values, name):
    if name == "bf16":
        return (np.array(values, np.float32).view(np.uint32) >> 16).astype(np.uint16).view("V2")
    return np.array(values, "?" if name == "i1" else f"{name[0]}{BITS[name] // 8}")


def from_array(array, name):
    if name == "bf16":
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return [-x if name == "i1" else x if x == x else math.nan for x in array.tolist()]


def on_integers(name):
    bits = BITS[name]

    def unsigned(x):
        return x % 2**bits

    def truncated(a, b):
        return math.trunc(Fraction(a, b))

    return {
        "addi": operator.add,
        "subi": operator.sub,
        "muli": operator.mul,
        "divsi": truncated,
        "divui": lambda a, b: unsigned(a) // unsigned(b),
        "ceildivsi": lambda a, b: -(-a // b),
        "ceildivui": lambda a, b: -(-unsigned(a) // unsigned(b)),
        "floordivsi": operator.floordiv,
        "remsi": lambda a, b: a - b * truncated(a, b),
        "remui": lambda a, b: unsigned(a) % unsigned(b),
        "andi": operator.and_,
        "ori": operator.or_,
        "xori": operator.xor,
        "shli": lambda a, b: a << min(unsigned(b), bits),
        "shrsi": lambda a, b: a >> min(unsigned(b), bits),
        "shrui": lambda a, b: unsigned(a) >> min(unsigned(b), bits),
        "minsi": min,
        "maxsi": max,
        "minui": lambda a, b: min(a, b, key=unsigned),
        "maxui": lambda a, b: max(a, b, key=unsigned),
        "absi": abs,
    }


def is_division(operation):
    return re.fullmatch(r"\w*(div|rem)[su]i", operation) is not None


def comparisons(name):
    """By predicate."""
    orders = {each: getattr(operator, each) for each in ("eq", "ne", "lt", "le", "gt", "ge")}
    found = {}
    for word, order in orders.items():
        if name in FORMATS:
            found[f"o{word}"] = lambda a, b, order=order: a == a and b == b and order(a, b)
            found[f"u{word}"] = lambda a, b, order=order: a != a or b != b or order(a, b)
        elif word in ("eq", "ne"):
            found[word] = order
        else:
            found[f"s{word}"] = order
            found[f"u{word}"] = lambda a, b, order=order: order(a % 2 ** BITS[name], b % 2 ** BITS[name])
    if name in FORMATS:
        found["ord"] = lambda a, b: a == a and b == b
        found["uno"] = lambda a, b: a != a or b != b
        found |= {"true": lambda a, b: True, "false": lambda a, b: False}
    return found


def in_doubles(function):
    """With IEEE 754's infinities and NaNs, where Python would raise."""

    def call(*operands):
        with np.errstate(all="ignore"):
            return float(function(*map(np.float64, operands)))

    return call


def in_fractions(function):
    """Fractions have no infinities, NaNs or signs of zero. Doubles are exact for those."""

    def call(*operands):
        if all(map(math.isfinite, operands)) and all(operands):
            return function(*map(Fraction, operands))
        return in_doubles(function)(*operands)

    return call


def fused(a, b, c):
    if not (a and b and math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    return Fraction(a) * Fraction(b) + Fraction(c) if math.isfinite(c) else c


def remainder(a, b):
    if not (a and b and math.isfinite(a) and math.isfinite(b)):
        return in_doubles(np.fmod)(a, b)
    return math.copysign(Fraction(abs(a)) % Fraction(abs(b)), a)


def square_root(x):
    if not 0 < x < math.inf:
        return in_doubles(np.sqrt)(x)
    scaled = int(Fraction(x) * 4**700)
    root = math.isqrt(scaled)
    # Half of a unit this small only marks the root as inexact.
    return Fraction(2 * root + (root * root != scaled), 2**701)


def extreme(pick, keeps_nan):
    def function(a, b):
        if a != a or b != b:
            return math.nan if keeps_nan else b if a != a else a
        return pick(a, b, key=lambda x: (x, math.copysign(1, x)))

    return function


def to_whole(function):
    return lambda x: math.copysign(function(Fraction(x)), x) if math.isfinite(x) else x


EXACT = {
    "addf": in_fractions(operator.add),
    "subf": in_fractions(operator.sub),
    "mulf": in_fractions(operator.mul),
    "divf": in_fractions(operator.truediv),
    "remf": remainder,
    "fma": fused,
    "sqrt": square_root,
    "minimumf": extreme(min, True),
    "maximumf": extreme(max, True),
    "minnumf": extreme(min, False),
    "maxnumf": extreme(max, False),
    "minimumnumf": extreme(min, False),
    "maximumnumf": extreme(max, False),
    "copysign": lambda a, b: math.copysign(a, b) if b == b else None,
    "negf": operator.neg,
    "absf": abs,
    "floor": to_whole(math.floor),
    "ceil": to_whole(math.ceil),
    "round": to_whole(lambda x: math.floor(abs(x) + Fraction(1, 2))),
    "roundeven": to_whole(round),
}


# NumPy's takes a square root for an exponent of 0.5, which differs at -0.
power = ctypes.CFUNCTYPE(*[ctypes.c_double] * 3)(("pow", ctypes.CDLL("libm.so.6")))


def integer_power(x, n):
    size = power(abs(x), n)
    return math.copysign(size, x) if n % 2 else size


# These have no exact value, so a double's stands for it.
APPROXIMATE = {
    **{name: in_doubles(getattr(np, name)) for name in "exp log log2 log10 log1p tanh sin cos tan".split()},
    **{f"a{name}": in_doubles(getattr(np, f"arc{name}")) for name in "sin cos tan sinh cosh tanh".split()},
    "erf": math.erf,
    "rsqrt": in_doubles(lambda x: 1 / np.sqrt(x)),
    "powf": power,
    "fpowi": integer_power,
}


@functools.cache
def casts_between(source, to):
    half = 2 ** (BITS[to] - 1)

    def whole(least):
        return lambda x: int(x) if math.isfinite(x) and least <= int(x) < least + 2 * half else None

    def unsigned(x):
        return x % 2 ** BITS[source]

    def same_bits(x):
        return None if x != x else from_array(to_array([x], source).view(to_array([0], to).dtype), to)[0]

    if "index" in (source, to):
        return {"index_cast": int, "index_castui": unsigned} if {source, to} <= set(INTEGERS) else {}
    if source in FORMATS and to in INTEGERS:
        casts = {"fptosi": whole(-half), "fptoui": whole(0)}
    elif source in INTEGERS and to in FORMATS:
        casts = {"sitofp": int, "uitofp": unsigned}
    elif BITS[to] > BITS[source]:
        casts = {"extf": float} if to in FORMATS else {"extsi": int, "extui": unsigned}
    elif BITS[to] < BITS[source]:
        casts = {"truncf": float} if to in FORMATS else {"trunci": int}
    else:
        casts = {"convertf": float}
    return casts | ({"bitcast": same_bits} if BITS[source] == BITS[to] else {})
