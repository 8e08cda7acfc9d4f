"""Every scalar operation on one type, at its ties and edges, as a compiled app that any target can run."""

import itertools
import math
import os
import random
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from program import exact_scalars as exact
from program.exact_scalars import BITS, FORMATS, INTEGERS, TABLE

EXPONENTS = [0, 1, 2, 3, 4, 5, -1, -2, -3, 17, -128, 127, 2**31 - 1, -(2**31), 2**53 + 1, 2**63 - 1, -(2**63)]


def both_signs(sizes, name):
    values = [exact.fitted(sign * size, name) for size in sizes for sign in (1, -1)]
    return list({repr(value): value for value in values}.values())


def edges(name):
    """Each of these meets each other."""
    if name in INTEGERS:
        top = 2 ** (BITS[name] - 1)
        return both_signs([0, 1, 2, 7, BITS[name] - 1, BITS[name], 100, top // 2 + 1, top - 1, top], name)
    digits, limit = FORMATS[name]
    unit, least_normal = 2.0 ** (1 - digits), 2.0 ** (2 - limit)
    sizes = [0.0, least_normal * unit, least_normal * unit * 3, least_normal, unit / 2, unit / 2 * (1 + unit)]
    sizes += [0.3, 0.5, 1, 1 + unit, 1.5, 3, (2 - unit) * 2.0 ** (limit - 1), math.inf]
    return [math.nan, *both_signs(sizes, name)]


def ties(name):
    """Where a conversion, or a rounding to a whole number, must choose; and the numbers on either side."""
    sizes = [
        2**bits + step for bits in (0, 1, 7, 8, 15, 16, 23, 31, 32, 52, 63, 64) for step in (-0.5, 0, 0.5)
    ]
    for digits, limit in FORMATS.values():
        if digits == 53:
            sizes += [2**top + odd * 2 ** (top - digits) for top in (53, 62, 63) for odd in (1, 3)]
            continue
        tops = (0, digits, 14, 25, 30, 31, 54, 62, 63)
        sizes += [(2**digits + odd) * 2 ** (top - digits) for top in tops for odd in (1, 3)]
        sizes += [
            2**limit - 2 ** (limit - digits - 1),
            *(odd * 2.0 ** (2 - limit - digits) for odd in (1, 3)),
        ]
    if name in INTEGERS:
        return both_signs([int(size) + step for size in sizes for step in (-1, 0, 1)], name)
    sizes = [size for size in both_signs(sizes, name) if 0 < size < math.inf]
    return both_signs(
        [size + step * exact.spacing(size, name) for size in sizes for step in (-1, -0.5, 0, 1)], name
    )


def double_roundings(name):
    """Operands of fma whose result is so near a tie that a wider float would land on it."""
    digits, limit = FORMATS[name]
    unit, least = 2.0 ** (1 - digits), 2.0 ** (3 - limit - digits)
    rows = [(1 + unit, (1 - unit) * unit / 2, 1 + unit)]
    for scale, odd, c in itertools.product((1, 2.0 ** (limit - 2)), (1, 3), (0, least, -least)):
        rows.append((1.5 * scale, 1 + odd * unit, c))
    return [tuple(exact.rounded(x, name) for x in (s * a, b, s * c)) for a, b, c in rows for s in (1.0, -1.0)]


def operands_of(name):
    """The elements and the type of each argument."""
    draw = random.Random(name)

    def any_value():
        if name in INTEGERS:
            return exact.wrapped(draw.getrandbits(64) >> draw.choice([0, 0, 33, 57]), name)
        return exact.rounded(draw.uniform(-1, 1) * 2 ** draw.choice([-20, 0, 0, 2, 7]), name)

    corners = edges(name)
    rows = [(a, b, draw.choice(corners)) for a in corners for b in corners]
    rows += [(a, any_value(), any_value()) for a in [*ties(name), *(any_value() for _ in range(100))]]
    a, b, c = zip(*rows, *(double_roundings(name) if name in FORMATS else []), strict=True)
    operands = {
        "a": (a, name),
        "b": (b, name),
        "c": (c, name),
        "truth": ([-draw.getrandbits(1) for _ in a], "i1"),
    }
    if name in INTEGERS:
        return operands | {"divisor": ([x or -1 for x in b], name)}
    for each in INTEGERS[:-1]:
        operands[each] = ([exact.wrapped(n, each) for n, _ in zip(itertools.cycle(EXPONENTS), a)], each)
    return operands


def bytes_of(name):
    return (BITS[name] + 7) // 8


def tensor(name):
    return f"tensor<?x{name}>"


@dataclass
class Case:
    text: str
    operands: list[str]
    type: str
    meaning: Callable
    is_exact: bool = True


def cases_of(operation, name):
    """Those whose operand has this type. An operation that has no meaning in exact_scalars raises KeyError."""
    dialect, signature, arity = TABLE[operation]
    own = tensor(name)

    def case(operands, types, result, meaning, predicate=""):
        text = f"{dialect}.{operation} {predicate}{', '.join('%' + each for each in operands)} : {types}"
        return Case(text, operands, result, meaning, operation not in exact.APPROXIMATE)

    operands = ["a", "divisor" if exact.is_division(operation) else "b", "c"][:arity]
    if signature == "integers" and name in INTEGERS:
        return [case(operands, own, name, exact.on_integers(name)[operation])]
    if signature == "floats" and name in FORMATS:
        return [case(operands, own, name, (exact.EXACT | exact.APPROXIMATE)[operation])]
    if signature == "power" and name in FORMATS:
        return [
            case(["a", n], f"{own}, {tensor(n)}", name, exact.APPROXIMATE[operation]) for n in INTEGERS[:-1]
        ]
    if signature == "comparison" and (name in FORMATS) == (operation == "cmpf"):
        return [
            case(operands, own, "i1", each, f"{word}, ") for word, each in exact.comparisons(name).items()
        ]
    if signature == "select":
        return [case(["truth", "a", "b"], f"{tensor('i1')}, {own}", name, lambda c, a, b: a if c else b)]
    casts = {to: exact.casts_between(name, to).get(operation) for to in BITS if to != name}
    return [case(["a"], f"{own} to {tensor(to)}", to, each) for to, each in casts.items() if each]


def is_near(got, true, name):
    """Within 3 units in the last place, or 1 for a 16-bit float. Nothing is near a zero or an infinity."""
    units = 1 if BITS[name] == 16 else 3
    return true != 0 and math.isfinite(true) and abs(got - true) <= units * exact.spacing(true, name)


class Cases:
    def __init__(self, name):
        self.verdicts = {}
        self.operands = operands_of(name)
        self.size = len(self.operands["a"][0])
        self.cases = [case for operation in TABLE for case in cases_of(operation, name)]

    def program(self):
        arguments = ", ".join(f"%{word}: {tensor(name)}" for word, (_, name) in self.operands.items())
        lines = "\n".join(f"%r{i} = {case.text}" for i, case in enumerate(self.cases))
        names = ", ".join(f"%r{i}" for i in range(len(self.cases)))
        types = ", ".join(tensor(case.type) for case in self.cases)
        return f"func.func @f({arguments}) -> ({types}) {{\n{lines}\nreturn {names} : {types}\n}}\n"

    def app(self):
        """Runs the program on all elements at once, and then on one at a time, which no vector code does."""
        types = [name for _, name in self.operands.values()] + [case.type for case in self.cases]
        sizes = [bytes_of(name) for name in types]
        arguments = ", ".join(
            f"(void*)((char*)data[{i}] + at * bytes[{i}]), &count" for i in range(len(sizes))
        )
        return f"""#include <stdio.h>
            #include "cases.h"
            enum {{ SIZE = {self.size}, INPUTS = {len(self.operands)}, ALL = {len(sizes)} }};
            static const int bytes[ALL] = {{{", ".join(map(str, sizes))}}};
            static int64_t data[ALL][SIZE];
            static int run(int64_t count) {{
              for (int64_t at = 0; at < SIZE; at += count) {{
                const tilewright_status status = cases_f({arguments}, NULL);
                if (status.code != TILEWRIGHT_OK) return fprintf(stderr, "%s", status.message);
              }}
              for (int i = INPUTS; i < ALL; ++i) fwrite(data[i], bytes[i], SIZE, stdout);
              return 0;
            }}
            #ifdef _WIN32
            #include <fcntl.h>
            #include <io.h>
            #endif
            int main(void) {{
              #ifdef _WIN32
              _setmode(0, O_BINARY), _setmode(1, O_BINARY);
              #endif
              for (int i = 0; i < INPUTS; ++i) if (fread(data[i], bytes[i], SIZE, stdin) != SIZE) return 1;
              return run(SIZE) || run(1);
            }}"""

    def build(self, folder, tool, link, target=()):
        """`link` is the command that compiles C, with the options that find the runtime."""
        folder.mkdir()
        self.folder = folder
        (folder / "cases.mlir").write_text(self.program())
        (folder / "app.c").write_text(self.app())
        (folder / "in").write_bytes(
            b"".join(exact.to_array(*each).tobytes() for each in self.operands.values())
        )
        subprocess.run([tool, "compile", "cases.mlir", "-o", ".", "--quiet", *target], cwd=folder, check=True)
        subprocess.run(
            [link[0], "app.c", "libcases.a", *link[1:], "-lm", "-o", "app"], cwd=folder, check=True
        )

    def first_fault(self, number, data):
        case = self.cases[number]
        rows = zip(*(self.operands[word][0] for word in case.operands), strict=True)
        results = exact.from_array(np.frombuffer(data, exact.to_array([], case.type).dtype), case.type)
        for got, row in zip(results, rows, strict=True):
            true = case.meaning(*row)
            wanted = exact.fitted(true, case.type)
            if (
                true is not None
                and repr(got) != repr(wanted)
                and (case.is_exact or not is_near(got, true, case.type))
            ):
                return f"{case.text} of {row} is {got!r} and not {wanted!r}"
        return None

    def faults(self, emulator=(), **variables):
        """The first wrong element of each case. Most runs give the same bytes, which are judged only once."""
        with open(self.folder / "in") as given, open(self.folder / "out", "w+b") as out:
            command = [*emulator, self.folder / "app"]
            subprocess.run(command, stdin=given, stdout=out, env=os.environ | variables, check=True)
            out.seek(0)
            for way, (number, case) in itertools.product(("together", "alone"), enumerate(self.cases)):
                key = number, out.read(self.size * bytes_of(case.type))
                if key not in self.verdicts:
                    self.verdicts[key] = self.first_fault(*key)
                if self.verdicts[key]:
                    yield f"{self.verdicts[key]}, for elements {way}"
