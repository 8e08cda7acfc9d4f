"""`tilewright pack` on files that the gguf package writes, against that package's own dequantize."""

import json
import struct
import unittest

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType as Value
from packing import COMMAND, RANDOM, TARGET, InFolder, matrix, on_the_build_machine
from safetensors.numpy import load_file
from support.memory import peak_bytes

# Where each format's block has its f16 scales.
SCALES = {"Q4_0": [0], "Q4_1": [0, 2], "Q5_0": [0], "Q5_1": [0, 2], "Q8_0": [0]}
SCALES |= {"Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}


def random_blocks(name, *shape):
    """Random bytes for a tensor of that shape, with finite scales of both signs; and their type."""
    block, size = gguf.GGML_QUANT_SIZES[Type[name]]
    data = RANDOM.integers(0, 256, (*shape[:-1], shape[-1] // block, size), np.uint8)
    for at in SCALES.get(name, []):
        data[..., at : at + 2] = RANDOM.normal(size=(*data.shape[:-1], 1)).astype(np.float16).view(np.uint8)
    return data.reshape(*shape[:-1], data.shape[-2] * size), Type[name]


def values(*tensors):
    return np.concatenate([gguf.dequantize(*tensor) for tensor in tensors])


class WithGguf(InFolder):
    def setUp(self):
        super().setUp()
        self.source = self.folder / "in.gguf"

    def write(self, tensors, metadata=(), alignment=None, **options):
        """A tensor is an array, or bytes and their type. Returns the paths of the parts."""
        writer = gguf.GGUFWriter(self.folder / "in.gguf", "llama", **options)
        if alignment:
            writer.add_custom_alignment(alignment)
        for entry in metadata:
            writer.add_key_value(*entry)
        for name, tensor in tensors.items():
            data, raw_dtype = tensor if isinstance(tensor, tuple) else (tensor, None)
            writer.add_tensor(name, data, raw_dtype=raw_dtype)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return writer.format_shard_names(self.folder / "in.gguf")

    def assert_blocks(self, expected):
        found = self.blocks()
        self.assertEqual(set(found), set(expected))
        for name, wanted in expected.items():
            self.assert_same_values(found[name], wanted)

    def assert_same_values(self, found, wanted):
        # A fused multiply-add rounds once, where NumPy rounds twice.
        np.testing.assert_allclose(found, wanted, rtol=0, atol=np.abs(wanted).max() * 2**-22, strict=True)

    def edit(self, old, new):
        data = self.source.read_bytes()
        self.assertIn(old, data)
        self.source.write_bytes(data.replace(old, new, 1))


class Load(WithGguf):
    def test_every_format_keeps_its_values(self):
        tensors = {f"{name}.{n}": random_blocks(name, n, 512) for name in SCALES for n in (1, 16, 37)}
        self.write(tensors)
        metadata = self.pack("--target", TARGET)
        self.assertEqual(metadata["tilewright.format"], "2")
        self.assertEqual(metadata["tilewright.packed.Q5_K.37"], "q5_k k=512 n=37")
        self.assert_blocks({name: values(tensor) for name, tensor in tensors.items()})


@on_the_build_machine
class Tensors(WithGguf):
    def test_plain_ones_are_treated_as_in_safetensors(self):
        matrices = {
            "f32": matrix(np.float32, 5, 7),
            "f16": matrix(np.float16, 20, 3),
            "i8": matrix(np.int8, 4, 9),
        }
        rest = {
            "norm": matrix(np.float32, 7),
            "conv": matrix(np.float16, 2, 3, 4),
            "ids": matrix(np.int32, 2, 3),
        }
        bf16 = matrix(np.uint16, 3, 5)
        for alignment in (None, 1, 8, 4096):
            self.write(matrices | rest | {"bf16": (bf16.view(np.uint8), Type.BF16)}, alignment=alignment)
            self.assertEqual(self.pack()["tilewright.format"], "1")
            for name, weights in (matrices | {"bf16": bf16}).items():
                self.assert_packed(name, weights.T)
            for name, tensor in rest.items():
                np.testing.assert_array_equal(load_file(self.packed)[name], tensor, strict=True)

    def test_a_stack_becomes_a_matrix_for_each_expert(self):
        stacks = {"up": random_blocks("Q4_K", 3, 5, 256), "deep": random_blocks("Q8_0", 2, 2, 17, 32)}
        self.write(stacks)
        self.pack()
        up, deep = values(stacks["up"]), values(stacks["deep"]).reshape(4, 17, 32)
        self.assert_blocks({f"up.{i}": up[i] for i in range(3)} | {f"deep.{i}": deep[i] for i in range(4)})
        self.write(stacks | {"up.1": matrix(np.float32, 3)})
        self.assert_refused("'up.1' is the name of a tensor, and also of a matrix in a stack")

    def test_vectors_and_excluded_matrices_are_dequantized(self):
        tensors = {"vector": random_blocks("Q6_K", 768), "table": random_blocks("Q5_0", 19, 64)}
        self.write(tensors)
        self.assertEqual(self.pack("--exclude", "table")["tilewright.format"], "1")
        self.assertRegex(self.report, "table: q5_0 -> f32, relative error 0,.*dequantized")
        for name, tensor in tensors.items():
            self.assert_same_values(load_file(self.packed)[name], values(tensor))
        self.pack("--exclude", "table", "--convert", "f16")
        np.testing.assert_array_equal(
            load_file(self.packed)["table"], values(tensors["table"]).astype(np.float16)
        )
        self.assert_refused("a block-quantized matrix is always N x K", "--k-by-n", "table")

    def test_only_floats_are_quantized(self):
        kept, floats = random_blocks("Q4_K", 3, 256), RANDOM.normal(size=(5, 64)).astype(np.float16)
        self.write({"kept": kept, "floats": floats})
        self.pack("--quantize", "q8_0")
        self.assertIn("kept: q4_k; kept, as it is quantized already", self.report)
        self.assert_same_values(self.blocks()["kept"], values(kept))
        np.testing.assert_allclose(self.blocks()["floats"], floats, atol=0.02)

    def test_joins_take_the_layers_whose_formats_agree(self):
        formats = {"0.q": "Q4_K", "0.k": "Q4_K", "0.v": "Q4_K", "1.q": "Q4_K", "1.k": "Q4_K", "1.v": "Q6_K"}
        tensors = {name: random_blocks(formats[name], 21 if "q" in name else 7, 256) for name in formats}
        self.write(tensors)
        metadata = self.pack("--join", "qkv=q,k,v", "--join", "qk=q,k")
        self.assertIn(
            "1.qkv is not made, and its parts stay apart: q is q4_k with k = 256, but v is q6_k", self.report
        )
        self.assertEqual(metadata["tilewright.joined.0.qkv"], "[21,7,7]")
        parts = list(tensors.values())
        self.assert_blocks(
            {"0.qkv": values(*parts[:3]), "1.qk": values(*parts[3:5]), "1.v": values(parts[5])}
        )

    def test_matrices_that_are_larger_than_a_piece(self):
        tensors = {"a": random_blocks("Q4_0", 531, 4096), "b": random_blocks("Q4_0", 517, 4096)}
        self.write(tensors)
        self.pack("--join", "ab=a,b")
        self.assert_blocks({"ab": values(*tensors.values())})
        self.pack("--exclude", "a")
        self.assert_same_values(load_file(self.packed)["a"], values(tensors["a"]))

    def test_packing_again_changes_nothing(self):
        self.write(
            {"w": random_blocks("Q4_0", 19, 32), "f": matrix(np.float32, 3, 3), "b": matrix(np.float32, 3)}
        )
        self.pack()
        once = self.packed.read_bytes()
        for options in ([], ["--include", "*"], ["--exclude", "w"]):
            self.pack(*options, source=self.packed)
            self.assertEqual(self.packed.read_bytes(), once)

    def test_memory_does_not_grow_with_a_matrix(self):
        def peak(n):
            self.write({"w": (np.zeros((n, 128 * 34), np.uint8), Type.Q8_0)})
            found = peak_bytes([COMMAND, "pack", self.source, "-o", self.packed])
            self.assertGreater(self.packed.stat().st_size, n * 4096)
            return found

        self.assertLess(peak(16384) - peak(1024), 16 << 20)


@on_the_build_machine
class Metadata(WithGguf):
    def test_every_value_is_kept_with_its_type(self):
        scalars = {
            "u8": (Value.UINT8, 255, "255"),
            "i8": (Value.INT8, -128, "-128"),
            "u16": (Value.UINT16, 65535, "65535"),
            "i16": (Value.INT16, -32768, "-32768"),
            "u32": (Value.UINT32, 2**32 - 1, "4294967295"),
            "i32": (Value.INT32, -(2**31), "-2147483648"),
            "u64": (Value.UINT64, 2**64 - 1, "18446744073709551615"),
            "i64": (Value.INT64, -(2**63), "-9223372036854775808"),
            "f32": (Value.FLOAT32, 1e-5, "1e-05"),
            "f64": (Value.FLOAT64, 0.1 + 0.2, "0.30000000000000004"),
            "bool": (Value.BOOL, True, "true"),
            "string": (Value.STRING, 'a "b"\\\n\u00e9\U0001f600', 'a "b"\\\n\u00e9\U0001f600'),
        }
        entries = [(name, value, kind) for name, (kind, value, _) in scalars.items()]
        entries += [
            (f"{name}s", [value] * 2, Value.ARRAY, kind) for name, (kind, value, _) in scalars.items()
        ]
        self.write({}, [*entries, ("nested", [[1, 2], ["a"]], Value.ARRAY)])
        metadata = self.pack()
        self.assertEqual(metadata["general.architecture"], "llama")
        for name, (_, value, text) in scalars.items():
            self.assertEqual((metadata[name], metadata[f"tilewright.type.{name}"]), (text, name))
            self.assertEqual(json.loads(metadata[f"{name}s"]), [value] * 2)
            self.assertEqual(metadata[f"tilewright.type.{name}s"], f"{name}[]")
        self.assertEqual(json.loads(metadata["nested"]), [[1, 2], ["a"]])

    def test_what_json_cannot_hold_is_kept_too(self):
        tokens = [bytes([byte]) for byte in range(256)] + [
            b"",
            b"\xed\xa0\x80",
            b"\xc0\x80",
            b"\xf4\x90\x80\x80",
        ]
        tokens += [b"a\xe2\x82", "\u20ac\U0010ffff".encode()]
        self.write(
            {},
            [
                ("tokens", tokens, Value.ARRAY, Value.STRING),
                ("latin", b"caf\xe9", Value.STRING),
                ("null", "a\0b", Value.STRING),
                ("scores", [np.nan, np.inf, -np.inf, -0.0], Value.ARRAY, Value.FLOAT32),
            ],
        )
        metadata = self.pack()
        found = json.loads(metadata["tokens"])
        self.assertEqual(
            [t.encode() if isinstance(t, str) else bytes.fromhex(t["hex"]) for t in found], tokens
        )
        self.assertEqual(found[-1], "\u20ac\U0010ffff")
        self.assertEqual((metadata["latin"], metadata["tilewright.type.latin"]), ("636166e9", "hex"))
        self.assertEqual(metadata["null"], "610062")
        self.assertEqual(metadata["scores"], '["nan","inf","-inf",-0.0]')


@on_the_build_machine
class Refusals(WithGguf):
    def setUp(self):
        super().setUp()
        self.tensors = {"first": random_blocks("Q4_0", 3, 64), "other": matrix(np.float32, 8)}
        self.write(self.tensors)

    def test_a_type_that_we_lack_is_named(self):
        ours = {*SCALES, "F32", "F16", "BF16", "F64", "I8", "I16", "I32", "I64"}
        # A later gguf package may have types that we know only by number.
        for kind in (kind for kind in Type if kind.name not in ours and kind <= 41):
            self.write(self.tensors | {"odd": random_blocks(kind.name, 2, 256)})
            self.assert_refused(
                f"in.gguf: error: tensor 'odd' has the type {kind.name}, which tilewright does not read"
            )

    def test_versions(self):
        self.pack()
        from_three = self.packed.read_bytes()
        self.edit(b"GGUF\3", b"GGUF\2")
        self.source = self.source.rename(self.folder / "sha256-with-no-extension")
        self.pack()
        self.assertEqual(self.packed.read_bytes(), from_three)
        self.edit(b"GGUF\2", b"GGUF\1")
        self.assert_refused("it has GGUF version 1, but tilewright reads versions 2 and 3")
        [self.source] = self.write({"other": self.tensors["other"]}, endianess=gguf.GGUFEndian.BIG)
        self.assert_refused("it is a big-endian GGUF file")

    def test_damage_is_named(self):
        def first(k=64, n=3, kind=2, offset=0, rank=2):
            return b"first" + struct.pack("<IqqIq", rank, k, n, kind, offset)

        whole = self.source.read_bytes()
        for old, new, cause in (
            (b"GGUF", b"version https", "it looks like a Git LFS pointer"),
            (b"GGUF", b"GGML", "it does not start with GGUF"),
            (
                struct.pack("<IQ", 3, 2),
                struct.pack("<IQ", 3, 2**60),
                f"its header has {2**60} tensors, but only",
            ),
            (
                struct.pack("<Q", 5) + b"llama",
                bytes([255] * 8),
                "the metadata 'general.architecture' has 1844",
            ),
            (b"architecture\x08", b"architecture\x0d", "13 is not a type of value"),
            (b"general.arc", b"tilewright.", "those that start with tilewright. are reserved"),
            (b"other", b"first", "it has the tensor 'first' twice"),
            (
                b"other",
                b"oth\xe9r",
                "damaged in tensor 2 of 2, before byte 127: its name is not text in UTF-8",
            ),
            (first(), first(kind=4), "tensor 'first' has the unknown type 4"),
            (first(), first(rank=9), "it has 9 dimensions"),
            (first(), first(k=63), "it is q4_0, but its rows of 63 are not whole blocks of 32"),
            (first(), first(n=-1), "in tensor 'first', before byte 106: its shape is [-1, 64]"),
            (first(), first(n=2**60), "its shape is"),
            (
                first(),
                first(n=2),
                "tensor 'other' has the offset 128, but tensor 'first' and its padding end at 96",
            ),
            (first(), first(offset=32), "tensor 'first' has the offset 32, but the first must have 0"),
            (whole, whole[:-1], "it is truncated: it has 319 bytes, but tensor 'other' ends at 320"),
            (whole, whole + bytes(64), "it has bytes to spare"),
            (whole, b"", "it is truncated"),
        ):
            self.source.write_bytes(whole)
            self.edit(old, new)
            self.assert_refused(cause)
        self.write(self.tensors, [("general.alignment", 24, Value.UINT32)])
        self.assert_refused("its general.alignment is '24', but must be a power of two")
        self.write({"__metadata__": self.tensors["other"]})
        self.assert_refused("cannot be named __metadata__")

    def test_the_input_is_not_replaced(self):
        self.packed = self.source
        self.assertIn("it is the GGUF input", self.run_pack().stderr)


@on_the_build_machine
class Split(WithGguf):
    def setUp(self):
        super().setUp()
        self.tensors = {f"w{i}": random_blocks("Q5_1", 5, 32) for i in range(5)}
        self.parts = self.write(self.tensors, split_max_tensors=2)
        self.source = self.parts[0]

    def test_any_part_gives_the_file_that_the_whole_model_does(self):
        for alignment, small_first_shard in ((None, False), (256, False), (8, True)):
            self.pack(source=self.write(self.tensors, alignment=alignment)[0])
            whole = self.packed.read_bytes()
            for part in self.write(
                self.tensors, (), alignment, split_max_tensors=2, small_first_shard=small_first_shard
            ):
                self.pack(source=part)
                self.assertEqual(self.packed.read_bytes(), whole)

    def test_a_missing_part_is_named(self):
        self.parts[1].unlink()
        for part in (self.parts[0], self.parts[2]):
            self.source = part
            self.assert_refused(f"part 2 of 3 of the model is missing: there is no {self.parts[1]}")
        self.source = self.parts[0].rename(self.folder / "renamed.gguf")
        self.assert_refused("it is part 1 of 3, so its name must end in -00001-of-00003.gguf")

    def test_a_part_that_does_not_belong_is_named(self):
        second, third = (part.read_bytes() for part in self.parts[1:])
        count = b"tensors.count" + struct.pack("<I", Value.INT32)
        for data, cause in (
            (second, "it is named as part 3 of 3, but it is part 2 of 3"),
            (third.replace(b"w4", b"w0", 1), f"tensor 'w0' is also in {self.parts[0]}"),
            (third.replace(count + b"\5", count + b"\6"), "it is a part of another model"),
            (third[:-40], "it is truncated"),
        ):
            self.parts[2].write_bytes(data)
            self.assert_refused(f"{self.parts[2]}: error: {cause}")
        self.parts[2].write_bytes(third)
        for part in self.parts:
            part.write_bytes(part.read_bytes().replace(count + b"\5", count + b"\6"))
        self.assert_refused("its parts have 5 tensors, but they say that the model has 6")


if __name__ == "__main__":
    unittest.main()
