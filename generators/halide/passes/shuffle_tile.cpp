#include <map>

#include "halide/ir.h"
#include "halide/passes.h"

namespace tilewright::gen {
namespace {

using namespace Halide;
using namespace Halide::Internal;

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

/// The statements that move one tile.
class TileMoves {
 public:
  /// `store` copies the element numbered `loop`, of `elements`.
  TileMoves(const Store* store, std::string loop, int elements)
      : store_(store), load_(store->value.as<Load>()), loop_(std::move(loop)), elements_(elements) {}

  /// Loads stretches of `stretch` elements.
  void load(const Bits& layout, int stretch) {
    layout_ = layout;
    for (const int first : firsts(layout)) {
      std::vector<Expr> parts;
      for (int p = 0; p < lanes(); p += stretch) {
        parts.push_back(ir::load(load_->type.with_lanes(stretch), {load_->name, load_->param},
                                 ramp(load_->index, first | element_at(layout, p), stretch)));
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
      stores.push_back(ir::store({store_->name, store_->param}, ramp(store_->index, first, stretch), part));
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

class ShuffleTile : public ir::Pass {
 public:
  ShuffleTile(const std::string& loop, ShuffleNetwork network)
      : Pass("shuffle_tile", "loop over " + loop), loop_(loop), network_(std::move(network)) {}

 private:
  using Pass::visit;

  Stmt visit(const For* loop) override {
    if (!ir::is_loop_over(loop, loop_)) return Pass::visit(loop);
    Stmt body = loop->body;
    while (const LetStmt* let = body.as<LetStmt>()) body = substitute(let->name, let->value, let->body);
    body = substitute_in_all_lets(body);
    const Store* store = body.as<Store>();
    if (store == nullptr || store->value.as<Load>() == nullptr) fail("a loop that is not a plain copy");
    matched();

    TileMoves moves(store, loop->name, network_.elements);
    moves.load(network_.layouts.front(), network_.load_stretch);
    for (const Bits& layout : network_.layouts) moves.shuffle(layout);
    return moves.store(network_.store_stretch);
  }

  std::string loop_;
  ShuffleNetwork network_;
};

}  // namespace

void shuffle_tile(LoweredKernel& kernel, const std::string& loop, const ShuffleNetwork& network) {
  ShuffleTile(loop, network).run(kernel);
}

}  // namespace tilewright::gen
