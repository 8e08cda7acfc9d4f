#include "program/graph/patterns.h"

#include <algorithm>
#include <cstring>

namespace tilewright::gen {

std::vector<bool> inputs_used_by(Scalar body, std::size_t count) {
  std::vector<bool> used(count);
  for (const Scalar scalar : post_order({&body, 1}, [](Scalar s) { return !s->uses_input; })) {
    if (scalar->op == ScalarOp::input) used[scalar->value] = true;
  }
  return used;
}

Node make_map(ScalarPool& scalars, const std::vector<Tensor>& inputs, node::Map map, Shape shape,
              Origin origin) {
  const std::vector<bool> used = inputs_used_by(map.body, inputs.size());
  std::vector<Tensor> kept;
  std::vector<IndexingMap> maps;
  std::vector<Scalar> renumbered(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!used[i]) continue;
    std::size_t slot = 0;
    while (slot < kept.size() && (kept[slot] != inputs[i] || maps[slot] != map.maps[i])) ++slot;
    if (slot == kept.size()) {
      kept.push_back(inputs[i]);
      maps.push_back(map.maps[i]);
    }
    renumbered[i] = scalars.input(slot, inputs[i]->type);
  }
  if (kept.size() != inputs.size()) map.body = scalars.substitute(map.body, renumbered);
  map.maps = std::move(maps);
  const Element type = map.body->type;
  return {std::move(map), type, std::move(shape), std::move(kept), origin};
}

Node make_reduce(ScalarPool& scalars, const std::vector<Tensor>& inputs, const node::Reduce& reduce,
                 Origin origin) {
  const std::size_t first_start = reduce.maps.size();
  std::vector<bool> used(inputs.size());
  std::vector<std::size_t> accumulators = {first_start};
  used[first_start] = true;
  for (std::size_t next = 0; next < accumulators.size(); ++next) {
    const std::vector<bool> own =
        inputs_used_by(reduce.bodies[accumulators[next] - first_start], inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (own[i] && !used[i] && i >= first_start) accumulators.push_back(i);
      used[i] = used[i] || own[i];
    }
  }
  node::Reduce op = {{}, reduce.loops, {}};
  std::vector<Tensor> kept;
  std::vector<Scalar> renumbered(inputs.size());
  for (std::size_t i = 0; i < first_start; ++i) {
    if (!used[i]) continue;
    std::size_t slot = 0;
    while (slot < kept.size() && (kept[slot] != inputs[i] || op.maps[slot] != reduce.maps[i])) ++slot;
    if (slot == kept.size()) {
      kept.push_back(inputs[i]);
      op.maps.push_back(reduce.maps[i]);
    }
    renumbered[i] = scalars.input(slot, inputs[i]->type);
  }
  for (const std::size_t i : accumulators) {
    renumbered[i] = scalars.input(kept.size(), inputs[i]->type);
    kept.push_back(inputs[i]);
  }
  for (const std::size_t i : accumulators)
    op.bodies.push_back(scalars.substitute(reduce.bodies[i - first_start], renumbered));
  const Tensor start = inputs[first_start];
  return {std::move(op), start->type, Shape(reduce.loops.begin(), reduce.loops.begin() + start->rank()),
          std::move(kept), origin};
}

Node make_fill(Scalar value, Shape shape, Origin origin) {
  return {node::Map{{}, value}, value->type, std::move(shape), {}, origin};
}

Node make_transpose(ScalarPool& scalars, Tensor source, const Dims& permutation, Origin origin) {
  return {node::Map{{inverse(permutation)}, scalars.input(0, source->type)},
          source->type,
          pick(source->shape, permutation),
          {source},
          origin};
}

Node make_conversion(ScalarPool& scalars, Tensor source, Element type, bool is_unsigned, Origin origin) {
  const Scalar body = scalars.convert(scalars.input(0, source->type), type, is_unsigned);
  return {node::Map{{identity_dims(source->rank())}, body}, type, source->shape, {source}, origin};
}

Shape least_packed_shape(ScalarPool& scalars, const Shape& unpacked, const Tiling& tiling,
                         const Shape& tiles) {
  Shape outer = unpacked;
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    Scalar& extent = outer[tiling.inner_dims_pos[i]];
    extent = scalars.ceil_div(extent, tiles[i]);
  }
  Shape packed = pick(outer, tiling.outer_dims_perm);
  packed.insert(packed.end(), tiles.begin(), tiles.end());
  return packed;
}

Node make_pack(ScalarPool& scalars, Tensor source, const Tiling& tiling, const Shape& tiles, Origin origin) {
  const Shape packed = least_packed_shape(scalars, source->shape, tiling, tiles);
  Node pack{node::Pack{tiling, scalars.constant(source->type, 0)}, source->type, packed, {source}, origin};
  if (adds_no_padding(pack)) std::get<node::Pack>(pack.op).padding = nullptr;
  return pack;
}

Scalar fill_value(ScalarPool& scalars, Tensor tensor) {
  if (const auto* map = tensor->as<node::Map>()) return map->body->varies() ? nullptr : map->body;
  const auto* constant = tensor->as<node::Constant>();
  return constant && constant->is_splat ? constant_element(scalars, tensor, 0) : nullptr;
}

std::vector<Scalar> varying_parts(Scalar body) {
  return post_order({&body, 1}, std::not_fn(&ScalarNode::varies));
}

Scalar value_everywhere(ScalarPool& scalars, Tensor tensor) {
  return tensor->as<node::Empty>() ? scalars.constant(tensor->type, 0) : fill_value(scalars, tensor);
}

Scalar constant_element(ScalarPool& scalars, Tensor constant, std::int64_t position) {
  const node::Constant& data = *constant->as<node::Constant>();
  const int size = bytes_of(constant->type);
  std::int64_t bits = 0;
  std::memcpy(&bits, data.bytes->data() + (data.is_splat ? 0 : position * size), size);
  return scalars.constant(constant->type, bits);
}

bool is_plain_copy(const Node& node) {
  const auto* map = node.as<node::Map>();
  return map && map->body->op == ScalarOp::input;
}

Node without_copies(Node map) {
  for (const int i : identity_dims(map.inputs.size())) {
    IndexingMap& dims = std::get<node::Map>(map.op).maps[i];
    if (const Tensor copy = map.inputs[i]; is_plain_copy(*copy)) {
      const auto source = static_cast<std::size_t>(copy->as<node::Map>()->body->value);
      dims = pick(dims, copy->as<node::Map>()->maps[source]);
      map.inputs[i] = copy->inputs[source];
    }
  }
  return map;
}

std::optional<Dims> transpose_permutation(const Node& node) {
  if (!is_plain_copy(node)) return std::nullopt;
  const IndexingMap& map = node.as<node::Map>()->maps[0];
  if (!is_permutation(map, node.rank())) return std::nullopt;
  return inverse(map);
}

bool is_whole_slice(const Node& node) {
  const auto* slice = node.as<node::Slice>();
  return slice && slice->sizes == node.inputs[0]->shape &&
         std::ranges::all_of(slice->strides, [](Scalar stride) { return stride->is(1); });
}

Scalar joining_of(ScalarPool& scalars, const node::Reduce& reduce) {
  using enum ScalarOp;
  constexpr ScalarOp kOrderless[] = {addf,  mulf,  maximumf, minimumf, maxnumf, minnumf, addi, muli,
                                     maxsi, minsi, maxui,    minui,    andi,    ori,     xori};
  const Scalar body = reduce.bodies[0];
  const std::size_t number = reduce.maps.size();
  const Scalar accumulator = scalars.input(number, body->type);
  const auto reads_it = [&](Scalar operand) -> bool { return inputs_used_by(operand, number + 1)[number]; };
  if (reduce.bodies.size() > 1 || std::ranges::count(body->operands, accumulator) != 1 ||
      std::ranges::count_if(body->operands, reads_it) != 1)
    return nullptr;
  const std::vector<Scalar> parts = {scalars.input(0, body->type), scalars.input(1, body->type)};
  if (body->op == fma && body->operands[2] == accumulator) return scalars.add(parts[0], parts[1]);
  if (std::ranges::count(kOrderless, body->op) == 0) return nullptr;
  return scalars.make({body->op, body->type, body->value, nullptr, parts});
}

IndexingMap loops_of_input(const Node& node, std::size_t input) {
  if (const auto* map = node.as<node::Map>()) return map->maps[input];
  if (const auto* contraction = node.as<node::Contraction>()) return contraction->maps[input];
  const std::vector<IndexingMap>& maps = node.as<node::Reduce>()->maps;
  return input < maps.size() ? maps[input] : identity_dims(node.rank());
}

IndexingMap loops_of_result(const Node& node) {
  const auto* contraction = node.as<node::Contraction>();
  return contraction ? contraction->maps[2] : identity_dims(node.rank());
}

bool may_fail(Scalar body) {
  return std::ranges::any_of(post_order({&body, 1}, std::not_fn(&ScalarNode::varies)), [](Scalar scalar) {
    if (!is_division(scalar->op)) return scalar->op == ScalarOp::extract;
    return !scalar->operands[1]->is_constant() || scalar->operands[1]->is(0);
  });
}

Scalar precondition(ScalarPool& scalars, Scalar scalar) {
  if (is_division(scalar->op)) {
    return scalars.compare(IntPredicate::ne, scalar->operands[1], scalars.constant(scalar->type, 0));
  }
  if (scalar->op != ScalarOp::extract) return nullptr;
  Scalar inside = scalars.truth(true);
  for (std::size_t d = 0; d < scalar->operands.size(); ++d) {
    inside = scalars.both(inside,
                          scalars.compare(IntPredicate::ult, scalar->operands[d], scalar->tensor->shape[d]));
  }
  return inside;
}

Shape tiles_of(const Tiling& tiling, const Shape& packed) {
  return {packed.end() - std::ssize(tiling.inner_dims_pos), packed.end()};
}

Scalar outer_extent(const Tiling& tiling, const Shape& packed, int dim) {
  return packed[position_of(tiling.outer_dims_perm, dim)];
}

bool fits_exactly(const Tiling& tiling, const Shape& unpacked, const Shape& packed, int dim) {
  const Scalar outer = outer_extent(tiling, packed, dim);
  const int position = position_of(tiling.inner_dims_pos, dim);
  // An untiled dimension keeps its extent, unless the types say otherwise.
  if (position < 0) return !outer->is_constant() || !unpacked[dim]->is_constant() || outer == unpacked[dim];
  const Scalar tile = packed[unpacked.size() + position];
  if (tile->is(1) && outer == unpacked[dim]) return true;
  return is_static({outer, tile, unpacked[dim]}) && tile->value > 0 &&
         unpacked[dim]->value % tile->value == 0 && unpacked[dim]->value / tile->value == outer->value;
}

bool adds_no_padding(const Node& pack) {
  const node::Pack& op = *pack.as<node::Pack>();
  return !op.padding || std::ranges::all_of(op.tiling.outer_dims_perm, [&](int dim) {
    return fits_exactly(op.tiling, pack.inputs[0]->shape, pack.shape, dim);
  });
}

bool padding_is_unseen(const Node& pack) {
  const node::Pack& op = *pack.as<node::Pack>();
  return !op.padding || std::ranges::all_of(op.tiling.outer_dims_perm, [&](int dim) {
    return position_of(op.unread_padding, dim) >= 0 ||
           fits_exactly(op.tiling, pack.inputs[0]->shape, pack.shape, dim);
  });
}

LoopRoles roles_of(const node::Contraction& contraction) {
  LoopRoles roles;
  for (const int loop : identity_dims(contraction.loops.size())) {
    const auto indexes = [&](int operand) { return position_of(contraction.maps[operand], loop) >= 0; };
    Dims& role = !indexes(2) ? roles.k : !indexes(1) ? roles.m : indexes(0) ? roles.batch : roles.n;
    role.push_back(loop);
  }
  return roles;
}

}  // namespace tilewright::gen
