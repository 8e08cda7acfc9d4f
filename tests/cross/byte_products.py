"""A program of int8 products, whose kernels each instruction set compiles in its own way."""

import os
import subprocess

import numpy as np

# m, n and k. The first three are small enough to be one kernel each, and between them have a row that is left over, one step of k and
# a ragged n. The others go to the walker.
SHAPES = [(7, 16, 40), (4, 8, 8), (6, 21, 64), (1, 87, 601), (23, 87, 601)]


def tensor(rows, columns, element):
    return f"tensor<{rows}x{columns}x{element}>"


class Products:
    """Each shape has a lhs that is an argument, and a rhs that is a constant."""

    def __init__(self):
        random = np.random.default_rng(16)
        self.lhs = [random.integers(-128, 128, (m, k), np.int8) for m, _, k in SHAPES]
        self.rhs = [random.integers(-128, 128, (k, n), np.int8) for _, n, k in SHAPES]

    def program(self):
        arguments, results, body = [], [], ["%zero = arith.constant 0 : i32"]
        for i, (m, n, k) in enumerate(SHAPES):
            lhs, rhs, out = tensor(m, k, "i8"), tensor(k, n, "i8"), tensor(m, n, "i32")
            arguments.append(f"%lhs{i}: {lhs}")
            results.append(out)
            body += [
                f'%rhs{i} = arith.constant dense<"0x{self.rhs[i].tobytes().hex()}"> : {rhs}',
                f"%empty{i} = tensor.empty() : {out}",
                f"%start{i} = linalg.fill ins(%zero : i32) outs(%empty{i} : {out}) -> {out}",
                f"%out{i} = linalg.matmul ins(%lhs{i}, %rhs{i} : {lhs}, {rhs}) outs(%start{i} : {out}) -> {out}",
            ]
        types = ", ".join(results)
        body.append(f"return {', '.join(f'%out{i}' for i in range(len(SHAPES)))} : {types}")
        return "\n".join([f"func.func @f({', '.join(arguments)}) -> ({types}) {{", *body, "}"])

    def app(self):
        inputs = [f"lhs.of{i}" for i in range(len(SHAPES))]
        outputs = [f"out.of{i}" for i in range(len(SHAPES))]
        return f"""#include <stdio.h>
            #include "products.h"
            static struct {{ {"".join(f"int8_t of{i}[{m * k}];" for i, (m, _, k) in enumerate(SHAPES))} }} lhs;
            static struct {{ {"".join(f"int32_t of{i}[{m * n}];" for i, (m, n, _) in enumerate(SHAPES))} }} out;
            int main(void) {{
              if (fread(&lhs, sizeof lhs, 1, stdin) != 1) return 1;
              const tilewright_status status = products_f({", ".join(inputs + outputs)}, NULL);
              if (status.code != TILEWRIGHT_OK) return fprintf(stderr, "%s", status.message);
              return fwrite(&out, sizeof out, 1, stdout) != 1;
            }}"""

    def build(self, folder, tool, link, target):
        """`link` is the command that compiles C, with the options that find the runtime. Returns the library."""
        folder.mkdir()
        self.folder = folder
        (folder / "products.mlir").write_text(self.program())
        (folder / "app.c").write_text(self.app())
        (folder / "in").write_bytes(b"".join(each.tobytes() for each in self.lhs))
        subprocess.run(
            [tool, "compile", "products.mlir", "--quiet", "-o", ".", *target], cwd=folder, check=True
        )
        subprocess.run(
            [link[0], "app.c", "libproducts.a", *link[1:], "-lm", "-o", "app"], cwd=folder, check=True
        )
        return folder / "libproducts.a"

    def faults(self, emulator, **variables):
        with open(self.folder / "in") as given, open(self.folder / "out", "w+b") as out:
            command = [*emulator, self.folder / "app"]
            subprocess.run(command, stdin=given, stdout=out, env=os.environ | variables, check=True)
            out.seek(0)
            for shape, lhs, rhs in zip(SHAPES, self.lhs, self.rhs, strict=True):
                expected = (lhs.astype(np.int32) @ rhs).tobytes()
                if out.read(len(expected)) != expected:
                    yield f"the int8 product of shape {shape} is wrong"
