"""Random chains of scalar operations and conversions in one kernel, against Python's own numbers.

Halide and LLVM simplify across operations, so one that is right alone can be wrong beside another.
SEEDS=first:end runs others.
"""

import itertools
import math
import os
import random
import unittest
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from program.scalar_operations_test import EXACT, integer_operations
from program.tool import ToolTest

SIZE = 131
BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "f16": 16, "bf16": 16, "f32": 32, "f64": 64}
# The bits of the significand, and the exponent of the first power of two that is too large.
FORMATS = {"f16": (11, 16), "bf16": (8, 128), "f32": (24, 128), "f64": (53, 1024)}
INTEGERS = [name for name in BITS if name not in FORMATS]


def wrapped(x, name):
    half = 2 ** (BITS[name] - 1)
    return (int(x) + half) % (2 * half) - half


def rounded(x, name):
    if x == 0 or not math.isfinite(x):
        return float(x)
    digits, limit = FORMATS[name]
    exponent = abs(x).bit_length() if isinstance(x, int) else math.frexp(x)[1]
    unit = Fraction(2) ** (max(exponent, 3 - limit) - digits)
    size = abs(round(Fraction(x) / unit) * unit)
    return math.copysign(math.inf if size >= 2**limit else size, x)


def to_array(values, name):
    if name == "bf16":
        return (np.array(values, np.float32).view(np.uint32) >> 16).astype(np.uint16).view("V2")
    kind = "?" if name == "i1" else f"{name[0]}{BITS[name] // 8}"
    return np.array(values, kind)


def from_array(array, name):
    if name == "bf16":
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return [wrapped(x, name) if name in INTEGERS else x if x == x else math.nan for x in array.tolist()]


def casts_between(source, to):
    """Each function gives None where MLIR leaves the result open."""
    half = 2 ** (BITS[to] - 1)

    def whole(least):
        return lambda x: int(x) if math.isfinite(x) and least <= int(x) < least + 2 * half else None

    def unsigned(x):
        return x % 2 ** BITS[source]

    def same_bits(x):
        return None if x != x else from_array(to_array([x], source).view(to_array([0], to).dtype), to)[0]

    if source in FORMATS and to in INTEGERS:
        casts = {"fptosi": whole(-half), "fptoui": whole(0)}
    elif source in INTEGERS and to in FORMATS:
        casts = {"sitofp": int, "uitofp": unsigned}
    elif BITS[to] > BITS[source]:
        casts = {"extf": float} if to in FORMATS else {"extsi": int, "extui": unsigned}
    elif BITS[to] < BITS[source]:
        casts = {"truncf": float} if to in FORMATS else {"trunci": int}
    else:
        casts = {}
    return casts | ({"bitcast": same_bits} if BITS[source] == BITS[to] > 1 else {})


@dataclass
class Value:
    name: str
    type: str
    elements: list


class Chains:
    """The body of one linalg.generic, which has an input of every type."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.inputs = {
            name: Value(f"%{name}", name, [self.number(name) for _ in range(SIZE)]) for name in BITS
        }

    def number(self, name):
        bits = self.random.choice([0, 2, 6, 7, 8, 15, 16, 31, 32, 63, 64])
        x = self.random.choice([2**bits, 2**bits - 1, self.random.randint(0, 2**bits)])
        x *= self.random.choice([1, -1])
        if name in INTEGERS:
            return wrapped(x, name)
        odd = [math.nan, math.inf, -math.inf, -0.0, 1e-7]
        return rounded(self.random.choice([x, x, x / 2, x / 3, x * 0.99, self.random.choice(odd)]), name)

    def emit(self, text, name, function, *operands):
        fit = wrapped if name in INTEGERS else rounded
        rows = zip(*(each.elements for each in operands), strict=True) if operands else [()] * SIZE
        results = [None if None in row else function(*row) for row in rows]
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return Value(f"%v{len(self.lines) - 1}", name, [x if x is None else fit(x, name) for x in results])

    def constant(self, name, x):
        text = f"0x{to_array([x], name).tobytes()[::-1].hex()}" if name in FORMATS else x
        return self.emit(f"arith.constant {text} : {name}", name, lambda: x)

    def cast(self, operation, x, to):
        function = casts_between(x.type, to)[operation]
        return self.emit(f"arith.{operation} {x.name} : {x.type} to {to}", to, function, x)

    def operate(self, name, compares, depth):
        table = EXACT
        if name in INTEGERS:
            table = {f"arith.{text} %a, %b": each for text, each in integer_operations(BITS[name]).items()}
        text, function = self.random.choice(
            [each for each in table.items() if ("cmp" in each[0]) == compares]
        )
        a, b = self.chain(name, depth), self.chain(name, self.random.randint(0, depth))
        if name in INTEGERS and ("div" in text or "rem" in text):
            one = self.constant(name, wrapped(1, name))
            b = self.emit(f"arith.ori {b.name}, {one.name} : {name}", name, int.__or__, b, one)

        def on_floats(x, y):
            return None if "copysign" in text and y != y else float(function(np.float64(x), np.float64(y)))

        text = text.replace("%b", b.name).replace("%a", a.name)
        result = "i1" if compares else name
        return self.emit(f"{text} : {name}", result, function if name in INTEGERS else on_floats, a, b)

    def chain(self, name, depth):
        draw = self.random.random()
        if depth == 0:
            return self.inputs[name] if draw < 0.75 else self.constant(name, self.number(name))
        source = self.random.choice([each for each in BITS if each != name])
        if draw < 0.45:
            operation = self.random.choice(list(casts_between(source, name)))
            return self.cast(operation, self.chain(source, depth - 1), name)
        if draw < 0.55:
            operands = [self.chain(each, depth - 1) for each in ("i1", name, name)]
            text = f"arith.select {', '.join(each.name for each in operands)} : {name}"
            return self.emit(text, name, lambda c, a, b: a if c else b, *operands)
        compares = name == "i1" and draw < 0.9
        return self.operate(source if compares else name, compares, depth - 1)

    def program(self, results):
        """`results` pairs each value with the lines that compute it."""

        def tensor(name):
            return f"tensor<{SIZE}x{name}>"

        names, types = ", ".join(f"%all_{name}" for name in BITS), ", ".join(map(tensor, BITS))
        maps = ", ".join(["affine_map<(i) -> (i)>"] * (len(BITS) + 1))
        returned = ", ".join(tensor(value.type) for value, _ in results)
        text = (
            f"func.func @f({', '.join(f'%all_{name}: {tensor(name)}' for name in BITS)}) -> ({returned}) {{"
        )
        for i, (value, lines) in enumerate(results):
            text += f"""
              %e{i} = tensor.empty() : {tensor(value.type)}
              %r{i} = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
                  ins({names} : {types}) outs(%e{i} : {tensor(value.type)}) {{
              ^bb0({", ".join(f"%{name}: {name}" for name in BITS)}, %out: {value.type}):
                {lines}
                linalg.yield {value.name} : {value.type}
              }} -> {tensor(value.type)}"""
        return text + f"\nreturn {', '.join(f'%r{i}' for i in range(len(results)))} : {returned}\n}}"

    def finish(self, value):
        lines, self.lines = self.lines, []
        return value, "\n".join(lines)


class ScalarChains(ToolTest):
    def setUp(self):
        super().setUp()
        self.enterContext(np.errstate(all="ignore"))
        self.isas = [name for name in self.instruction_sets() if "_" not in name]

    def check(self, chains, results, isa):
        inputs = [to_array(value.elements, name) for name, value in chains.inputs.items()]
        arrays = self.run_program(chains.program(results), inputs, len(results), TILEWRIGHT_ISA=isa)
        for (value, lines), array in zip(results, arrays, strict=True):
            for i, (got, wanted) in enumerate(
                zip(from_array(array, value.type), value.elements, strict=True)
            ):
                if wanted is not None and repr(got) != repr(wanted):
                    given = {name: each.elements[i] for name, each in chains.inputs.items()}
                    self.fail(f"{isa} gives {got}, not {wanted}, for {given} in\n{lines}")

    def test_every_conversion(self):
        chains = Chains(0)
        results = [
            chains.finish(chains.cast(operation, chains.inputs[source], to))
            for source, to in itertools.permutations(BITS, 2)
            for operation in casts_between(source, to)
        ]
        for isa in self.isas:
            self.check(chains, results, isa)

    def test_chains_that_tempt_the_optimizers(self):
        chains = Chains(0)

        def select(name, a, b):
            limit = chains.constant("i32", -69)
            test = chains.emit(f"arith.cmpi sle, {limit.name}, %i32 : i32", "i1", int.__le__, limit, number)
            text = f"arith.select {test.name}, {a.name}, {b.name} : {name}"
            return chains.finish(chains.emit(text, name, lambda c, x, y: x if c else y, test, a, b))

        number, results = chains.inputs["i32"], []
        for name in ("f32", "f64"):
            x, zero = chains.inputs[name], chains.constant(name, 0.0)
            results.append(
                chains.finish(
                    chains.emit(f"arith.divf {x.name}, {zero.name} : {name}", name, np.divide, x, zero)
                )
            )
            for order in (1, -1):
                whole = chains.emit(f"math.roundeven {x.name} : {name}", name, np.rint, x)
                results.append(select(name, *(x, whole)[::order]))
        for isa in self.isas:
            self.check(chains, results, isa)

    def test_random_chains(self):
        # In the last two, a remainder of 64 bits has its top bit set.
        for seed in [*range(*map(int, os.environ.get("SEEDS", "1:4").split(":"))), 687, 766]:
            with self.subTest(seed=seed):
                chains = Chains(seed)
                results = [chains.finish(chains.chain(name, depth)) for name in BITS for depth in (2, 3, 4)]
                self.check(chains, results, self.isas[seed % len(self.isas)])


if __name__ == "__main__":
    unittest.main()
