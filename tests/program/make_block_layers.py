"""Writes block_layers.onnx: two MatMulNBits, whose weights follow the formulas in block_layers_test.cpp.

The file is checked in, since a cross build has no Python packages. Run this again after changing it.
"""

from pathlib import Path

import numpy as np
import onnx

K, N, BLOCK, BLOCKS = 80, 19, 32, 3
LAYERS = """
<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>
layers (float[5, 80] x) => (float[5, 19] rounded, float[5, 19] exact) {
  sums = com.microsoft.MatMulNBits<K = 80, N = 19, block_size = 32, accuracy_level = 4>(x, nibbles, scales)
  rounded = Relu(sums)
  exact = com.microsoft.MatMulNBits<K = 80, N = 19, block_size = 32, bits = 8>(x, bytes, scales, zeros)
}
"""


def main():
    n, k = np.ogrid[:N, : BLOCKS * BLOCK]
    block = np.arange(BLOCKS)
    codes = (37 * n + 11 * k + n * k) % 256
    weights = {
        "nibbles": (codes[:, ::2] % 16 + codes[:, 1::2] % 16 * 16).astype(np.uint8).reshape(N, BLOCKS, -1),
        "bytes": codes.astype(np.uint8).reshape(N, BLOCKS, -1),
        "scales": (((n + 2 * block) % 7 - 3) / 8).astype(np.float32),
        "zeros": ((29 * n + 101 * block) % 256).astype(np.uint8),
    }
    model = onnx.parser.parse_model(LAYERS)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, name) for name, w in weights.items())
    onnx.save(model, Path(__file__).with_name("block_layers.onnx"))


if __name__ == "__main__":
    main()
