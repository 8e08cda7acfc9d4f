"""Makes random programs together with their inputs and, by NumPy, their results; and random schedules.

Every number is a small integer, so that results are exact in any order of summation.
"""

import math
from dataclasses import dataclass

import numpy as np

TYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
TYPES |= {"f16": np.float16, "f32": np.float32, "f64": np.float64}
NAMES = {np.dtype(dtype): name for name, dtype in TYPES.items()}


def tensor_type(shape, dynamic, element):
    return (
        "tensor<"
        + "".join("?x" if hidden else f"{size}x" for size, hidden in zip(shape, dynamic, strict=True))
        + f"{element}>"
    )


def affine_map(loops, dims):
    return f"affine_map<({', '.join(f'd{d}' for d in range(loops))}) -> ({', '.join(f'd{d}' for d in dims)})>"


@dataclass
class Value:
    name: str
    array: np.ndarray
    dynamic: list[bool]

    @property
    def element(self):
        return NAMES[self.array.dtype]

    @property
    def type(self):
        return tensor_type(self.array.shape, self.dynamic, self.element)


def packed(array, positions, tiles, permutation, value):
    amounts = [(0, 0)] * array.ndim
    for position, tile in zip(positions, tiles, strict=True):
        amounts[position] = (0, -array.shape[position] % tile)
    array = np.pad(array, amounts, constant_values=value)
    shape, outer, inner = [], [], {}
    for d, size in enumerate(array.shape):
        outer.append(len(shape))
        if d in positions:
            inner[d] = len(shape) + 1
            shape += [size // tiles[positions.index(d)], tiles[positions.index(d)]]
        else:
            shape.append(size)
    return array.reshape(shape).transpose([outer[d] for d in permutation] + [inner[d] for d in positions])


class RandomProgram:
    def __init__(self, random):
        self.random = random
        self.lines, self.parameters, self.inputs = [], [], []
        self.hides = random.choice([0, 0, 0.3, 1])
        self.largest = random.choice([4, 9, 9, 40, 150])
        value = self.operand(
            [self.size() for _ in range(random.choice([1, 2, 2, 2, 3]))],
            random.choice([*TYPES, "f32", "f32", "i8"]),
        )
        self.values = [value]
        steps = (
            [self.contract] * 4
            + [self.map] * 3
            + [self.pad, self.pack, self.pack, self.transpose, self.slice, self.insert, self.reshape]
        )
        for _ in range(random.randint(2, 6)):
            value = self.values[-1] if random.random() < 0.85 else random.choice(self.values)
            if (
                value.array.size < 30_000
                and 0 < value.array.ndim < 6
                and np.abs(value.array, dtype=float).max(initial=0) < 2000
            ):
                self.values.append(random.choice(steps)(value))
        self.results = [self.values[-1], *random.sample(self.values, random.choice([0, 0, 1]))]
        types = ", ".join(result.type for result in self.results)
        self.lines.append(f"return {', '.join(result.name for result in self.results)} : {types}")
        self.text = (
            f"func.func @f({', '.join(self.parameters)}) -> ({types}) {{\n  "
            + "\n  ".join(self.lines)
            + "\n}\n"
        )

    def size(self):
        return (
            0
            if self.random.random() < 0.01
            else self.random.choice([1, *[self.random.randint(2, self.largest)] * 7])
        )

    def chance(self, probability):
        return self.random.random() < probability

    def shuffled(self, items):
        return self.random.sample(list(items), len(items)) if self.chance(0.5) else list(items)

    def define(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def argument(self, array, written_type):
        self.parameters.append(
            f"%a{len(self.inputs)}: {written_type}{' {tilewright.constant}' * self.chance(0.3)}"
        )
        self.inputs.append(np.asfortranarray(array) if array.ndim > 1 and self.chance(0.15) else array)
        return f"%a{len(self.inputs) - 1}"

    def scalar(self, number, element):
        if self.chance(0.3):
            return self.argument(np.array(number, TYPES[element]), element)
        return self.define(f"arith.constant {number}{'.0' * (element[0] == 'f')} : {element}")

    def index(self, number, hidden):
        return self.argument(np.array(number, np.int64), "index") if hidden else str(number)

    def mask(self, rank):
        return [self.chance(self.hides) for _ in range(rank)]

    def empty(self, shape, element, dynamic=None):
        dynamic = dynamic or self.mask(len(shape))
        sizes = ", ".join(
            self.index(size, True) for size, hidden in zip(shape, dynamic, strict=True) if hidden
        )
        return Value(
            self.define(f"tensor.empty({sizes}) : {tensor_type(shape, dynamic, element)}"),
            np.zeros(shape, TYPES[element]),
            dynamic,
        )

    def operand(self, shape, element, fills=0.05):
        """An argument, a constant or a fill."""
        if self.chance(fills):
            out, number = self.empty(shape, element), self.random.choice([0, 0, 2])
            return self.into(
                out, f"linalg.fill ins({self.scalar(number, element)} : {element})", out.array + number
            )
        array = (
            np.random.default_rng(self.random.getrandbits(32)).integers(-3, 4, shape).astype(TYPES[element])
        )
        if self.chance(0.2) and array.size:
            value = Value("", array, [False] * len(shape))
            value.name = self.define(f'arith.constant dense<"0x{array.tobytes().hex()}"> : {value.type}')
            return value
        dynamic = self.mask(len(shape))
        return Value(self.argument(array, tensor_type(shape, dynamic, element)), array, dynamic)

    def into(self, out, head, array, tail=None):
        name = self.define(f"{head} outs({out.name} : {out.type}) {tail or '-> ' + out.type}")
        return Value(name, np.asarray(array).astype(out.array.dtype), out.dynamic)

    def contract(self, x):
        """Gives each dimension of x a role, and makes up the other input."""
        roles = [self.random.choice("mmmkkb") for _ in range(x.array.ndim)]
        if self.chance(0.6):
            roles = [*"bbm"[max(4 - len(roles), 0) :].rjust(len(roles) - 1, "m")[: len(roles) - 1], "k"]
        own = list(range(len(roles)))
        sizes = list(x.array.shape) + [self.size() for _ in range(self.random.choice([0, 1, 1, 1, 1, 1, 2]))]
        roles += "n" * (len(sizes) - len(roles))
        if math.prod(sizes) > 3_000_000:
            return x
        other, result = (
            self.shuffled([d for d, role in enumerate(roles) if role in kinds]) for kinds in ("bkn", "bmn")
        )
        wider = {
            "i8": ["i32", "i32", "i32", "i8", "i16"],
            "i16": ["i32"],
            "f16": ["f32", "f16"],
            "f32": ["f32"] * 9 + ["f64"],
        }
        element = self.random.choice(wider.get(x.element, [x.element]))
        ins = [
            (x, own),
            (self.operand([sizes[d] for d in other], self.random.choice([x.element] * 5 + [element])), other),
        ]
        ins = ins[:: self.random.choice([1, 1, 1, -1])]
        out = self.operand([sizes[d] for d in result], element, fills=0.5)
        unsigned = x.element == "i8" and self.chance(0.2)
        factors = [
            (value.array.view(np.uint8) if unsigned and value.element == "i8" else value.array, dims)
            for value, dims in ins
        ]
        sums = np.einsum(
            *(part for array, dims in factors for part in (array.astype(np.int64), dims)), result
        ) + out.array.astype(np.int64)
        if element[0] == "f" and np.abs(sums).max(initial=0) > 2000 + 1_000_000 * (element != "f16"):
            return x
        maps = ", ".join(affine_map(len(sizes), dims) for dims in (ins[0][1], ins[1][1], result))
        cast = "{cast = #linalg.type_fn<cast_unsigned>} " * unsigned
        (a, _), (b, _) = ins
        return self.into(
            out,
            f"linalg.contract indexing_maps = [{maps}] {cast}ins({a.name}, {b.name} : {a.type}, {b.type})",
            sums,
        )

    def map(self, x):
        rank, element, is_float = x.array.ndim, x.element, x.element[0] == "f"
        own = self.shuffled(range(rank)) if self.chance(0.3) else list(range(rank))
        shape = [x.array.shape[own.index(d)] for d in range(rank)]
        dims = self.shuffled([d for d in range(rank) if self.chance(0.6)])
        twins = [
            value
            for value in self.values
            if (value.element, list(value.array.shape)) == (element, [shape[d] for d in dims])
        ]
        y = (
            self.random.choice(twins)
            if twins and self.chance(0.7)
            else self.operand([shape[d] for d in dims], element)
        )
        b = y.array.transpose(np.argsort(dims).tolist()).reshape(
            [shape[d] if d in dims else 1 for d in range(rank)]
        )
        operations = {
            "addf" if is_float else "addi": np.add,
            "subf" if is_float else "subi": np.subtract,
            "maximumf" if is_float else "maxsi": np.maximum,
        }
        first, second = self.random.choice(list(operations)), self.random.choice(list(operations))
        array = operations[first](x.array.transpose(np.argsort(own)), b)
        body = [f"%t = arith.{first} %p, %q : {element}"]
        if self.chance(0.2):
            loop = self.random.randrange(rank)
            body += [
                f"%i = linalg.index {loop} : index",
                f"%j = arith.index_cast %i : index to {'i32' if is_float else element}",
            ]
            body += [f"%f = arith.sitofp %j : i32 to {element}"] * is_float
            third, name = np.indices(shape)[loop].astype(array.dtype), "%f" if is_float else "%j"
        else:
            third = self.random.randint(0, 2)
            name = self.scalar(third, element)
        body += [f"%r = arith.{second} %t, {name} : {element}", f"linalg.yield %r : {element}"]
        out = self.empty(shape, element, [x.dynamic[own.index(d)] for d in range(rank)])
        maps = ", ".join(affine_map(rank, each) for each in (own, dims, range(rank)))
        loops = ", ".join(['"parallel"'] * rank)
        head = f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{loops}]}} ins({x.name}, {y.name} : {x.type}, {y.type})"
        region = "\n    ".join([f"{{\n  ^bb0(%p: {element}, %q: {element}, %o: {element}):", *body])
        return self.into(out, head, operations[second](array, third), f"{region}\n  }} -> {out.type}")

    def pad(self, x):
        rank, number = x.array.ndim, self.random.choice([0, 2])
        low, high = (
            [self.random.choice([0, 0, 1, 3]) * wanted for _ in range(rank)]
            for wanted in (self.chance(0.4), 1)
        )
        hidden = self.mask(rank)
        result = Value(
            "",
            np.pad(x.array, list(zip(low, high, strict=True)), constant_values=number),
            [a or b for a, b in zip(hidden, x.dynamic, strict=True)],
        )
        amounts = [
            ", ".join(self.index(amount, h) for amount, h in zip(side, hidden, strict=True))
            for side in (low, high)
        ]
        indices = ", ".join(f"%i{d}: index" for d in range(rank))
        region = (
            f"{{\n  ^bb0({indices}):\n    tensor.yield {self.scalar(number, x.element)} : {x.element}\n  }}"
        )
        result.name = self.define(
            f"tensor.pad {x.name} {'nofold ' * self.chance(0.2)}low[{amounts[0]}] high[{amounts[1]}] {region} : {x.type} to {result.type}"
        )
        return result

    def pack(self, x):
        """A pack; or an unpack, if x has the rank for one."""
        count = self.random.randint(1, min(x.array.ndim, 2))
        unpacks = x.array.ndim >= 2 * count and 0 not in x.array.shape and self.chance(0.6)
        rank = x.array.ndim - count * unpacks
        positions, permutation = (
            self.shuffled(sorted(self.random.sample(range(rank), count))),
            self.shuffled(range(rank)),
        )
        tiles = (
            list(x.array.shape[rank:])
            if unpacks
            else [self.random.choice([1, 2, 3, 4, 8]) for _ in positions]
        )
        hidden = x.dynamic[rank:] if unpacks else [self.chance(self.hides / 2) for _ in tiles]
        written = ", ".join(self.index(tile, h) for tile, h in zip(tiles, hidden, strict=True))
        tiling = f"outer_dims_perm = {permutation} inner_dims_pos = {positions} inner_tiles = [{written}]"
        if unpacks:
            shape = [x.array.shape[permutation.index(d)] for d in range(rank)]
            for position, tile in zip(positions, tiles, strict=True):
                shape[position] = shape[position] * tile - self.random.randrange(tile) * self.chance(0.6)
            places = packed(np.arange(math.prod(shape)).reshape(shape), positions, tiles, permutation, -1)
            out = self.empty(shape, x.element)
            out.array.reshape(-1)[places[places >= 0]] = x.array[places >= 0]
            return Value(
                self.define(f"linalg.unpack {x.name} {tiling} into {out.name} : {x.type} -> {out.type}"),
                out.array,
                out.dynamic,
            )
        number = self.random.choice([0, 2])
        array = packed(x.array, positions, tiles, permutation, number)
        out = self.empty(
            array.shape,
            x.element,
            [x.dynamic[d] or (d in positions and hidden[positions.index(d)]) for d in permutation] + hidden,
        )
        padding = f"padding_value({self.scalar(number, x.element)} : {x.element})"
        return Value(
            self.define(f"linalg.pack {x.name} {padding} {tiling} into {out.name} : {x.type} -> {out.type}"),
            array,
            out.dynamic,
        )

    def transpose(self, x):
        permutation = self.random.sample(range(x.array.ndim), x.array.ndim)
        array = x.array.transpose(permutation)
        out = self.empty(array.shape, x.element, [x.dynamic[d] for d in permutation])
        return self.into(
            out, f"linalg.transpose ins({x.name} : {x.type})", array, f"permutation = {permutation}"
        )

    def window(self, x):
        """Returns its text, its NumPy value, and which of its sizes are dynamic."""
        cuts = [
            slice(
                self.random.choice([0, 0, size // 3]),
                size - self.random.choice([0, size // 4]),
                self.random.choice([1, 1, 1, 2]),
            )
            for size in x.array.shape
        ]
        hidden = self.mask(len(cuts))
        lists = [[cut.start for cut in cuts], x.array[tuple(cuts)].shape, [cut.step for cut in cuts]]
        return (
            " ".join(
                "[" + ", ".join(self.index(n, h) for n, h in zip(each, hidden, strict=True)) + "]"
                for each in lists
            ),
            tuple(cuts),
            hidden,
        )

    def slice(self, x):
        text, cuts, hidden = self.window(x)
        result = Value("", x.array[cuts], hidden)
        result.name = self.define(f"tensor.extract_slice {x.name}{text} : {x.type} to {result.type}")
        return result

    def insert(self, x):
        text, cuts, hidden = self.window(x)
        array = x.array.copy()
        part = self.operand(array[cuts].shape, x.element)
        array[cuts] = part.array
        wanted = tensor_type(part.array.shape, hidden, x.element)
        name = self.define(f"tensor.cast {part.name} : {part.type} to {wanted}")
        return Value(
            self.define(f"tensor.insert_slice {name} into {x.name}{text} : {wanted} into {x.type}"),
            array,
            x.dynamic,
        )

    def reshape(self, x):
        shape, d = list(x.array.shape), self.random.randrange(x.array.ndim)
        if d > 0 and self.chance(0.6):
            d, rank = d - 1, len(shape) - 1
            result = Value(
                "",
                x.array.reshape([*shape[:d], shape[d] * shape[d + 1], *shape[d + 2 :]]),
                [*x.dynamic[:d], any(x.dynamic[d : d + 2]), *x.dynamic[d + 2 :]],
            )
            head, sizes = "collapse", ""
        else:
            factor, rank = self.random.choice([f for f in (1, 2, 3, 4) if shape[d] % f == 0]), len(shape)
            result = Value(
                "",
                x.array.reshape([*shape[:d], shape[d] // factor, factor, *shape[d + 1 :]]),
                [*x.dynamic[: d + 1], False, *x.dynamic[d + 1 :]],
            )
            head = "expand"
            sizes = f"output_shape [{', '.join(map(self.index, result.array.shape, result.dynamic))}] "
        groups = [[g] if g < d else [g, g + 1] if g == d else [g + 1] for g in range(rank)]
        result.name = self.define(
            f"tensor.{head}_shape {x.name} {groups} {sizes}: {x.type} into {result.type}"
        )
        return result


def random_schedule(random):
    def level():
        return random.choice(["edges", "tile", "block", "whole"])

    lines = ["format = 1"]
    for _ in range(random.choice([1, 1, 2])):
        tile = [random.choice(sizes) for sizes in ([1, 2, 3, 6, 8], [1, 3, 4, 8, 16, 32], [1, 1, 2, 3, 4])]
        lines += ["[[matmul]]", f"tile = {tile}", f"threads = {{ grain = {random.choice([1, 100_000])} }}"]
        lines += [f"when = {{ {random.choice('mnk')} = [1, 5] }}"] * (random.random() < 0.3)
        lines += [f"block = {[size * random.randint(0, 3) for size in tile]}"] * (random.random() < 0.6)
        lines += [f'order = "{"".join(random.sample("MNK", 3) + random.sample("mn", 2))}"']
        all_alike = random.choice([None, None, "whole", "edges"])
        for operand, letters in (("lhs", "mk"), ("rhs", "kn"), ("out", "mn")):
            layout = "".join(random.sample(letters.upper(), 2) + random.sample(letters, 2))
            lines += [
                f'{operand} = {{ pack = "{all_alike or level()}"'
                + f', layout = "{layout}"' * (random.random() < 0.6)
                + " }"
            ]
    for rank in random.sample(range(1, 5), random.choice([0, 0, 2, 4])):
        lines += [
            "[[map]]",
            f"tile = {[random.randint(1, 5) for _ in range(rank)]}",
            "threads = { grain = 1 }",
        ]
        lines += [f"block = {[random.randint(0, 9) for _ in range(rank)]}"] * (random.random() < 0.5)
        lines += [
            f'{operand} = {{ pack = "{level()}" }}'
            for operand in ("lhs", "ins", "out")
            if random.random() < 0.8
        ]
    return "\n".join(lines) + "\n"
