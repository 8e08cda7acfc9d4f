#include "kernels/rule_descriptions.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

namespace tilewright::gen {
namespace {

/// A file's name may hold any byte. A question mark may start a trigraph.
std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    if (c < ' ' || c > '~') {
      literal += fmt::format("\\{:03o}", c);
      continue;
    }
    if (c == '"' || c == '\\' || c == '?') literal += '\\';
    literal += static_cast<char>(c);
  }
  return literal + '"';
}

std::string_view conditions_in(std::string_view written) {
  constexpr std::string_view kKey = "\nwhen = ";
  const std::size_t key = written.find(kKey);
  if (key == std::string_view::npos) return "{}";
  written.remove_prefix(key + kKey.size());
  return written.substr(0, written.find('\n'));
}

}  // namespace

const std::string& RuleDescriptions::add(const Section& rule, const std::function<std::string()>& write) {
  const SourcePlace place = rule.place();
  const auto file =
      std::ranges::find_if(tuned_files_, [&](const Section& each) { return each.has_same_document(rule); });
  const bool is_tuned = file != tuned_files_.end();
  const auto [at, added] = descriptions_.try_emplace(
      {file - tuned_files_.begin(), place.file, place.line, place.column}, Description{rule, is_tuned, ""});
  if (added) {
    // The folder would put a path of the build machine into every app.
    const std::string name = std::filesystem::path(place.file).filename();
    at->second.initializer = fmt::format("{{{}, {}, {}, {}}}", string_literal(name),
                                         string_literal(conditions_in(write())), place.line, is_tuned);
  }
  return at->second.initializer;
}

std::vector<Section> RuleDescriptions::tuned_rules() const {
  std::vector<Section> rules;
  for (const auto& [order, description] : descriptions_) {
    if (description.is_tuned) rules.push_back(description.rule);
  }
  return rules;
}

std::string RuleDescriptions::define_tuned(std::string& source) const {
  std::string items;
  for (const auto& [order, description] : descriptions_) {
    if (description.is_tuned) items += fmt::format("    {},\n", description.initializer);
  }
  if (items.empty()) return "{}";
  source += fmt::format("static constexpr tilewright_rule tuned[] = {{\n{}}};\n", items);
  return "tuned";
}

}  // namespace tilewright::gen
