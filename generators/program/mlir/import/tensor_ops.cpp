// The tensor operations, with pack and unpack.
#include <fmt/core.h>

#include <algorithm>

#include "program/mlir/import/importer.h"

namespace tilewright::gen::mlir {
namespace {

// Which of a slice's sizes its type keeps, if it drops only sizes written as 1.
std::optional<Dims> kept_dimensions(const std::vector<Use>& sizes, const std::vector<std::int64_t>& extents) {
  Dims kept;
  for (const int d : identity_dims(sizes.size())) {
    const std::int64_t size = sizes[d].name.empty() ? sizes[d].number : StaticType::kDynamic;
    const bool may_differ = sizes.size() == extents.size() || size != 1;
    if (kept.size() < extents.size() && (size == extents[kept.size()] || may_differ)) {
      kept.push_back(d);
    } else if (size != 1) {
      return std::nullopt;
    }
  }
  return kept.size() == extents.size() ? std::optional(kept) : std::nullopt;
}

}  // namespace

Scalar Importer::dim(const Operation& op) {
  const Tensor source = tensor(operands(op, 2)[0]);
  return builder_.extent(unnamed_site(op), source, size(op.groups[0][1]));
}

Scalar Importer::extract(const Operation& op) {
  if (op.groups[0].empty()) fail(op.at, "tensor.extract needs a tensor");
  const Tensor source = tensor(op.groups[0][0]);
  const std::span<const Use> uses = operands(op, 1 + source->rank());
  return builder_.extract(unnamed_site(op), source, indices(uses.subspan(1)));
}

Shape Importer::declared_shape(const Operation& op, std::size_t others) {
  const std::vector<std::int64_t>& extents = result_type(op).extents;
  const Use* next = operands(op, others + std::ranges::count(extents, StaticType::kDynamic)).data() + others;
  Shape shape;
  for (const std::int64_t extent : extents) {
    shape.push_back(extent == StaticType::kDynamic ? size(*next++) : builder_.size(extent));
  }
  return shape;
}

// What the region of tensor.pad or tensor.generate yields.
GraphBuilder::Body Importer::indexed_value(const Operation& op, Element type) {
  return [this, &op, type](const std::vector<Scalar>& indices) {
    const std::vector<Scalar> yielded = import_region(op, indices, 0);
    if (yielded.size() != 1 || yielded[0]->type != type) {
      fail(op.region->operations.back().at, fmt::format("{} must yield one {}", op.name, name_of(type)));
    }
    return yielded[0];
  };
}

Tensor Importer::declared(const Operation& op) {
  const Shape shape = declared_shape(op);
  const Element type = result_type(op).element;
  if (op.family == Family::empty) return builder_.empty(site(op), type, shape);
  return builder_.generate(site(op), shape, indexed_value(op, type));
}

Tensor Importer::note_if_sharpened(const Operation& op, Tensor result) {
  if (static_extents(result->shape) != result_type(op).extents) builder_.note_sharpened(Location{op.at});
  return result;
}

Tensor Importer::pad(const Operation& op) {
  const Tensor source = tensor(op.groups[0][0]);
  const StaticType& type = result_type(op);
  const GraphBuilder::Padding padding = {sizes(op.groups[1]), sizes(op.groups[2]),
                                         indexed_value(op, source->type), op.attribute("nofold").has_value(),
                                         type.extents};
  if (padding.low.size() != source->rank() || padding.high.size() != source->rank() ||
      type.extents.size() != source->rank()) {
    fail(op.at, fmt::format("tensor.pad: low, high and the result must all have the source's rank, {}",
                            source->rank()));
  }
  return note_if_sharpened(op, builder_.pad(site(op), source, padding));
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
  if (padding)
    builder_.verifier().require_padding({{Location{op.groups[2][0].at}}, op.name}, padding, source);
  const Shape tiles = sizes(op.groups[3]);
  Tiling tiling{read_dims(attribute(op, "inner_dims_pos")), {}};
  if (const std::optional<Offset> at = op.attribute("outer_dims_perm"))
    tiling.outer_dims_perm = read_dims(*at);
  return note_if_sharpened(op,
                           packs ? builder_.pack(site(op), source, tiling, tiles, padding, destination->shape)
                                 : builder_.unpack(site(op), source, tiling, tiles, destination->shape));
}

Tensor Importer::slice(const Operation& op) {
  const bool inserts = op.name == "tensor.insert_slice";
  const Tensor whole = tensor(op.groups[0].back());
  const StaticType part_type = inserts ? look_up(op.groups[0][0]).type : result_type(op);
  node::Window window{sizes(op.groups[1]), sizes(op.groups[2]), sizes(op.groups[3]), {}};
  builder_.verifier().require_window_rank(unnamed_site(op), window, whole->rank());
  const std::optional<Dims> kept = kept_dimensions(op.groups[2], part_type.extents);
  if (!kept || part_type.element != whole->type) {
    fail(op.at, fmt::format("{}: {} is not a slice of these sizes and elements", op.name, part_type.text()));
  }
  window.kept = *kept;
  if (!inserts) return builder_.slice(site(op), whole, window);
  const Tensor part = tensor(op.groups[0][0]);
  return builder_.insert(site(op), part, whole, window);
}

Tensor Importer::reshape(const Operation& op) {
  const bool expands = op.name == "tensor.expand_shape";
  const Tensor source = tensor(op.groups[0][0]);
  const std::vector<std::int64_t>& extents = result_type(op).extents;
  const std::size_t high_rank = expands ? extents.size() : source->rank();
  const std::size_t low_rank = expands ? source->rank() : extents.size();
  std::vector<Dims> groups;
  for (const Offset at : read_array(file_, attribute(op, "reassociation"))) groups.push_back(read_dims(at));
  builder_.verifier().require_groups(unnamed_site(op), groups, high_rank, low_rank);
  // One that keeps the rank is its source, so it has no node to name.
  const Site where = high_rank == low_rank ? unnamed_site(op) : site(op);
  if (!expands) return builder_.collapse(where, source, groups);

  Shape shape;
  if (op.groups.size() > 1) {
    shape = sizes(op.groups[1]);
    if (shape.size() != high_rank)
      fail(op.at, fmt::format("{}: output_shape needs {} sizes", op.name, high_rank));
  } else {
    // MLIR 18 and older have no output_shape. A group's first `?` is inferred, and any other stands for 1.
    for (const std::int64_t extent : extents)
      shape.push_back(builder_.size(extent == StaticType::kDynamic ? 1 : extent));
    for (const Dims& group : groups) {
      const auto unknown = std::ranges::find(group, StaticType::kDynamic, [&](int d) { return extents[d]; });
      if (unknown != group.end()) shape[*unknown] = nullptr;
    }
  }
  return builder_.expand(where, source, groups, shape);
}

Tensor Importer::to_shape(const Operation& op) {
  const Tensor source = tensor(operands(op, 2)[0]);
  const Use& use = op.groups[0][1];
  const StaticType& type = result_type(op);
  const StaticType given = type_of(tensor(use));
  if (is_float(given.element) || given.extents != std::vector{std::ssize(type.extents)})
    fail(use.at, fmt::format("{}: the shape must be a tensor of {} integers", op.name, type.extents.size()));
  std::optional<Shape> shape = builder_.elements(tensor(use));
  if (!shape)
    fail(use.at,
         fmt::format("{}: integer arithmetic must compute %{} from the arguments", op.name, use.name));
  for (Scalar& extent : *shape) extent = scalars_.convert(extent, Element::index);
  // Knowing the type's extents beforehand lets the builder match more dimensions of the two shapes.
  const Tensor written = builder_.empty(unnamed_site(op), type.element, *shape);
  return builder_.reshape(site(op), source, builder_.refine(Location{op.at}, {written}, type).tensor->shape);
}

Tensor Importer::concat(const Operation& op) {
  std::vector<Tensor> parts;
  for (const Use& use : op.groups[0]) parts.push_back(tensor(use));
  if (parts.empty()) fail(op.at, "tensor.concat needs a tensor");
  return builder_.concat(site(op), parts, read_axis(op, "dim", parts[0]->rank()));
}

Tensor Importer::from_elements(const Operation& op) {
  std::vector<Scalar> elements;
  for (const Use& use : op.groups[0]) elements.push_back(scalar(use));
  return builder_.from_elements(site(op), result_type(op), elements);
}

Tensor Importer::splat(const Operation& op) {
  const Shape shape = declared_shape(op, 1);
  return builder_.fill(site(op), shape, scalar(op.groups[0][0]));
}

Tensor Importer::insert(const Operation& op) {
  const std::vector<Use>& uses = operands(op, 2 + result_type(op).extents.size());
  const Tensor element = builder_.fill(unnamed_site(op), {}, scalar(uses[0]));
  const Shape ones(uses.size() - 2, builder_.size(1));
  return builder_.insert(site(op), element, tensor(uses[1]),
                         {sizes({uses.begin() + 2, uses.end()}), ones, ones, {}});
}

}  // namespace tilewright::gen::mlir
