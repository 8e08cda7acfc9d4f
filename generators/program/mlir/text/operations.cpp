#include "program/mlir/text/operations.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "program/mlir/text/formulas.h"
#include "program/mlir/text/windowed.h"

namespace tilewright::gen::mlir {
namespace {

// clang-format off
constexpr std::array<std::string_view, 10> kIntPredicates = {
    "eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"};
constexpr std::array<std::string_view, 16> kFloatPredicates = {
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
    "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"};
// clang-format on

const std::map<std::string_view, std::vector<IndexingMap>>& named_contractions() {
  static const std::map<std::string_view, std::vector<IndexingMap>> kMaps = {
      {"linalg.matmul", {{0, 2}, {2, 1}, {0, 1}}},
      {"linalg.quantized_matmul", {{0, 2}, {2, 1}, {0, 1}}},
      {"linalg.matmul_transpose_a", {{2, 0}, {2, 1}, {0, 1}}},
      {"linalg.matmul_transpose_b", {{0, 2}, {1, 2}, {0, 1}}},
      {"linalg.batch_matmul", {{0, 1, 3}, {0, 3, 2}, {0, 1, 2}}},
      {"linalg.quantized_batch_matmul", {{0, 1, 3}, {0, 3, 2}, {0, 1, 2}}},
      {"linalg.batch_matmul_transpose_a", {{0, 3, 1}, {0, 3, 2}, {0, 1, 2}}},
      {"linalg.batch_matmul_transpose_b", {{0, 1, 3}, {0, 2, 3}, {0, 1, 2}}},
      {"linalg.batch_reduce_matmul", {{0, 1, 3}, {0, 3, 2}, {1, 2}}},
      {"linalg.matvec", {{0, 1}, {1}, {0}}},
      {"linalg.vecmat", {{1}, {1, 0}, {0}}},
      {"linalg.batch_matvec", {{0, 1, 2}, {0, 2}, {0, 1}}},
      {"linalg.batch_vecmat", {{0, 2}, {0, 2, 1}, {0, 1}}},
      {"linalg.dot", {{0}, {0}, {}}},
      {"linalg.mmt4d", {{0, 2, 3, 5}, {1, 2, 4, 5}, {0, 1, 3, 4}}},
      {"linalg.batch_mmt4d", {{0, 1, 3, 4, 6}, {0, 2, 3, 5, 6}, {0, 1, 2, 4, 5}}}};
  return kMaps;
}

}  // namespace

std::optional<Family> family_of(std::string_view name) {
  using enum Family;
  // Scalar operations, formulas and most of linalg's named operations have tables of their own.
  // clang-format off
  static const std::map<std::string_view, Family> kFamilies = {
      {"arith.constant", constant},
      {"affine.apply", affine}, {"affine.min", affine}, {"affine.max", affine},
      {"func.call", call}, {"func.return", terminator}, {"cf.assert", assertion},
      {"tensor.empty", empty}, {"tensor.dim", dim}, {"tensor.extract", extract}, {"tensor.cast", cast},
      {"tensor.pad", pad}, {"tensor.generate", generate}, {"tensor.yield", terminator},
      {"tensor.extract_slice", slice}, {"tensor.insert_slice", slice},
      {"tensor.expand_shape", reshape}, {"tensor.collapse_shape", reshape}, {"tensor.reshape", to_shape},
      {"tensor.concat", concat}, {"tensor.from_elements", elements}, {"tensor.splat", splat},
      {"tensor.insert", insert},
      {"tensor.pack", pack}, {"tensor.unpack", pack}, {"linalg.pack", pack}, {"linalg.unpack", pack},
      {"linalg.index", index}, {"linalg.yield", terminator},
      {"linalg.generic", structured}, {"linalg.contract", structured}, {"linalg.elementwise", structured},
      {"linalg.fill", structured}, {"linalg.copy", structured}, {"linalg.transpose", structured},
      {"linalg.broadcast", structured}, {"linalg.map", structured}, {"linalg.reduce", structured},
      {"linalg.softmax", structured}};
  // clang-format on
  if (const auto found = kFamilies.find(name); found != kFamilies.end()) return found->second;
  constexpr std::string_view kLinalg = "linalg.";
  if (!name.starts_with(kLinalg))
    return scalar_op_named(name) || formula_named(name) ? std::optional(scalar) : std::nullopt;
  const ElementwiseKind* kind = elementwise_kind(name.substr(kLinalg.size()));
  if ((kind && kind->is_operation) || !standard_maps(name).empty() || windowed_named(name)) return structured;
  return std::nullopt;
}

bool has_own_region(std::string_view name) {
  return name == "linalg.generic" || name == "linalg.map" || name == "linalg.reduce";
}

std::string full_name(ScalarOp op) { return fmt::format("{}.{}", info_of(op).dialect, info_of(op).name); }

std::optional<ScalarOp> scalar_op_named(std::string_view name) {
  static const auto kByName = [] {
    // MLIR 17 and older spell these two without "imum".
    std::map<std::string, ScalarOp, std::less<>> ops = {{"arith.maxf", ScalarOp::maximumf},
                                                        {"arith.minf", ScalarOp::minimumf}};
    for (const ScalarOpInfo& info : all_scalar_ops()) ops.emplace(full_name(info.op), info.op);
    return ops;
  }();
  const auto found = kByName.find(name);
  return found == kByName.end() ? std::nullopt : std::optional(found->second);
}

std::span<const std::string_view> predicate_names(ScalarOp comparison) {
  if (comparison == ScalarOp::cmpi) return kIntPredicates;
  return kFloatPredicates;
}

const ElementwiseKind* elementwise_kind(std::string_view name) {
  using enum ScalarOp;
  // clang-format off
  static constexpr ElementwiseKind kKinds[] = {
      {"add", addf, addi, true}, {"sub", subf, subi, true}, {"mul", mulf, muli, true}, {"div", divf, divsi, true},
      {"max", maximumf, maxsi, true}, {"min", minimumf, minsi, true}, {"abs", absf, absi, true},
      {"exp", exp, exp, true}, {"tanh", tanh, tanh, true}, {"erf", erf, erf, true}, {"sqrt", sqrt, sqrt, true},
      {"rsqrt", rsqrt, rsqrt, true}, {"negf", negf, negf, true}, {"select", select, select, true},
      {"square", mulf, muli, true}, {"div_unsigned", divui, divui, true}, {"reciprocal", divf, divf, true},
      {"powf", powf, powf, true}, {"log", log, log, true}, {"ceil", ceil, ceil, true},
      {"floor", floor, floor, true}, {"round", round, round, true},
      {"max_signed", maximumf, maxsi}, {"max_unsigned", maximumf, maxui},
      {"min_signed", minimumf, minsi}, {"min_unsigned", minimumf, minui},
      {"sin", sin, sin}, {"cos", cos, cos}, {"tan", tan, tan},
      {"asin", asin, asin}, {"acos", acos, acos}, {"atan", atan, atan},
      {"asinh", asinh, asinh}, {"acosh", acosh, acosh}, {"atanh", atanh, atanh},
      {"log2", log2, log2}, {"log10", log10, log10}, {"log1p", log1p, log1p}};
  // clang-format on
  const auto* found = std::ranges::find(kKinds, name, &ElementwiseKind::name);
  return found == std::end(kKinds) ? nullptr : found;
}

std::vector<IndexingMap> standard_maps(std::string_view name) {
  const auto found = named_contractions().find(name);
  return found == named_contractions().end() ? std::vector<IndexingMap>() : found->second;
}

std::string_view contraction_named_for(const std::vector<IndexingMap>& maps) {
  // A quantized variant has the same maps, and comes later in the alphabet.
  for (const auto& [name, standard] : named_contractions()) {
    if (standard == maps) return name;
  }
  return "linalg.contract";
}

}  // namespace tilewright::gen::mlir
