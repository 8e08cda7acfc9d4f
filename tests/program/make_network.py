"""Writes network.onnx, a small network with random weights, and what NumPy says that it computes.

Both files are checked in, since a cross build has no Python packages. Run this again after changing it.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view

HERE = Path(__file__).parent
BATCH, WIDTH = 2, 10
NETWORK = """
<ir_version: 8, opset_import: ["": 17]>
network (float[batch, 3, 6, 6] image, int64[batch, 9] token_ids) => (float[batch, 9, 10] states) {
  convolved = Conv<pads = [1, 1, 1, 1]>(image, filters, bias)
  rectified = Relu(convolved)
  pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(rectified)
  shape = Constant<value_ints = [0, 10, 9]>()
  flat = Reshape(pooled, shape)
  patches = Transpose<perm = [0, 2, 1]>(flat)
  embedded = Gather(table, token_ids)
  tokens = Add(patches, embedded)
  normal = LayerNormalization(tokens, scale, shift)
  queries = MatMul(normal, to_queries)
  keys = Transpose<perm = [0, 2, 1]>(normal)
  scores = MatMul(queries, keys)
  attention = Softmax(scores)
  states = MatMul(attention, tokens)
}
"""
SHAPES = {
    "filters": (WIDTH, 3, 3, 3),
    "bias": (WIDTH,),
    "table": (7, WIDTH),
    "scale": (WIDTH,),
    "shift": (WIDTH,),
    "to_queries": (WIDTH, WIDTH),
}


def reference(image, token_ids, filters, bias, table, scale, shift, to_queries):
    windows = sliding_window_view(np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    rectified = np.maximum(np.einsum("nchwij,fcij->nhwf", windows, filters) + bias, 0)
    tokens = rectified.reshape(-1, 3, 2, 3, 2, WIDTH).max((2, 4)).reshape(-1, 9, WIDTH) + table[token_ids]
    centred = tokens - tokens.mean(-1, keepdims=True)
    normal = centred / np.sqrt(tokens.var(-1, keepdims=True) + 1e-5) * scale + shift
    powers = np.exp(normal @ to_queries @ normal.transpose(0, 2, 1))
    return powers / powers.sum(-1, keepdims=True) @ tokens


def main():
    random = np.random.default_rng(1)
    weights = {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in SHAPES.items()}
    model = onnx.parser.parse_model(NETWORK)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, name) for name, w in weights.items())
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, HERE / "network.onnx")

    # As in network_test.cpp.
    image = (np.arange(BATCH * 3 * 6 * 6) * 7 % 17 / 8 - 1).reshape(BATCH, 3, 6, 6)
    token_ids = (np.arange(BATCH * 9) * 3 % 7).reshape(BATCH, 9)
    rows = reference(image, token_ids, **weights).reshape(-1, WIDTH)
    lines = ["// Written by make_network.py.", *(" ".join(f"{x:.6f}," for x in row) for row in rows)]
    (HERE / "network_states.inc").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
