#include "program/onnx/import/findings.h"

#include <fmt/core.h>

namespace tilewright::gen::onnx {

void Findings::note(const std::string& what, Location at) {
  const auto [entry, is_new] = numbers_.emplace(what, list_.size());
  if (is_new) list_.push_back({what, at});
  ++list_[entry->second].count;
}

void Findings::report(const LocationTable& places) const {
  if (empty()) return;
  std::string message = fmt::format("{}: error: the model uses {} thing{} not supported:", places.path(),
                                    list_.size(), list_.size() == 1 ? " that is" : "s that are");
  for (const auto& [what, first, count] : list_) {
    message += count == 1
                   ? fmt::format("\n  {}: 1 use, at {}", what, places.position(first))
                   : fmt::format("\n  {}: {} uses, the first at {}", what, count, places.position(first));
  }
  throw InputError(message);
}

}  // namespace tilewright::gen::onnx
