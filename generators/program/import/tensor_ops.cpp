// The tensor operations, with pack and unpack.
#include <fmt/core.h>

#include <algorithm>

#include "program/graph/patterns.h"
#include "program/import/importer.h"

namespace tilewright::gen {
namespace {

// Which of a slice's sizes its type keeps, if it drops only sizes written as 1.
std::optional<Dims> kept_dimensions(const std::vector<Use>& sizes, const std::vector<std::int64_t>& extents) {
  Dims kept;
  for (const int d : identity_dims(sizes.size())) {
    const std::int64_t size = sizes[d].name.empty() ? sizes[d].number : WrittenType::kDynamic;
    const bool may_differ = sizes.size() == extents.size() || size != 1;
    if (kept.size() < extents.size() && (size == extents[kept.size()] || may_differ)) {
      kept.push_back(d);
    } else if (size != 1) {
      return std::nullopt;
    }
  }
  return kept.size() == extents.size() ? std::optional(kept) : std::nullopt;
}

bool is_more_static(const Shape& shape, const WrittenType& type) {
  return static_extents(shape) != type.extents;
}

}  // namespace

Scalar Importer::dim(const Operation& op) {
  const Shape& shape = tensor(operands(op, 2)[0])->shape;
  const Scalar which = size(op.groups[0][1]);
  verifier_.require(op.at, scalars_.compare(IntPredicate::ult, which, scalars_.size(std::ssize(shape))),
                    fmt::format("tensor.dim: a tensor of rank {} has no dimension {{}}", shape.size()),
                    {which});
  Scalar extent = scalars_.size(0);
  for (const int d : identity_dims(shape.size())) {
    extent = scalars_.select(scalars_.equal(which, scalars_.size(d)), shape[d], extent);
  }
  return extent;
}

Scalar Importer::extract(const Operation& op) {
  if (op.groups[0].empty()) fail(op.at, "tensor.extract needs a tensor");
  const Tensor source = tensor(op.groups[0][0]);
  std::vector<Scalar> indices;
  for (const Use& use : std::span(operands(op, 1 + source->rank())).subspan(1)) {
    indices.push_back(scalar(use));
    if (indices.back()->type != Element::index) fail(use.at, fmt::format("%{} must be an index", use.name));
  }
  const Scalar element = guard(op.at, scalars_.make({ScalarOp::extract, source->type, 0, source, indices}));
  if (!source->as<node::Constant>() || !is_static(indices)) return element;
  std::int64_t position = 0;
  for (std::size_t d = 0; d < indices.size(); ++d)
    position = position * source->shape[d]->value + indices[d]->value;
  return constant_element(scalars_, source, position);
}

// The shape of tensor.empty or tensor.generate, which has an operand for each `?` in its type.
Shape Importer::declared_shape(const Operation& op) {
  const std::vector<std::int64_t>& extents = result_type(op).extents;
  auto next = operands(op, std::ranges::count(extents, WrittenType::kDynamic)).begin();
  Shape shape;
  for (const std::int64_t extent : extents) {
    shape.push_back(extent == WrittenType::kDynamic ? size(*next++) : scalars_.size(extent));
  }
  verifier_.require_not_negative(op.at, op.name, shape);
  return shape;
}

// What the region of tensor.pad or tensor.generate yields.
Scalar Importer::indexed_value(const Operation& op, std::size_t rank, Element type) {
  std::vector<Scalar> indices;
  for (const int d : identity_dims(rank)) indices.push_back(scalars_.index(d));
  const std::vector<Scalar> yielded = import_region(op, indices, 0);
  if (yielded.size() != 1 || yielded[0]->type != type) {
    fail(op.region->operations.back().at, fmt::format("{} must yield one {}", op.name, name_of(type)));
  }
  return yielded[0];
}

Tensor Importer::pad(const Operation& op) {
  const Tensor source = tensor(op.groups[0][0]);
  const WrittenType& type = result_type(op);
  const Shape low = sizes(op.groups[1]);
  const Shape high = sizes(op.groups[2]);
  if (low.size() != source->rank() || high.size() != source->rank() ||
      type.extents.size() != source->rank()) {
    fail(op.at, fmt::format("tensor.pad: low, high and the result must all have the source's rank, {}",
                            source->rank()));
  }
  Shape shape;
  for (std::size_t d = 0; d < source->rank(); ++d) {
    shape.push_back(type.extents[d] == WrittenType::kDynamic
                        ? scalars_.add(scalars_.add(low[d], source->shape[d]), high[d])
                        : scalars_.size(type.extents[d]));
  }
  verifier_.require(
      {.kind = Check::Kind::pad, .at = op.at, .sizes = concatenate({source->shape, low, high, shape})});
  if (is_more_static(shape, type)) graph_.sharpened.push_back(op.at);
  const node::Pad pad{low, high, indexed_value(op, source->rank(), source->type),
                      op.attribute("nofold").has_value()};
  return graph_.add({pad, source->type, shape, {source}, origin_of(op)});
}

Tensor Importer::pack(const Operation& op) {
  const bool packs = op.name.ends_with(".pack");
  const Tensor source = tensor(op.groups[0][0]);
  const Tensor destination = tensor(op.groups[1][0]);
  if (source->type != destination->type) {
    fail(op.at, fmt::format("{}: the source has {} elements, but the destination {}", op.name,
                            name_of(source->type), name_of(destination->type)));
  }
  if (op.groups[2].size() > (packs ? 1 : 0))
    fail(op.at, fmt::format("{} takes no such padding_value", op.name));
  const Scalar padding = op.groups[2].empty() ? nullptr : scalar(op.groups[2][0]);
  if (padding && padding->type != source->type) {
    fail(op.groups[2][0].at, fmt::format("{}: padding_value is {}, but the elements are {}", op.name,
                                         name_of(padding->type), name_of(source->type)));
  }
  const Shape& unpacked = (packs ? source : destination)->shape;
  const Shape& packed = (packs ? destination : source)->shape;
  const Shape tiles = sizes(op.groups[3]);
  Tiling tiling{read_dims(attribute(op, "inner_dims_pos")), {}};
  if (const std::optional<Offset> at = op.attribute("outer_dims_perm"))
    tiling.outer_dims_perm = read_dims(*at);
  if (tiling.outer_dims_perm.empty()) tiling.outer_dims_perm = identity_dims(unpacked.size());
  verifier_.require({.kind = packs ? Check::Kind::pack : Check::Kind::unpack,
                     .at = op.at,
                     .sizes = concatenate({unpacked, tiles, packed}),
                     .rank = unpacked.size(),
                     .tile_count = tiles.size(),
                     .tiling = tiling,
                     .has_padding = padding != nullptr});

  // The check makes the last extents equal to the tiles, so whichever is a constant stands for both.
  const Shape outer(packed.begin(), packed.begin() + std::ssize(unpacked));
  const Shape sharp = concatenate({outer, sharpest(tiles_of(tiling, packed), tiles)});
  if (is_more_static(packs ? sharp : unpacked, result_type(op))) graph_.sharpened.push_back(op.at);
  if (packs) return graph_.add({node::Pack{tiling, padding}, source->type, sharp, {source}, origin_of(op)});
  const Tensor tiled =
      sharp == packed ? source : graph_.add({node::Cast{}, source->type, sharp, {source}, {op.at}});
  return graph_.add({node::Unpack{tiling}, source->type, unpacked, {tiled}, origin_of(op)});
}

Tensor Importer::slice(const Operation& op) {
  const bool inserts = op.name == "tensor.insert_slice";
  const Tensor whole = tensor(op.groups[0].back());
  const WrittenType part_type = inserts ? look_up(op.groups[0][0]).type : result_type(op);
  node::Window window{sizes(op.groups[1]), sizes(op.groups[2]), sizes(op.groups[3]), {}};
  if (window.offsets.size() != whole->rank() || window.sizes.size() != whole->rank() ||
      window.strides.size() != whole->rank()) {
    fail(op.at, fmt::format("{} needs {} offsets, sizes and strides", op.name, whole->rank()));
  }
  const std::optional<Dims> kept = kept_dimensions(op.groups[2], part_type.extents);
  if (!kept || part_type.element != whole->type) {
    fail(op.at, fmt::format("{}: {} is not a slice of these sizes and elements", op.name, part_type.text()));
  }
  window.kept = *kept;
  verifier_.require_inside(op.at, op.name, window, whole->shape);
  const Shape shape = pick(window.sizes, window.kept);
  if (!inserts) return graph_.add({node::Slice{window}, whole->type, shape, {whole}, origin_of(op)});

  const Tensor part = tensor(op.groups[0][0]);
  const std::string list = shape_placeholder(shape.size());
  for (std::size_t d = 0; d < shape.size(); ++d) {
    verifier_.require(op.at, scalars_.equal(part->shape[d], shape[d]),
                      fmt::format("{}: the source is {}, but the slice is {}", op.name, list, list),
                      concatenate({part->shape, shape}));
    const Scalar moves = scalars_.compare(IntPredicate::ne, window.strides[window.kept[d]], scalars_.size(0));
    verifier_.require(op.at,
                      scalars_.either(moves, scalars_.compare(IntPredicate::sle, shape[d], scalars_.size(1))),
                      "tensor.insert_slice: a stride of 0 writes one element twice");
  }
  return graph_.add({node::Insert{window}, whole->type, whole->shape, {part, whole}, origin_of(op)});
}

Tensor Importer::reshape(const Operation& op) {
  const bool expands = op.name == "tensor.expand_shape";
  const Tensor source = tensor(op.groups[0][0]);
  const std::vector<std::int64_t>& extents = result_type(op).extents;
  const std::size_t high_rank = expands ? extents.size() : source->rank();
  const std::size_t low_rank = expands ? source->rank() : extents.size();
  std::vector<Dims> groups;
  Dims listed;
  for (const Offset at : read_array(file_, attribute(op, "reassociation"))) {
    groups.push_back(read_dims(at));
    listed.insert(listed.end(), groups.back().begin(), groups.back().end());
  }
  if (groups.size() != low_rank || std::ranges::any_of(groups, &Dims::empty) ||
      (low_rank > 0 && listed != identity_dims(high_rank))) {
    fail(op.at, fmt::format("{}: the groups must list {} dimensions in order, in {} groups", op.name,
                            high_rank, low_rank));
  }

  Shape shape;
  if (!expands) {
    for (const Dims& group : groups) shape.push_back(scalars_.product(pick(source->shape, group)));
  } else if (op.groups.size() > 1) {
    shape = sizes(op.groups[1]);
    if (shape.size() != high_rank)
      fail(op.at, fmt::format("{}: output_shape needs {} sizes", op.name, high_rank));
  } else {
    // MLIR 18 and older have no output_shape. A group's one unknown extent is what its others leave.
    for (const std::int64_t extent : extents) shape.push_back(scalars_.size(std::abs(extent)));
    for (std::size_t g = 0; g < groups.size(); ++g) {
      const auto unknown =
          std::ranges::find(groups[g], WrittenType::kDynamic, [&](int d) { return extents[d]; });
      if (unknown == groups[g].end()) continue;
      const Scalar known = scalars_.product(pick(shape, groups[g]));
      shape[*unknown] = guard(op.at, scalars_.binary(ScalarOp::divsi, source->shape[g], known));
    }
  }
  if (expands) verifier_.require_not_negative(op.at, op.name, shape);
  const Shape& high = expands ? shape : source->shape;
  const Shape& low = expands ? source->shape : shape;
  const std::string message = fmt::format("{}: {} cannot become {}", op.name,
                                          shape_placeholder(source->rank()), shape_placeholder(shape.size()));
  for (std::size_t g = 0; g < std::max<std::size_t>(low_rank, 1); ++g) {
    const Scalar agrees = low_rank == 0 ? scalars_.equal(scalars_.product(high), scalars_.size(1))
                                        : scalars_.equal(scalars_.product(pick(high, groups[g])), low[g]);
    verifier_.require(op.at, agrees, message, concatenate({source->shape, shape}));
  }
  if (high_rank == low_rank) return source;
  return graph_.add({node::Reshape{groups}, source->type, shape, {source}, origin_of(op)});
}

}  // namespace tilewright::gen
