// The sizes of kernel that are worth compiling for some shapes.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace tilewright::tuning {

/// Of a result, in rows and in vectors of a row.
using RowsAndVectors = std::pair<std::int64_t, std::int64_t>;

/// Register tiles as rows and vectors, which leave room for the operands, with the quickest to cover the
/// results first.
std::vector<std::pair<int, int>> register_tiles(int registers, std::span<const RowsAndVectors> results);

/// From `sizes`, with no repeats, and ending in `least`.
std::vector<std::int64_t> descending(std::vector<std::int64_t> sizes, std::int64_t least);

/// The walker may cut the last rows into any heights.
std::vector<std::int64_t> every_height(std::int64_t rows);

/// The widths of kernel from `width` down that cover the last columns of one n in few calls. `unit` is the
/// narrowest: a vector if the kernels have masks, and otherwise 1.
std::vector<std::int64_t> widths_for_edge(std::int64_t n, std::int64_t width, std::int64_t lanes,
                                          std::int64_t unit);
/// The same for every n.
std::vector<std::int64_t> widths_for_any_edge(std::int64_t width, std::int64_t unit);

}  // namespace tilewright::tuning
