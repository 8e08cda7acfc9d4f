#include "halide/passes/tile_vectors.h"

namespace tilewright::gen::ir {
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

}  // namespace

TileVectors::TileVectors(const ShuffleNetwork& network, const std::function<Expr(int, int)>& load)
    : elements_(network.elements), layout_(network.layouts.front()) {
  for (const int first : firsts(layout_)) {
    std::vector<Expr> parts;
    for (int p = 0; p < lanes(); p += network.load_stretch)
      parts.push_back(load(first | element_at(layout_, p), network.load_stretch));
    vectors_[first] = bind(Shuffle::make_concat(parts));
  }
  for (const Bits& layout : network.layouts) shuffle(layout);
  for (const auto& [first, vector] : vectors_) {
    for (int p = 0; p < lanes(); p += network.store_stretch)
      stretches_[first | element_at(layout_, p)] = Shuffle::make_slice(vector, p, 1, network.store_stretch);
  }
}

Stmt TileVectors::before(Stmt body) const {
  for (auto let = lets_.rbegin(); let != lets_.rend(); ++let)
    body = LetStmt::make(let->first, let->second, body);
  return body;
}

/// The number of each vector's first element.
std::vector<int> TileVectors::firsts(const Bits& layout) const {
  std::vector<int> found;
  for (int element = 0; element < elements_; ++element) {
    if (position_of(layout, element) == 0) found.push_back(element);
  }
  return found;
}

/// `layout` may hold one bit that the present one lacks.
void TileVectors::shuffle(const Bits& layout) {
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

Expr TileVectors::bind(const Expr& value) {
  lets_.emplace_back(unique_name('v'), value);
  return Variable::make(value.type(), lets_.back().first);
}

}  // namespace tilewright::gen::ir
