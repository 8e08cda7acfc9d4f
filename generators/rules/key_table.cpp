#include "rules/key_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace tilewright::gen::schema {
namespace {

/// "threads" of "threads.grain", and "unroll" of "unroll".
std::string_view outer_name(std::string_view path) { return path.substr(0, path.find('.')); }

/// "grain" of "threads.grain", and nothing of "unroll".
std::string_view inner_name(std::string_view path) {
  const std::size_t dot = path.find('.');
  return dot == std::string_view::npos ? std::string_view() : path.substr(dot + 1);
}

/// The keys under each outer name: one plain key, or those of one inline table.
template <class Row>
std::vector<std::span<const Row>> groups_of(const std::vector<Row>& keys) {
  std::vector<std::span<const Row>> groups;
  for (std::size_t first = 0, end = 0; first < keys.size(); first = end) {
    const std::string_view name = outer_name(keys[first].path);
    while (end < keys.size() && outer_name(keys[end].path) == name) ++end;
    groups.emplace_back(&keys[first], end - first);
  }
  return groups;
}

std::optional<Value> read_value(const Section& table, std::string_view name, const KeyToRead& key) {
  std::optional<Value> value = key.kind->read(table, name);
  if (!value && key.is_required) table.place().fail(fmt::format("this rule needs a value for {}", name));
  return value;
}

}  // namespace

std::vector<std::optional<Value>> read_values(const Section& rule, const std::vector<KeyToRead>& keys) {
  const auto groups = groups_of(keys);
  std::vector<std::string_view> outer_names;
  for (const auto& group : groups) outer_names.push_back(outer_name(group[0].path));
  rule.allow_only(outer_names);

  std::vector<std::optional<Value>> values;
  values.reserve(keys.size());
  for (const auto& group : groups) {
    if (inner_name(group[0].path).empty()) {
      values.push_back(read_value(rule, group[0].path, group[0]));
    } else if (const std::optional<Section> table = rule.table(outer_name(group[0].path))) {
      std::vector<std::string_view> inner_names;
      for (const KeyToRead& key : group) inner_names.push_back(inner_name(key.path));
      table->allow_only(inner_names);
      for (const KeyToRead& key : group) values.push_back(read_value(*table, inner_name(key.path), key));
    } else {
      values.resize(values.size() + group.size());
    }
  }
  return values;
}

std::string write_values(std::string_view header, std::vector<KeyToWrite> keys,
                         const std::vector<std::string_view>& written_first) {
  const auto rank = [&](std::string_view path) { return std::ranges::find(written_first, path); };
  std::ranges::stable_sort(keys, {}, [&](const KeyToWrite& key) { return rank(outer_name(key.path)); });

  std::string text = fmt::format("[[{}]]\n", header);
  for (const auto& group : groups_of(keys)) {
    if (inner_name(group[0].path).empty()) {
      text += fmt::format("{} = {}\n", group[0].path, group[0].value);
      continue;
    }
    std::vector<KeyToWrite> inner(group.begin(), group.end());
    std::ranges::stable_sort(inner, {}, [&](const KeyToWrite& key) { return rank(key.path); });
    std::vector<std::string> entries;
    for (const auto& [path, value] : inner)
      entries.push_back(fmt::format("{} = {}", inner_name(path), value));
    text += fmt::format("{} = {{ {} }}\n", outer_name(group[0].path), fmt::join(entries, ", "));
  }
  return text;
}

}  // namespace tilewright::gen::schema
