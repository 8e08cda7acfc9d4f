"""What `opt` prints for an ONNX model is valid MLIR, and computes what the model does."""

import unittest

import numpy as np
from onnx.reference import ReferenceEvaluator
from program.onnx_models import Model, ModelTest
from program.tool import MLIR_OPT


class PrintedModels(ModelTest):
    def check_printed(self, model):
        text = self.call("opt", self.write("m.onnx", model.proto().SerializeToString()))
        if MLIR_OPT.exists():
            self.call(self.write("printed.mlir", text), program=MLIR_OPT)
        feeds = {value.name: x for value, x in zip(model.inputs, model.examples, strict=True)}
        wanted = ReferenceEvaluator(model.proto()).run(None, feeds)
        for got, want in zip(self.run_program(text, model.examples, len(wanted)), wanted, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)

    def test_names_may_be_any_text(self):
        model = Model()
        names = ["a/b", "a_b", "a b", "1st", "0", '%"{0}\\\n', "é", "x#1"]
        result = model.input(self.floats(3), name="first")
        for name in names:
            result = model.add("Concat", result, model.input(self.floats(2), name=name), axis=0)
            model.nodes[-1].name = name
        self.check_printed(model.output(result))

    def test_scans_windows_and_repeats(self):
        for shape in (None, ["batch", 4, "height", "width"]):
            model = Model()
            x = model.input(self.floats(2, 4, 7, 6), shape)
            model.output(
                model.add("CumSum", x, np.int64(2)),
                model.add("CumSum", model.input(np.arange(9)), np.int64(0), exclusive=1, reverse=1),
                model.add("Conv", x, self.floats(6, 2, 3, 2), group=2, strides=[2, 1], pads=[1, 0, 1, 2]),
                model.add("ConvTranspose", x, self.floats(4, 3, 2, 3), strides=[2, 2]),
                *model.add("MaxPool", x, results=2, kernel_shape=[2, 3], strides=[2, 2]),
                model.add("ArgMin", x, axis=1),
                model.add("Tile", x, np.int64([1, 2, 1, 3])),
                model.add(
                    "Expand",
                    model.input(self.floats(4, 1, 1), shape and ["c", "h", "w"]),
                    model.add("Shape", x),
                ),
                model.add("Slice", x, *np.int64([[-1], [-99], [3], [-2]])),
            )
            self.check_printed(model)


if __name__ == "__main__":
    unittest.main()
