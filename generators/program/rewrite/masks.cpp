// A mask is a table that a little logic makes from smaller tensors, as attention's is made from the positions
// of the tokens. Its readers compute it, since storing it would take memory that grows with the square of
// their number.
#include <algorithm>

#include "program/graph/patterns.h"
#include "program/graph/reshapes.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {

bool is_mask(const Node& node) {
  using enum ScalarOp;
  constexpr ScalarOp kLogic[] = {input, index, select, cmpi, andi, ori, xori, addi, subi, absi, index_cast};
  constexpr std::size_t kMostParts = 16;
  const std::size_t rank = long_dims(node.shape).size();
  const std::vector<Scalar> parts = varying_parts(node.as<node::Map>()->body);
  return rank > 1 && parts.size() <= kMostParts &&
         std::ranges::all_of(parts, [&](Scalar part) { return std::ranges::count(kLogic, part->op) > 0; }) &&
         std::ranges::all_of(node.inputs,
                             [&](Tensor source) { return long_dims(source->shape).size() < rank; });
}

// A mask that is given or loses dimensions of 1 is made in that shape, so that its readers can merge it.
Tensor reshape_mask(Rewriter& rewriter, const Node& node) {
  const Tensor mask = node.as<node::Reshape>() || is_whole_slice(node) ? node.inputs[0] : nullptr;
  if (!mask || !mask->as<node::Map>() || !is_mask(*mask)) return nullptr;
  const Dims before = long_dims(mask->shape);
  const Dims after = long_dims(node.shape);
  if (pick(mask->shape, before) != pick(node.shape, after)) return nullptr;
  ScalarPool& s = rewriter.scalars();
  std::vector<Scalar> indices(mask->rank(), s.size(0));
  for (const int d : identity_dims(before.size())) indices[before[d]] = s.index(after[d]);
  node::Map map = *mask->as<node::Map>();
  map.body = s.substitute(map.body, {}, indices);

  std::vector<Tensor> inputs;
  for (const int i : identity_dims(mask->inputs.size())) {
    const Tensor source = mask->inputs[i];
    const Dims kept = long_dims(source->shape);
    inputs.push_back(in_shape(rewriter, source, pick(source->shape, kept), node.origin));
    map.maps[i] = pick(map.maps[i], kept);
    for (int& dim : map.maps[i]) {
      if (position_of(before, dim) < 0) return nullptr;
      dim = after[position_of(before, dim)];
    }
  }
  return rewriter.add(make_map(s, inputs, {map.maps, map.body}, node.shape, mask->origin));
}

}  // namespace tilewright::gen
