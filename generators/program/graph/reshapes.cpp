#include "program/graph/reshapes.h"

namespace tilewright::gen {
namespace {

// Runs of dimensions, of which run i of either shape has as many elements as run i of the other.
struct MatchingRuns {
  std::vector<Dims> from;
  std::vector<Dims> to;
};

// A dimension of size 1 joins the run before it, or else the first.
std::vector<Dims> runs_starting_at(const Dims& starts, std::size_t rank) {
  std::vector<Dims> runs;
  for (const int d : identity_dims(rank)) {
    if (runs.empty() || position_of(starts, d) >= 0) runs.emplace_back();
    runs.back().push_back(d);
  }
  return runs;
}

MatchingRuns matching_runs(ScalarPool& scalars, const Shape& from, const Shape& to) {
  const Dims from_dims = long_dims(from);
  const Dims to_dims = long_dims(to);
  if (from_dims.empty() || to_dims.empty()) return {};
  const auto can_cut = [&](int i, int j) {
    const std::span a(from);
    const std::span b(to);
    return scalars.product(a.first(i)) == scalars.product(b.first(j)) ||
           scalars.product(a.subspan(i)) == scalars.product(b.subspan(j));
  };
  Dims from_starts;
  Dims to_starts;
  // With no elements, equal products say nothing of the factors.
  const bool is_empty = is_statically_empty(from) || is_statically_empty(to);
  for (std::size_t i = 1, next = 1; i < from_dims.size() && !is_empty; ++i) {
    for (std::size_t j = next; j < to_dims.size(); ++j) {
      if (!can_cut(from_dims[i], to_dims[j])) continue;
      from_starts.push_back(from_dims[i]);
      to_starts.push_back(to_dims[j]);
      next = j + 1;
      break;
    }
  }
  return {runs_starting_at(from_starts, from.size()), runs_starting_at(to_starts, to.size())};
}

}  // namespace

bool collapses(const Node& node) { return node.as<node::Reshape>() && node.rank() < node.inputs[0]->rank(); }

Dims long_dims(const Shape& shape) {
  Dims dims = identity_dims(shape.size());
  std::erase_if(dims, [&](int d) { return shape[d]->is(1); });
  return dims;
}

int reshapes_between(ScalarPool& scalars, const Shape& from, const Shape& to) {
  if (from == to) return 0;
  const std::size_t middle = matching_runs(scalars, from, to).from.size();
  return (middle < from.size() ? 1 : 0) + (middle < to.size() ? 1 : 0);
}

Tensor reshape_to(ScalarPool& scalars, const AddNode& add, Tensor source, const Shape& shape,
                  const Origin& origin) {
  if (source->shape == shape) return source;
  const MatchingRuns runs = matching_runs(scalars, source->shape, shape);
  const bool expands = runs.to.size() < shape.size();
  if (runs.from.size() < source->rank()) {
    Shape middle;
    for (const Dims& run : runs.from) middle.push_back(scalars.product(pick(source->shape, run)));
    source =
        add({node::Reshape{runs.from}, source->type, middle, {source}, expands ? Origin{origin.at} : origin});
  }
  if (expands) return add({node::Reshape{runs.to}, source->type, shape, {source}, origin});
  const Shape known = sharpest(source->shape, shape);
  return known == source->shape ? source : add({node::Cast{}, source->type, known, {source}, {origin.at}});
}

}  // namespace tilewright::gen
