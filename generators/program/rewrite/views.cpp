// Rewrite 17, which moves transposes and reshapes down past the operations that do not care about them, as
// rewrite 10 moves unpacks. A layer's result then keeps its layout until the next layer takes it, and a map
// ends up beside the product that it can be fused with. The other rules here cancel the views that meet on
// the way.
#include <algorithm>

#include "program/graph/patterns.h"
#include "program/graph/reshapes.h"
#include "program/rewrite/rewrites.h"

namespace tilewright::gen {
namespace {

Tensor in_order(Rewriter& rewriter, Tensor source, const Dims& order, const Origin& origin) {
  return rewriter.add(make_transpose(rewriter.scalars(), source, order, {origin.at}));
}

// Whether a step makes its elements, and so has chosen their layout.
bool is_computed(Tensor tensor) {
  while (tensor->as<node::Reshape>()) tensor = tensor->inputs[0];
  if (tensor->as<node::Map>()) return !tensor->inputs.empty() && !is_plain_copy(*tensor);
  return tensor->as<node::Contraction>() || tensor->as<node::Reduce>() || tensor->as<node::Concat>() ||
         tensor->as<node::Pad>() || tensor->as<node::Slice>();
}

Tensor merge_reshapes(Rewriter& rewriter, const Node& node) {
  Tensor source = node.inputs[0];
  int length = 1;
  for (; source->as<node::Reshape>() && length < 4; ++length) source = source->inputs[0];
  if (length == 1 || reshapes_between(rewriter.scalars(), source->shape, node.shape) >= length)
    return nullptr;
  return in_shape(rewriter, source, node.shape, node.origin);
}

// reshape(transpose(x)) as transpose(reshape(x)). The dimensions that it merges must be adjacent in x.
Tensor reshape_before_transpose(Rewriter& rewriter, const Node& node) {
  const std::optional<Dims> order = transpose_permutation(*node.inputs[0]);
  const std::vector<Dims>& groups = node.as<node::Reshape>()->groups;
  if (!order || groups.empty()) return nullptr;
  const Tensor source = node.inputs[0]->inputs[0];
  Dims wanted;  // the result's dimensions, in the source's order
  if (collapses(node)) {
    std::vector<Dims> in_source;
    for (const Dims& group : groups) {
      Dims& dims = in_source.emplace_back(pick(*order, group));
      std::erase_if(dims, [&](int d) { return source->shape[d]->is(1); });
    }
    wanted = identity_dims(groups.size());
    std::ranges::stable_sort(
        wanted, {}, [&](int g) { return in_source[g].empty() ? (*order)[groups[g][0]] : in_source[g][0]; });
    Dims listed;
    for (const int g : wanted) listed.insert(listed.end(), in_source[g].begin(), in_source[g].end());
    if (!std::ranges::is_sorted(listed)) return nullptr;
  } else {
    for (const int d : inverse(*order)) wanted.insert(wanted.end(), groups[d].begin(), groups[d].end());
  }
  return in_order(rewriter, in_shape(rewriter, source, pick(node.shape, wanted), node.origin),
                  inverse(wanted), node.origin);
}

// transpose(collapse(transpose(x))) as collapse(transpose(x)). That collapse needs a copy, unless it meets an
// expansion, as it does where an exporter merges the batch with the heads only to transpose the keys.
Tensor transpose_before_collapse(Rewriter& rewriter, const Node& node, const Dims& order) {
  const Node& reshape = *node.inputs[0];
  if (!reshape.as<node::Reshape>() || !collapses(reshape) || reshape.rank() == 0 ||
      !transpose_permutation(*reshape.inputs[0]))
    return nullptr;
  Dims finer;
  for (const Dims& group : pick(reshape.as<node::Reshape>()->groups, order))
    finer.insert(finer.end(), group.begin(), group.end());
  return in_shape(rewriter, in_order(rewriter, reshape.inputs[0], finer, node.origin), node.shape,
                  node.origin);
}

// A pad, a concatenation or a slice of a transposed tensor.
Tensor move_before_transpose(Rewriter& rewriter, const Node& node) {
  const auto transposed = std::ranges::find_if(node.inputs, [](Tensor input) {
    return transpose_permutation(*input) && is_computed(input->inputs[0]);
  });
  if (transposed == node.inputs.end()) return nullptr;
  const Dims order = *transpose_permutation(**transposed);
  const Dims back = inverse(order);
  // Rows that are whole are copied as fast in one order as in the other.
  if (order.empty() || order.back() + 1 == std::ssize(order)) return nullptr;
  const auto is_other_order = [&](Tensor input) {
    return transpose_permutation(*input).value_or(order) != order;
  };
  const auto is_plain = [](Tensor input) { return !transpose_permutation(*input) && is_computed(input); };
  if (std::ranges::any_of(node.inputs, is_other_order) || std::ranges::any_of(node.inputs, is_plain))
    return nullptr;
  Node moved = node;
  if (auto* pad = std::get_if<node::Pad>(&moved.op)) {
    if (pad->value->varies()) return nullptr;
    pad->low = pick(pad->low, back);
    pad->high = pick(pad->high, back);
  } else if (auto* slice = std::get_if<node::Slice>(&moved.op)) {
    if (slice->kept.size() != order.size()) return nullptr;
    *slice = {
        {pick(slice->offsets, back), pick(slice->sizes, back), pick(slice->strides, back), slice->kept}};
  } else {
    std::get<node::Concat>(moved.op).axis = order[node.as<node::Concat>()->axis];
  }
  moved.shape = pick(node.shape, back);
  for (Tensor& input : moved.inputs) input = in_order(rewriter, input, back, node.origin);
  return in_order(rewriter, rewriter.add(std::move(moved)), order, node.origin);
}

// The input whose layout a map follows: a computed one that has all of its dimensions, and best a product.
std::optional<std::size_t> leading_input(const Node& map) {
  std::optional<std::size_t> found;
  for (std::size_t i = 0; i < map.inputs.size(); ++i) {
    if (!is_computed(map.inputs[i]) || !is_permutation(map.as<node::Map>()->maps[i], map.rank())) continue;
    Tensor source = map.inputs[i];
    while (source->as<node::Reshape>()) source = source->inputs[0];
    if (source->as<node::Contraction>()) return i;
    if (!found) found = i;
  }
  return found;
}

Tensor map_before_transpose(Rewriter& rewriter, const Node& node, const Dims& order) {
  ScalarPool& scalars = rewriter.scalars();
  const Dims places = inverse(order);
  node::Map op = {{}, nullptr};
  std::vector<Scalar> indices;
  for (const int place : places) indices.push_back(scalars.index(place));
  for (const IndexingMap& map : node.as<node::Map>()->maps) op.maps.push_back(pick(places, map));
  op.body = scalars.substitute(node.as<node::Map>()->body, {}, indices);
  return in_order(rewriter, rewriter.add({op, node.type, pick(node.shape, order), node.inputs, node.origin}),
                  places, node.origin);
}

// The dimensions before `reshape` that an input has, given those that it has after. There are none if the
// reshape cuts a dimension in parts, and the input has only some of those.
std::optional<IndexingMap> map_before(const Node& reshape, const IndexingMap& map) {
  const std::vector<Dims>& groups = reshape.as<node::Reshape>()->groups;
  const auto is_unit = [&](int d) { return reshape.shape[d]->is(1); };
  IndexingMap before;
  if (collapses(reshape)) {
    for (const int d : map) before.insert(before.end(), groups[d].begin(), groups[d].end());
    return before;
  }
  Dims rest = map;
  std::erase_if(rest, is_unit);
  for (auto next = rest.begin(); next != rest.end();) {
    const auto group =
        std::ranges::find_if(groups, [&](const Dims& each) { return position_of(each, *next) >= 0; });
    if (group == groups.end()) return std::nullopt;  // the source has rank 0
    for (const int d : *group) {
      if (is_unit(d)) continue;
      if (next == rest.end() || *next != d) return std::nullopt;
      ++next;
    }
    before.push_back(static_cast<int>(group - groups.begin()));
  }
  return before;
}

Tensor map_before_reshape(Rewriter& rewriter, const Node& node, std::size_t leader) {
  const Node& reshape = *node.inputs[leader];
  const node::Map& op = *node.as<node::Map>();
  if (!reshape.as<node::Reshape>() || op.body->uses_index || !rewriter.has_one_use(&reshape)) return nullptr;
  Node moved = {node::Map{{}, op.body}, node.type, reshape.inputs[0]->shape, node.inputs, node.origin};
  std::vector<IndexingMap>& maps = std::get<node::Map>(moved.op).maps;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const std::optional<IndexingMap> before =
        i == leader ? identity_dims(moved.rank()) : map_before(reshape, op.maps[i]);
    if (!before) return nullptr;
    maps.push_back(*before);
  }
  for (std::size_t i = 0; i < node.inputs.size(); ++i)
    moved.inputs[i] = i == leader
                          ? reshape.inputs[0]
                          : in_shape(rewriter, node.inputs[i], pick(moved.shape, maps[i]), node.origin);
  return in_shape(rewriter, rewriter.add(std::move(moved)), node.shape, node.origin);
}

// A conversion of a convolution's windows is done to the image, where each element comes once.
Tensor map_before_windows(Rewriter& rewriter, const Node& node) {
  const node::Map& op = *node.as<node::Map>();
  if (node.inputs.empty() || !node.inputs[0]->as<node::Windows>() ||
      op.maps[0] != identity_dims(node.rank()) || op.body->uses_index || may_fail(op.body) ||
      !std::ranges::all_of(std::span(op.maps).subspan(1), &Dims::empty))
    return nullptr;
  Node image = node;
  Node windows = *node.inputs[0];
  image.inputs[0] = windows.inputs[0];
  image.shape = windows.inputs[0]->shape;
  image.op = node::Map{op.maps, op.body};
  std::get<node::Map>(image.op).maps[0] = identity_dims(image.rank());
  windows.type = node.type;
  windows.inputs = {rewriter.add(std::move(image))};
  return rewriter.add(std::move(windows));
}

}  // namespace

Tensor in_shape(Rewriter& rewriter, Tensor source, const Shape& shape, const Origin& origin) {
  return reshape_to(rewriter.scalars(), [&](Node node) { return rewriter.add(std::move(node)); }, source,
                    shape, {origin.at});
}

Tensor simplify_views(Rewriter& rewriter, const Node& node) {
  if (is_whole_slice(node)) return in_shape(rewriter, node.inputs[0], node.shape, node.origin);
  const auto is_one = [](Scalar stride) { return stride->is(1); };
  if (const auto* insert = node.as<node::Insert>();
      insert && insert->sizes == node.shape && std::ranges::all_of(insert->strides, is_one))
    return in_shape(rewriter, node.inputs[0], node.shape, node.origin);
  if (node.as<node::Reshape>()) {
    const Tensor merged = merge_reshapes(rewriter, node);
    return merged ? merged : reshape_before_transpose(rewriter, node);
  }
  const std::optional<Dims> order = transpose_permutation(node);
  if (!order) return nullptr;
  return std::ranges::is_sorted(*order) ? node.inputs[0] : transpose_before_collapse(rewriter, node, *order);
}

Tensor move_layout_through_layer(Rewriter& rewriter, const Node& node) {
  if (node.as<node::Pad>() || node.as<node::Concat>() || node.as<node::Slice>())
    return move_before_transpose(rewriter, node);
  if (!node.as<node::Map>() || is_plain_copy(node)) return nullptr;
  const std::optional<std::size_t> leader = leading_input(node);
  if (!leader) return map_before_windows(rewriter, node);
  const IndexingMap& order = node.as<node::Map>()->maps[*leader];
  return std::ranges::is_sorted(order) ? map_before_reshape(rewriter, node, *leader)
                                       : map_before_transpose(rewriter, node, order);
}

}  // namespace tilewright::gen
