// Every side of a tile is a power of two, so an element's number in it is a string of bits, and a transpose
// only permutes those bits. Some of them pick a position in a vector, and the rest pick the vector. One
// two-input shuffle of every vector can trade one bit of the first kind for one of the second.
#include "scheduling/move_shuffles.h"

#include <algorithm>
#include <bit>

#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using detail::TransposeTile;
using Halide::Func;
using Halide::Var;

constexpr const char* kTileLoop = "in_tile";

bool has(const Bits& bits, int bit) { return std::ranges::find(bits, bit) != bits.end(); }

Bits bits_of(int first, int count) {
  Bits bits;
  for (int bit = first; bit < first + count; ++bit) bits.push_back(1 << bit);
  return bits;
}

Bits join(Bits front, const Bits& back) {
  for (const int bit : back) {
    if (!has(front, bit)) front.push_back(bit);
  }
  return front;
}

Bits take(Bits bits, std::size_t count) {
  bits.resize(std::min(count, bits.size()));
  return bits;
}

/// The layouts that the vectors of a tile pass through, from the one that is loaded to the one that is
/// stored.
class Route {
 public:
  /// `read` and `written` are the bits that are contiguous in memory on each side.
  Route(const Bits& read, const Bits& written, std::size_t cell_bits, std::size_t lane_bits,
        std::size_t vector_bits)
      : all_(join(written, read)), goal_(take(written, vector_bits)), lane_goal_(take(goal_, lane_bits)) {
    // A row that is shorter than a vector is joined with others as it is loaded, which costs little.
    Bits first = take(read, vector_bits);
    while (first.size() < vector_bits) first.push_back(best_absent(first, first.size()));
    layouts_.push_back(first);
    clear_upper_lanes(lane_bits);
    zip(cell_bits, lane_bits);
    for (std::size_t p = 0; p < goal_.size(); ++p) bring_in(p);
    const Bits last = join(goal_, now());
    if (layouts_.size() > 1) layouts_.pop_back();
    layouts_.push_back(last);
  }

  const std::vector<Bits>& layouts() const { return layouts_; }

 private:
  const Bits& now() const { return layouts_.back(); }

  /// The bit that is most use at `position`, of those that `layout` lacks.
  int best_absent(const Bits& layout, std::size_t position) const {
    if (position < goal_.size() && !has(layout, goal_[position])) return goal_[position];
    const Bits preferred =
        join(Bits(goal_.rbegin(), goal_.rend() - std::ssize(lane_goal_)), Bits(all_.rbegin(), all_.rend()));
    return *std::ranges::find_if(preferred, [&](int bit) { return !has(layout, bit); });
  }

  /// A zip can take a bit only from another vector, so those that it needs must leave the upper lanes.
  void clear_upper_lanes(std::size_t lane_bits) {
    if (now().size() == all_.size()) return;
    for (std::size_t p = lane_bits; p < now().size(); ++p) {
      Bits next = now();
      next[p] = best_absent(now(), p);
      if (has(lane_goal_, now()[p]) && !has(lane_goal_, next[p])) layouts_.push_back(next);
    }
  }

  /// Interleaves cells within lanes. Each zip puts a bit just above the cell's, and pushes out the lane's
  /// last.
  void zip(std::size_t cell_bits, std::size_t lane_bits) {
    std::size_t count = lane_goal_.size();
    while (count > cell_bits && has(now(), lane_goal_[count - 1])) --count;
    // Taking every other cell is one step for bring_in, but several zips.
    const auto absent = std::ranges::count_if(lane_goal_, [&](int bit) { return !has(now(), bit); });
    if (absent == 1 && count > cell_bits + 1) return;
    for (; count > cell_bits && !has(now(), lane_goal_[count - 1]); --count) {
      Bits next = now();
      next.erase(next.begin() + static_cast<int>(lane_bits) - 1);
      next.insert(next.begin() + static_cast<int>(cell_bits), lane_goal_[count - 1]);
      layouts_.push_back(next);
    }
  }

  /// Trades a bit that is not wanted for the one that belongs at `position`.
  void bring_in(std::size_t position) {
    if (has(now(), goal_[position])) return;
    Bits next = now();
    const auto unwanted = [&](int bit) { return !has(goal_, bit); };
    if (unwanted(next[position])) {
      next[position] = goal_[position];
    } else {
      next.erase(std::ranges::find_if(next, unwanted));
      next.insert(next.begin() + static_cast<int>(position), goal_[position]);
    }
    layouts_.push_back(next);
  }

  Bits all_;
  Bits goal_;       // how a stored vector must begin
  Bits lane_goal_;  // the part of that within one lane
  std::vector<Bits> layouts_;
};

}  // namespace

void mark_tile(Func copy, const std::vector<Var>& dims) {
  Var fused = dims.front();
  for (std::size_t d = 1; d < dims.size(); ++d) {
    const Var wider = d + 1 == dims.size() ? Var(kTileLoop) : Var();
    copy.fuse(fused, dims[d], wider);
    fused = wider;
  }
}

ShuffleNetwork transposing_network(const TransposeTile& tile, int element_bytes, int vector_bytes) {
  const Bits cell = bits_of(0, tile.cell);
  const Bits rows = bits_of(tile.cell, tile.rows);
  const Bits columns = bits_of(tile.cell + tile.rows, tile.columns);
  const Bits read = join(join(cell, columns), take(rows, tile.adjacent_rows));
  const Bits written = join(join(cell, rows), take(columns, tile.adjacent_columns));
  const int elements = 1 << (tile.cell + tile.rows + tile.columns);
  const int lanes = std::min(std::max(vector_bytes / element_bytes, 2), elements);
  const auto log2 = [](int value) { return std::countr_zero(static_cast<unsigned>(value)); };
  const Route route(read, written, cell.size(), log2(std::min(kLaneBytes / element_bytes, lanes)),
                    log2(lanes));
  return {.elements = elements,
          .layouts = route.layouts(),
          .load_stretch = std::min(1 << read.size(), lanes),
          .store_stretch = std::min(1 << written.size(), lanes)};
}

void transpose_in_registers(LoweredKernel& kernel, const TransposeTile& tile, int element_bytes,
                            int vector_bytes) {
  // A rule's tile is at least 2x2, so the loop is always there.
  shuffle_tile(kernel, kTileLoop, transposing_network(tile, element_bytes, vector_bytes));
}

void transpose_in_registers(LoweredKernel& kernel, const detail::OddTile& tile, int element_bytes,
                            int vector_bytes) {
  shuffle_tile(kernel, kTileLoop, transposing_layers(tile, element_bytes, vector_bytes));
}

}  // namespace tilewright::gen
