#include "program/graph/verifier.h"

#include <fmt/core.h>

#include <algorithm>

#include "program/graph/layout_rules.h"
#include "program/graph/patterns.h"

namespace tilewright::gen {
namespace {

std::string fill_in(std::string message, const Shape& sizes) {
  std::size_t at = 0;
  for (const Scalar size : sizes) {
    at = message.find("{}", at);
    message.replace(at, 2, size->is_constant() ? std::to_string(size->value) : "?");
  }
  return message;
}

bool accepts(ScalarOp op, const std::vector<Scalar>& operands, Element result) {
  const Element type = operands.back()->type;
  const Signature signature = info_of(op).signature;
  if (signature == Signature::cast) return is_valid_cast(op, type, result);
  if (signature == Signature::power)
    return is_float(operands[0]->type) && !is_float(type) && type != Element::index;
  if (signature == Signature::select) return operands[0]->type == Element::i1 && operands[1]->type == type;
  return is_float(type) == (signature == Signature::floats || op == ScalarOp::cmpf) &&
         std::ranges::all_of(operands, [type](Scalar operand) { return operand->type == type; });
}

// Whether `kept` lists dimensions in order, and leaves out only those of size 1.
bool drops_only_units(const node::Window& window) {
  std::size_t next = 0;
  for (const int d : identity_dims(window.sizes.size())) {
    if (next < window.kept.size() && window.kept[next] == d) {
      ++next;
    } else if (!window.sizes[d]->is(1)) {
      return false;
    }
  }
  return next == window.kept.size();
}

}  // namespace

void Verifier::fail(const Site& site, std::string_view message) const {
  graph_.fail(site.origin.at, fmt::format("{}: {}", site.operation, message));
}

void Verifier::refuse_any(Location at, std::string_view fault) const {
  if (!fault.empty()) graph_.fail(at, fault);
}

void Verifier::require_size(Location at, std::string_view what, Scalar value) const {
  if (value->type != Element::index)
    graph_.fail(at, fmt::format("expected an index, but {} is {}", what, name_of(value->type)));
  if (!value->is_size) {
    graph_.fail(
        at,
        fmt::format("{} cannot be a size: sizes must follow from the arguments by integer arithmetic", what));
  }
}

void Verifier::require_sizes(Location at, std::string_view what, const Shape& values) const {
  for (const Scalar value : values) require_size(at, what, value);
}

void Verifier::require_uniform(Location at, std::string_view what, Scalar value) const {
  if (value->varies()) graph_.fail(at, fmt::format("{} cannot depend on the element of a map", what));
}

void Verifier::require_operands(const Site& site, ScalarOp op, const std::vector<Scalar>& operands,
                                Element result) const {
  const std::size_t arity = info_of(op).arity;
  if (operands.size() != arity)
    graph_.fail(site.origin.at,
                fmt::format("{} takes {} operands, not {}", site.operation, arity, operands.size()));
  if (accepts(op, operands, result)) return;
  std::string types;
  for (const Scalar operand : operands)
    types.append(types.empty() ? "" : ", ").append(name_of(operand->type));
  graph_.fail(site.origin.at,
              fmt::format("{} cannot make {} from {}", site.operation, name_of(result), types));
}

void Verifier::require_axis(const Site& site, int axis, std::size_t rank) const {
  if (axis < 0 || axis >= static_cast<int>(rank))
    fail(site, fmt::format("a tensor of rank {} has no dimension {}", rank, axis));
}

void Verifier::require_padding(const Site& site, Scalar value, Tensor source) const {
  if (value->type == source->type) return;
  fail(site, fmt::format("padding_value is {}, but the elements are {}", name_of(value->type),
                         name_of(source->type)));
}

void Verifier::require_window_rank(const Site& site, const node::Window& window, std::size_t rank) const {
  if (window.offsets.size() != rank || window.sizes.size() != rank || window.strides.size() != rank)
    graph_.fail(site.origin.at, fmt::format("{} needs {} offsets, sizes and strides", site.operation, rank));
}

void Verifier::require_groups(const Site& site, const std::vector<Dims>& groups, std::size_t high_rank,
                              std::size_t low_rank) const {
  Dims listed;
  for (const Dims& group : groups) listed.insert(listed.end(), group.begin(), group.end());
  if (groups.size() != low_rank || std::ranges::any_of(groups, &Dims::empty) ||
      (low_rank > 0 && listed != identity_dims(high_rank))) {
    fail(site, fmt::format("the groups must list {} dimensions in order, in {} groups", high_rank, low_rank));
  }
}

void Verifier::require(Check check) {
  if (!check.condition) {
    refuse_any(check.at, layout_fault(check));
    if (is_static(check.sizes)) return;
  } else if (check.condition->is(0)) {
    graph_.fail(check.at, fill_in(check.message, check.sizes));
  } else if (check.condition->is_constant() || !required_.insert(check.condition).second) {
    return;
  }
  graph_.checks.push_back(std::move(check));
}

void Verifier::require_shape(const Site& site, const Shape& shape) {
  require_sizes(site.origin.at, "an extent", shape);
  ScalarPool& scalars = graph_.scalars;
  for (const Scalar size : shape) {
    if (size->op == ScalarOp::extent) continue;
    require({.kind = Check::Kind::condition,
             .at = site.origin.at,
             .condition = scalars.compare(IntPredicate::sge, size, scalars.size(0)),
             .message = fmt::format("{}: the shape {} has a negative extent", site.operation,
                                    shape_placeholder(shape.size())),
             .sizes = shape,
             .is_late = true});
  }
}

void Verifier::require_inside(const Site& site, const node::Window& window, const Shape& shape) {
  using enum IntPredicate;
  require_window_rank(site, window, shape.size());
  ScalarPool& s = graph_.scalars;
  const std::string list = shape_placeholder(shape.size(), ", ");
  const std::string message = fmt::format("{0}: the slice [{1}] [{1}] [{1}] is not inside {2}",
                                          site.operation, list, shape_placeholder(shape.size()));
  const Shape shown = concatenate({window.offsets, window.sizes, window.strides, shape});
  require_sizes(site.origin.at, "an offset, size or stride", shown);
  if (!drops_only_units(window))
    fail(site, "a slice keeps its dimensions in order, and drops only those of size 1");
  for (std::size_t d = 0; d < shape.size(); ++d) {
    const Scalar first = window.offsets[d];
    const Scalar stride = window.strides[d];
    const Scalar steps = s.sub(window.sizes[d], s.size(1));
    // Counting the steps that fit, rather than computing the last position, cannot overflow.
    const Scalar is_forward = s.compare(sgt, stride, s.size(0));
    const Scalar room = s.select(is_forward, s.sub(s.sub(shape[d], s.size(1)), first), first);
    const Scalar step = s.select(is_forward, stride, s.sub(s.size(0), stride));
    const Scalar most = s.binary(ScalarOp::divui, room, s.binary(ScalarOp::maxui, step, s.size(1)));
    const Scalar stays_put = s.both(s.equal(stride, s.size(0)), s.compare(sge, steps, s.size(0)));
    const Scalar fits =
        s.both(s.compare(ult, first, shape[d]), s.either(s.compare(ule, steps, most), stays_put));
    const Scalar is_empty = s.both(s.equal(window.sizes[d], s.size(0)), s.compare(ule, first, shape[d]));
    require(site.origin.at, s.either(is_empty, fits), message, shown);
  }
}

void Verifier::require_windows(const Site& site, const node::Windows& windows, const Shape& shape,
                               const Shape& source) {
  using enum IntPredicate;
  if (windows.dims.size() != shape.size() || windows.steps.size() != shape.size())
    fail(site, fmt::format("it needs {} dimensions and steps", shape.size()));
  require_rank(site.origin.at, shape.size());
  require_shape(site, shape);
  require_sizes(site.origin.at, "a step", windows.steps);
  ScalarPool& s = graph_.scalars;
  Shape last(source.size(), s.size(0));
  Scalar fits = s.truth(true);
  Scalar is_empty = s.truth(false);
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const int d = windows.dims[i];
    require_axis(site, d, source.size());
    const Scalar moves = s.sub(shape[i], s.size(1));
    // Each term is bounded first, so that their sum cannot overflow.
    const Scalar most =
        s.binary(ScalarOp::divui, source[d], s.binary(ScalarOp::maxui, windows.steps[i], s.size(1)));
    fits = s.both(fits, s.compare(ule, moves, most));
    last[d] = s.add(last[d], s.mul(moves, windows.steps[i]));
    is_empty = s.either(is_empty, s.equal(shape[i], s.size(0)));
  }
  for (std::size_t d = 0; d < source.size(); ++d) fits = s.both(fits, s.compare(ult, last[d], source[d]));
  require(site.origin.at, s.either(is_empty, fits),
          fmt::format("{}: its windows reach [{}], which is outside {}", site.operation,
                      shape_placeholder(source.size(), ", "), shape_placeholder(source.size())),
          concatenate({last, source}));
}

Scalar Verifier::guard(Location at, Scalar scalar) {
  const Scalar condition = precondition(graph_.scalars, scalar);
  if (condition && !condition->varies()) {
    require({.kind = Check::Kind::condition,
             .at = at,
             .condition = condition,
             .message = precondition_message(graph_, scalar->op),
             .is_late = is_division(scalar->op)});
  }
  return scalar;
}

std::string shape_placeholder(std::size_t rank, std::string_view separator) {
  if (rank == 0) return "scalar";
  std::string text = "{}";
  for (std::size_t d = 1; d < rank; ++d) text.append(separator).append("{}");
  return text;
}

Shape concatenate(std::initializer_list<Shape> shapes) {
  Shape all;
  for (const Shape& shape : shapes) all.insert(all.end(), shape.begin(), shape.end());
  return all;
}

}  // namespace tilewright::gen
