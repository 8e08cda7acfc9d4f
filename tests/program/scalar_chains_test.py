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

from program import exact_scalars as exact
from program.exact_scalars import (
    BITS,
    FORMATS,
    INTEGERS,
    casts_between,
    from_array,
    rounded,
    to_array,
    wrapped,
)
from program.tool import ToolTest

SIZE = 131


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
        rows = zip(*(each.elements for each in operands), strict=True) if operands else [()] * SIZE
        results = [None if None in row else function(*row) for row in rows]
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return Value(f"%v{len(self.lines) - 1}", name, [exact.fitted(x, name) for x in results])

    def constant(self, name, x):
        text = f"0x{to_array([x], name).tobytes()[::-1].hex()}" if name in FORMATS else x
        return self.emit(f"arith.constant {text} : {name}", name, lambda: x)

    def cast(self, operation, x, to):
        function = casts_between(x.type, to)[operation]
        return self.emit(f"arith.{operation} {x.name} : {x.type} to {to}", to, function, x)

    def apply(self, operation, *operands):
        name = operands[0].type
        function = (exact.EXACT if name in FORMATS else exact.on_integers(name))[operation]
        text = f"{exact.TABLE[operation][0]}.{operation} {', '.join(each.name for each in operands)} : {name}"
        return self.emit(text, name, function, *operands)

    def compare(self, predicate, a, b):
        text = f"arith.cmp{'f' if a.type in FORMATS else 'i'} {predicate}, {a.name}, {b.name} : {a.type}"
        return self.emit(text, "i1", exact.comparisons(a.type)[predicate], a, b)

    def select(self, test, a, b):
        text = f"arith.select {test.name}, {a.name}, {b.name} : {a.type}"
        return self.emit(text, a.type, lambda c, x, y: x if c else y, test, a, b)

    def operate(self, name, compares, depth):
        operands = [self.chain(name, depth), self.chain(name, self.random.randint(0, depth))]
        if compares:
            return self.compare(self.random.choice(list(exact.comparisons(name))), *operands)
        operation = self.random.choice(list(exact.EXACT if name in FORMATS else exact.on_integers(name)))
        if exact.is_division(operation):
            operands[1] = self.apply("ori", operands[1], self.constant(name, wrapped(1, name)))
        return self.apply(operation, *[*operands, self.chain(name, 0)][: exact.TABLE[operation][2]])

    def chain(self, name, depth):
        draw = self.random.random()
        if depth == 0:
            return self.inputs[name] if draw < 0.75 else self.constant(name, self.number(name))
        source = self.random.choice([each for each in BITS if each != name])
        if draw < 0.45 and casts_between(source, name):
            operation = self.random.choice(list(casts_between(source, name)))
            return self.cast(operation, self.chain(source, depth - 1), name)
        if draw < 0.55:
            return self.select(*(self.chain(each, depth - 1) for each in ("i1", name, name)))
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

    def test_chains_that_tempt_the_optimizers(self):
        chains = Chains(0)
        given, results = chains.inputs, []
        for name in ("f32", "f64"):
            x = given[name]
            results.append(chains.finish(chains.apply("divf", x, chains.constant(name, 0.0))))
            for order in (1, -1):
                test = chains.compare("sle", chains.constant("i32", -69), given["i32"])
                results.append(
                    chains.finish(chains.select(test, *(x, chains.apply("roundeven", x))[::order]))
                )
        # A narrowing and a widening must not cancel.
        for narrow in ("f16", "bf16", "f32"):
            results.append(
                chains.finish(chains.cast("extf", chains.cast("truncf", given["f64"], narrow), "f64"))
            )
        for isa in self.isas:
            self.check(chains, results, isa)

    def test_a_remainder_of_64_bits_may_have_its_top_bit_set(self):
        chains = Chains(0)
        x, results = chains.inputs["i64"], []
        for operation, divisor in itertools.product(("remui", "remsi"), (None, -1, -3, -(2**63), 1 - 2**63)):
            for use in (
                lambda r: chains.cast("uitofp", r, "f32"),
                lambda r: chains.cast("sitofp", r, "f64"),
                lambda r: chains.compare("slt", r, chains.constant("i64", 0)),
                lambda r: chains.compare("ugt", r, chains.constant("i64", 2**63 - 1)),
                lambda r: chains.apply("shrui", r, chains.constant("i64", 63)),
            ):
                by = chains.constant("i64", divisor or 1)
                if divisor is None:
                    by = chains.apply("ori", chains.cast("extsi", chains.inputs["i8"], "i64"), by)
                results.append(chains.finish(use(chains.apply(operation, x, by))))
        self.check(chains, results, self.isas[-1])

    def test_a_remainder_by_an_odd_neighbour_keeps_its_sign(self):
        """Halide took these two remainders to be positive."""
        chains = Chains(0)
        x = chains.inputs["i64"]
        x.elements[:2] = [-16, -118]

        def remainder(dividend):
            return chains.apply("remui", dividend, chains.apply("ori", x, chains.constant("i64", 1)))

        root = chains.finish(chains.apply("sqrt", chains.cast("sitofp", remainder(x), "f64")))
        of_multiple = remainder(chains.apply("muli", chains.constant("i64", 127), x))
        larger = chains.apply("maxsi", of_multiple, chains.constant("i64", 0))
        results = [root, chains.finish(chains.cast("trunci", larger, "i16"))]
        for isa, result in itertools.product(self.isas, results):
            with self.subTest(isa=isa, type=result[0].type):
                self.check(chains, [result], isa)

    def test_random_chains(self):
        for seed in range(*map(int, os.environ.get("SEEDS", "1:6").split(":"))):
            with self.subTest(seed=seed):
                chains = Chains(seed)
                results = [chains.finish(chains.chain(name, depth)) for name in BITS for depth in (2, 3, 4)]
                self.check(chains, results, self.isas[seed % len(self.isas)])


if __name__ == "__main__":
    unittest.main()
