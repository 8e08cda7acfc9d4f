// Pack and pad by their definitions, one index at a time. Nothing here uses the library.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tilewright::test {

using Ints = std::vector<std::int64_t>;

/// Visits every index of `shape`, the last dimension fastest.
template <class Visit>
void for_each_index(const Ints& shape, const Visit& visit) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  Ints index(shape.size());
  for (; count > 0; --count) {
    visit(index);
    for (std::size_t d = shape.size(); d-- > 0;) {
      if (++index[d] < shape[d]) break;
      index[d] = 0;
    }
  }
}

inline std::optional<Ints> if_inside(const Ints& index, const Ints& shape) {
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (index[d] < 0 || index[d] >= shape[d]) return std::nullopt;
  }
  return index;
}

/// The source index that a packed index holds, or none for padding. The permutation is spelt out.
inline std::optional<Ints> source_of_packed(const Ints& packed, const Ints& shape, const Ints& positions,
                                            const Ints& tiles, const Ints& permutation) {
  Ints index(shape.size());
  for (std::size_t j = 0; j < shape.size(); ++j) index[permutation[j]] = packed[j];
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    index[positions[i]] = index[positions[i]] * tiles[i] + packed[shape.size() + i];
  }
  return if_inside(index, shape);
}

inline std::optional<Ints> source_of_padded(Ints index, const Ints& shape, const Ints& low) {
  for (std::size_t d = 0; d < shape.size(); ++d) index[d] -= low[d];
  return if_inside(index, shape);
}

}  // namespace tilewright::test
