#include "program/graph/constant_data.h"

#include <algorithm>
#include <cstring>

#include "program/graph/patterns.h"
#include "program/limits.h"

namespace tilewright::gen {
namespace {

using Integers = std::vector<std::int64_t>;

// Elements go through each operation this many at a time, which keeps a body's values in the cache.
constexpr std::int64_t kRunLength = 1024;

// Visits a shape in row-major order, and gives the offset of each element under some strides.
class OffsetWalk {
 public:
  OffsetWalk(Integers extents, Integers strides, std::int64_t first = 0)
      : extents_(std::move(extents)), strides_(std::move(strides)), index_(extents_.size()), offset_(first) {}

  void next(std::span<std::int64_t> offsets) {
    for (std::int64_t& offset : offsets) {
      offset = offset_;
      for (std::size_t d = extents_.size(); d-- > 0; index_[d] = 0) {
        offset_ += strides_[d];
        if (++index_[d] < extents_[d]) break;
        offset_ -= strides_[d] * extents_[d];
      }
    }
  }

 private:
  Integers extents_;
  Integers strides_;
  Integers index_;
  std::int64_t offset_;
};

Integers row_major_strides(const Shape& shape) {
  Integers strides(shape.size(), 1);
  for (std::size_t d = shape.size(); d-- > 1;) strides[d - 1] = strides[d] * shape[d]->value;
  return strides;
}

OffsetWalk walk_whole(const Shape& shape) { return {{count_elements(shape)}, {1}}; }

std::optional<OffsetWalk> walk_window(const node::Window& window, const Shape& whole) {
  if (!is_static(window.offsets) || !is_static(window.sizes) || !is_static(window.strides))
    return std::nullopt;
  Integers strides = row_major_strides(whole);
  std::int64_t first = 0;
  for (std::size_t d = 0; d < whole.size(); ++d) {
    const std::int64_t offset = window.offsets[d]->value;
    const std::int64_t steps = window.sizes[d]->value - 1;
    const std::int64_t stride = steps > 0 ? window.strides[d]->value : 0;
    std::int64_t span = 0;
    if (offset < 0 || offset >= whole[d]->value || __builtin_mul_overflow(steps, stride, &span) ||
        span < -offset || span >= whole[d]->value - offset)
      return std::nullopt;
    first += offset * strides[d];
    strides[d] *= stride;
  }
  return OffsetWalk(static_extents(window.sizes), strides, first);
}

// Calls visit(zero), where `zero` is a signed integer as wide as an element.
template <typename Visit>
void with_integer_of(Element type, const Visit& visit) {
  switch (bytes_of(type)) {
    case 1: return visit(std::int8_t{});
    case 2: return visit(std::int16_t{});
    case 4: return visit(std::int32_t{});
    default: return visit(std::int64_t{});
  }
}

// Replaces each offset by the element there, as a scalar holds it. The tensor has known elements.
void load_elements(Tensor tensor, std::span<std::int64_t> run) {
  const auto* constant = tensor->as<node::Constant>();
  if (!constant) {
    std::ranges::fill(run, tensor->as<node::Map>() ? tensor->as<node::Map>()->body->value : 0);
    return;
  }
  const char* const data = constant->bytes->data();
  const std::int64_t step = constant->is_splat ? 0 : bytes_of(tensor->type);
  const bool is_truth = tensor->type == Element::i1;
  with_integer_of(tensor->type, [&](auto element) {
    for (std::int64_t& value : run) {
      std::memcpy(&element, data + value * step, sizeof element);
      value = is_truth ? -element : element;
    }
  });
}

void store_elements(std::span<const std::int64_t> values, OffsetWalk& to, Element type, std::string& bytes) {
  std::int64_t offsets[kRunLength];
  to.next({offsets, values.size()});
  char* const data = bytes.data();
  with_integer_of(type, [&](auto element) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      element = static_cast<decltype(element)>(type == Element::i1 ? -values[i] : values[i]);
      std::memcpy(data + offsets[i] * sizeof element, &element, sizeof element);
    }
  });
}

void move_elements(Tensor source, OffsetWalk from, OffsetWalk to, std::int64_t count, std::string& bytes) {
  for (Integers run; count > 0; count -= kRunLength) {
    run.resize(std::min(count, kRunLength));
    from.next(run);
    load_elements(source, run);
    store_elements(run, to, source->type, bytes);
  }
}

bool write_window(Tensor part, const node::Window& window, const Shape& whole, std::string& bytes) {
  if (part->shape != pick(window.sizes, window.kept)) return false;
  if (is_statically_empty(part->shape)) return true;
  const std::optional<OffsetWalk> to = walk_window(window, whole);
  if (to) move_elements(part, walk_whole(part->shape), *to, count_elements(part->shape), bytes);
  return to.has_value();
}

bool write_parts(const Node& node, int axis, std::string& bytes) {
  const Integers strides = row_major_strides(node.shape);
  std::int64_t offset = 0;
  for (const Tensor part : node.inputs) {
    Shape shape = node.shape;
    shape[axis] = part->shape[axis];
    if (part->shape != shape || shape[axis]->value > node.shape[axis]->value - offset) return false;
    move_elements(part, walk_whole(shape), {static_extents(shape), strides, offset * strides[axis]},
                  count_elements(shape), bytes);
    offset += shape[axis]->value;
  }
  return true;
}

bool is_constant_data(Tensor tensor) {
  return has_known_elements(tensor) && count_elements(tensor->shape) < kMaxElements;
}

// Computes a map's body for one run of elements after another.
class BodyEvaluator {
 public:
  BodyEvaluator(const Node& node, Fidelity fidelity) : node_(node), fidelity_(fidelity) {}

  // False if an input does not fit the map.
  bool prepare() {
    const node::Map& map = *node_.as<node::Map>();
    std::unordered_map<Scalar, const std::int64_t*> values;
    for (const Scalar scalar : post_order({&map.body, 1})) {
      Part& part = parts_.emplace_back(scalar, Integers(kRunLength, scalar->value));
      values[scalar] = part.values.data();
      for (const Scalar operand : scalar->operands) part.operands.push_back(values.at(operand));
      Integers strides(node_.rank());
      if (scalar->op == ScalarOp::index) {
        strides[scalar->value] = 1;
      } else if (scalar->op == ScalarOp::input) {
        const Tensor input = node_.inputs[scalar->value];
        const IndexingMap& dims = map.maps[scalar->value];
        if (!is_constant_data(input) || input->shape != pick(node_.shape, dims)) return false;
        const Integers own = row_major_strides(input->shape);
        for (std::size_t d = 0; d < dims.size(); ++d) strides[dims[d]] += own[d];
      } else {
        continue;
      }
      part.walk.emplace(static_extents(node_.shape), strides);
    }
    return true;
  }

  // The next `count` elements, or none if one fails.
  std::span<const std::int64_t> next(std::size_t count) {
    for (Part& part : parts_) {
      if (!compute(part, {part.values.data(), count})) return {};
    }
    return {parts_.back().values.data(), count};
  }

 private:
  struct Part {
    Scalar scalar;
    Integers values;
    std::vector<const std::int64_t*> operands = {};
    std::optional<OffsetWalk> walk = {};  // of an input or an index
  };

  bool compute(Part& part, std::span<std::int64_t> run) const {
    if (part.walk) part.walk->next(run);
    switch (part.scalar->op) {
      case ScalarOp::constant:
      case ScalarOp::index: return true;
      case ScalarOp::input: load_elements(node_.inputs[part.scalar->value], run); return true;
      case ScalarOp::extract: return gather(part, run);
      default: return evaluate_run(*part.scalar, part.operands, run, fidelity_);
    }
  }

  static bool gather(const Part& part, std::span<std::int64_t> run) {
    const Tensor table = part.scalar->tensor;
    if (!is_constant_data(table)) return false;
    std::ranges::fill(run, 0);
    for (std::size_t d = 0; d < table->rank(); ++d) {
      const std::int64_t extent = table->shape[d]->value;
      for (std::size_t i = 0; i < run.size(); ++i) {
        if (part.operands[d][i] < 0 || part.operands[d][i] >= extent) return false;
        run[i] = run[i] * extent + part.operands[d][i];
      }
    }
    load_elements(table, run);
    return true;
  }

  const Node& node_;
  Fidelity fidelity_;
  std::deque<Part> parts_;  // operands first
};

}  // namespace

bool has_known_elements(Tensor tensor) {
  const auto* map = tensor->as<node::Map>();
  return map ? map->body->is_constant() : tensor->as<node::Constant>() || tensor->as<node::Empty>();
}

std::int64_t count_elements(const Shape& shape) {
  std::int64_t count = 1;
  for (const Scalar extent : shape) {
    if (!extent->is_constant() || extent->value < 0 ||
        __builtin_mul_overflow(count, std::max<std::int64_t>(extent->value, 1), &count) ||
        count > kMaxElements)
      return kMaxElements;
  }
  return is_statically_empty(shape) ? 0 : count;
}

Node make_constant(std::string bytes, Element type, Shape shape, Origin origin) {
  // The bytes repeat with the period of an element exactly if all the elements are the same.
  const std::size_t size = bytes_of(type);
  const bool is_splat =
      !bytes.empty() && std::string_view(bytes).starts_with(std::string_view(bytes).substr(size));
  auto data = std::make_shared<const std::string>(is_splat ? bytes.substr(0, size) : std::move(bytes));
  return {node::Constant{std::move(data), is_splat}, type, std::move(shape), {}, origin};
}

std::optional<std::string> moved_bytes(const Node& node) {
  const std::int64_t count = count_elements(node.shape);
  if (count == kMaxElements || !std::ranges::all_of(node.inputs, is_constant_data)) return std::nullopt;
  std::string bytes(count * bytes_of(node.type), '\0');
  if (const auto* slice = node.as<node::Slice>()) {
    const std::optional<OffsetWalk> from = walk_window(*slice, node.inputs[0]->shape);
    if (!from || node.shape != pick(slice->sizes, slice->kept)) return std::nullopt;
    move_elements(node.inputs[0], *from, walk_whole(node.shape), count, bytes);
  } else if (const auto* insert = node.as<node::Insert>()) {
    if (node.inputs[1]->shape != node.shape) return std::nullopt;
    move_elements(node.inputs[1], walk_whole(node.shape), walk_whole(node.shape), count, bytes);
    if (!write_window(node.inputs[0], *insert, node.shape, bytes)) return std::nullopt;
  } else if (!write_parts(node, node.as<node::Concat>()->axis, bytes)) {
    return std::nullopt;
  }
  return bytes;
}

std::optional<std::string> mapped_bytes(const Node& node, Fidelity fidelity) {
  const std::int64_t count = count_elements(node.shape);
  BodyEvaluator body(node, fidelity);
  if (count == kMaxElements || !body.prepare()) return std::nullopt;
  std::string bytes(count * bytes_of(node.type), '\0');
  OffsetWalk to = walk_whole(node.shape);
  for (std::int64_t left = count; left > 0; left -= kRunLength) {
    const std::span<const std::int64_t> values = body.next(std::min(left, kRunLength));
    if (values.empty()) return std::nullopt;
    store_elements(values, to, node.type, bytes);
  }
  return bytes;
}

}  // namespace tilewright::gen
