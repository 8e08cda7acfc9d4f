// The options of a matmul, such as what it does to its sums before it stores them. docs/matmul.md gives the
// order of the arithmetic and its accuracy.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "tilewright/context.h"
#include "tilewright/view.h"

namespace tilewright {

/// A view of up to four dimensions and of any element type, for an optional operand such as a bias. A View
/// converts to it, so you need not name it.
struct AnyView {
  /// Stands for no operand.
  constexpr AnyView() = default;

  /// Converts from a View.
  template <class T, std::size_t Rank>
    requires(Rank >= 1 && Rank <= 4)
  constexpr AnyView(const View<T, Rank>& view) : data(view.data), type(kElementType<T>), rank(Rank) {
    for (std::size_t d = Rank == 4 ? 1 : 0; d < Rank; ++d) {
      shape[3 + d - Rank] = view.shape[d];
      strides[3 + d - Rank] = view.strides[d];
    }
    if constexpr (Rank == 4) {
      outer_extent = view.shape[0];
      outer_stride = view.strides[0];
    }
  }

  /// The element whose indices are all 0.
  const void* data = nullptr;
  /// The type of the elements.
  ElementType type = ElementType::f32;
  /// The number of dimensions, or 0 for no operand.
  int rank = 0;
  /// The batch, the rows and the columns. A dimension that the view lacks has the extent 1.
  std::int64_t shape[3] = {1, 1, 1};
  /// The strides of those dimensions, in elements.
  std::int64_t strides[3] = {0, 0, 0};
  /// The first dimension of a view of rank 4, which comes before those three.
  std::int64_t outer_extent = 1;
  /// The stride of that dimension, in elements.
  std::int64_t outer_stride = 0;
};

/// The function that a matmul applies to each element of its result: none, ReLU, GELU computed with erf or
/// approximated with tanh, or SiLU. docs/matmul.md gives their formulas and their accuracy.
enum class Activation : int { none, relu, gelu_erf, gelu_tanh, silu };

/// The options of a matmul of floats, which computes:
///
///   out = clamp(activation(alpha * lhs * rhs + beta * out + bias + residual) * gate, min, max)
struct MatmulOptions {
  /// Scales the product. If it is 0, lhs and rhs are not read.
  double alpha = 1;
  /// Scales the old contents of out. If it is 0, out is not read.
  double beta = 0;
  /// An optional vector with a value for each column, which is added to every row. It is f64 in an f64
  /// matmul, and otherwise f32. It may also be f16 or bf16, if the rhs has that type or is block-quantized.
  AnyView bias = {};
  /// An optional tensor of out's type and shape, which is added to the result. It may be out itself. If out
  /// is a batch, a single matrix is added to each of its matrices.
  AnyView residual = {};
  /// Applied to each element, after the bias and the residual.
  Activation activation = Activation::none;
  /// Values below this are raised to it, after the activation and the gate.
  double min = -std::numeric_limits<double>::infinity();
  /// Values above this are lowered to it, after the activation and the gate.
  double max = std::numeric_limits<double>::infinity();
  /// The threads and the workspace to use.
  Context context = {};
  /// An optional tensor of out's type and shape, which multiplies the result after the activation. It may be
  /// out itself. With Activation::silu, that makes a SwiGLU.
  AnyView gate = {};
  /// With a block-quantized rhs, the lhs is quantized to 8 bits unless this is set. Floats are more accurate,
  /// and slower.
  bool keep_float_lhs = false;
};

/// A scale or a zero point. It is either one value for the whole matrix, or a value for each row of the lhs
/// or each column of the rhs. A number or a View converts to it, so you need not name it.
template <class T>
struct PerAxis {
  /// One value for the whole matrix.
  constexpr PerAxis(T one) : value(one) {}
  /// A value for each row or column.
  template <class U>
    requires std::is_same_v<const U, const T>
  constexpr PerAxis(const View<U, 1>& each) : values(each), varies(true) {}

  /// The one value, if `varies` is false.
  T value = {};
  /// The values, if `varies` is true.
  View<const T, 1> values = {};
  /// Whether each row or column has its own value.
  bool varies = false;
};

/// The options of a matmul with an i8 rhs. A stored integer q stands for `(q - zero_point) * scale`, as in
/// ONNX's MatMulInteger and QLinearMatMul. If out is i32, it gets the exact sum, so only zero points and an
/// i32 bias can apply to it.
struct QuantizedOptions {
  /// The scale of the lhs, or of each of its rows.
  PerAxis<float> lhs_scale = 1.0F;
  /// The zero point of the lhs, or of each of its rows.
  PerAxis<std::int32_t> lhs_zero_point = 0;
  /// If the lhs is f32, the call first quantizes it to this type, which is u8 or i8.
  ElementType quantize_to = ElementType::u8;
  /// Makes the call find a scale and a zero point for each row of an f32 lhs, in place of lhs_scale and
  /// lhs_zero_point.
  bool find_lhs_scale = false;
  /// The scale of the rhs, or of each of its columns.
  PerAxis<float> rhs_scale = 1.0F;
  /// The zero point of the rhs, or of each of its columns.
  PerAxis<std::int32_t> rhs_zero_point = 0;
  /// An optional vector with a value for each column. An i32 bias is added before the sum is scaled, and an
  /// f32 bias after.
  AnyView bias = {};
  /// An optional f32 tensor of out's shape, which is added to the scaled sums. It may be out itself.
  AnyView residual = {};
  /// Applied to each element, after the bias and the residual.
  Activation activation = Activation::none;
  /// Values below this are raised to it, after the activation and the gate.
  double min = -std::numeric_limits<double>::infinity();
  /// Values above this are lowered to it, after the activation and the gate.
  double max = std::numeric_limits<double>::infinity();
  /// The scale with which an i8 or u8 out is quantized.
  float out_scale = 1.0F;
  /// The zero point with which an i8 or u8 out is quantized.
  std::int32_t out_zero_point = 0;
  /// The threads and the workspace to use.
  Context context = {};
  /// An optional f32 tensor of out's shape, which multiplies the result after the activation. It may be out
  /// itself.
  AnyView gate = {};
};

/// The options of mmt4d.
struct Mmt4dOptions {
  /// If true, the product is added to out. If false, it replaces out, which is not read.
  bool accumulate = true;
  /// The threads and the workspace to use.
  Context context = {};
};

}  // namespace tilewright
