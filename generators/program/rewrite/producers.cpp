#include "program/rewrite/producers.h"

#include <algorithm>
#include <optional>

#include "program/graph/patterns.h"

namespace tilewright::gen {
namespace {

constexpr int kMostNodesVisited = 24;

class Tracer {
 public:
  Tracer(Rewriter& rewriter, const std::function<bool(const Node&)>& enters)
      : rewriter_(rewriter), scalars_(rewriter.scalars()), enters_(enters) {}

  Scalar element(const Indexed& operand) {
    if (const Scalar value = fill_value(scalars_, operand.tensor)) return value;
    const std::optional<Node> map = as_map(operand.tensor);
    if (!map) {
      inputs.push_back(operand);
      return scalars_.input(inputs.size() - 1, operand.tensor->type);
    }
    const node::Map& op = *map->as<node::Map>();
    std::vector<Scalar> elements;
    for (const int i : identity_dims(map->inputs.size()))
      elements.push_back(element({map->inputs[i], pick(operand.map, op.maps[i])}));
    return scalars_.substitute(op.body, elements);
  }

  std::vector<Indexed> inputs;

 private:
  // A map with the same elements as `tensor`, if there is one to enter. Its own shape is not kept up to date.
  std::optional<Node> as_map(Tensor tensor) {
    if (++visited_ > kMostNodesVisited) return std::nullopt;
    if (const auto* map = tensor->as<node::Map>())
      return enters_(*tensor) && !map->body->uses_index ? std::optional(*tensor) : std::nullopt;
    const bool is_reshape = tensor->as<node::Reshape>() != nullptr;
    if (!is_reshape && !tensor->as<node::Cast>() && !is_whole_slice(*tensor)) return std::nullopt;
    std::optional<Node> source = as_map(tensor->inputs[0]);
    if (!source || tensor->as<node::Cast>()) return source;
    return is_reshape ? regrouped(*source, *tensor) : sliced(*source, *tensor);
  }

  // The dimensions that the slice drops have size 1, so each input drops them too.
  Node sliced(Node map, const Node& slice) {
    const Dims& kept = slice.as<node::Slice>()->kept;
    for (const int i : identity_dims(map.inputs.size())) {
      IndexingMap& indexing = std::get<node::Map>(map.op).maps[i];
      Tensor& input = map.inputs[i];
      node::Window window = {Shape(input->rank(), scalars_.size(0)), input->shape,
                             Shape(input->rank(), scalars_.size(1)), identity_dims(input->rank())};
      std::erase_if(window.kept, [&](int d) { return position_of(kept, indexing[d]) < 0; });
      if (window.kept.size() != input->rank()) {
        input = rewriter_.add(
            {node::Slice{window}, input->type, pick(input->shape, window.kept), {input}, {slice.origin.at}});
      }
      indexing = pick(indexing, window.kept);
      for (int& dim : indexing) dim = position_of(kept, dim);
    }
    return map;
  }

  std::optional<Node> regrouped(Node map, const Node& reshape) {
    const std::vector<Dims>& groups = reshape.as<node::Reshape>()->groups;
    const bool expands = reshape.rank() > reshape.inputs[0]->rank();
    for (const int i : identity_dims(map.inputs.size())) {
      IndexingMap& indexing = std::get<node::Map>(map.op).maps[i];
      if (!(expands ? expand(indexing, groups, reshape) : collapse(map.inputs[i], indexing, groups, reshape)))
        return std::nullopt;
    }
    return map;
  }

  // Only new dimensions of size 1, which no input needs to have.
  static bool expand(IndexingMap& indexing, const std::vector<Dims>& groups, const Node& reshape) {
    for (int& dim : indexing) {
      Dims group = groups[dim];
      std::erase_if(group, [&](int d) { return reshape.shape[d]->is(1); });
      if (group.size() > 1) return false;
      dim = group.empty() ? groups[dim][0] : group[0];
    }
    return true;
  }

  // The input must have each group whole and in order, or not at all.
  bool collapse(Tensor& input, IndexingMap& indexing, const std::vector<Dims>& groups, const Node& reshape) {
    IndexingMap outer;
    std::vector<Dims> own_groups;
    Shape shape;
    for (std::size_t d = 0; d < indexing.size();) {
      const auto group = std::ranges::find(groups, indexing[d], [](const Dims& each) { return each[0]; });
      if (group == groups.end() || group->size() > indexing.size() - d) return false;
      Dims& own = own_groups.emplace_back();
      while (own.size() < group->size()) own.push_back(static_cast<int>(d++));
      if (pick(indexing, own) != *group) return false;
      outer.push_back(static_cast<int>(group - groups.begin()));
      shape.push_back(scalars_.product(pick(input->shape, own)));
    }
    if (outer.size() != indexing.size())
      input = rewriter_.add({node::Reshape{own_groups}, input->type, shape, {input}, {reshape.origin.at}});
    indexing = outer;
    return true;
  }

  Rewriter& rewriter_;
  ScalarPool& scalars_;
  const std::function<bool(const Node&)>& enters_;
  int visited_ = 0;
};

}  // namespace

Expression expression_of(Rewriter& rewriter, const Indexed& operand,
                         const std::function<bool(const Node&)>& enters) {
  Tracer tracer(rewriter, enters);
  const Scalar body = tracer.element(operand);
  return {tracer.inputs, body};
}

}  // namespace tilewright::gen
