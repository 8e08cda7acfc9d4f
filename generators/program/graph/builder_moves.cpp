// The builder's operations that move elements and compute none.
#include <fmt/core.h>

#include <algorithm>

#include "program/graph/builder.h"
#include "program/graph/layout_rules.h"
#include "program/graph/patterns.h"
#include "program/graph/reshapes.h"

namespace tilewright::gen {
namespace {

// Adds the check of a pack or an unpack, and returns the packed shape as it is known once that has passed:
// its last extents are the tiles, so whichever is a constant stands for both.
Shape require_tiling(Verifier& verifier, Check check, const Shape& unpacked, const Shape& tiles,
                     const Shape& packed) {
  check.sizes = concatenate({unpacked, tiles, packed});
  check.rank = unpacked.size();
  check.tile_count = tiles.size();
  verifier.require_sizes(check.at, "a tile or an extent", check.sizes);
  verifier.require(check);
  const Shape outer(packed.begin(), packed.begin() + std::ssize(unpacked));
  return concatenate({outer, sharpest(tiles_of(check.tiling, packed), tiles)});
}

}  // namespace

Tensor GraphBuilder::transpose(const Site& site, Tensor source, const Dims& permutation) {
  verifier_.refuse_any(site.origin.at, transpose_fault(source->shape, permutation));
  return add(make_transpose(scalars(), source, permutation, site.origin));
}

Tensor GraphBuilder::pad(const Site& site, Tensor source, const Padding& padding) {
  const Site called = site.or_called("pad");
  const Location at = site.origin.at;
  const auto& [low, high, body, nofold, extents] = padding;
  verifier_.require_sizes(at, "an amount", concatenate({low, high}));
  verifier_.refuse_any(at, amounts_fault(source->shape, low, high));
  if (!extents.empty() && extents.size() != source->rank())
    verifier_.fail(called, fmt::format("the result must have the source's rank, {}", source->rank()));
  Shape shape;
  for (std::size_t d = 0; d < source->rank(); ++d) {
    const bool is_known = !extents.empty() && extents[d] != StaticType::kDynamic;
    shape.push_back(is_known ? size(extents[d])
                             : scalars().add(scalars().add(low[d], source->shape[d]), high[d]));
  }
  verifier_.require(
      {.kind = Check::Kind::pad, .at = at, .sizes = concatenate({source->shape, low, high, shape})});
  const Scalar value = element_at_indices(called, source->rank(), body);
  verifier_.require_padding(called, value, source);
  return add({node::Pad{low, high, value, nofold}, source->type, shape, {source}, site.origin});
}

Tensor GraphBuilder::pack(const Site& site, Tensor source, Tiling tiling, const Shape& tiles, Scalar padding,
                          const std::optional<Shape>& packed) {
  const Location at = site.origin.at;
  if (padding) {
    verifier_.require_padding(site.or_called("pack"), padding, source);
    verifier_.require_uniform(at, "the padding of a pack", padding);
  }
  if (tiling.outer_dims_perm.empty()) tiling.outer_dims_perm = identity_dims(source->rank());
  verifier_.require_sizes(at, "a tile", tiles);
  verifier_.refuse_any(at, tiling_fault(source->shape, tiling, tiles));
  const Shape shape = require_tiling(
      verifier_, {.kind = Check::Kind::pack, .at = at, .tiling = tiling, .has_padding = padding != nullptr},
      source->shape, tiles, packed ? *packed : least_packed_shape(scalars(), source->shape, tiling, tiles));
  return add({node::Pack{tiling, padding}, source->type, shape, {source}, site.origin});
}

Tensor GraphBuilder::unpack(const Site& site, Tensor source, Tiling tiling, const Shape& tiles,
                            const Shape& unpacked) {
  const Location at = site.origin.at;
  if (tiling.outer_dims_perm.empty()) tiling.outer_dims_perm = identity_dims(unpacked.size());
  const Shape packed = require_tiling(verifier_, {.kind = Check::Kind::unpack, .at = at, .tiling = tiling},
                                      unpacked, tiles, source->shape);
  if (packed != source->shape) source = graph_.add({node::Cast{}, source->type, packed, {source}, {at}});
  return add({node::Unpack{tiling}, source->type, unpacked, {source}, site.origin});
}

Tensor GraphBuilder::slice(const Site& site, Tensor source, const node::Window& window) {
  verifier_.require_inside(site.or_called("slice"), window, source->shape);
  return add({node::Slice{window}, source->type, pick(window.sizes, window.kept), {source}, site.origin});
}

Tensor GraphBuilder::insert(const Site& site, Tensor part, Tensor whole, const node::Window& window) {
  const Site called = site.or_called("insert");
  verifier_.require_inside(called, window, whole->shape);
  const Shape shape = pick(window.sizes, window.kept);
  if (part->type != whole->type || part->rank() != shape.size())
    verifier_.fail(called,
                   fmt::format("{} is not a slice of these sizes and elements", type_of(part).text()));
  ScalarPool& s = scalars();
  const std::string list = shape_placeholder(shape.size());
  for (std::size_t d = 0; d < shape.size(); ++d) {
    verifier_.require(site.origin.at, s.equal(part->shape[d], shape[d]),
                      fmt::format("{}: the source is {}, but the slice is {}", called.operation, list, list),
                      concatenate({part->shape, shape}));
    const Scalar moves = s.compare(IntPredicate::ne, window.strides[window.kept[d]], size(0));
    verifier_.require(site.origin.at, s.either(moves, s.compare(IntPredicate::sle, shape[d], size(1))),
                      fmt::format("{}: a stride of 0 writes one element twice", called.operation));
  }
  return add({node::Insert{window}, whole->type, whole->shape, {part, whole}, site.origin});
}

Tensor GraphBuilder::collapse(const Site& site, Tensor source, const std::vector<Dims>& groups) {
  const Site called = site.or_called("collapse");
  verifier_.require_groups(called, groups, source->rank(), groups.size());
  Shape shape;
  for (const Dims& group : groups) shape.push_back(scalars().product(pick(source->shape, group)));
  return regroup(called, source, groups, shape, false);
}

Tensor GraphBuilder::expand(const Site& site, Tensor source, const std::vector<Dims>& groups, Shape shape) {
  const Site called = site.or_called("expand");
  verifier_.require_groups(called, groups, shape.size(), source->rank());
  for (std::size_t g = 0; g < groups.size(); ++g) {
    Shape known = pick(shape, groups[g]);
    if (std::erase(known, nullptr) != 1) continue;
    verifier_.require_sizes(site.origin.at, "an extent", known);
    const int unknown = *std::ranges::find(groups[g], nullptr, [&](int d) { return shape[d]; });
    shape[unknown] = apply(called, ScalarOp::divsi, {source->shape[g], scalars().product(known)});
  }
  if (std::ranges::count(shape, nullptr) != 0)
    verifier_.fail(called, "only one extent of a group may be left out");
  verifier_.require_shape(called, shape);
  return regroup(called, source, groups, shape, true);
}

Tensor GraphBuilder::reshape(const Site& site, Tensor source, Shape shape) {
  const Site called = site.or_called("reshape");
  verifier_.require_rank(site.origin.at, shape.size());
  ScalarPool& s = scalars();
  const Scalar count = s.product(source->shape);
  Shape known = shape;
  const std::size_t unknown = std::erase(known, nullptr);
  if (unknown > 1) verifier_.fail(called, "only one extent may be left out");
  verifier_.require_shape(called, known);
  if (unknown == 1) {
    const Scalar others = s.product(known);
    const Scalar exact = s.exact_quotient(count, others);
    std::ranges::replace(shape, nullptr, exact ? exact : apply(called, ScalarOp::divsi, {count, others}));
  }
  verifier_.require_type(site.origin.at, {source->type, true, static_extents(shape)});
  verifier_.require(site.origin.at, s.equal(s.product(shape), count),
                    fmt::format("{}: {} cannot become {}", called.operation,
                                shape_placeholder(source->rank()), shape_placeholder(shape.size())),
                    concatenate({source->shape, shape}));
  graph_.names.insert(site.origin.name);
  const Tensor made =
      reshape_to(s, [this](Node node) { return add(std::move(node)); }, source, shape, site.origin);
  // An extent that the reshape keeps is the source's. The counts imply that it is right, unless they are 0.
  for (std::size_t d = 0; d < shape.size() && unknown == 0; ++d) {
    verifier_.require(
        site.origin.at, s.equal(made->shape[d], shape[d]),
        fmt::format("{}: {} cannot become {}, since an empty tensor's other dynamic extents must stay",
                    called.operation, shape_placeholder(source->rank()), shape_placeholder(shape.size())),
        concatenate({source->shape, shape}));
  }
  return made;
}

Tensor GraphBuilder::concat(const Site& site, const std::vector<Tensor>& parts, int axis) {
  const Site called = site.or_called("concat");
  if (parts.empty()) verifier_.fail(called, "it needs at least one tensor");
  verifier_.require_axis(called, axis, parts[0]->rank());
  ScalarPool& s = scalars();
  Shape shape = parts[0]->shape;
  const std::string list = shape_placeholder(shape.size());
  for (const Tensor part : std::span(parts).subspan(1)) {
    if (part->type != parts[0]->type || part->rank() != shape.size())
      verifier_.fail(called,
                     fmt::format("{} cannot follow {}", type_of(part).text(), type_of(parts[0]).text()));
    for (const int d : identity_dims(shape.size())) {
      if (d == axis) continue;
      verifier_.require(
          site.origin.at, s.equal(part->shape[d], shape[d]),
          fmt::format("{}: {} cannot follow {} along dimension {}", called.operation, list, list, axis),
          concatenate({part->shape, parts[0]->shape}));
    }
    const Scalar length = s.add(shape[axis], part->shape[axis]);
    shape = sharpest(shape, part->shape);
    shape[axis] = length;
    verifier_.require_type(site.origin.at, {part->type, true, static_extents(shape)});
  }
  graph_.names.insert(site.origin.name);
  if (parts.size() == 1) return parts[0];
  return add({node::Concat{axis}, parts[0]->type, shape, parts, site.origin});
}

Tensor GraphBuilder::windows(const Site& site, Tensor source, const node::Windows& windows,
                             const Shape& shape) {
  verifier_.require_windows(site.or_called("windows"), windows, shape, source->shape);
  return add({windows, source->type, shape, {source}, site.origin});
}

Tensor GraphBuilder::regroup(const Site& site, Tensor source, const std::vector<Dims>& groups,
                             const Shape& shape, bool expands) {
  ScalarPool& s = scalars();
  const Shape& high = expands ? shape : source->shape;
  const Shape& low = expands ? source->shape : shape;
  const std::string message = fmt::format("{}: {} cannot become {}", site.operation,
                                          shape_placeholder(source->rank()), shape_placeholder(shape.size()));
  const auto require_count = [&](const Shape& extents, Scalar count) {
    verifier_.require(site.origin.at, s.equal(s.product(extents), count), message,
                      concatenate({source->shape, shape}));
  };
  // A tensor of no dimensions has no groups, and one element.
  for (const Scalar extent : low.empty() ? high : Shape()) require_count({extent}, size(1));
  for (std::size_t g = 0; g < groups.size(); ++g) require_count(pick(high, groups[g]), low[g]);
  if (high.size() == low.size()) return source;
  return add({node::Reshape{groups}, source->type, shape, {source}, site.origin});
}

}  // namespace tilewright::gen
