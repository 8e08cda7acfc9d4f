// Decides what becomes of each tensor of a model, before anything is written.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rules/matmul_rules.h"
#include "weights/entry.h"
#include "weights/joins.h"

namespace tilewright::gen::packing {

/// The options of `tilewright pack`, as docs/weights.md describes them.
struct PackingOptions {
  std::vector<std::string> included;
  std::vector<std::string> excluded;
  std::vector<std::string> k_by_n;
  std::vector<Join> joins;
  std::optional<BlockFormat> quantize;
  std::optional<ElementType> convert;
};

/// The entries in the order of the output. They point into the model. Throws InputError.
std::vector<Entry> plan_packing(const Model& model, const PackingOptions& options, const Machine& machine,
                                detail::Cpu cpu);

/// All of the output that comes before those entries. Throws InputError.
std::string header_of(const Model& model, const std::vector<Entry>& entries);

}  // namespace tilewright::gen::packing
