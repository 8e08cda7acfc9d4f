"""A small transformer encoder with one 4-bit layer, as an ONNX file, and what NumPy says that it computes."""

import math

import numpy as np
import onnx

WORDS, WIDTH, HEADS, HIDDEN, BLOCK, LAYERS = 50, 64, 4, 96, 32, 2
TOKENS = np.arange(19) * 7 % WORDS

LAYER = """
  q@ = MatMul(x@, to_q@)
  k@ = MatMul(x@, to_k@)
  v@ = MatMul(x@, to_v@)
  q_split@ = Reshape(q@, split)
  k_split@ = Reshape(k@, split)
  v_split@ = Reshape(v@, split)
  q_heads@ = Transpose<perm = [1, 0, 2]>(q_split@)
  k_heads@ = Transpose<perm = [1, 2, 0]>(k_split@)
  v_heads@ = Transpose<perm = [1, 0, 2]>(v_split@)
  scores@ = MatMul(q_heads@, k_heads@)
  shares@ = Softmax(scores@)
  mixed@ = MatMul(shares@, v_heads@)
  by_token@ = Transpose<perm = [1, 0, 2]>(mixed@)
  joined@ = Reshape(by_token@, join)
  attended@ = Add(x@, joined@)
  normal@ = LayerNormalization(attended@, gain@)
  up@ = com.microsoft.MatMulNBits<K = {WIDTH}, N = {HIDDEN}, block_size = {BLOCK}>(normal@, codes@, scales@)
  active@ = Gelu(up@)
  down@ = MatMul(active@, to_down@)
  x{after} = Add(normal@, down@)
"""


def random_weights(layer):
    random = np.random.default_rng(layer)
    shapes = {name: (WIDTH, WIDTH) for name in ("to_q", "to_k", "to_v")}
    shapes |= {"to_down": (HIDDEN, WIDTH), "scales": (HIDDEN, WIDTH // BLOCK)}
    weights = {name: random.normal(0, 0.08, shape).astype(np.float32) for name, shape in shapes.items()}
    weights["gain"] = random.uniform(0.5, 1.5, WIDTH).astype(np.float32)
    weights["codes"] = random.integers(0, 256, (HIDDEN, WIDTH // BLOCK, BLOCK // 2), np.uint8)
    return weights


TABLE = np.random.default_rng(9).normal(0, 1, (WORDS, WIDTH)).astype(np.float32)
WEIGHTS = [random_weights(layer) for layer in range(LAYERS)]


def write_model(path):
    layers = "".join(LAYER.replace("@", str(i)).format(after=i + 1, **globals()) for i in range(LAYERS))
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 20, "com.microsoft": 1]>
        encoder (int64[count] tokens) => (float[count, {WIDTH}] x{LAYERS}) {{
          split = Constant<value_ints = [0, {HEADS}, {WIDTH // HEADS}]>()
          join = Constant<value_ints = [0, {WIDTH}]>()
          x0 = Gather(table, tokens)
          {layers}
        }}""")
    named = {f"{name}{i}": array for i, weights in enumerate(WEIGHTS) for name, array in weights.items()}
    for name, array in (named | {"table": TABLE}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path)


def encode(tokens):
    x = TABLE[tokens].astype(np.float64)
    for weights in WEIGHTS:
        q, k, v = ((x @ weights[f"to_{name}"]).reshape(len(x), HEADS, -1) for name in "qkv")
        shares = np.exp(np.einsum("ihd,jhd->hij", q, k))
        x = x + np.einsum("hij,jhd->ihd", shares / shares.sum(-1, keepdims=True), v).reshape(x.shape)
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weights["gain"]
        codes = np.stack([weights["codes"] & 15, weights["codes"] >> 4], -1).reshape(HIDDEN, -1, BLOCK)
        up = x @ ((codes - 8.0) * weights["scales"][..., None]).reshape(HIDDEN, WIDTH).T
        x = x + up * (1 + np.vectorize(math.erf)(up / math.sqrt(2))) / 2 @ weights["to_down"]
    return x


def c_case():
    """The tokens and their result, as C."""
    expected = ", ".join(map(str, encode(TOKENS).flat))
    return f"""enum {{ COUNT = {len(TOKENS)}, WIDTH = {WIDTH} }};
        static const int64_t tokens[COUNT] = {{{", ".join(map(str, TOKENS))}}};
        static const double expected[COUNT * WIDTH] = {{{expected}}};
        """
