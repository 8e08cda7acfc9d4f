// What is found out about a program before any of it is built: how large its calls make it, and which of its
// attributes were meant for us but mean nothing.
#include <fmt/core.h>

#include <algorithm>

#include "files/text.h"
#include "program/limits.h"
#include "program/mlir/import/importer.h"
#include "program/mlir/text/parser.h"

namespace tilewright::gen::mlir {

const FunctionEntry& Importer::callee_of(const Operation& call, const FunctionEntry& caller) {
  return file_.callee(file_.resolve(attribute(call, "callee")).name_after('@'), caller, call.at);
}

Importer::Inlined Importer::survey(std::vector<const FunctionEntry*>& callers) {
  const FunctionEntry* entry = callers.back();
  // One that is too deep from here is entered again, to find the call that is.
  const auto known = surveyed_.find(entry);
  if (known != surveyed_.end() && callers.size() + known->second.depth - 1 <= kMaxNesting)
    return known->second;
  if (!functions_.contains(entry)) functions_.emplace(entry, parse_function(file_, *entry));
  const Function& function = functions_.at(entry);
  check_attributes(function.attributes, "");
  for (const BlockArgument& argument : function.body.arguments)
    check_attributes(argument.attributes, kConstantAttribute);
  Inlined sum;
  survey_block(function.body, callers, sum);
  return surveyed_[entry] = sum;
}

void Importer::survey_block(const Block& block, std::vector<const FunctionEntry*>& callers, Inlined& sum) {
  for (const Operation& op : block.operations) {
    check_attributes(op.attributes, kNameAttribute);
    if (op.family != Family::terminator) ++sum.operations;
    if (op.region) survey_block(*op.region, callers, sum);
    if (op.family == Family::call) {
      const FunctionEntry& callee = callee_of(op, *callers.back());
      if (std::ranges::count(callers, &callee) != 0)
        fail(op.at, fmt::format("@{} calls itself; recursion is not supported", callee.name));
      if (callers.size() == kMaxNesting)
        fail(op.at, fmt::format("calls may be nested at most {} deep", kMaxNesting));
      callers.push_back(&callee);
      const Inlined called = survey(callers);
      callers.pop_back();
      sum = {sum.operations + called.operations, std::max(sum.depth, called.depth + 1)};
    }
    if (sum.operations > kMaxOperations) {
      fail(op.at,
           fmt::format("a program may have at most {} operations, once calls are inlined", kMaxOperations));
    }
  }
}

void Importer::check_attributes(const Attributes& attributes, std::string_view known) {
  for (const auto& [key, value] : attributes) {
    if (key == known || !to_lower(std::string(key)).starts_with("tilewright")) continue;
    builder_.warn(
        Location{static_cast<Offset>(key.data() - file_.source().contents().data())},
        fmt::format("the attribute '{}' is ignored here; an argument may have {}, and an operation {}", key,
                    kConstantAttribute, kNameAttribute));
  }
}

}  // namespace tilewright::gen::mlir
