// What a matmul does to its sums before it stores them. docs/matmul.md gives the order and the error bounds.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "tilewright/context.h"
#include "tilewright/view.h"

namespace tilewright {

/// A view of up to three dimensions that carries its element type as a value. The default stands for none.
struct AnyView {
  constexpr AnyView() = default;

  template <class T, std::size_t Rank>
    requires(Rank >= 1 && Rank <= 3)
  constexpr AnyView(const View<T, Rank>& view) : data(view.data), type(kElementType<T>), rank(Rank) {
    for (std::size_t d = 0; d < Rank; ++d) {
      shape[3 - Rank + d] = view.shape[d];
      strides[3 - Rank + d] = view.strides[d];
    }
  }

  const void* data = nullptr;
  ElementType type = ElementType::f32;
  int rank = 0;
  /// Batch, rows, columns. The dimensions that the view lacks have extent 1.
  std::int64_t shape[3] = {1, 1, 1};
  std::int64_t strides[3] = {0, 0, 0};
};

enum class Activation : int { none, relu, gelu_erf, gelu_tanh, silu };

/// out = clamp(activation(alpha * lhs * rhs + beta * out + bias + residual), min, max)
struct MatmulOptions {
  /// If 0, lhs and rhs are not read.
  double alpha = 1;
  /// If 0, out is not read.
  double beta = 0;
  /// One f32 for each column; f64 in an f64 matmul.
  AnyView bias = {};
  /// Of out's type and shape. It may be out itself, and a matrix is added to every batch.
  AnyView residual = {};
  Activation activation = Activation::none;
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  Context context = {};
};

/// One value for the whole tensor, or one for each row of the lhs or each column of the rhs.
template <class T>
struct PerAxis {
  constexpr PerAxis(T one) : value(one) {}
  template <class U>
    requires std::is_same_v<const U, const T>
  constexpr PerAxis(const View<U, 1>& each) : values(each), varies(true) {}

  T value = {};
  View<const T, 1> values = {};
  bool varies = false;
};

/// ONNX's MatMulInteger and QLinearMatMul: a stored number q means (q - zero_point) * scale.
/// An i32 result is the exact sum, and takes only zero points and an i32 bias.
struct QuantizedOptions {
  PerAxis<float> lhs_scale = 1.0F;
  PerAxis<std::int32_t> lhs_zero_point = 0;
  /// What an f32 lhs is quantized to, as it is packed: u8 or i8.
  ElementType quantize_to = ElementType::u8;
  /// Finds a scale and a zero point for each row of an f32 lhs, in place of the two above.
  bool find_lhs_scale = false;
  PerAxis<float> rhs_scale = 1.0F;
  PerAxis<std::int32_t> rhs_zero_point = 0;
  /// One for each column: i32, added to the sum, or f32, added once it is scaled.
  AnyView bias = {};
  /// f32, of out's shape. It may be out itself.
  AnyView residual = {};
  Activation activation = Activation::none;
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  /// For an i8 or u8 result.
  float out_scale = 1.0F;
  std::int32_t out_zero_point = 0;
  Context context = {};
};

struct Mmt4dOptions {
  /// If false, out is overwritten and not read.
  bool accumulate = true;
  Context context = {};
};

}  // namespace tilewright
