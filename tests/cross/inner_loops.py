"""Reads the inner loop of every matmul kernel in a library, which can be done without the hardware.

Each must multiply with the instruction that its instruction set has for the job, and keep its sums in
registers, as far as a kernel for block-quantized weights can. Arm's widest loops are also run through llvm-mca, a model of the core that assumes L1 hits. The kernels
that stream must do so with the instruction for that.

    python tests/cross/inner_loops.py build-arm-64-linux/lib/libtilewright.a
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

ISA = r"sse2|avx\w+|neon\w*|generic|rvv\d*|simd128"
KERNEL_NAME = re.compile(
    r"tilewright_(?:blocks_|(?P<coding>\w+?)_)?matmul_(?P<lhs>\w+?)x(?P<rhs>\w+?)_(?P<sum>[fi]\d+)_(?P<rows>\d+)x(?P<columns>\d+)x(?P<k>\d+)"
    r"_(?P<kind>[a-z_]+?)_v(?P<lanes>\d+)\w*?_u(?P<unroll>\d+)\w*?"
    rf"_(?P<isa>{ISA})$"
)

# The first row whose instruction set and sum match gives the multiplication: of vectors, and of scalars.
MULTIPLICATIONS = [
    ("sse2", "f", r"mulp[sd]", r"muls[sd]"),
    ("avx512_bf16", "f", r"vdpbf16ps", r"vdpbf16ps|vfmadd|vmul"),
    ("avx", "f", r"vfmadd\d+p[sd]", r"vfmadd"),
    ("avx512_", "i", r"vpdp(bus|wss)d", r"vpdp|v?pmadd|v?pmul|imul"),
    ("sse2|avx", "i", r"v?pmaddwd", r"v?pmadd|v?pmul|imul"),
    ("neon_(dotprod|i8mm)", "i", r"sdot", r"sdot|smull|s?madd"),
    ("neon", "f", r"fmla v", r"fmla|fmadd"),
    ("neon", "i", r"smlal2? v", r"smlal|mla|madd"),
    ("rvv", "f", r"vfm(acc|add)\.v", r"v?fm(acc|add)"),
    ("rvv", "i", r"vwmacc\.v", r"vw?m(acc|add)|mulw?"),
    ("generic", "f", r"fmadd", r"fmadd"),
    ("generic", "i", r"mulw?", r"mulw?"),
    ("simd128", "f", r"f\d+x\d\.mul", r"f\w+\.mul"),
    ("simd128", "i", r"i32x4\.dot_i16x8_s", r"i32x4\.(dot|extmul|mul)|i32\.mul"),
]

# For block-quantized weights and a quantized lhs. The first row whose instruction set matches gives the
# multiplication, and for the tallest kernel of Q4_0 the most instructions that its loop may have for each.
BLOCK_MULTIPLICATIONS = [
    ("sse2", r"pmullw|pmaddwd", None),
    ("avx512_", r"vpdpbusd", 2.6),
    ("avx", r"vpmaddubsw", 5.0),
    ("neon_i8mm", r"smmla|sdot", 3.8),
    ("neon_dotprod", r"sdot", 2.1),
    ("neon", r"sm(ull|lal)2? v", 2.4),
    ("rvv256", r"vwm(ul|acc)", 10.0),
    ("rvv", r"vwm(ul|acc)", 8.0),
    ("generic", r"mulw?", 3.6),
    ("simd128", r"i16x8\.(ext)?mul", None),
]
# The share of such a loop that may use the stack. Codes that are being decoded, and sums of 16 bits, take many
# registers. SSE2 has too few for any bound to be worth stating.
BLOCK_SPILLS = {"sse2": 1.0, "avx2": 0.25, "avx512": 0.25, "rvv": 0.1, "rvv256": 0.1, "neon": 0.06}
# Other instruction sets spill only where they decode the packed weights as they multiply.
DECODING_SPILLS = 0.1

BRANCH = re.compile(r"(j|c?b|tb)\S* .*0x[0-9a-f]+ <|br|ret")

# A use of the stack, or a call. On x86, which has few registers for addresses, only vectors count.
SPILL = re.compile(r"%[xyz]mm.*\(%rsp|\(%rsp.*%[xyz]mm|^call|\bsp\b|^bl |^jalr? ")
STORE = re.compile(r"^v?mov\w+ %[xyz]mm\d+, [^%]|^st[rpu\d]|^f?s[bhwd] |^vs\w+\.v v\d+, \(|\.store")

STREAMING_STORES = {
    "sse2": r"movnt\w+\s+%xmm",
    "avx2": r"movnt\w+\s+%ymm",
    "avx512": r"movnt\w+\s+%zmm",
    "neon": r"stnp\s+q",
}

# All the instructions of a wide kernel's loop, by its rows. With fewer, each load of the rhs serves fewer.
MOST_FOR_EACH_SMMLA = {1: 2.5, 2: 2.5, 4: 1.9}

# Neoverse N1 is the Cortex-A76's server twin, and the one of the two that LLVM has a true model of.
VECTOR_PIPES = {"neoverse-n1": 2, "neoverse-n2": 2, "neoverse-v1": 4, "neoverse-v2": 4}
# An instruction set, a rhs and the cores to model them on. The first core is judged.
MODELLED = [
    ("neon", "f32", ["neoverse-n1", "neoverse-v2"]),
    ("neon", "f64", ["neoverse-n1", "neoverse-v2"]),
    ("neon_dotprod", "i8", ["neoverse-n1", "neoverse-v2"]),
    ("neon_i8mm", "i8", ["neoverse-n2", "neoverse-v1"]),
]
JUDGED_TYPES, LEAST_SHARE = ("f32", "i8"), 0.85


@dataclass
class Kernel:
    name: re.Match[str]
    code: list[tuple[int, str]] = field(default_factory=list)

    def number(self, part: str) -> int:
        return int(self.name[part])

    def block_row(self) -> tuple[str, str, float | None] | None:
        if not self.name["coding"] or self.name["lhs"] != "i8":
            return None
        return next(row for row in BLOCK_MULTIPLICATIONS if re.match(row[0], self.name["isa"]))

    def is_expanded(self) -> bool:
        return (self.name["coding"] or "").endswith("_expanded")

    def has_squares(self) -> bool:
        return self.name["kind"] == "dot" and self.number("k") == 8 and self.number("columns") > 1

    def multiplication(self) -> str:
        if row := self.block_row():
            return "smmla" if row[0] == "neon_i8mm" and self.is_expanded() else row[1]
        width = self.number("k" if self.name["kind"] == "along_k" else "columns")
        fills_a_vector = width >= self.number("lanes")
        # Thin products do not convert their lhs for the usual instruction, so they widen as they multiply.
        is_thin = self.name["kind"] == "along_k" or "_column_" in self.name[0]
        has_sdot = self.name["isa"].startswith("neon_") and self.name["lhs"] == "i8"
        if self.has_squares():
            return r"smmla"
        if self.name["isa"].startswith("neon") and self.name["sum"] == "i32" and is_thin and not has_sdot:
            return r"(smull2?|mul) v"
        for isa, sums, vector, scalar in MULTIPLICATIONS:
            if re.match(isa, self.name["isa"]) and self.name["sum"].startswith(sums):
                return vector if fills_a_vector else f"{vector}|{scalar}"
        raise LookupError(f"no multiplication is listed for {self.name[0]}")

    def loops(self) -> Iterator[list[str]]:
        for end, (address, text) in enumerate(self.code):
            if branch := re.search(r"0x([0-9a-f]+) <", text) if BRANCH.match(text) else None:
                if (target := int(branch[1], 16)) <= address:
                    yield [each for at, each in self.code[: end + 1] if at >= target]
            elif label := re.search(r"up to (label\d+)", text):
                start = max(i for i, (_, each) in enumerate(self.code) if each.endswith(f"# {label[1]}:"))
                yield [each for _, each in self.code[start : end + 1]]

    def multiplications_in(self, loop: list[str]) -> int:
        return sum(bool(re.match(self.multiplication(), text)) for text in loop)

    def inner_loops(self) -> list[list[str]]:
        """Those with the most multiplications, of which a kernel may have one for each layout of the lhs. The
        last turn of an unrolled loop has as many, but tests each step."""
        loops = list(self.loops())
        straight = [loop for loop in loops if not any(map(BRANCH.match, loop[:-1]))]
        loops = straight if any(map(self.multiplications_in, straight)) else loops
        most = max(map(self.multiplications_in, loops), default=0)
        loops = [loop for loop in loops if self.multiplications_in(loop) == most]
        # A kernel that repeats has a loop round its inner one, which stores the sums.
        return [loop for loop in loops if not any(encloses(loop, other) for other in loops)]

    def block_faults(self) -> Iterator[str]:
        """Such a kernel may keep its float sums in memory, since it adds to them only once in a group."""
        share = BLOCK_SPILLS.get(self.name["isa"], 0 if self.is_expanded() else DECODING_SPILLS)
        for loop in self.inner_loops() or [[]]:
            spills = list(filter(SPILL.search, loop))
            if self.multiplications_in(loop) < self.number("rows"):
                yield f"its inner loop has too few of {self.multiplication()}"
            elif len(spills) > share * len(loop):
                yield f"{len(spills)} of the {len(loop)} instructions of its inner loop use the stack"

    def faults(self) -> Iterator[str]:
        if self.name["coding"]:
            yield from self.block_faults()
            return
        # A kernel with one column may be vectorized across its rows.
        least = self.number("rows") if self.number("columns") > 1 else 1
        for loop in self.inner_loops() or [[]]:
            if self.multiplications_in(loop) < least:
                yield f"its inner loop has too few of {self.multiplication()}"
            if self.has_squares() and self.number("columns") >= 16:
                most = MOST_FOR_EACH_SMMLA[min(self.number("rows"), 4)] * self.multiplications_in(loop)
                if len(loop) > most:
                    yield f"its inner loop has {len(loop)} instructions, and should have at most {most:.0f}"
            spills = list(filter(SPILL.search, loop))
            if "_copying_" not in self.name[0]:  # which packs the rhs as it goes
                spills += filter(STORE.search, loop)
            # AVX2 keeps a mask in a vector register, and a kernel that has none to spare reloads it.
            if self.name["isa"] == "avx2" and "_masked_" in self.name[0] and len(spills) == 1:
                spills = list(filter(STORE.search, spills))
            # A kernel that transposes its lhs has more of it on the way than the registers hold.
            if spills and not re.search(r"_v\d+_column_", self.name[0]):
                yield f"its inner loop leaves the registers: {spills[0]}"


def encloses(loop: list[str], other: list[str]) -> bool:
    return len(loop) > len(other) and "\n".join(other) in "\n".join(loop)


def read_kernels(listing: str) -> list[Kernel]:
    kernels: list[Kernel] = []
    inside = False
    for line in listing.splitlines():
        if symbol := re.fullmatch(r"[0-9a-f]+ <(\w+)>:", line):
            if inside := bool(name := KERNEL_NAME.match(symbol[1])):
                kernels.append(Kernel(name))
        elif inside and (instruction := re.match(r" *([0-9a-f]+):\s+(.*)", line)):
            kernels[-1].code.append((int(instruction[1], 16), " ".join(instruction[2].split())))
    return kernels


def tallest_of_q4_0(kernels: list[Kernel]) -> list[Kernel]:
    """One for each instruction set."""
    family = [k for k in kernels if k.block_row() and k.name["coding"].startswith("q4_0")]
    family.sort(key=lambda k: (k.number("rows"), k.is_expanded(), k.number("columns")))
    return list({k.name["isa"]: k for k in family}.values())


def block_length_faults(kernels: list[Kernel]) -> Iterator[str]:
    for kernel in tallest_of_q4_0(kernels):
        most = (kernel.block_row() or [None])[-1]
        for loop in kernel.inner_loops():
            each = len(loop) / max(kernel.multiplications_in(loop), 1)
            print(f"Q4_0 on {kernel.name['isa']} takes {each:.1f} instructions for each multiplication")
            for core in ("neoverse-n2", "neoverse-v1") if kernel.name["isa"].startswith("neon") else ():
                print(f"  and {modelled_cycles(loop, core):.0f} modelled cycles for one group on {core}")
            if most and each > most:
                yield f"{kernel.name[0]}: it should take at most {most}"


def streaming_faults(listing: str) -> Iterator[str]:
    """An ordinary store would give the same bytes, so no other test would notice one."""
    found = dict(re.findall(r"<tilewright_stream_(\w+)>:\n((?:.+\n)+)", listing))
    for isa, store in STREAMING_STORES.items():
        if f"_{isa}>:" in listing and not re.search(store, found.get(isa, "")):
            yield f"tilewright_stream_{isa} has no {store}"
    for name, body in re.findall(r"<(tilewright_streamed_\w+)>:\n((?:.+\n)+)", listing):
        stores = re.findall(r"\t(v\w+)\s.*%[xyz]mm\d+, [^%\n]*\((?!%[re][sb]p\))[^)]*\)$", body, re.MULTILINE)
        if not stores or not all(store.startswith("vmovnt") for store in stores):
            yield f"{name} stores with {sorted(set(stores))}"


def modelled_cycles(loop: list[str], core: str) -> float:
    iterations = 1000
    source = "\n".join(["top:", *loop[:-1], re.sub(r"0x\w+ <.*", "top", loop[-1])])
    command = ["llvm-mca-22", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={iterations}", "--json"]
    report = subprocess.run(command, input=source, check=True, capture_output=True, text=True).stdout
    return json.loads(report)["CodeRegions"][0]["SummaryView"]["TotalCycles"] / iterations


def model(kernels: list[Kernel]) -> Iterator[str]:
    """Prints the figures for the largest kernel of each type, and yields those that fall short."""
    for isa, rhs, cores in MODELLED:
        family = [k for k in kernels if (k.name["isa"], k.name["rhs"]) == (isa, rhs)]
        if not family:
            continue
        kernel = max(
            family, key=lambda k: (k.number("rows") * k.number("columns"), k.number("k") * k.has_squares())
        )
        loops = kernel.inner_loops()
        tile = "{rows}x{columns}x{k}".format_map(kernel.name.groupdict())
        for core in cores:
            peak = kernel.multiplications_in(loops[0]) / VECTOR_PIPES[core]
            cycles = sorted(modelled_cycles(loop, core) for loop in loops)
            figures = ", ".join(f"{each:.0f} ({peak / each:.2f})" for each in cycles)
            print(f"Modelled cycles of {rhs} {tile} on {core}, whose peak takes {peak:.0f}: {figures}")
            # The slowest of three is for a lhs with neither stride adjacent.
            if core == cores[0] and rhs in JUDGED_TYPES and peak / max(cycles[:2]) < LEAST_SHARE:
                yield f"{kernel.name[0]}: below {LEAST_SHARE} of the peak of {core}"


def main(library: str) -> int:
    command = ["llvm-objdump-22", "--disassemble", "--no-show-raw-insn", library]
    listing = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    kernels = read_kernels(listing)
    faults = [f"{kernel.name[0]}: {fault}" for kernel in kernels for fault in kernel.faults()]
    faults += model(kernels) if kernels else [f"{library} has no matmul kernel"]
    faults += block_length_faults(kernels)
    faults += streaming_faults(listing)
    for fault in faults:
        print(f"error: {fault}")
    print(f"Read the inner loops of {len(kernels)} kernels, and found {len(faults)} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
