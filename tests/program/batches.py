"""Many operations in one function, each with what NumPy gives for it, so that one run checks them all."""

import re
from dataclasses import dataclass

import numpy as np
from program.tool import MLIR_OPT, ToolTest


def element_of(dtype):
    dtype = np.dtype(dtype)
    return "i1" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


@dataclass
class Value:
    name: str
    type: str
    array: np.ndarray

    @property
    def element(self):
        return element_of(self.array.dtype)


def listed(values):
    return f"{', '.join(each.name for each in values)} : {', '.join(each.type for each in values)}"


class Batch:
    def __init__(self, seed, is_dynamic=False):
        self.random = np.random.default_rng(seed)
        self.is_dynamic = is_dynamic
        self.arguments, self.lines, self.results = [], [], []

    def type_of(self, array):
        extents = "".join("?x" if self.is_dynamic else f"{extent}x" for extent in array.shape)
        return f"tensor<{extents}{element_of(array.dtype)}>"

    def argument(self, array, type=None):
        array = np.asarray(array)
        self.arguments.append(Value(f"%a{len(self.arguments)}", type or self.type_of(array), array))
        return self.arguments[-1]

    def integers(self, shape, dtype=np.float32, most=4):
        """An argument of small integers, whose sums are exact in any order."""
        return self.argument(self.random.integers(-most, most + 1, shape).astype(dtype))

    def define(self, operation, *arrays):
        """Returns a value for each array, which is what that result must hold. $T stands for their types."""
        name = f"%v{len(self.lines)}"
        values = [
            Value(f"{name}#{i}", self.type_of(each), each) for i, each in enumerate(map(np.asarray, arrays))
        ]
        types = ", ".join(each.type for each in values)
        self.lines.append(f"{name}:{len(values)} = {operation.replace('$T', types)}")
        return values[0] if len(values) == 1 else values

    def constant(self, number, dtype):
        array = np.array(number, dtype)
        text = f"0x{array.view(f'u{array.itemsize}'):X}" if array.dtype.kind == "f" else int(array)
        self.lines.append(f"%v{len(self.lines)} = arith.constant {text} : {element_of(dtype)}")
        return Value(f"%v{len(self.lines) - 1}", element_of(dtype), array)

    def fill(self, shape, number, dtype=np.float32):
        ins, outs = listed([self.constant(number, dtype)]), listed([self.argument(np.zeros(shape, dtype))])
        return self.define(f"linalg.fill ins({ins}) outs({outs}) -> $T", np.full(shape, number, dtype))

    def generic(self, maps, ins, outs, body, *arrays):
        """`maps` is as in "i, j; j; i", with the loops in the order of the alphabet. `body` ends with what it
        yields. It has the elements %x0, %x1 ... and %y0, %y1 ..., and $E is the element type of the first out."""
        maps = maps.split(";")
        loops = sorted(set(re.findall(r"\b[a-z]\b", " ".join(maps))))
        affine = ", ".join(f"affine_map<({', '.join(loops)}) -> ({each})>" for each in maps)
        kinds = ", ".join('"parallel"' if loop in maps[-1] else '"reduction"' for loop in loops)
        names = [
            f"%{letter}{i}: {each.element}"
            for letter, group in (("x", ins), ("y", outs))
            for i, each in enumerate(group)
        ]
        *lines, yielded = body.replace("$E", outs[0].element).strip().split("\n")
        lines.append(f"linalg.yield {yielded} : {', '.join(out.element for out in outs)}")
        head = f"linalg.generic {{indexing_maps = [{affine}], iterator_types = [{kinds}]}}"
        region = "\n".join([f"{{\n^bb0({', '.join(names)}):", *lines, "}"])
        arrays = [np.asarray(array).astype(out.array.dtype) for array, out in zip(arrays, outs, strict=True)]
        return self.define(f"{head} ins({listed(ins)}) outs({listed(outs)}) {region} -> ($T)", *arrays)

    def expect(self, value, label, tolerance=0):
        self.results.append((value, label, tolerance))

    def text(self):
        arguments = ", ".join(f"{each.name}: {each.type}" for each in self.arguments)
        results = [value for value, _, _ in self.results]
        head = f"func.func @f({arguments}) -> ({', '.join(each.type for each in results)}) {{"
        return "\n".join([head, *self.lines, f"return {listed(results)}", "}"])

    def inputs(self):
        return [each.array for each in self.arguments]


class BatchTest(ToolTest):
    def check(self, batch, text=None, **options):
        """Runs the batch, or another text that must do the same."""
        results = self.run_program(text or batch.text(), batch.inputs(), len(batch.results), **options)
        for got, (value, label, tolerance) in zip(results, batch.results, strict=True):
            with self.subTest(label, is_dynamic=batch.is_dynamic, is_rewritten=bool(text), **options):
                if tolerance:
                    np.testing.assert_allclose(got, value.array, tolerance, tolerance, strict=True)
                else:
                    np.testing.assert_array_equal(got, value.array, strict=True)

    def upstream(self, text, *flags):
        """What mlir-opt prints for `text`, or `text` itself where that is not installed."""
        return self.call(self.write("up.mlir", text), *flags, program=MLIR_OPT) if MLIR_OPT.exists() else text

    def printed(self, text):
        return self.call("opt", self.write("given.mlir", text))

    def check_printed(self, batch):
        """What `opt` prints is valid, and gives the same results."""
        self.check(batch, self.upstream(self.printed(batch.text())))

    def check_syntaxes(self, batch):
        """The batch is valid, and is the same program in the custom and the generic syntax."""

        def without_names(text):
            numbers = {}
            return re.sub(r"%[\w.$-]+", lambda name: f"%{numbers.setdefault(name[0], len(numbers))}", text)

        wanted = without_names(self.printed(batch.text()))
        for flags in ([], ["--mlir-print-op-generic"]):
            self.assertEqual(without_names(self.printed(self.upstream(batch.text(), *flags))), wanted)

    def refusal(self, batch):
        """The message of a run that must fail."""
        return self.run_program(batch.text(), batch.inputs(), len(batch.results), status=1)
