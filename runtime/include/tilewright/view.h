// Views of memory that the caller owns. Element (i, j) is at data[i * strides[0] + j * strides[1]].
// Strides count elements, and may be negative or zero.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tilewright/element.h"

namespace tilewright {

/// Any integer, so that a braced shape may mix int and size_t without a narrowing error.
struct Index {
  template <std::integral Integer>
  constexpr Index(Integer integer) : value(static_cast<std::int64_t>(integer)) {}
  std::int64_t value;
};

template <class T, std::size_t Rank>
struct View {
  T* data = nullptr;
  std::array<std::int64_t, Rank> shape{};
  std::array<std::int64_t, Rank> strides{};

  constexpr operator View<const T, Rank>() const
    requires(!std::is_const_v<T>)
  {
    return {data, shape, strides};
  }

  /// The same memory with the last two dimensions exchanged.
  constexpr View transposed() const
    requires(Rank >= 2)
  {
    View result = *this;
    std::swap(result.shape[Rank - 2], result.shape[Rank - 1]);
    std::swap(result.strides[Rank - 2], result.strides[Rank - 1]);
    return result;
  }
};

/// A view with the given strides.
template <class T, std::size_t Rank>
constexpr View<T, Rank> view(T* data, const Index (&shape)[Rank], const Index (&strides)[Rank]) {
  View<T, Rank> result{data};
  for (std::size_t d = 0; d < Rank; ++d) {
    result.shape[d] = shape[d].value;
    result.strides[d] = strides[d].value;
  }
  return result;
}

/// A dense view whose last dimension is contiguous.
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
