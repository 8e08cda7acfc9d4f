// Orders the dimensions of a move.
#pragma once

#include <utility>

namespace tilewright::detail {

/// An insertion sort: the lists are short and mostly in order, and std::stable_sort would allocate.
template <class T, class Key>
void sort_by(T* items, int count, const Key& key) {
  for (int i = 1; i < count; ++i) {
    for (int j = i; j > 0 && key(items[j]) < key(items[j - 1]); --j) std::swap(items[j], items[j - 1]);
  }
}

}  // namespace tilewright::detail
