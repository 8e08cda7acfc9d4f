// Views, which describe tensors in memory that you own.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tilewright/element.h"

namespace tilewright {

/// One entry of a braced shape, such as `{m, k}`. It accepts any integer type, so that a shape may mix int
/// and size_t without a narrowing error.
struct Index {
  /// Converts from any integer.
  template <std::integral Integer>
  constexpr Index(Integer integer) : value(static_cast<std::int64_t>(integer)) {}
  /// The integer.
  std::int64_t value;
};

/// A tensor of Rank dimensions, in memory that the view does not own. Element (i, j) of a matrix is `data[i *
/// strides[0] + j * strides[1]]`. Make one with view().
template <class T, std::size_t Rank>
struct View {
  /// The element whose indices are all 0.
  T* data = nullptr;
  /// The extent of each dimension.
  std::array<std::int64_t, Rank> shape{};
  /// The distance between neighbours along each dimension, in elements. It may be negative or zero.
  std::array<std::int64_t, Rank> strides{};

  /// Converts to a read-only view.
  constexpr operator View<const T, Rank>() const
    requires(!std::is_const_v<T>)
  {
    return {data, shape, strides};
  }

  /// A view of the same memory, with the last two dimensions exchanged.
  constexpr View transposed() const
    requires(Rank >= 2)
  {
    View result = *this;
    std::swap(result.shape[Rank - 2], result.shape[Rank - 1]);
    std::swap(result.strides[Rank - 2], result.strides[Rank - 1]);
    return result;
  }
};

/// Makes a view with the given strides, as in `view(p, {m, k}, {row_stride, 1})`.
template <class T, std::size_t Rank>
constexpr View<T, Rank> view(T* data, const Index (&shape)[Rank], const Index (&strides)[Rank]) {
  View<T, Rank> result{data};
  for (std::size_t d = 0; d < Rank; ++d) {
    result.shape[d] = shape[d].value;
    result.strides[d] = strides[d].value;
  }
  return result;
}

/// Makes a view of a dense, row-major tensor, as in `view(p, {m, k})`.
template <class T, std::size_t Rank>
constexpr View<T, Rank> view(T* data, const Index (&shape)[Rank]) {
  View<T, Rank> result{data};
  std::uint64_t stride =
      1;  // unsigned, so that a shape too large to exist wraps here and is refused by the call
  for (std::size_t d = Rank; d-- > 0;) {
    result.shape[d] = shape[d].value;
    result.strides[d] = static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(shape[d].value);
  }
  return result;
}

}  // namespace tilewright
