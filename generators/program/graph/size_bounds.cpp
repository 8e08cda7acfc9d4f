// What is known of the value of a size. sizes.h states the assumption that this makes.
#include <algorithm>
#include <cmath>

#include "program/graph/sizes.h"

namespace tilewright::gen {
namespace {

__extension__ using Wide = __int128;

constexpr std::int64_t kLargestSize = std::int64_t{1} << 62;
constexpr double kSmallExtent = 256;

// The bounds of a result that lies between `least` and `most` unless it wraps.
Bounds unless_wrapped(Wide least, Wide most, double if_small) {
  if (Bounds{.if_small = if_small}.is_moderate()) {
    least = std::clamp<Wide>(least, -kLargestSize, kLargestSize);
    most = std::clamp<Wide>(most, -kLargestSize, kLargestSize);
  }
  if (least < INT64_MIN || most > INT64_MAX) return {};
  return {static_cast<std::int64_t>(least), static_cast<std::int64_t>(most), if_small};
}

Bounds product_bounds(const Bounds& a, const Bounds& b) {
  const auto [least, most] = std::minmax(
      {Wide{a.least} * b.least, Wide{a.least} * b.most, Wide{a.most} * b.least, Wide{a.most} * b.most});
  return unless_wrapped(least, most, a.if_small * b.if_small);
}

Bounds quotient_bounds(detail::IntegerOp op, const Bounds& a, const Bounds& b) {
  if (b.least < 0) return {};
  if (b.least != b.most)
    return {std::min<std::int64_t>(a.least, 0), std::max<std::int64_t>(a.most, 0), a.if_small};
  return {detail::evaluate(op, 64, a.least, b.least), detail::evaluate(op, 64, a.most, b.least), a.if_small};
}

}  // namespace

Bounds bounds_of(const ScalarNode& node) {
  using enum ScalarOp;
  if (node.type != Element::index || !node.is_size) return {};
  if (node.is_constant()) return {node.value, node.value, std::abs(static_cast<double>(node.value))};
  if (node.op == extent || node.op == counter) return {0, kLargestSize, kSmallExtent};
  if (node.operands.size() < 2) return {};
  const Bounds& a = node.operands[node.operands.size() - 2]->bounds;
  const Bounds& b = node.operands.back()->bounds;
  const double either = std::max(a.if_small, b.if_small);
  switch (node.op) {
    case addi: return unless_wrapped(Wide{a.least} + b.least, Wide{a.most} + b.most, a.if_small + b.if_small);
    case subi: return unless_wrapped(Wide{a.least} - b.most, Wide{a.most} - b.least, a.if_small + b.if_small);
    case muli: return product_bounds(a, b);
    case divsi:
    case ceildivsi:
    case floordivsi: return quotient_bounds(*info_of(node.op).on_sizes, a, b);
    case remsi:
      if (a.least < 0 || b.least < 0) return {};
      return {0, std::clamp<std::int64_t>(b.most - 1, 0, a.most), a.if_small};
    case minsi: return {std::min(a.least, b.least), std::min(a.most, b.most), either};
    case maxsi: return {std::max(a.least, b.least), std::max(a.most, b.most), either};
    case select: return {std::min(a.least, b.least), std::max(a.most, b.most), either};
    default: return {};
  }
}

}  // namespace tilewright::gen
