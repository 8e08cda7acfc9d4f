// Every side of a tile is a power of two, so an element's number in it is a string of bits, and a transpose
// only permutes those bits. Some of them pick a position in a vector, and the rest pick the vector. One
// two-input shuffle of every vector can trade one bit of the first kind for one of the second.
#include "scheduling/move_shuffles.h"

#include <algorithm>
#include <bit>
#include <map>
#include <stdexcept>

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;
using detail::TransposeTile;

constexpr const char* kTileLoop = "in_tile";

/// Every target shuffles cheaply within this many bytes.
constexpr int kLaneBytes = 16;

/// Bits of an element's number, each as a mask. In a vector's layout, the first is the one that changes
/// from each position to the next.
using Bits = std::vector<int>;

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

/// What `position` in a vector adds to the number of its first element.
int element_at(const Bits& layout, int position) {
  int element = 0;
  for (std::size_t b = 0; b < layout.size(); ++b) element |= (position >> b & 1) * layout[b];
  return element;
}

int position_of(const Bits& layout, int element) {
  int position = 0;
  for (std::size_t b = 0; b < layout.size(); ++b) position |= (element & layout[b]) != 0 ? 1 << b : 0;
  return position;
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

/// The statements that move one tile.
class Network {
 public:
  /// `store` copies the element numbered `loop`, of `elements`.
  Network(const Store* store, std::string loop, int elements)
      : store_(store), load_(store->value.as<Load>()), loop_(std::move(loop)), elements_(elements) {}

  /// Loads stretches of `stretch` elements.
  void load(const Bits& layout, int stretch) {
    layout_ = layout;
    for (const int first : firsts(layout)) {
      std::vector<Expr> parts;
      for (int p = 0; p < lanes(); p += stretch) {
        parts.push_back(Load::make(load_->type.with_lanes(stretch), load_->name,
                                   ramp(load_->index, first | element_at(layout, p), stretch), load_->image,
                                   load_->param, const_true(stretch), ModulusRemainder()));
      }
      vectors_[first] = bind(Shuffle::make_concat(parts));
    }
  }

  /// `layout` may hold one bit that the present one lacks.
  void shuffle(const Bits& layout) {
    if (layout == layout_) return;
    const int in_vector = element_at(layout_, lanes() - 1);
    const int incoming = element_at(layout, lanes() - 1) & ~in_vector;
    std::map<int, Expr> shuffled;
    for (const int first : firsts(layout)) {
      std::vector<Expr> inputs = {vectors_.at(first & ~in_vector)};
      if (incoming != 0) inputs.push_back(vectors_.at((first & ~in_vector) | incoming));
      std::vector<int> indices;
      for (int p = 0; p < lanes(); ++p) {
        const int element = first | element_at(layout, p);
        indices.push_back(position_of(layout_, element) + ((element & incoming) != 0 ? lanes() : 0));
      }
      shuffled[first] = bind(Shuffle::make(inputs, indices));
    }
    vectors_ = shuffled;
    layout_ = layout;
  }

  /// Stores stretches of `stretch` elements, in the order of their addresses.
  Stmt store(int stretch) const {
    std::map<int, Expr> parts;
    for (const auto& [first, vector] : vectors_) {
      for (int p = 0; p < lanes(); p += stretch) {
        parts[first | element_at(layout_, p)] = Shuffle::make_slice(vector, p, 1, stretch);
      }
    }
    std::vector<Stmt> stores;
    stores.reserve(parts.size());
    for (const auto& [first, part] : parts) {
      stores.push_back(Store::make(store_->name, part, ramp(store_->index, first, stretch), store_->param,
                                   const_true(stretch), ModulusRemainder()));
    }
    Stmt body = Block::make(stores);
    for (auto let = lets_.rbegin(); let != lets_.rend(); ++let)
      body = LetStmt::make(let->first, let->second, body);
    return from_origin(load_->name, load_->index, from_origin(store_->name, store_->index, body));
  }

 private:
  int lanes() const { return 1 << layout_.size(); }

  /// The number of each vector's first element.
  std::vector<int> firsts(const Bits& layout) const {
    std::vector<int> found;
    for (int element = 0; element < elements_; ++element) {
      if (position_of(layout, element) == 0) found.push_back(element);
    }
    return found;
  }

  /// Relative to the tile's first element.
  Expr ramp(const Expr& index, int element, int count) const {
    return Ramp::make(simplify(substitute(loop_, element, index) - substitute(loop_, 0, index)), 1, count);
  }

  /// Points `buffer` at the tile's first element. Otherwise LLVM steps a pointer for each row in every loop.
  Stmt from_origin(const std::string& buffer, const Expr& index, const Stmt& body) const {
    const Expr bytes = cast<std::int64_t>(simplify(substitute(loop_, 0, index))) * load_->type.bytes();
    const Expr address =
        reinterpret<std::uint64_t>(Variable::make(Handle(), buffer)) + cast<std::uint64_t>(bytes);
    return LetStmt::make(buffer, reinterpret(Handle(), address), body);
  }

  Expr bind(const Expr& value) {
    lets_.emplace_back(unique_name('v'), value);
    return Variable::make(value.type(), lets_.back().first);
  }

  const Store* store_;
  const Load* load_;
  std::string loop_;
  int elements_;
  Bits layout_;
  std::map<int, Expr> vectors_;  // by the number of their first element
  std::vector<std::pair<std::string, Expr>> lets_;
};

class ShuffleTile : public IRMutator {
 public:
  ShuffleTile(const TransposeTile& tile, int vector_bytes) : tile_(tile), vector_bytes_(vector_bytes) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    if (!ends_with(loop->name, kTileLoop)) return IRMutator::visit(loop);
    Stmt body = loop->body;
    while (const LetStmt* let = body.as<LetStmt>()) body = substitute(let->name, let->value, let->body);
    body = substitute_in_all_lets(body);
    const Store* store = body.as<Store>();
    if (store == nullptr || store->value.as<Load>() == nullptr) {
      throw std::runtime_error("only a plain copy can be transposed in registers");
    }

    const Bits cell = bits_of(0, tile_.cell);
    const Bits rows = bits_of(tile_.cell, tile_.rows);
    const Bits columns = bits_of(tile_.cell + tile_.rows, tile_.columns);
    const Bits read = join(join(cell, columns), take(rows, tile_.adjacent_rows));
    const Bits written = join(join(cell, rows), take(columns, tile_.adjacent_columns));
    const int elements = 1 << (tile_.cell + tile_.rows + tile_.columns);
    const int element_bytes = store->value.type().bytes();
    const int lanes = std::min(std::max(vector_bytes_ / element_bytes, 2), elements);
    const auto log2 = [](int value) { return std::countr_zero(static_cast<unsigned>(value)); };
    const Route route(read, written, cell.size(), log2(std::min(kLaneBytes / element_bytes, lanes)),
                      log2(lanes));

    Network network(store, loop->name, elements);
    network.load(route.layouts().front(), std::min(1 << read.size(), lanes));
    for (const Bits& layout : route.layouts()) network.shuffle(layout);
    return network.store(std::min(1 << written.size(), lanes));
  }

  TransposeTile tile_;
  int vector_bytes_;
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

Stmt shuffle_tile(const Stmt& body, const TransposeTile& tile, int vector_bytes) {
  return ShuffleTile(tile, vector_bytes).mutate(body);
}

}  // namespace tilewright::gen
