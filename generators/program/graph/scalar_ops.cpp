#include "program/graph/scalar_ops.h"

#include <algorithm>

namespace tilewright::gen {
namespace {

using detail::IntegerOp;

#define TILEWRIGHT_ROW(name, dialect, signature, arity, on_sizes) \
  {ScalarOp::name, #name, #dialect, Signature::signature, arity, on_sizes},
constexpr ScalarOpInfo kScalarOps[] = {TILEWRIGHT_SCALAR_OPS(TILEWRIGHT_ROW)
                                           TILEWRIGHT_OWN_SCALAR_OPS(TILEWRIGHT_ROW)};
#undef TILEWRIGHT_ROW

constexpr ScalarOpInfo kLeaf = {ScalarOp::constant, "", "", Signature::leaf, 0, std::nullopt};

}  // namespace

std::span<const ScalarOpInfo> all_scalar_ops() {
  return {kScalarOps, std::ranges::find(kScalarOps, "", &ScalarOpInfo::dialect)};
}

const ScalarOpInfo& info_of(ScalarOp op) {
  const int row = static_cast<int>(op) - static_cast<int>(kScalarOps[0].op);
  return row < 0 ? kLeaf : kScalarOps[row];
}

bool is_division(ScalarOp op) {
  const std::optional<IntegerOp> on_sizes = info_of(op).on_sizes;
  return on_sizes >= IntegerOp::div && on_sizes <= IntegerOp::rem_unsigned;
}

bool is_valid_cast(ScalarOp op, Element from, Element to) {
  using enum ScalarOp;
  const auto is_integer = [](Element type) { return !is_float(type) && type != Element::index; };
  const bool both_integers = is_integer(from) && is_integer(to);
  const bool both_floats = is_float(from) && is_float(to);
  switch (op) {
    case extsi:
    case extui: return both_integers && bits_of(from) < bits_of(to);
    case trunci: return both_integers && bits_of(from) > bits_of(to);
    case index_cast:
    case index_castui: return !is_float(from) && !is_float(to) && is_integer(from) != is_integer(to);
    case sitofp:
    case uitofp: return is_integer(from) && is_float(to);
    case fptosi:
    case fptoui: return is_float(from) && is_integer(to);
    case extf: return both_floats && bits_of(from) < bits_of(to);
    case truncf: return both_floats && bits_of(from) > bits_of(to);
    case convertf: return both_floats && bits_of(from) == bits_of(to) && from != to;
    default: return bits_of(from) == bits_of(to) && from != Element::index && to != Element::index;
  }
}

}  // namespace tilewright::gen
