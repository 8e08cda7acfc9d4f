"""Nodes that write straight into the pad or the concatenation that reads them."""

import unittest

import numpy as np
from program.onnx_models import Model, ModelTest

ZERO = "%z = arith.constant 0.0 : f32"
YIELD = "tensor.yield %z : f32"


class Places(ModelTest):
    def test_an_insert_into_a_pad_leaves_the_pads_source_as_it_was(self):
        t = "tensor<4xf32>"
        text = f"""func.func @f(%x: {t}, %s: tensor<2xf32>) -> (tensor<6xf32>, {t}) {{
          {ZERO}
          %a = linalg.add ins(%x, %x : {t}, {t}) outs(%x : {t}) -> {t}
          %p = tensor.pad %a low[1] high[1] {{ ^bb0(%i: index): {YIELD} }} : {t} to tensor<6xf32>
          %r = tensor.insert_slice %s into %p[2] [2] [1] : tensor<2xf32> into tensor<6xf32>
          %b = linalg.mul ins(%a, %x : {t}, {t}) outs(%x : {t}) -> {t}
          return %r, %b : tensor<6xf32>, {t}
        }}"""
        inserted, product = self.run_program(text, [np.float32([1, 2, 3, 4]), np.float32([-1, -2])], 2)
        np.testing.assert_array_equal(inserted, [0, 2, -1, -2, 8, 0])
        np.testing.assert_array_equal(product, [2, 8, 18, 32])

    def test_an_extent_of_one_may_have_any_stride(self):
        t, row, padded = "tensor<1x2x2xf32>", "tensor<1x4xf32>", "tensor<1x6xf32>"
        text = f"""func.func @f(%x: {t}) -> {padded} {{
          {ZERO}
          %a = linalg.add ins(%x, %x : {t}, {t}) outs(%x : {t}) -> {t}
          %c = tensor.collapse_shape %a [[0], [1, 2]] : {t} into {row}
          %p = tensor.pad %c low[0, 1] high[0, 1] {{ ^bb0(%i: index, %j: index): {YIELD} }} : {row} to {padded}
          return %p : {padded}
        }}"""
        (result,) = self.run_program(text, [np.float32([[[1, 2], [3, 4]]])])
        np.testing.assert_array_equal(result, [[0, 2, 4, 6, 8, 0]])

    def test_concatenations_nested_deeper_than_they_may_share_a_buffer(self):
        model = Model()
        x = whole = model.input(self.floats(3))
        for _ in range(150):
            whole = model.add("Concat", whole, x, axis=0)
        self.check(model.output(whole))

    def test_a_very_long_chain_of_concatenations_needs_no_deep_stack(self):
        model = Model()
        x = whole = model.input(self.floats(1))
        for _ in range(30_000):
            whole = model.add("Concat", whole, x, axis=0)
        path = self.write("m.onnx", model.output(whole).proto().SerializeToString())
        self.assertIn("30001 f32, result", self.call("explain", path))

    def test_an_empty_tensor_never_comes_back_with_a_shape_that_was_not_asked_for(self):
        model = Model()
        x = model.input(self.floats(0, 4), ["n", "a"])
        shape = model.add("Shape", model.input(self.floats(0, 6), ["n", "b"]))
        model.output(model.add("Reshape", x, shape, allowzero=1))
        self.assertIn("0x4 cannot become 0x6", self.run_model(model, status=1))


if __name__ == "__main__":
    unittest.main()
