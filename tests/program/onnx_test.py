"""The ONNX reader: what it refuses, where it finds data, and sizes that are known only at run time."""

import os
import re
import unittest

import numpy as np
import onnx
from onnx import TensorProto, helper
from package.outside import CHECKOUT
from program.onnx_models import Model, ModelTest

FOUR = np.arange(4, dtype=np.float32)


def one_node(operator, *more, opset=21, **attributes):
    model = Model(opset)
    return model.output(model.add(operator, model.input(FOUR), *more, **attributes))


class Refusals(ModelTest):
    def test_a_file_that_is_not_a_model(self):
        self.assertIn("m.onnx: error: the file is empty", self.refusal(b""))
        self.assertIn(
            "git lfs pull", self.refusal(b"version https://git-lfs.github.com/spec/v1\noid sha256:0")
        )
        self.assertIn("not an ONNX model", self.refusal(b"<!DOCTYPE html><title>Not found</title>"))

    def test_a_truncated_file(self):
        model = one_node("Add", FOUR).proto()
        del model.opset_import[1]
        data = model.SerializeToString()
        for length in [*range(1, len(data), 9), len(data) - 6, len(data) - 1]:
            self.assertIn("truncated", self.refusal(data[:length]), length)

    def test_names_and_cycles(self):
        for nodes, message in [
            ([("b", "a"), ("a", "b")], "has a cycle"),
            ([("nowhere", "a")], "Neg node with output 'a': error: nothing defines its input 'nowhere'"),
            ([("in0", "a"), ("in0", "a")], "its output 'a' is defined twice"),
            ([("in0", "b")], "output 'a': error: nothing defines it"),
        ]:
            model = Model().output("a")
            model.input(FOUR)
            model.nodes = [helper.make_node("Neg", [source], [result]) for source, result in nodes]
            self.assertIn(message, self.refusal(model))

    def test_invalid_nodes(self):
        for model, message in [
            (one_node("Add"), "Add: it takes 2 inputs, not 1"),
            (one_node("Add", ""), "Add: input 1 is missing"),
            (one_node("Add", [1]), "input 0 is float, but input 1 is int64"),
            (one_node("Not"), "input 0 is float, but must be a bool"),
            (one_node("Add", FOUR[:3]), "3 cannot be broadcast to 4"),
            (one_node("Softmax", axis=1), "a tensor of rank 1 has no axis 1"),
            (one_node("Softmax", axis=0.0), "'axis' must be an integer"),
            (one_node("Concat"), "the attribute 'axis' is missing"),
            (one_node("Reshape", [-1, -1]), "only one extent may be -1"),
            (one_node("Reshape", [3]), "4 cannot become 3"),
            (one_node("Gather", 4), "index 4 is out of range for an extent of 4"),
            (one_node("Slice", [0], [1], [0], [0]), "a step is 0"),
            (one_node("Expand", [1 << 40, 1 << 40, 4]), "too large"),
            (one_node("Einsum", equation="ij->i"), "input 0 has rank 1"),
            (one_node("Relu", opset=10), "the oldest that is supported is 11"),
        ]:
            self.assertIn(message, self.refusal(model))

    def test_an_output_that_contradicts_its_declaration(self):
        for kind, shape, message in [
            (TensorProto.INT32, [4], "it is float, but is declared as int32"),
            (TensorProto.FLOAT, [5], "its shape is 4, but is declared as 5"),
            (TensorProto.FLOAT, [4, "n"], "its shape is 4, but is declared as 4x?"),
        ]:
            model = one_node("Relu")
            model.outputs = [helper.make_tensor_value_info(model.outputs[0].name, kind, shape)]
            self.assertIn(message, self.refusal(model))

    def test_an_initializer_whose_data_does_not_fit_its_shape(self):
        model = one_node("Add", FOUR)
        model.initializers[0].dims[0] = 1 << 40
        self.assertIn("initializer 'c0': error: it has 16 bytes of data", self.refusal(model))

    def test_all_that_is_unsupported_is_listed_at_once(self):
        model = Model()
        x = model.input(FOUR)
        model.add("Det", x)  # no output needs it
        sizes = model.add("NonZero", model.add("NonZero", x, name="first"))
        fused = model.add("FastGelu", x, domain="com.microsoft", name="fused")
        smooth = model.add("Resize", fused, "", FOUR[1:2], antialias=1, name="smooth")
        words = model.add("Cast", smooth, to=TensorProto.STRING, name="words")
        shaped = model.add("Reshape", x, model.add("Cast", x, to=TensorProto.INT64), name="shaped")
        model.output(sizes, words, shaped, model.input(FOUR.astype(np.complex64), name="z"))
        self.assertEqual(
            self.refusal(model).splitlines(),
            [
                "m.onnx: error: the model uses 6 things that are not supported:",
                "  element type complex64: 1 use, at input 'z'",
                "  operator NonZero: 2 uses, the first at node 'first'",
                "  operator com.microsoft.FastGelu: 1 use, at node 'fused'",
                "  Resize with antialias = 1: 1 use, at node 'smooth'",
                "  element type string: 1 use, at node 'words'",
                "  Reshape whose input 'shape' does not follow from constants and shapes: 1 use, at node 'shaped'",
            ],
        )

    def test_a_name_stays_text(self):
        model = Model()
        x, y = model.input(FOUR, ["n"]), model.input(FOUR[:3], ["m"])
        model.output(model.add("Add", x, y, name="{}\n'%s"))
        message = self.run_model(model, status=1)
        self.assertIn(r"node '{\7D\0A\27%s'", message)
        self.assertIn("3 cannot be broadcast to 4", message)


class ExternalData(ModelTest):
    def setUp(self):
        super().setUp()
        (self.folder / "model/parts").mkdir(parents=True)
        self.write("x.npy", FOUR)
        for path in ("secret", "model/parts/data"):
            self.write(path, b"skipped!" + FOUR.tobytes())

    def run_with(self, location, status=0, path="model/m.ONNX", **entries):
        model = one_node("Add", FOUR)
        weights = model.initializers[0]
        weights.ClearField("raw_data")
        weights.data_location = TensorProto.EXTERNAL
        for key, value in ({"location": location, "offset": 8} | entries).items():
            weights.external_data.add(key=key, value=str(value))
        self.write(path, model.proto().SerializeToString())
        message = self.call("run", path, "x.npy", "-o", "y.npy", status=status)
        return message if status else np.load(self.folder / "y.npy").tolist()

    def test_it_is_read_from_the_folder_of_the_model(self):
        self.assertEqual(self.run_with("parts/data"), [0, 2, 4, 6])

    def test_links_into_one_folder_are_followed(self):
        (self.folder / "snapshot").mkdir()
        (self.folder / "snapshot/m.onnx").symlink_to("../model/parts/blob")
        (self.folder / "snapshot/m.data").symlink_to("../model/parts/data")
        self.assertEqual(self.run_with("m.data", path="snapshot/m.onnx", length=16), [0, 2, 4, 6])

    def test_nothing_outside_is_read(self):
        (self.folder / "model/link").symlink_to("../secret")
        (self.folder / "model/up").symlink_to("..")
        for location in ("../secret", "parts/../../secret", self.folder / "secret", "link", "up/secret"):
            self.assertIn("outside the model's folder", self.run_with(location, status=1))

    def test_other_faults_are_named(self):
        os.mkfifo(self.folder / "model/pipe")
        self.assertIn("is not a regular file", self.run_with("pipe", status=1))
        self.assertIn("'absent' cannot be read: No such file", self.run_with("absent", status=1))
        self.assertIn("is truncated", self.run_with("parts/data", status=1, offset=9))
        self.assertIn("is truncated", self.run_with("parts/data", status=1, offset=(1 << 64) - 1))
        self.assertIn("not a number", self.run_with("parts/data", status=1, offset=-1))
        self.assertIn(
            "has 12 bytes, but its shape needs 16", self.run_with("parts/data", status=1, length=12)
        )


class Manual(unittest.TestCase):
    def test_it_lists_the_operators_that_the_tables_have(self):
        sources = "".join(path.read_text() for path in CHECKOUT.glob("generators/program/onnx/*/*.cpp"))
        table = (CHECKOUT / "docs/onnx.md").read_text().split("| Family | Operators |")[1].split("\n\n")[0]
        self.assertCountEqual(
            re.findall(r"(\w+)(?:,| \|$)", table, re.M),
            re.findall(r'\{"(?:com\.microsoft\.)?([A-Z]\w+)",\s+"', sources),
        )


class Structure(ModelTest):
    def test_nodes_may_come_in_any_order(self):
        model = Model()
        model.output(model.add("Neg", model.add("Abs", model.add("Sub", model.input(FOUR), FOUR[::-1]))))
        model.nodes.reverse()
        self.check(model, expected=[np.float32([-3, -1, -1, -3])])

    def test_elements_may_be_lists_of_numbers(self):
        model = Model()
        arrays = [np.array([-2, 0, 100]).astype(kind) for kind in "? i1 u2 i4 i8 u8 f2 f4 f8".split()]
        for i, array in enumerate(arrays):
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.output(model.add("Constant", value=helper.make_tensor(f"t{i}", kind, [3], array)))
        self.check(model, expected=arrays)

    def test_functions_are_inlined(self):
        leaky = helper.make_node("LeakyRelu", ["x"], ["y"])
        leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
        model = Model()
        opsets = [helper.make_opsetid("", 21)]
        default = helper.make_attribute("slope", 3.0)
        model.functions = [helper.make_function("local", "F", ["x"], ["y"], [leaky], opsets, [], [default])]
        x = model.input(-FOUR)
        model.output(model.add("F", x, domain="local", slope=0.5), model.add("F", x, domain="local"))
        self.check(model, expected=[-FOUR / 2, -FOUR * 3])
        model.functions[0].node[0].CopyFrom(helper.make_node("F", ["x"], ["y"], domain="local"))
        self.assertIn("function 'F': error: it calls itself", self.refusal(model))

    def test_if_takes_the_branch_that_a_fixed_dimension_picks(self):
        model = Model()
        x = model.input(FOUR, ["n"])
        outer = model.add("Neg", x)
        result = [onnx.ValueInfoProto(name="r")]
        then, otherwise = (
            helper.make_graph([helper.make_node(operator, [outer], ["r"])], operator, [], result)
            for operator in ("Sign", "NonZero")
        )
        is_four = model.add("Equal", model.add("Size", x), 4)
        model.output(model.add("If", is_four, then_branch=then, else_branch=otherwise))
        self.assertEqual(self.run_model(model, flags=["--dim", "n=4"])[0].tolist(), [0, -1, -1, -1])
        self.assertIn("If whose condition is not a constant", self.refusal(model))
        self.assertIn(
            "no input has a dimension named 'm'; the names are 'n'", self.refusal(model, "--dim", "m=4")
        )


class DynamicSizes(ModelTest):
    def test_either_extent_may_turn_out_to_be_one(self):
        model = Model()
        x, y = model.input(self.floats(3, 1), ["a", "b"]), model.input(self.floats(1, 5), ["c", "d"])
        model.output(
            model.add("Mul", model.add("Sub", x, y), y), model.add("Expand", x, model.add("Shape", y))
        )
        self.check(model)
        self.check(model, [self.floats(1, 4), self.floats(0, 4)])
        self.assertIn(
            "cannot be broadcast", self.run_model(model, [self.floats(2, 4), self.floats(3, 4)], status=1)
        )

    def test_dimensions_with_one_name_must_be_equal(self):
        model = Model()
        model.output(model.add("Add", model.input(FOUR, ["n"]), model.input(FOUR[:1], ["n"])))
        self.assertRegex(self.run_model(model, status=1), "input 'in1'.*error")

    def test_shapes_that_the_graph_computes(self):
        model = Model()
        x = model.input(self.floats(2, 5, 6), ["batch", "tokens", 6])
        tokens = model.add("Gather", model.add("Shape", x), 1)
        listed = model.add("Unsqueeze", tokens, [0])
        heads = model.add("Reshape", x, model.add("Concat", [0], listed, [-1, 3], axis=0))
        # It is -1 at one size and 0 at the other.
        either = model.add("Reshape", x, model.add("Concat", model.add("Sub", [4], listed), [0, 6], axis=0))
        counted = model.add("Range", np.float32(0), model.add("Cast", tokens, to=1), np.float32(2))
        placed = model.add("Add", x, model.add("Slice", self.floats(8, 6), [0], listed))
        model.output(heads, either, counted, placed, model.add("Tile", FOUR, listed))
        self.check(model)
        self.check(model, [self.floats(3, 4, 6)])

    def test_a_shape_may_be_an_input(self):
        model = Model()
        model.output(model.add("Reshape", model.input(self.floats(2, 6)), model.input(np.int64([-1, 4]))))
        self.check(model)
        self.check(model, [self.floats(2, 6), np.int64([0, -1])])
        self.assertIn(
            "cannot become", self.run_model(model, [self.floats(2, 6), np.int64([5, -1])], status=1)
        )

    def test_slices_clamp_their_bounds(self):
        model = Model()
        x = model.input(FOUR, ["n"])
        ends = [-(1 << 63), -5, -1, 0, 2, 6, (1 << 63) - 1]
        cases = [(*self.random.choice(ends, 2).tolist(), step) for step in (1, 2, -1, -3) for _ in range(5)]
        model.output(*(model.add("Slice", x, [start], [end], [0], [step]) for start, end, step in cases))
        for array in (self.floats(0), self.floats(7)):
            # Python's slices differ in one way: a start before the first element is not moved up to it.
            starts = [max(start, -len(array)) for start, _, _ in cases]
            self.check(
                model, [array], [array[s:end:step] for s, (_, end, step) in zip(starts, cases, strict=True)]
            )

    def test_an_index_out_of_range_is_a_status(self):
        model = Model()
        model.output(
            model.add("Gather", self.floats(5, 3), model.input(np.int64([4, -5]), ["n"]), name="embed")
        )
        self.check(model)
        for index in (5, -6):
            self.assertRegex(self.run_model(model, [np.int64([0, index])], status=1), "node 'embed'.*out of")

    def test_a_mask_is_not_stored_for_every_pair_of_tokens(self):
        model, tokens = Model(), 37
        x = model.input(self.floats(2, 3, tokens, 8))
        flags = model.input(np.broadcast_to(np.arange(tokens) % 3 == 0, (2, 1, 1, tokens)).copy())
        rows = model.input(np.arange(tokens).reshape(1, 1, tokens, 1))
        is_seen = model.add("And", model.add("GreaterOrEqual", rows, np.arange(tokens)), flags)
        mask = model.add("Where", is_seen, np.float32(0), np.float32(-np.inf))
        scores = model.add("Add", model.add("MatMul", x, model.add("Transpose", x, perm=[0, 1, 3, 2])), mask)
        model.output(model.add("MatMul", model.add("Softmax", scores), x))
        self.check(model)
        self.assertNotRegex(
            self.call("explain", self.folder / "m.onnx"), r"\b[12]x(1x)?37x37 (f32|i1), in the workspace"
        )

    def test_a_scatter_keeps_the_last_update_of_each_place(self):
        model = Model()
        data = model.input(self.floats(4, 5, 3), ["a", "b", 3])
        for count in (1, 2, 3):
            indices = model.input(self.random.integers(-3, 3, (2, 6, count)), [2, "n", count])
            updates = model.input(self.floats(2, 6, *(4, 5, 3)[count:]), [2, "n", *("a", "b", 3)[count:]])
            model.output(model.add("ScatterND", data, indices, updates))
        self.check(model)
        self.check(
            model, [model.examples[0], *(x[:, :0] for x in model.examples[1:])], [model.examples[0]] * 3
        )
        model.examples[3][1, 2] = 0, 5
        self.assertIn("out of", self.run_model(model, status=1))

    def test_a_scatter_that_would_take_too_long_is_refused(self):
        model, many = Model(), 50_000
        data = model.input(self.floats(many))
        model.output(model.add("ScatterND", data, np.arange(many)[:, None], data))
        self.assertIn("too slow to scatter 50000 updates", self.refusal(model))


if __name__ == "__main__":
    unittest.main()
