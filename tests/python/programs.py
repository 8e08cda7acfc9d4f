"""Small programs for the tests of the Python package."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

DOUBLE = """
func.func @double(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.addf %x, %x : tensor<?xf32>
  return %y : tensor<?xf32>
}
"""


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def write_model(path, nodes, inputs, outputs, constants=None, **saving):
    """`inputs` has a dtype and a shape for each name."""
    described = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        for name, (dtype, shape) in inputs.items()
    ]
    tensors = [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(
        nodes, "g", described, [onnx.ValueInfoProto(name=name) for name in outputs], tensors
    )
    path.parent.mkdir(exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path, **saving)
    return path


def write_layer(path, weights, **saving):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    return write_model(
        path, nodes, {"x": ("float32", ["rows", len(weights)])}, ["y"], {"w": weights}, **saving
    )


def write_mixed(path):
    """It has names that Python's cannot be, several types, and a gather that can fail."""
    nodes = [
        helper.make_node("Gather", ["table", "ids.0"], ["rows"]),
        helper.make_node("Mul", ["rows", "self"], ["scaled"]),
        helper.make_node("Cast", ["scaled"], ["half"], to=TensorProto.BFLOAT16),
        helper.make_node("Greater", ['by"tes\n', "hundred"], ["flags"]),
    ]
    inputs = {"ids.0": ("int64", ["count"]), "self": ("float32", []), 'by"tes\n': ("uint8", [2, None])}
    constants = {"table": np.arange(12, dtype="float32").reshape(4, 3), "hundred": np.uint8(100)}
    return write_model(path, nodes, inputs, ["half", "flags"], constants)


def write_slow(path):
    """Each layer has a kernel of its own, so this takes minutes to compile."""
    nodes = [helper.make_node("Identity", ["x"], ["v0"])]
    constants = {}
    for i in range(2000):
        constants[f"w{i}"] = np.arange((8 + i % 47) * (8 + (i + 1) % 47), dtype="float32").reshape(
            8 + i % 47, -1
        )
        nodes.append(helper.make_node("MatMul", [f"v{i}", f"w{i}"], [f"p{i}"]))
        nodes.append(helper.make_node("LeakyRelu", [f"p{i}"], [f"v{i + 1}"], alpha=i / 4000))
    return write_model(path, nodes, {"x": ("float32", [5, 8])}, ["v2000"], constants)
