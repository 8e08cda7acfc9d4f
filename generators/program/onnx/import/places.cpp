#include "program/onnx/import/places.h"

#include <algorithm>
#include <cctype>

#include "files/digest.h"

namespace tilewright::gen::onnx {

Places::Places(std::string path, std::string_view bytes) : path_(std::move(path)), digest_(digest(bytes)) {}

Origin Places::add(std::string_view kind, std::string_view name) {
  entries_.push_back(
      {name.empty() ? std::string(kind) : fmt::format("{} {}", kind, quoted_name(name)), std::string(name)});
  return {Location{entries_.size() - 1}, entries_.back().name};
}

Origin Places::add(const NodeProto& node) {
  if (!node.name.empty()) return add("node", node.name);
  const auto output = std::ranges::find_if_not(node.outputs, &std::string_view::empty);
  if (output == node.outputs.end()) return add(operator_name(node) + " node", "");
  return add(operator_name(node) + " node with output", *output);
}

std::string operator_name(const NodeProto& node) {
  const std::string whole = fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type);
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) || c == '.' || c == '_'; };
  const std::string safe = quoted_name(whole);
  return !whole.empty() && safe.size() == whole.size() + 2 && std::ranges::all_of(whole, is_plain) ? whole
                                                                                                   : safe;
}

}  // namespace tilewright::gen::onnx
