#include "program/graph/verifier.h"

#include <fmt/core.h>

#include "program/graph/layout_rules.h"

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

}  // namespace

void Verifier::require(Check check) {
  if (!check.condition) {
    if (const std::string fault = layout_fault(check); !fault.empty()) graph_.source->fail(check.at, fault);
    if (is_static(check.sizes)) return;
  } else if (check.condition->is(0)) {
    graph_.source->fail(check.at, fill_in(check.message, check.sizes));
  } else if (check.condition->is_constant() || !required_.insert(check.condition).second) {
    return;
  }
  graph_.checks.push_back(std::move(check));
}

void Verifier::require_not_negative(Offset at, std::string_view operation, const Shape& shape) {
  ScalarPool& scalars = graph_.scalars;
  for (const Scalar size : shape) {
    if (size->op == ScalarOp::extent) continue;
    require({.kind = Check::Kind::condition,
             .at = at,
             .condition = scalars.compare(IntPredicate::sge, size, scalars.size(0)),
             .message = fmt::format("{}: the shape {} has a negative extent", operation,
                                    shape_placeholder(shape.size())),
             .sizes = shape,
             .is_late = true});
  }
}

void Verifier::require_inside(Offset at, std::string_view operation, const node::Window& window,
                              const Shape& shape) {
  using enum IntPredicate;
  ScalarPool& s = graph_.scalars;
  const std::string list = shape_placeholder(shape.size(), ", ");
  const std::string message = fmt::format("{0}: the slice [{1}] [{1}] [{1}] is not inside {2}", operation,
                                          list, shape_placeholder(shape.size()));
  const Shape shown = concatenate({window.offsets, window.sizes, window.strides, shape});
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
    require(at, s.either(is_empty, fits), message, shown);
  }
}

Tensor Verifier::refine(Offset at, Tensor tensor, const WrittenType& type) {
  const std::string message =
      fmt::format("the shape is {}, but the type says {}", shape_placeholder(tensor->rank()), type.text());
  if (!type.is_tensor || type.element != tensor->type || type.extents.size() != tensor->rank()) {
    graph_.source->fail(at, fmt::format("the result is {}, not {}", type_of(tensor).text(), type.text()));
  }
  Shape shape = tensor->shape;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (type.extents[d] == WrittenType::kDynamic) continue;
    shape[d] = graph_.scalars.size(type.extents[d]);
    require(at, graph_.scalars.equal(tensor->shape[d], shape[d]), message, tensor->shape);
  }
  return shape == tensor->shape ? tensor : graph_.add({node::Cast{}, tensor->type, shape, {tensor}, {at}});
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
