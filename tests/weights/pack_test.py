"""`tilewright pack`, against the safetensors package and NumPy; and its output, loaded on this build's target."""

import json
import os
import subprocess
import unittest

import numpy as np
from packing import (
    COMMAND,
    EMULATOR,
    RANDOM,
    TARGET,
    TYPES,
    InFolder,
    matrix,
    on_the_build_machine,
    pack_as_documented,
)
from safetensors.numpy import load_file, save_file
from support.memory import peak_bytes

APP = [*EMULATOR, os.environ["WEIGHTS_APP"]]


class Load(InFolder):
    def setUp(self):
        super().setUp()
        self.matrices = {name: matrix(TYPES[name], 70, 37) for name in ("f16", "f32", "i8")}
        self.x = RANDOM.integers(-9, 10, 37).astype(np.float32)
        save_file({"x": self.x, **self.matrices}, self.source)

    def load(self):
        """Checks the products, and returns the bytes that were repacked."""
        _, *products, repacked = subprocess.check_output([*APP, self.packed], text=True).splitlines()
        found = {name: list(map(int, values)) for name, *values in map(str.split, products)}
        self.assertEqual(found, {name: list(w.astype(float) @ self.x) for name, w in self.matrices.items()})
        return int(repacked)

    def test_no_copy_where_it_was_packed_for(self):
        for columns in (70, 16, 10, 1):
            self.matrices = {name: matrix(TYPES[name], columns, 37) for name in self.matrices}
            save_file({"x": self.x, **self.matrices}, self.source)
            self.pack("--target", TARGET, "--isa", subprocess.check_output(APP, text=True).strip())
            self.assertEqual(self.load(), 0, columns)

    def test_right_result_whatever_it_was_packed_for(self):
        repacked = 0
        for target in ("x86-64-linux", "arm-64-linux", "riscv-64-linux", "wasm-32-wasi"):
            self.pack("--target", target)
            repacked += self.load()
        self.assertGreater(repacked, 0)

    @unittest.skipIf(EMULATOR, "the command runs on another CPU")
    def test_packs_for_this_cpu_by_default(self):
        self.pack()
        self.assertEqual(self.load(), 0)


@on_the_build_machine
class Command(InFolder):
    def test_every_type_has_the_documented_bytes(self):
        matrices = {name: matrix(dtype, 70, 37) for name, dtype in TYPES.items()}
        matrices |= {"no rows": matrix(np.int8, 0, 3), "no columns": matrix(np.int8, 3, 0)}
        save_file(matrices, self.source)
        # NumPy has no bf16. The header keeps its length.
        self.source.write_bytes(self.source.read_bytes().replace(b'"dtype":"U16"', b'"dtype":"BF16"', 1))
        data = self.source.read_bytes()
        self.source.write_bytes((int.from_bytes(data[:8], "little") + 1).to_bytes(8, "little") + data[8:])
        for options in ([], ["--isa", "sse2"], ["--target", "arm-64-linux"]):
            self.assertEqual(self.pack(*options)["tilewright.format"], "1")
            for name, weights in matrices.items():
                self.assert_packed(name, weights.T)

    def test_the_rest_passes_through_aligned(self):
        rest = {
            "a": matrix(np.uint8, 3, 3),
            'b "\\\n\u00e9\U0001f600': matrix(np.float16, 5),
            "c": matrix(np.float64, 1, 2, 3),
            "d": np.array([True]),
            "e": np.array(1.5, np.float32),
            "f": matrix(np.int64, 300, 500),
        }
        save_file({"w": matrix(np.int8, 3, 3), **rest}, self.source, {"note": 'a "b"\t'})
        self.assertEqual(self.pack()["note"], 'a "b"\t')
        loaded, data = load_file(self.packed), self.packed.read_bytes()
        start = 8 + int.from_bytes(data[:8], "little")
        header = json.loads(data[8:start])
        self.assertEqual((start + header["w"]["data_offsets"][0]) % 64, 0)
        for name, tensor in rest.items():
            np.testing.assert_array_equal(loaded[name], tensor, strict=True)
            self.assertEqual((start + header[name]["data_offsets"][0]) % tensor.itemsize, 0)

    def test_patterns_choose_the_matrices(self):
        matrices = {name: matrix(np.float32, 5, 7) for name in ("embed", "l.0.a", "l.0.b", "l.1.a")}
        save_file(matrices, self.source)
        metadata = self.pack("--include", "l.*", "--exclude", "*.1.*", "--k-by-n", "*.b")
        self.assertEqual(
            set(metadata), {"tilewright.format", "tilewright.packed.l.0.a", "tilewright.packed.l.0.b"}
        )
        self.assert_packed("l.0.a", matrices["l.0.a"].T)
        self.assert_packed("l.0.b", matrices["l.0.b"])
        self.assert_refused("--exclude 'mbed' matches the whole name of no matrix", "--exclude", "mbed")

    def test_packing_again_in_place_gives_what_packing_once_does(self):
        save_file(
            {"a": matrix(np.int8, 70, 37), "b": matrix(np.float32, 9, 9), "c": matrix(np.float32, 2, 2)},
            self.source,
        )
        self.pack("--exclude", "c", "--target", "arm-64-linux")
        once = self.packed.read_bytes()
        self.pack("--exclude", "c")
        self.pack("--target", "arm-64-linux", source=self.packed)
        self.assertEqual(self.packed.read_bytes(), once)

    def test_bad_input_is_refused_and_nothing_is_written(self):
        self.assert_refused("in.safetensors: error: cannot read it: No such file")
        save_file({"w": matrix(np.float32, 4, 4)}, self.source)
        self.assert_refused("the targets are x86-64-linux, ", "--target", "mips")
        self.assert_refused("'neon' is not an instruction set of x86-64-linux", "--isa", "neon")
        self.source.write_bytes(self.source.read_bytes()[:-1])
        self.assert_refused(
            "in.safetensors: error: it is truncated: its tensors have 64 bytes, but 63 follow"
        )

    def test_unknown_keys_of_a_tensor_are_ignored(self):
        weights = matrix(np.float32, 2, 2)

        def save(extra):
            header = f'{{"w":{{"x":{extra},"dtype":"F32","shape":[2,2],"data_offsets":[0,16]}}}}'.encode()
            self.source.write_bytes(len(header).to_bytes(8, "little") + header + weights.tobytes())

        for extra in ("null", "true", "-1.5e+3", r'"a\"}"', '[1, {"dtype": [], "b": {}}]'):
            save(extra)
            np.testing.assert_array_equal(load_file(self.source)["w"], weights)
            self.pack()
            self.assert_packed("w", weights.T)
        for extra in ("", "1.", "nul", "[1,]", "[" * 200 + "]" * 200):
            save(extra)
            self.assert_refused("its header is damaged")

    def test_matrices_that_are_larger_than_a_piece(self):
        shapes = {"wide": (9001, 1003), "tall": (70, 150_001), "k-by-n": (1003, 9001)}
        matrices = {name: matrix(np.int8, *shape) for name, shape in shapes.items()}
        save_file(matrices, self.source)
        # The last two are packed again, between tiles that do not divide each other.
        for source, isa in ((self.source, "avx512"), (self.packed, "sse2"), (self.packed, "avx2")):
            self.pack("--k-by-n", "k-by-n", "--isa", isa, source=source)
            for name, weights in matrices.items():
                self.assert_packed(name, weights if name == "k-by-n" else weights.T)

    def test_any_documented_layout_is_packed_again(self):
        weights = matrix(np.float32, 1501, 1603)
        for order in ("NKnk", "NKkn", "KNnk", "KNkn"):
            description = f"f32 k=1501 n=1603 tile_k=3 tile_n=7 order={order}"
            tensors = {"w": np.frombuffer(pack_as_documented(weights, description), np.uint8)}
            save_file(tensors, self.source, {"tilewright.format": "1", "tilewright.packed.w": description})
            self.pack()
            self.assert_packed("w", weights)

    def test_memory_does_not_grow_with_a_matrix_or_with_their_number(self):
        def peak(count, *shape):
            save_file({str(i): np.zeros(shape, np.float32) for i in range(count)}, self.source)
            found = peak_bytes([COMMAND, "pack", self.source, "-o", self.packed])
            self.assertGreater(self.packed.stat().st_size, self.source.stat().st_size)
            return found

        least = peak(1, 2048, 1024)
        for count, *shape in ((64, 512, 512), (1, 4096, 4096), (1, 64, 1 << 18)):
            self.assertLess(peak(count, *shape) - least, 16 << 20)


@on_the_build_machine
class Shards(InFolder):
    def setUp(self):
        super().setUp()
        self.tensors = {name: matrix(np.float32, 9, 20) for name in "abcd"} | {"bias": matrix(np.float16, 9)}
        self.index = self.folder / "model.safetensors.index.json"
        self.files = {name: f"part-{i % 2}.safetensors" for i, name in enumerate(self.tensors)}
        for file in set(self.files.values()):
            part = {name: tensor for name, tensor in self.tensors.items() if self.files[name] == file}
            save_file(part, self.folder / file, {"format": "pt"})

    def write_index(self, files):
        self.index.write_text(json.dumps({"metadata": {"total_size": 1}, "weight_map": files}, indent=2))

    def test_give_the_file_that_the_whole_model_does(self):
        save_file(self.tensors, self.source, {"format": "pt"})
        self.pack("--exclude", "d")
        whole = self.packed.read_bytes()
        for files in (self.files, {name: self.files[name] for name in "ab"}):
            self.write_index(files)
            self.index.write_bytes(b"\xef\xbb\xbf" + self.index.read_bytes().replace(b"\n", b"\r\n"))
            self.pack("--exclude", "d", source=self.index)
            self.assertEqual(self.packed.read_bytes(), whole)

    def test_a_wrong_index_is_refused_with_the_cause(self):
        def assert_refused(cause):
            done = self.run_pack(source=self.index)
            self.assertEqual(done.returncode, 1)
            self.assertIn(cause, done.stderr)
            self.assertFalse(self.packed.exists())

        for file, cause in (
            ("gone.safetensors", "gone.safetensors: error: cannot read it: No such file"),
            (self.files["b"], "it says that tensor 'a' is in part-1.safetensors, but it is not"),
            ("../part-0.safetensors", "no file in the index's folder"),
            (str(self.folder / self.files["a"]), "no file in the index's folder"),
            (7, 'it needs a "weight_map"'),
        ):
            self.write_index(self.files | {"a": file})
            assert_refused(cause)
        for text, cause in (("{", "it is not JSON"), ("{}", "weight_map"), ("[" * 999, "levels of nesting")):
            self.index.write_text(text)
            assert_refused(cause)

    def test_no_part_of_the_model_is_replaced(self):
        self.write_index(self.files)
        for part in (self.index, self.folder / self.files["a"]):
            self.packed = part
            self.assertIn("it is a part of the sharded input", self.run_pack(source=self.index).stderr)


if __name__ == "__main__":
    unittest.main()
