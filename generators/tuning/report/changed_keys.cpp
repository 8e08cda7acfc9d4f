#include "tuning/report/changed_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <map>
#include <sstream>

namespace tilewright::tuning {
namespace {

/// By path, as in "rhs.pack".
using Values = std::map<std::string, std::string>;

std::string text_of(const toml::node& value) {
  if (const toml::array* list = value.as_array()) {
    std::vector<std::string> items;
    for (const toml::node& item : *list) items.push_back(text_of(item));
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  std::ostringstream text;
  text << toml::node_view(value);
  return value.value_or(text.str());
}

void add_values(const toml::table& table, const std::string& prefix, Values& values) {
  for (const auto& [key, value] : table) {
    const std::string path = prefix + std::string(key.str());
    if (const toml::table* inner = value.as_table()) {
      if (path != "when") add_values(*inner, path + ".", values);
    } else {
      values[path] = text_of(value);
    }
  }
}

/// By the operation that a rule names, which is empty for the stock library's.
std::map<std::string, Values> rules_in(const std::string& text) {
  std::map<std::string, Values> rules;
  for (const auto& [kind, list] : toml::parse(text)) {
    if (!list.is_array_of_tables()) continue;
    for (const toml::node& rule : *list.as_array())
      add_values(*rule.as_table(), "", rules[rule.at_path("when.name").value_or(std::string())]);
  }
  return rules;
}

}  // namespace

std::vector<std::string> changed_keys(const std::string& before, const std::string& after) try {
  std::map<std::string, Values> old_rules = rules_in(before);
  std::vector<std::string> changes;
  for (auto& [name, values] : rules_in(after)) {
    Values& old_values = old_rules[name];
    for (const auto& [path, value] : old_values) values.try_emplace(path, "default");
    for (const auto& [path, value] : values) {
      const auto old = old_values.find(path);
      if (old != old_values.end() && old->second == value) continue;
      changes.push_back(fmt::format("{}{} = {}{}", name.empty() ? "" : name + ": ", path, value,
                                    old != old_values.end() ? " (was " + old->second + ")" : ""));
    }
  }
  return changes;
} catch (const toml::parse_error&) {
  return {};
}

}  // namespace tilewright::tuning
