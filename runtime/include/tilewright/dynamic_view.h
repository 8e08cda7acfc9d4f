// Views whose rank is known only at run time, and the short lists of integers that describe them.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "tilewright/view.h"

namespace tilewright {

/// The most dimensions of any tensor: a rank-8 source with every dimension tiled.
inline constexpr int kMaxRank = 16;

/// A shape, strides or an attribute, from braces or from any container of integers. It holds a copy.
class Indices {
 public:
  constexpr Indices() = default;
  constexpr Indices(std::initializer_list<Index> values) { assign(values); }
  template <class Range>
    requires requires(const Range& range) { Index(*std::begin(range)); }
  constexpr Indices(const Range& values) {
    assign(values);
  }

  constexpr std::size_t size() const { return size_; }
  constexpr const std::int64_t* data() const { return values_; }
  constexpr const std::int64_t* begin() const { return values_; }
  constexpr const std::int64_t* end() const { return values_ + size_; }
  constexpr std::int64_t operator[](std::size_t index) const { return values_[index]; }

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

/// Like View. With no strides, it is dense and its last dimension is contiguous.
template <class T>
struct DynamicView {
  T* data = nullptr;
  Indices shape = {};
  Indices strides = {};
};

/// A dense view, for a shape such as packed_shape returns.
template <class T, std::same_as<Indices> Shape>
constexpr DynamicView<T> view(T* data, const Shape& shape) {
  return {data, shape};
}

}  // namespace tilewright
