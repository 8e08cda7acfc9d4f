"""Reductions that are not contractions, and the layers that exporters spell with them, against NumPy."""

import unittest

import numpy as np
from program.batches import Batch, BatchTest, listed

# Each gives the same result in any order, on the small integers that the tests use.
ON_FLOATS = {
    "addf": np.add,
    "maximumf": np.maximum,
    "minimumf": np.minimum,
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
}
ON_INTEGERS = {
    "addi": np.add,
    "muli": np.multiply,
    "maxsi": np.maximum,
    "minsi": np.minimum,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
}
COMBINERS = ON_FLOATS | ON_INTEGERS


def without(shape, axes):
    return tuple(extent for d, extent in enumerate(shape) if d not in axes)


def folded(combine, source, axes, start):
    """The definition: one element after another, in row-major order."""
    moved = np.moveaxis(source, axes, range(len(axes)))
    for index in np.ndindex(moved.shape[: len(axes)]):
        start = combine(start, moved[index])
    return np.asarray(start)


def reduce(b, name, source, axes, start, combine=None):
    with np.errstate(over="ignore"):
        wanted = folded(combine or COMBINERS[name], source.array, axes, start.array)
    operands = f"ins({listed([source])}) outs({listed([start])})"
    result = b.define(f"linalg.reduce {{ arith.{name} }} {operands} dimensions = {list(axes)}", wanted)
    b.expect(result, f"{name} of {source.array.dtype}{source.array.shape} along {axes}")


def loops_for(rank, axis):
    """The maps of a tensor, and of what is left of it without `axis`."""
    letters = "ijkl"[:rank]
    return ", ".join(letters), ", ".join(without(letters, [axis]))


def argmax(b, x, axis):
    """As torch-mlir writes it."""
    body = f"""%i = linalg.index {axis} : index
        %n = arith.index_cast %i : index to i64
        %m = arith.maximumf %x0, %y0 : $E
        %is_more = arith.cmpf ogt, %x0, %y0 : $E
        %at = arith.select %is_more, %n, %y1 : i64
        %m, %at"""
    whole, rest = loops_for(x.array.ndim, axis)
    shape = without(x.array.shape, [axis])
    outs = [b.fill(shape, -np.inf, x.array.dtype), b.fill(shape, 0, np.int64)]
    return b.generic(f"{whole}; {rest}; {rest}", [x], outs, body, x.array.max(axis), x.array.argmax(axis))


def total(b, x, axis, term="", of=lambda x: x):
    """The sums of %t, which `term` computes from %x0."""
    whole, rest = loops_for(x.array.ndim, axis)
    body = f"{term}\n%s = arith.addf {'%t' if term else '%x0'}, %y0 : $E\n%s"
    out = b.fill(without(x.array.shape, [axis]), 0, x.array.dtype)
    return b.generic(f"{whole}; {rest}", [x], [out], body, of(x.array.astype(float)).sum(axis))


def with_rows(b, x, rows, axis, body, combine):
    """A map of `x`, and of a value for each of its lines along `axis`."""
    whole, rest = loops_for(x.array.ndim, axis)
    wanted = combine(x.array.astype(float), np.expand_dims(rows.array, axis))
    return b.generic(f"{whole}; {rest}; {whole}", [x, rows], [x], body, wanted)


def spelt_softmax(b, x, axis):
    body = "%d = arith.subf %x0, %x1 : $E\n%e = math.exp %d : $E\n%e"
    powers = with_rows(b, x, argmax(b, x, axis)[0], axis, body, lambda x, most: np.exp(x - most))
    return with_rows(b, powers, total(b, powers, axis), axis, "%q = arith.divf %x0, %x1 : $E\n%q", np.divide)


def rms_norm(b, x, axis):
    count = x.array.shape[axis]
    squares = total(b, x, axis, "%t = arith.mulf %x0, %x0 : $E", np.square)
    body = f"""%mean = arith.divf %x1, {b.constant(count, x.array.dtype).name} : $E
        %safe = arith.addf %mean, {b.constant(1e-5, x.array.dtype).name} : $E
        %scale = math.rsqrt %safe : $E
        %r = arith.mulf %x0, %scale : $E
        %r"""
    return with_rows(b, x, squares, axis, body, lambda x, sums: x / np.sqrt(sums / count + 1e-5))


def layer_norm(b, x, axis):
    count = x.array.shape[axis]
    body = f"%mean = arith.divf %x1, {b.constant(count, x.array.dtype).name} : $E\n%d = arith.subf %x0, %mean : $E\n%d"
    return rms_norm(b, with_rows(b, x, total(b, x, axis), axis, body, lambda x, sums: x - sums / count), axis)


def softmax(b, x, axis):
    with np.errstate(invalid="ignore"):
        powers = np.exp(x.array.astype(float) - x.array.max(axis, keepdims=True, initial=-np.inf))
    wanted = (powers / powers.sum(axis, keepdims=True)).astype(x.array.dtype)
    return b.define(f"linalg.softmax dimension({axis}) ins({listed([x])}) outs({listed([x])}) -> $T", wanted)


def attention(b, heads, queries, keys, depth, normalize):
    q, k, v = (normal(b, (heads, count, depth)) for count in (queries, keys, keys))
    mask = b.argument(np.where(np.tri(queries, keys, keys // 2), 0, -np.inf).astype(np.float32))
    body = "%p = arith.mulf %x0, %x1 : $E\n%s = arith.addf %y0, %p : $E\n%s"
    zeros = b.fill((heads, queries, keys), 0)
    scores = b.generic("h, i, k; h, j, k; h, i, j", [q, k], [zeros], body, q.array @ k.array.swapaxes(1, 2))
    body = f"%p = arith.mulf %x0, {b.constant(0.25, np.float32).name} : $E\n%s = arith.addf %p, %x1 : $E\n%s"
    masked = b.generic(
        "h, i, j; i, j; h, i, j", [scores, mask], [scores], body, scores.array / 4 + mask.array
    )
    shares = normalize(b, masked, 2)
    operands = f"ins({listed([shares, v])}) outs({listed([b.fill(q.array.shape, 0)])})"
    return b.define(f"linalg.batch_matmul {operands} -> $T", shares.array @ v.array)


def normal(b, shape, dtype=np.float32):
    return b.argument((b.random.standard_normal(shape) + 0.5).astype(dtype))


class Reductions(BatchTest):
    def test_lines_of_every_awkward_length_on_every_instruction_set(self):
        for isa in self.instruction_sets():
            # The kernels for dynamic sizes are shared, so more lengths cost little.
            b = Batch(1, is_dynamic=True)
            for length in (0, 1, 3, 4, 7, 8, 15, 16, 17, 31, 33, 63, 64, 65, 130, 257):
                for shape, axis in (((9, length), 1), ((length, 19), 0), ((5, length), 0)):
                    # All are negative, so a lane past the end that counted as 0 would show.
                    x = b.argument(b.random.integers(-999, 0, shape).astype(np.float32))
                    for name, start in (("addf", 3), ("maximumf", -np.inf)):
                        reduce(b, name, x, [axis], b.fill(without(shape, [axis]), start))
            self.check(b, TILEWRIGHT_ISA=isa)

    def test_any_axes_of_any_type(self):
        types = [np.float32, np.int32, np.float64, np.int8, np.float16, np.int64, np.int16]
        for is_dynamic in (False, True):
            b = Batch(2 + is_dynamic, is_dynamic)
            for dtype in 2 * types:
                shape = b.random.choice(
                    [1, 2, 3, 5, 8, 17, 35], b.random.integers(1, 5), p=[0.2, 0.2, 0.2] + 4 * [0.1]
                )
                axes = [d for d in range(len(shape)) if b.random.random() < 0.5] or [len(shape) - 1]
                name = b.random.choice(list(ON_FLOATS if np.dtype(dtype).kind == "f" else ON_INTEGERS))
                reduce(b, name, b.integers(shape, dtype), axes, b.integers(without(shape, axes), dtype))
            self.check(b)
        self.check_syntaxes(b)
        self.check_printed(b)

    def test_empty_extents_and_booleans(self):
        b = Batch(4)
        for shape, axes in (((0, 5), [0]), ((0, 5), [1]), ((3, 0, 2), [1, 2]), ((0,), [0]), ((3, 2), [])):
            reduce(b, "addf", b.integers(shape), axes, b.integers(without(shape, axes)))
        for name, share in (("ori", 0.02), ("andi", 0.98), ("xori", 0.5)):
            x = b.argument(b.random.random((11, 37)) < share)
            reduce(b, name, x, [1], b.fill(11, name == "andi", bool))
        self.check(b)
        self.check_printed(b)

    def test_a_nan_in_any_place(self):
        b = Batch(5, is_dynamic=True)
        values = b.random.integers(-9, 9, (70, 69)).astype(np.float32)
        np.fill_diagonal(values, np.nan)
        for axis, x in ((1, b.argument(values)), (0, b.argument(values.T.copy()))):
            for name in ("maximumf", "minimumf", "maxnumf"):
                reduce(b, name, x, [axis], b.fill(70, 0))
        self.check(b)

    def test_the_first_of_equal_maxima_is_the_argmax(self):
        for is_dynamic in (False, True):
            b = Batch(6, is_dynamic)
            for shape, axis in (((7, 100), 1), ((40, 21), 0), ((300,), 0)):
                most, place = argmax(b, b.integers(shape, most=12), axis)
                b.expect(most, f"max of {shape}")
                b.expect(place, f"argmax of {shape}")
            self.check(b)
        self.check_printed(b)

    def test_a_body_whose_order_matters_runs_in_order(self):
        b = Batch(7)
        x, start = b.integers((5, 6, 19), np.int32), b.integers(6, np.int32)
        body = f"%m = arith.muli %y0, {b.constant(31, np.int32).name} : $E\n%h = arith.addi %m, %x0 : $E\n%h"
        hashes = folded(lambda so_far, x: so_far * 31 + x, x.array, [0, 2], start.array)
        b.expect(b.generic("i, j, k; j", [x], [start], body, hashes), "a hash")
        b.expect(b.generic("i, j, k; j", [x], [start], "%x0", x.array[-1, :, -1]), "the last")
        body = f"%n = arith.addi %y0, {b.constant(1, np.int32).name} : $E\n%n"
        b.expect(b.generic("i, j, k; j", [x], [start], body, start.array + 5 * 19), "a count")
        reduce(b, "subi", x, [0, 2], start, np.subtract)
        self.check(b)
        self.check_syntaxes(b)
        self.check_printed(b)

    def test_several_operands_and_results(self):
        for is_dynamic in (False, True):
            b = Batch(8, is_dynamic)
            x, n = b.integers((6, 21, 10)), b.integers((6, 21, 10), np.int8, 100)
            sums, most = b.integers((6, 10)), b.fill((6, 10), 0, np.int8)
            text = f"""linalg.reduce ins({listed([x, n])}) outs({listed([sums, most])}) dimensions = [1]
                (%x: f32, %n: i8, %sum: f32, %most: i8) {{
                  %s = arith.addf %x, %sum : f32
                  %m = arith.maxui %n, %most : i8
                  linalg.yield %s, %m : f32, i8
                }}"""
            wanted = sums.array + x.array.sum(1), n.array.view(np.uint8).max(1).view(np.int8)
            for result in b.define(text, *wanted):
                b.expect(result, f"variadic, of {result.element}")
            p, q = b.integers((13, 37)), b.integers((37, 9))
            body = "%d = arith.subf %x0, %x1 : $E\n%a = math.absf %d : $E\n%s = arith.addf %y0, %a : $E\n%s"
            distances = np.abs(p.array[:, :, None] - q.array).sum(1).T
            b.expect(
                b.generic("i, k; k, j; j, i", [p, q], [b.fill((9, 13), 0)], body, distances), "distances"
            )
            body = "%w = arith.extsi %x0 : i8 to $E\n%s = arith.addi %y0, %w : $E\n%s"
            kept = b.fill((6, 1, 10), 0, np.int32)
            b.expect(
                b.generic("i, j, k; i, 0, k", [n], [kept], body, n.array.sum(1, keepdims=True)), "keepdim"
            )
            self.check(b)
        self.check_syntaxes(b)

    def test_large_ones_on_any_number_of_threads(self):
        b = Batch(9, is_dynamic=True)
        for shape, axes in (((301, 1030), [1]), ((301, 1030), [0]), ((3, 70001), [1]), ((150, 700), [0, 1])):
            reduce(b, "addf", b.integers(shape), axes, b.integers(without(shape, axes)))
        b.expect(softmax(b, normal(b, (3, 211, 517)), 2), "softmax", 1e-6)
        for threads in ("1", "3"):
            self.check(b, TILEWRIGHT_NUM_THREADS=threads)

    def test_what_is_inconsistent_is_refused(self):
        for is_dynamic in (False, True):
            b = Batch(0, is_dynamic)
            operands = f"ins({listed([b.integers((3, 4))])}) outs({listed([b.integers(5)])})"
            b.expect(
                b.define(f"linalg.reduce {{ arith.addf }} {operands} dimensions = [1]", np.float32([0] * 5)),
                "",
            )
            self.assertIn("linalg.reduce: input 0 is 3x4 but out is 5", self.refusal(b))
        b.lines[0] = b.lines[0].replace("[1]", "[2]")
        self.assertIn("dimensions must be distinct and below 2", self.refusal(b))
        b = Batch(0)
        b.expect(softmax(b, b.integers((3, 4)), -1), "")
        self.assertIn("a tensor of rank 2 has no dimension -1", self.refusal(b))


class Layers(BatchTest):
    def test_softmax(self):
        b = Batch(10)
        extremes = np.float32(
            [[1e4, 9999, -1e4], [-np.inf, 0, -np.inf], [1, np.nan, 2], [-np.inf] * 3, [-200, -201, -400]]
        )
        b.expect(softmax(b, b.argument(extremes), 1), "extremes", 1e-6)
        for shape, axis, dtype, tolerance in (
            ((3, 21, 18), 1, np.float32, 1e-6),
            ((5, 1), 1, np.float32, 1e-6),
            ((5, 0), 1, np.float32, 1e-6),
            ((77,), 0, np.float64, 1e-14),
            ((4, 33), 1, np.float16, 1e-3),
        ):
            b.expect(softmax(b, normal(b, shape, dtype), axis), f"{shape} of {dtype.__name__}", tolerance)
        self.check(b)
        self.check_syntaxes(b)
        self.check_printed(b)

    def test_normalizations_spelt_in_generics(self):
        sets = self.instruction_sets()
        for isa, is_dynamic, shape, axis in (
            (sets[0], True, (2, 9, 37), 2),
            (sets[-1], False, (11, 100), 1),
            (sets[-1], True, (3, 10, 21), 1),
        ):
            b = Batch(11, is_dynamic)
            for layer in (spelt_softmax, layer_norm, rms_norm):
                b.expect(layer(b, normal(b, shape), axis), f"{layer.__name__} of {shape}", 1e-5)
            self.check(b, TILEWRIGHT_ISA=isa)

    def test_a_value_inside_a_layer_may_be_a_result_too(self):
        b = Batch(12)
        x = normal(b, (45, 45))
        sums = total(b, x, 1)
        body = "%d = arith.subf %x0, %x1 : $E\n%d"
        centred = with_rows(b, x, sums, 1, body, np.subtract)
        # This one reads the sums of the rows along the columns, so it needs them all at once.
        crossed = with_rows(b, centred, sums, 0, body, np.subtract)
        for label, value in (("sums", sums), ("centred", centred), ("crossed", softmax(b, crossed, 1))):
            b.expect(value, label, 1e-4)
        self.check(b)

    def test_attention(self):
        for is_dynamic, normalize in ((True, spelt_softmax), (False, softmax)):
            b = Batch(13, is_dynamic)
            for sizes in ((3, 5, 7, 4), (2, 301, 450, 24), (2, 1, 33, 16)):
                b.expect(attention(b, *sizes, normalize), f"attention of {sizes}", 2e-5)
            self.check(b)


if __name__ == "__main__":
    unittest.main()
