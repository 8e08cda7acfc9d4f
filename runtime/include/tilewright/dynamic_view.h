// Views whose rank is known only at run time, and the short lists of integers that describe them.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "tilewright/view.h"

namespace tilewright {

/// The most dimensions that a tensor may have. It is enough to pack a tensor of rank 8 with every dimension
/// tiled.
inline constexpr int kMaxRank = 16;

/// A short list of integers, such as a shape, strides or a permutation. It holds its own copy of them.
class Indices {
 public:
  /// Makes an empty list.
  constexpr Indices() = default;
  /// Makes a list from braces, as in `{8, 2}`.
  constexpr Indices(std::initializer_list<Index> values) { assign(values); }
  /// Copies any container of integers.
  template <class Range>
    requires requires(const Range& range) { Index(*std::begin(range)); }
  constexpr Indices(const Range& values) {
    assign(values);
  }

  /// The number of integers.
  constexpr std::size_t size() const { return size_; }
  /// The integers, as an array.
  constexpr const std::int64_t* data() const { return values_; }
  /// Points to the first integer.
  constexpr const std::int64_t* begin() const { return values_; }
  /// Points past the last integer.
  constexpr const std::int64_t* end() const { return values_ + size_; }
  /// One integer. The index is not checked.
  constexpr std::int64_t operator[](std::size_t index) const { return values_[index]; }

  /// Whether two lists hold the same integers.
  bool operator==(const Indices&) const = default;

 private:
  template <class Range>
  constexpr void assign(const Range& values) {
    for (const Index index : values) {
      if (size_ > kMaxRank) return;
      values_[size_++] = index.value;
    }
  }

  std::size_t size_ = 0;
  std::int64_t values_[kMaxRank + 1] = {};  // one more, so that a list that is too long stays too long
};

/// Like View, but its rank is chosen at run time. The operations of tilewright/layout.h accept either.
template <class T>
struct DynamicView {
  /// The element whose indices are all 0.
  T* data = nullptr;
  /// The extent of each dimension.
  Indices shape = {};
  /// The stride of each dimension, in elements. If it is empty, the tensor is dense and row-major.
  Indices strides = {};
};

/// Makes a dense view from a shape that is an Indices, such as packed_shape returns.
template <class T, std::same_as<Indices> Shape>
constexpr DynamicView<T> view(T* data, const Shape& shape) {
  return {data, shape};
}

}  // namespace tilewright
